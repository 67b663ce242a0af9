package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// view is the feeds that one survey needs, and the gaps where one could not be had.
type view struct {
	cluster *Cluster
	catalog *catalog
	scope   lifecycle.Scope

	namespaces  []string        // that hold roots, or are roots
	containers  []string        // that are roots
	definitions map[string]bool // CRDs that are roots
	everywhere  bool            // a root can own objects in any namespace

	mutex sync.Mutex
	feeds map[feedKey]*feed
	gaps  []lifecycle.Gap
}

func (c *Cluster) openView(ctx context.Context, scope lifecycle.Scope, since time.Time) (*view, error) {
	v := &view{cluster: c, scope: scope, definitions: map[string]bool{}, feeds: map[feedKey]*feed{}, everywhere: len(scope.Dependents) > 0}
	v.everywhere = v.everywhere || (scope.Trace != nil && len(scope.Roots) > 0) // which may have delivered anything
	namespaces := map[string]bool{}
	for _, root := range scope.Roots {
		switch root.GroupKind() {
		case namespaceKind:
			v.containers, namespaces[root.Name] = append(v.containers, root.Name), true
		case CRDKind:
			v.definitions[root.Name] = true
		}
		if root.Namespace != "" {
			namespaces[root.Namespace] = true
		} else if root.GroupKind() != volumeKind { // which owns nothing
			v.everywhere = true
		}
	}
	v.namespaces = slices.Sorted(maps.Keys(namespaces))
	if len(scope.Roots) == 0 && !v.everywhere {
		return v, nil
	}

	var err error
	if v.catalog, err = c.catalog(ctx, since); err != nil {
		return nil, err
	}
	wide := v.everywhere || c.feeds.prefersWide(len(v.namespaces))
	kinds := slices.DeleteFunc(slices.Clone(v.catalog.kinds), func(k *kind) bool {
		return !k.surveyable || (!k.namespaced && !v.everywhere) || v.openIfLive(k, wide)
	})
	lifecycle.Each(kinds, func(k *kind) error {
		v.open(ctx, k, wide)
		return nil
	})
	return v, v.findHiddenKinds(ctx)
}

// openIfLive is the common case of open, without the goroutine.
func (v *view) openIfLive(k *kind, wide bool) bool {
	if !wide || v.scope.Fresh {
		return false
	}
	f := v.cluster.feed(k.GroupKind, "")
	if !f.isLive() {
		return false
	}
	v.feeds[f.feedKey] = f
	return true
}

func (v *view) open(ctx context.Context, k *kind, wide bool) {
	if wide || !k.namespaced {
		err := v.attach(ctx, k, "")
		if err == nil {
			return
		}
		if weight, needed := v.needsEverywhere(k, err); needed {
			v.addGap(k, weight, err)
			return
		}
	}
	for _, namespace := range v.namespaces {
		if err := v.attach(ctx, k, namespace); apierrors.IsForbidden(err) {
			v.addGap(k, lifecycle.BlocksContainers, err)
			return
		} else if err != nil {
			v.addGap(k, lifecycle.BlocksAlways, err)
			return
		}
	}
}

// needsEverywhere reports whether a failure to list a kind in all namespaces is a gap in itself,
// or whether the resource's own namespaces will do.
func (v *view) needsEverywhere(k *kind, err error) (lifecycle.Weight, bool) {
	selected := slices.ContainsFunc(v.scope.Dependents, func(s lifecycle.Selector) bool { return s.MatchesKind(k.GroupKind) })
	switch {
	case v.definitions[k.fullName()], selected, v.scope.Trace != nil && v.scope.Cascades, !k.namespaced && !apierrors.IsForbidden(err):
		return lifecycle.BlocksAlways, true
	case referringKinds[k.GroupKind] && len(v.containers) > 0:
		return lifecycle.BlocksContainers, true
	default:
		return lifecycle.OnlyNoted, !k.namespaced
	}
}

func (v *view) attach(ctx context.Context, k *kind, namespace string) error {
	f := v.cluster.feed(k.GroupKind, namespace)
	if err := f.ensure(ctx); err != nil {
		return err
	}
	for _, guarded := range v.guarded(k) {
		if namespace == "" || namespace == guarded {
			if err := f.verify(ctx, guarded); err != nil {
				return err
			}
		}
	}
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.feeds[f.feedKey] = f
	return nil
}

