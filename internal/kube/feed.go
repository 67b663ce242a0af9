package kube

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// feed is one kind's objects, listed once and then kept current by a watch. All surveys of a run
// share it, so the cost of a survey does not grow with the number of kinds.
//
// An informer would hide a broken watch behind stale data. A feed whose watch is broken is listed
// again before it is read, and a failed list is an error.
type feed struct {
	cluster *Cluster
	feedKey

	loading   sync.Mutex // held through a list; guards the next three
	err       error
	retryAt   time.Time
	stopWatch context.CancelFunc

	mutex       sync.RWMutex
	epoch       int // of the last list; an older watch may not write
	live        bool
	unwatchable bool
	items       map[string]map[string]*item // by namespace, then name
	byOwner     map[string]map[*item]bool
}

type feedKey struct {
	kind      lifecycle.GroupKind
	namespace string // "" is all
}

type feedSet struct {
	ctx  context.Context //nolint:containedctx // watches outlive the operation that starts them
	stop context.CancelFunc

	mutex      sync.Mutex
	feeds      map[feedKey]*feed
	namespaces map[string]bool // that have feeds of their own
	changed    chan struct{}
}

func (s *feedSet) init() {
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.feeds, s.namespaces = map[feedKey]*feed{}, map[string]bool{}
}

func (c *Cluster) feed(kind lifecycle.GroupKind, namespace string) *feed {
	s := &c.feeds
	s.mutex.Lock()
	defer s.mutex.Unlock()
	key := feedKey{kind, namespace}
	if s.feeds[key] == nil {
		s.feeds[key], s.namespaces[namespace] = &feed{cluster: c, feedKey: key}, true
	}
	return s.feeds[key]
}

// prefersWide reports whether one feed for all namespaces is by now cheaper than one for each.
func (s *feedSet) prefersWide(more int) bool {
	const mostNamespaces = 4
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.feeds[feedKey{kind: configMapKind}] != nil || max(len(s.namespaces), more) > mostNamespaces
}

// Changed implements lifecycle.Site.
func (c *Cluster) Changed() <-chan struct{} {
	s := &c.feeds
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *feedSet) announce() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func (f *feed) isLive() bool {
	f.mutex.RLock()
	defer f.mutex.RUnlock()
	return f.live
}

// ensure makes the feed fit to read.
func (f *feed) ensure(ctx context.Context) error {
	f.loading.Lock()
	defer f.loading.Unlock()
	if f.isLive() {
		return nil
	}
	if time.Now().Before(f.retryAt) {
		return f.err
	}
	return f.reload(ctx)
}

// verify compares one namespace, or all, with the server, and lists anew if the watch is behind.
func (f *feed) verify(ctx context.Context, namespace string) error {
	listed, _, err := listAll(ctx, f.cluster, f.kind, namespace, false, metav1.ListOptions{}, f.cluster.newItem)
	if err != nil {
		return err
	}
	for _, it := range listed {
		if cached := f.lookup(it.Ref); cached == nil || cached.Version != it.Version {
			f.loading.Lock()
			defer f.loading.Unlock()
			return f.reload(ctx)
		}
	}
	return nil
}

func (f *feed) reload(ctx context.Context) error {
	items, last, err := listAll(ctx, f.cluster, f.kind, f.namespace, referringKinds[f.kind], metav1.ListOptions{}, f.cluster.newItem)
	if err != nil {
		if f.err = err; apierrors.IsForbidden(err) {
			f.retryAt = time.Now().Add(30 * time.Second)
		} else if ctx.Err() == nil { // another resource's timeout says nothing about the kind
			f.retryAt = time.Now().Add(time.Second)
		}
		return err
	}
	if f.stopWatch != nil {
		f.stopWatch()
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.epoch++
	f.items, f.byOwner = map[string]map[string]*item{}, map[string]map[*item]bool{}
	for _, it := range items {
		f.put(it)
	}
	if f.live = last.kind != nil && !f.unwatchable; f.live {
		var watching context.Context
		watching, f.stopWatch = context.WithCancel(f.cluster.feeds.ctx)
		go f.follow(watching, f.epoch, last.kind, last.resource, last.version) //nolint:contextcheck // see feedSet.ctx
	}
	return nil
}

func (f *feed) follow(ctx context.Context, epoch int, k *kind, resource schema.GroupVersionResource, version string) {
	options := metav1.ListOptions{ResourceVersion: version}
	var watcher watch.Interface
	var err error
	if referringKinds[f.kind] {
		watcher, err = f.cluster.dynamic.Resource(resource).Namespace(f.namespace).Watch(ctx, options)
	} else {
		watcher, err = f.cluster.metadata.Resource(resource).Namespace(f.namespace).Watch(ctx, options)
	}
	if err == nil {
		for event := range watcher.ResultChan() {
			object, ok := event.Object.(metav1.Object)
			if !ok || event.Type == watch.Error {
				break
			}
			f.record(epoch, event.Type, f.cluster.newItem(k, object))
		}
		watcher.Stop()
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.epoch == epoch {
		f.live, f.unwatchable = false, apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)
	}
}

func (f *feed) record(epoch int, event watch.EventType, it *item) {
	f.mutex.Lock()
	if f.epoch == epoch {
		f.drop(it.Ref)
		if event != watch.Deleted {
			f.put(it)
		}
	}
	f.mutex.Unlock()
	if f.kind == CRDKind || f.kind == apiServiceKind {
		f.cluster.catalogs.changedAt.Store(time.Now().UnixNano())
	}
	// Heartbeats would wake every waiting teardown many times a second.
	if event != watch.Modified || f.kind.Kind != "Lease" {
		f.cluster.feeds.announce()
	}
}

func (f *feed) put(it *item) {
	if f.items[it.Namespace] == nil {
		f.items[it.Namespace] = map[string]*item{}
	}
	f.items[it.Namespace][it.Name] = it
	for _, owner := range it.Owners {
		if f.byOwner[owner] == nil {
			f.byOwner[owner] = map[*item]bool{}
		}
		f.byOwner[owner][it] = true
	}
}

func (f *feed) drop(ref lifecycle.Ref) {
	old := f.items[ref.Namespace][ref.Name]
	if old == nil {
		return
	}
	delete(f.items[ref.Namespace], ref.Name)
	for _, owner := range old.Owners {
		if delete(f.byOwner[owner], old); len(f.byOwner[owner]) == 0 {
			delete(f.byOwner, owner)
		}
	}
}

func (f *feed) lookup(ref lifecycle.Ref) *item {
	f.mutex.RLock()
	defer f.mutex.RUnlock()
	return f.items[ref.Namespace][ref.Name]
}

// each visits the items of one namespace, or all for "". The visitor must not use the feed.
func (f *feed) each(namespace string, visit func(*item)) {
	f.mutex.RLock()
	defer f.mutex.RUnlock()
	visitAll := func(items map[string]*item) {
		for _, it := range items {
			visit(it)
		}
	}
	if namespace != "" {
		visitAll(f.items[namespace])
		return
	}
	for _, items := range f.items {
		visitAll(items)
	}
}

// eachChild visits what the owners own. The visitor must not use the feed.
func (f *feed) eachChild(owners []string, visit func(*item)) {
	f.mutex.RLock()
	defer f.mutex.RUnlock()
	if len(f.byOwner) == 0 {
		return
	}
	for _, owner := range owners {
		for it := range f.byOwner[owner] {
			visit(it)
		}
	}
}
