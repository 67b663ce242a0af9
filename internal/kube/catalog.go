package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// kind is one kind that the cluster serves.
type kind struct {
	lifecycle.GroupKind
	resource   string
	versions   []string // the preferred one first
	namespaced bool
	names      []string // all that a user may call it, in lower case
	surveyable bool
}

func (k *kind) at(version string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: version, Resource: k.resource}
}

// fullName is also the name of its CRD, if it has one.
func (k *kind) fullName() string { return strings.TrimSuffix(k.resource+"."+k.Group, ".") }

// catalog is what discovery said at one moment.
type catalog struct {
	askedAt time.Time
	kinds   []*kind
	byKind  map[lifecycle.GroupKind]*kind
	byName  map[string]*kind
	failed  map[schema.GroupVersion]error
}

type catalogCache struct {
	mutex   sync.Mutex
	current *catalog
	// changedAt is when a CRD or APIService was last seen to change, in Unix nanoseconds.
	changedAt atomic.Int64
}

// errNotServed means that discovery is complete, and has no such kind.
var errNotServed = errors.New("the cluster does not serve this kind")

// catalog returns discovery that was asked for no earlier than since.
func (c *Cluster) catalog(ctx context.Context, since time.Time) (*catalog, error) {
	cache := &c.catalogs
	cache.mutex.Lock()
	defer cache.mutex.Unlock()
	if current := cache.current; current != nil && !current.askedAt.Before(since) {
		// Discovery follows a change by a moment, so a copy from just after one may lack it.
		const lag = 300 * time.Millisecond
		settled := time.Unix(0, cache.changedAt.Load()).Add(lag)
		if current.askedAt.After(settled) || time.Since(current.askedAt) < lag/3 {
			return current, nil
		}
	}
	fresh, err := request(ctx, c, c.discover)
	if err != nil {
		return nil, fmt.Errorf("discover the cluster's kinds: %w", err)
	}
	cache.current = fresh
	return fresh, nil
}

func (c *Cluster) discover(ctx context.Context) (*catalog, error) {
	cat := &catalog{askedAt: time.Now(), byKind: map[lifecycle.GroupKind]*kind{}, byName: map[string]*kind{}}
	groups, lists, err := c.discovery.ServerGroupsAndResourcesWithContext(ctx)
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		cat.failed = partial.Groups
	} else if err != nil {
		return nil, err
	}
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		for _, version := range slices.Concat([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions) {
			for _, resource := range byVersion[version.GroupVersion] {
				cat.add(group.Name, version.Version, resource)
			}
		}
	}
	if cat.byKind[namespaceKind] == nil {
		return nil, apierrors.NewServiceUnavailable("discovery lacks the core API")
	}
	return cat, nil
}

func (cat *catalog) add(group, version string, resource metav1.APIResource) {
	if strings.Contains(resource.Name, "/") {
		return
	}
	groupKind := lifecycle.GroupKind{Group: group, Kind: resource.Kind}
	k := cat.byKind[groupKind]
	if k == nil {
		k = &kind{
			GroupKind: groupKind, resource: resource.Name, namespaced: resource.Namespaced,
			names: append([]string{strings.ToLower(resource.Kind), resource.Name, resource.SingularName}, resource.ShortNames...),
			// Events expire by themselves, and keep arriving for as long as anything is being deleted.
			surveyable: slices.Contains(resource.Verbs, "list") && slices.Contains(resource.Verbs, "delete") &&
				(resource.Kind != "Event" || isCustom(group)),
		}
		cat.kinds, cat.byKind[groupKind], cat.byName[k.fullName()] = append(cat.kinds, k), k, k
	}
	if k.resource == resource.Name && !slices.Contains(k.versions, version) {
		k.versions = append(k.versions, version)
	}
}

// kindOf looks a kind up. It says errNotServed only from discovery that is both new and complete.
func (c *Cluster) kindOf(ctx context.Context, groupKind lifecycle.GroupKind, since time.Time) (*kind, error) {
	cat, err := c.catalog(ctx, since)
	if err == nil && cat.byKind[groupKind] == nil {
		cat, err = c.catalog(ctx, time.Now().Add(-100*time.Millisecond))
	}
	if err != nil {
		return nil, err
	}
	if k := cat.byKind[groupKind]; k != nil {
		return k, nil
	}
	for version, err := range cat.failed {
		if version.Group == groupKind.Group {
			return nil, fmt.Errorf("the API %s is unavailable: %w", version, err)
		}
	}
	return nil, errNotServed
}