// guarded returns the namespaces, "" for all, in which an object of the kind could stop the
// deletion of a namespace or CRD, and which a fresh survey must therefore read from the server.
func (v *view) guarded(k *kind) []string {
	selects := func(s lifecycle.Selector) bool { return s.MatchesKind(k.GroupKind) }
	switch {
	case !v.scope.Fresh:
		return nil
	case v.definitions[k.fullName()], slices.ContainsFunc(v.scope.Dependents, selects):
		return []string{""}
	case k.namespaced && ((v.scope.Strangers && isWork(k.GroupKind)) || slices.ContainsFunc(v.scope.Selectors, selects)):
		return v.containers
	default:
		return nil
	}
}

func (v *view) addGap(k *kind, weight lifecycle.Weight, err error) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.gaps = append(v.gaps, lifecycle.Gap{
		Ref: lifecycle.Ref{Kind: "API", Name: k.fullName()}, Reason: "cannot be listed: " + err.Error(), Weight: weight,
	})
}

// findHiddenKinds adds the gaps that no list reveals, because discovery leaves their kinds out.
func (v *view) findHiddenKinds(ctx context.Context) error {
	broken := map[lifecycle.Ref]string{}
	for version, err := range v.catalog.failed {
		broken[refOf(apiServiceKind, "", version.Version+"."+version.Group)] = err.Error()
	}
	v.eachOfKind(apiServiceKind, "", func(it *item) {
		if it.broken != "" {
			broken[it.Ref] = it.broken
		}
	})
	for ref, why := range broken {
		v.gaps = append(v.gaps, lifecycle.Gap{
			Ref: ref, Weight: lifecycle.BlocksContainers, Reason: "is unavailable, so no namespace can finish terminating: " + why,
		})
	}

	var undiscovered []lifecycle.Ref
	v.eachOfKind(CRDKind, "", func(it *item) {
		if v.catalog.byName[it.Name] == nil && !it.Terminating() {
			undiscovered = append(undiscovered, it.Ref)
		}
	})
	bodies, err := v.cluster.Bodies(ctx, undiscovered)
	for ref, body := range bodies {
		// One that serves no version may still store instances, which matters if it is to be deleted.
		if ConditionOf(body, "Established").Status == "True" && (v.definitions[ref.Name] || servesAnyVersion(body)) {
			v.cluster.catalogs.changedAt.Store(time.Now().UnixNano())
			v.gaps = append(v.gaps, lifecycle.Gap{Ref: lifecycle.Ref{Kind: "API", Name: ref.Name}, Reason: "has a CRD, but is not in discovery"})
		}
	}
	if err != nil {
		return fmt.Errorf("compare discovery with the CRDs: %w", err)
	}
	return nil
}

func servesAnyVersion(crd *unstructured.Unstructured) bool {
	return slices.ContainsFunc(As[Definition](crd).Spec.Versions, func(v DefinitionVersion) bool { return v.Served })
}

// Definition is the part of a CRD that says what it serves.
type Definition struct {
	Spec struct {
		Group string `json:"group"`
		Scope string `json:"scope"`
		Names struct {
			Kind string `json:"kind"`
		} `json:"names"`
		Versions []DefinitionVersion `json:"versions"`
	} `json:"spec"`
	Status struct {
		StoredVersions []string `json:"storedVersions"`
	} `json:"status"`
}

// DefinitionVersion is one version of a CRD.
type DefinitionVersion struct {
	Name    string `json:"name"`
	Served  bool   `json:"served"`
	Storage bool   `json:"storage"`
}

// covering returns the feed that would hold the object, if the view has one.
func (v *view) covering(ref lifecycle.Ref) *feed {
	if f := v.feeds[feedKey{ref.GroupKind(), ""}]; f != nil {
		return f
	}
	return v.feeds[feedKey{ref.GroupKind(), ref.Namespace}]
}

func (v *view) eachOfKind(kind lifecycle.GroupKind, namespace string, visit func(*item)) {
	if f := v.covering(refOf(kind, namespace, "")); f != nil {
		f.each(namespace, visit)
	}
}
