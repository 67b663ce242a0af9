package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// surveyor implements lifecycle.Surveyor.
type surveyor struct {
	cluster *Cluster
	began   time.Time
	// vouched holds the names on which a feed may be believed: it has shown the recorded object, or
	// the server has confirmed the absence. Until then the watch may simply be behind.
	vouched map[lifecycle.Ref]bool
	bodies  bodyCache
}

// Surveyor implements lifecycle.Site.
func (c *Cluster) Surveyor() lifecycle.Surveyor {
	return &surveyor{cluster: c, began: time.Now(), vouched: map[lifecycle.Ref]bool{}, bodies: bodyCache{}}
}

// members is the growing result of one survey.
type members struct {
	byRef map[lifecycle.Ref]*item // copies, which may be changed
	uids  map[string]bool
	// fringe holds the members whose descendants have yet to be added.
	fringe []*item
}

func (m *members) add(shared *item) {
	// Some APIs serve one object under two kinds.
	if m.byRef[shared.Ref] != nil || m.uids[shared.UID] {
		return
	}
	it := *shared
	m.byRef[it.Ref], m.uids[it.UID], m.fringe = &it, true, append(m.fringe, &it)
}

// Survey finds more than will be deleted: all that could go with the roots. Decide sorts it out.
func (s *surveyor) Survey(ctx context.Context, scope lifecycle.Scope) (lifecycle.Survey, error) {
	// The resources of one wave of a run start within moments of each other, and can share discovery.
	v, err := s.cluster.openView(ctx, scope, s.began.Add(-2*time.Second))
	if err != nil {
		return lifecycle.Survey{}, err
	}
	m := &members{byRef: map[lifecycle.Ref]*item{}, uids: map[string]bool{}}
	if err := s.addRecorded(ctx, v, m, scope.Known); err != nil {
		return lifecycle.Survey{}, err
	}
	m.fringe = nil
	if err := s.addRecorded(ctx, v, m, scope.Roots); err != nil {
		return lifecycle.Survey{}, err
	}
	for _, root := range scope.Roots { // what refers into a namespace outlives it
		if root.GroupKind() == namespaceKind && m.byRef[root.Ref] == nil {
			addContent(v, m, []*item{{Object: lifecycle.Object{Ref: root.Ref}}})
		}
	}
	if err := s.addSelected(ctx, v, m); err != nil {
		return lifecycle.Survey{}, err
	}
	if err := s.addDescendants(ctx, v, m); err != nil {
		return lifecycle.Survey{}, err
	}
	if err := s.enrich(ctx, v, m); err != nil {
		return lifecycle.Survey{}, err
	}
	survey := lifecycle.Survey{Gaps: v.gaps, Objects: make([]lifecycle.Object, 0, len(m.byRef))}
	for _, it := range m.byRef {
		survey.Objects = append(survey.Objects, it.Object)
	}
	return survey, nil
}

func (s *surveyor) addRecorded(ctx context.Context, v *view, m *members, entries []lifecycle.Entry) error {
	var unsure []lifecycle.Ref
	for _, entry := range entries {
		f := v.covering(entry.Ref)
		if f == nil {
			unsure = append(unsure, entry.Ref)
			continue
		}
		it := f.lookup(entry.Ref)
		switch {
		case it != nil && (s.vouched[entry.Ref] || entry.UID == "" || entry.UID == it.UID):
			s.vouched[entry.Ref] = true
			m.add(it)
		case !s.vouched[entry.Ref]:
			unsure = append(unsure, entry.Ref)
		}
	}
	found := map[lifecycle.Ref]*item{}
	err := s.cluster.fetch(ctx, unsure, func(kind lifecycle.GroupKind) bool { return referringKinds[kind] }, func(k *kind, object metav1.Object) {
		it := s.cluster.newItem(k, object)
		found[it.Ref] = it
		m.add(it)
	})
	if err != nil {
		return err
	}
	for _, ref := range unsure {
		if f := v.covering(ref); f != nil {
			cached := f.lookup(ref)
			s.vouched[ref] = found[ref] == nil || (cached != nil && cached.UID == found[ref].UID)
		}
	}
	return nil
}

