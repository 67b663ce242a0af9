// Package delivery reads what Flux, Argo CD and Helm have applied, and stops them from pruning it.
package delivery

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Finalizers are those of the engines' controllers, as globs.
var Finalizers = []string{"finalizers.fluxcd.io", "*finalizer.argocd.argoproj.io*", "argocd.argoproj.io/hook-finalizer"}

// deliverer is what is known of one kind that applies objects.
type deliverer struct {
	// inventory returns what the object has applied to its own cluster.
	inventory func(context.Context, *kube.Cluster, *unstructured.Unstructured) ([]lifecycle.Delivery, error)
	// elsewhere reports whether it applies to another cluster instead.
	elsewhere func(*unstructured.Unstructured) bool
	// disarm returns the patch that stops it from applying and from pruning, or nil if it is stopped.
	disarm func(*unstructured.Unstructured) kube.Patch
}

var deliverers = map[lifecycle.GroupKind]deliverer{
	KustomizationKind:        {kustomizationInventory, hasKubeConfig, suspend},
	HelmReleaseKind:          {helmReleaseInventory, hasKubeConfig, suspend},
	kube.ArgoApplicationKind: {applicationInventory, hasRemoteDestination, disarmApplication},
}

// Tracker follows the deliverers of one cluster through one teardown.
type Tracker struct {
	cluster *kube.Cluster
	known   map[string]*tracked // by UID
}

type tracked struct {
	version    string
	body       *unstructured.Unstructured
	deliveries []lifecycle.Delivery
}

// NewTracker starts tracking.
func NewTracker(cluster *kube.Cluster) *Tracker {
	return &Tracker{cluster: cluster, known: map[string]*tracked{}}
}

// Trace is a lifecycle.Driver's. It reads a deliverer again only when that has changed.
func (t *Tracker) Trace(ctx context.Context, objects []lifecycle.Object) ([]lifecycle.Delivery, error) {
	objects = slices.DeleteFunc(objects, func(o lifecycle.Object) bool { return deliverers[o.GroupKind()].inventory == nil })
	var stale []lifecycle.Ref
	for i := range objects {
		if known := t.known[objects[i].UID]; known == nil || known.version != objects[i].Version {
			stale = append(stale, objects[i].Ref)
		}
	}
	bodies, err := t.cluster.Bodies(ctx, stale)
	if err != nil {
		return nil, err
	}
	var deliveries []lifecycle.Delivery
	for i := range objects {
		o, kind := &objects[i], deliverers[objects[i].GroupKind()]
		if body := bodies[o.Ref]; body != nil && string(body.GetUID()) == o.UID {
			read := &tracked{version: o.Version, body: body}
			if !kind.elsewhere(body) {
				if read.deliveries, err = kind.inventory(ctx, t.cluster, body); err != nil {
					return nil, err
				}
			}
			t.known[o.UID] = read
		}
		if known := t.known[o.UID]; known != nil {
			deliveries = append(deliveries, known.deliveries...)
		}
	}
	return deliveries, nil
}

// Adjust adds what the engines' own conventions say of an object.
func (t *Tracker) Adjust(o *lifecycle.Object) {
	o.OptsOut = OptOut(o)
	if known := t.known[o.UID]; known != nil && deliverers[o.GroupKind()].elsewhere(known.body) {
		o.Caveat = "delivers to another cluster, where its workloads are left running"
	}
}

// OptOut says why the engines would not prune an object, if they would not.
func OptOut(o *lifecycle.Object) string {
	reason := cmp.Or(fluxOptOut(o), argoOptOut(o))
	if o.Pinned && reason == "" {
		return "opts out: it is annotated to be kept"
	}
	return reason
}

// Disarm stops the doomed deliverers. It returns those that it had to change: a parent that was
// still running may undo that, so they count as stopped only once the next survey agrees.
func (t *Tracker) Disarm(ctx context.Context, doomed []lifecycle.Verdict) (map[lifecycle.Ref]string, error) {
	armed := slices.DeleteFunc(slices.Clone(doomed), func(v lifecycle.Verdict) bool {
		known := t.known[v.UID]
		return known == nil || deliverers[v.GroupKind()].disarm(known.body) == nil
	})
	reasons := map[lifecycle.Ref]string{}
	for i := range armed {
		// An ApplicationSet rearms its Applications until it is gone, and these are to be pruned anyway.
		if armed[i].Origin != lifecycle.Dependent || len(armed[i].Owners) == 0 {
			reasons[armed[i].Ref] = "something keeps resuming it"
		}
	}
	return reasons, errors.Join(lifecycle.Each(armed, func(v lifecycle.Verdict) error {
		return t.cluster.Edit(ctx, v.Ref, v.UID, func(live *unstructured.Unstructured) (kube.Patch, error) {
			return deliverers[v.GroupKind()].disarm(live), nil
		})
	})...)
}

func isSet(value, want string) bool { return strings.EqualFold(value, want) }