// withKind runs a request against the kind's preferred version. It tries the others if that one
// needs a conversion webhook that is down, and looks the kind up again if the version is gone.
func withKind[T any](ctx context.Context, c *Cluster, groupKind lifecycle.GroupKind,
	send func(context.Context, *kind, schema.GroupVersionResource) (T, error),
) (result T, err error) {
	var since time.Time
	for attempt := range 4 {
		k, lookupErr := c.certainKindOf(ctx, groupKind, since)
		if lookupErr != nil {
			return result, lookupErr
		}
		for _, version := range k.versions {
			result, err = request(ctx, c, func(ctx context.Context) (T, error) { return send(ctx, k, k.at(version)) })
			if err == nil || !strings.Contains(err.Error(), "conversion webhook") {
				break
			}
		}
		if !apierrors.IsNotFound(err) || isAbsent(err) || pause(ctx, attempt) != nil {
			break
		}
		since = time.Now()
	}
	return result, err
}

// Namespaced reports a kind's scope, and whether the cluster serves it. If patient, it allows a few
// seconds for a CRD that has just been created.
func (c *Cluster) Namespaced(ctx context.Context, groupKind lifecycle.GroupKind, patient bool) (namespaced, served bool, err error) {
	k, err := c.kindOf(ctx, groupKind, time.Time{})
	for attempt := 0; patient && attempt < 6 && errors.Is(err, errNotServed) && pause(ctx, attempt) == nil; attempt++ {
		k, err = c.kindOf(ctx, groupKind, time.Now())
	}
	if errors.Is(err, errNotServed) {
		return false, false, nil
	}
	if err != nil {
		return false, false, err
	}
	return k.namespaced, true, nil
}

// Resolve understands a kind as kubectl does: in any letter case, as a plural or short name, and
// with its group after a dot.
func (c *Cluster) Resolve(ctx context.Context, selector lifecycle.Selector) (lifecycle.Selector, bool, error) {
	if selector.Kind == "" && selector.Group == nil {
		return selector, true, nil
	}
	cat, err := c.catalog(ctx, time.Time{})
	if err != nil {
		return selector, false, err
	}
	// A pattern stays one, so that it also matches kinds that are installed later.
	if selector.Kind == "" || strings.ContainsAny(selector.Kind, "*?") {
		return selector, slices.ContainsFunc(cat.kinds, func(k *kind) bool { return selector.MatchesKind(k.GroupKind) }), nil
	}
	name, group, qualified := strings.Cut(strings.ToLower(selector.Kind), ".")
	inNamespaces := false
	for _, k := range cat.kinds {
		named := slices.Contains(k.names, name) || slices.Contains(k.names, strings.TrimSuffix(name, "s"))
		if named && (!qualified || group == k.Group) && (selector.Group == nil || lifecycle.Glob(*selector.Group, k.Group)) {
			selector.Kinds = append(selector.Kinds, k.GroupKind)
			inNamespaces = inNamespaces || k.namespaced || k.GroupKind == namespaceKind || k.GroupKind == volumeKind
		}
	}
	served := len(selector.Kinds) > 0
	if served && !inNamespaces && strings.Trim(selector.Namespace, "*") != "" {
		return selector, true, fmt.Errorf("%s is cluster-scoped, so with namespace %q it matches nothing", selector.Kinds[0].Kind, selector.Namespace)
	}
	return selector, served, nil
}

// APIVersions returns all that is served, each as "group/version" and "group/version/Kind".
func (c *Cluster) APIVersions(ctx context.Context) ([]string, error) {
	cat, err := c.catalog(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	var served []string
	for _, k := range cat.kinds {
		for _, version := range k.versions {
			apiVersion := k.at(version).GroupVersion().String()
			served = append(served, apiVersion, apiVersion+"/"+k.Kind)
		}
	}
	slices.Sort(served)
	return slices.Compact(served), nil
}

// Version returns the API server's version, such as "v1.34.3".
func (c *Cluster) Version(ctx context.Context) (string, error) {
	info, err := request(ctx, c, c.discovery.ServerVersionWithContext)
	if err != nil {
		return "", fmt.Errorf("ask the cluster's version: %w", err)
	}
	return info.GitVersion, nil
}

// PreferredVersion returns the version in which the cluster prefers to serve a kind.
func (c *Cluster) PreferredVersion(ctx context.Context, groupKind lifecycle.GroupKind) (string, error) {
	k, err := c.kindOf(ctx, groupKind, time.Time{})
	if err != nil {
		return "", err
	}
	return k.versions[0], nil
}