// addContent adds what is in those of the items that are namespaces, what refers into them, and the
// instances of those that are CRDs.
func addContent(v *view, m *members, items []*item) {
	containers := map[lifecycle.Ref]bool{}
	for _, root := range items {
		if root.Protected != "" {
			continue
		}
		switch root.GroupKind() {
		case namespaceKind:
			containers[root.Ref] = true
			for _, k := range v.catalog.kinds {
				if k.namespaced {
					v.eachOfKind(k.GroupKind, root.Name, m.add)
				}
			}
		case CRDKind:
			if k := v.catalog.byName[root.Name]; k != nil {
				v.eachOfKind(k.GroupKind, "", m.add)
			}
		}
	}
	if len(containers) == 0 {
		return
	}
	for kind := range referringKinds {
		v.eachOfKind(kind, "", func(it *item) {
			for i := range it.Parts {
				if containers[it.Parts[i].Container] {
					m.add(it)
				}
			}
		})
	}
}

func (s *surveyor) addSelected(ctx context.Context, v *view, m *members) error {
	var candidates []*item
	for _, selector := range v.scope.Dependents {
		for key, f := range v.feeds {
			if selector.MatchesKind(key.kind) {
				f.each("", func(shared *item) {
					if selector.MatchesMetadata(&shared.Object) {
						it := *shared
						candidates = append(candidates, &it)
					}
				})
			}
		}
	}
	if err := s.readFields(ctx, candidates, v.scope.Dependents); err != nil {
		return err
	}
	for _, it := range candidates {
		if slices.ContainsFunc(v.scope.Dependents, func(selector lifecycle.Selector) bool { return selector.Matches(&it.Object) }) {
			if m.add(it); m.byRef[it.Ref] != nil {
				m.byRef[it.Ref].Selected = true
			}
		}
	}
	return nil
}

func (s *surveyor) addDescendants(ctx context.Context, v *view, m *members) error {
	var owners []string
	hasClaims := false
	for _, root := range v.scope.Roots { // what a root owned may outlive it
		owners, hasClaims = append(owners, root.UID), hasClaims || root.GroupKind() == claimKind
	}
	for len(m.fringe) > 0 || len(owners) > 0 {
		generation := m.fringe
		m.fringe = nil
		for _, it := range generation {
			owners, hasClaims = append(owners, it.UID), hasClaims || it.Data
		}
		addContent(v, m, generation)
		if err := cmp.Or(s.addImpliedChildren(ctx, v, m, generation), addDelivered(ctx, v, m, generation)); err != nil {
			return err
		}
		if k := volumesOf(v); hasClaims && k != nil {
			if err := v.attach(ctx, k, ""); err != nil {
				weight, _ := v.needsEverywhere(k, err)
				v.addGap(k, weight, err)
			}
			v.everywhere = true // so that it is tried once
		}
		for f := range maps.Values(v.feeds) {
			f.eachChild(owners, m.add)
		}
		owners = nil
	}
	return nil
}

func addDelivered(ctx context.Context, v *view, m *members, deliverers []*item) error {
	if v.scope.Trace == nil {
		return nil
	}
	objects := make([]lifecycle.Object, len(deliverers))
	for i, it := range deliverers {
		objects[i] = it.Object
	}
	deliveries, err := v.scope.Trace(ctx, objects)
	for _, delivery := range deliveries {
		if k := v.catalog.byKind[delivery.GroupKind()]; k != nil && !k.namespaced {
			delivery.Namespace = ""
		}
		f := v.covering(delivery.Ref)
		if f == nil {
			continue // its kind is gone, or is a gap
		}
		if it := f.lookup(delivery.Ref); it != nil && delivery.Confirms(&it.Object) {
			// What stays needs no closer look. A namespace's content may be most of the cluster.
			fringe := len(m.fringe)
			if m.add(it); !v.scope.Cascades && HoldsObjects(it.GroupKind()) {
				m.fringe = m.fringe[:fringe]
			}
			if member := m.byRef[it.Ref]; member != nil {
				member.DeliveredBy = append(member.DeliveredBy, delivery.By)
			}
		}
	}
	return err
}

// volumesOf returns the kind of volumes if the view has not tried to open it yet.
func volumesOf(v *view) *kind {
	if v.everywhere || v.catalog == nil {
		return nil
	}
	return v.catalog.byKind[volumeKind]
}
