package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// readinessCache remembers why objects were not ready, so that one is read again only when it has
// changed, or when something that it depends on may have.
type readinessCache struct {
	mutex sync.Mutex
	byUID map[string]unreadiness
}

type unreadiness struct {
	version      string
	reason       string
	first, until time.Time
}

func hasReadiness(kind lifecycle.GroupKind) bool {
	return isWork(kind) || slices.Contains([]lifecycle.GroupKind{CRDKind, apiServiceKind, serviceKind, validatingKind, mutatingKind}, kind)
}

// Unready implements lifecycle.Site.
func (c *Cluster) Unready(ctx context.Context, objects []lifecycle.Object) (map[lifecycle.Ref]string, error) {
	reasons := map[lifecycle.Ref]string{}
	var unknown []lifecycle.Object
	var refs []lifecycle.Ref
	for _, object := range objects {
		if !hasReadiness(object.GroupKind()) {
			continue
		}
		if reason := c.stillUnready(ctx, &object); reason != "" {
			reasons[object.Ref] = reason
		} else {
			unknown, refs = append(unknown, object), append(refs, object.Ref)
		}
	}
	bodies, err := c.Bodies(ctx, refs)
	if err != nil {
		return nil, err
	}
	var mutex sync.Mutex
	return reasons, cmp.Or(lifecycle.Each(unknown, func(object lifecycle.Object) error {
		body := bodies[object.Ref]
		if body == nil && object.UID == "" {
			mutex.Lock()
			defer mutex.Unlock()
			reasons[object.Ref] = "does not exist yet"
			return nil
		}
		if body == nil && object.GroupKind() == jobKind {
			return nil // it finished, and its time to live is over
		}
		if body == nil || (object.UID != "" && string(body.GetUID()) != object.UID) {
			return fmt.Errorf("%s was deleted by somebody else", object.Ref)
		}
		reason, err := c.judge(ctx, body)
		if err != nil {
			return fmt.Errorf("%s %w%s", object.Ref, err, c.latestWarning(ctx, body))
		}
		if reason != "" {
			reason = c.rememberUnready(ctx, body, reason)
			mutex.Lock()
			defer mutex.Unlock()
			reasons[object.Ref] = reason
		}
		return nil
	})...)
}

func (c *Cluster) stillUnready(ctx context.Context, object *lifecycle.Object) string {
	c.readiness.mutex.Lock()
	known := c.readiness.byUID[object.UID]
	c.readiness.mutex.Unlock()
	if time.Now().After(known.until) {
		return ""
	}
	// Without the right to watch, the object is simply read again each round.
	if f := c.feed(object.GroupKind(), object.Namespace); f.ensure(ctx) == nil {
		if it := f.lookup(object.Ref); it != nil && it.Version == known.version {
			return known.reason
		}
	}
	return ""
}

func (c *Cluster) rememberUnready(ctx context.Context, body *unstructured.Unstructured, reason string) string {
	cache, uid := &c.readiness, string(body.GetUID())
	cache.mutex.Lock()
	first := cmp.Or(cache.byUID[uid].first, time.Now())
	cache.mutex.Unlock()
	waited := time.Since(first)
	if waited > time.Second { // most are ready by then, and cost no look at events
		reason += c.latestWarning(ctx, body)
	}
	cache.mutex.Lock()
	defer cache.mutex.Unlock()
	if cache.byUID == nil {
		cache.byUID = map[string]unreadiness{}
	}
	cache.byUID[uid] = unreadiness{body.GetResourceVersion(), reason, first, time.Now().Add(min(waited/2+200*time.Millisecond, 5*time.Second))}
	return reason
}

// latestWarning returns the newest warning event of the object or of its pods, as a suffix for a
// reason. It is only a hint, so a failure to read events is no error.
func (c *Cluster) latestWarning(ctx context.Context, body *unstructured.Unstructured) string {
	events, err := request(ctx, c, func(ctx context.Context) (*corev1.EventList, error) {
		return c.core.Events(cmp.Or(body.GetNamespace(), metav1.NamespaceDefault)).List(ctx, metav1.ListOptions{
			FieldSelector: fields.OneTermEqualSelector("type", corev1.EventTypeWarning).String(), Limit: pageSize,
		})
	})
	if err != nil {
		return ""
	}
	var latest time.Time
	text := ""
	for _, event := range events.Items {
		about := event.InvolvedObject
		child := IsWorkload(RefTo(body).GroupKind()) && (about.Kind == "Pod" || about.Kind == "ReplicaSet") && strings.HasPrefix(about.Name, body.GetName()+"-")
		if at := cmp.Or(event.LastTimestamp.Time, event.EventTime.Time); (about.UID == body.GetUID() || child) && !at.Before(latest) {
			latest, text = at, fmt.Sprintf("; latest warning: %s: %s", event.Reason, event.Message)
		}
	}
	return text
}
