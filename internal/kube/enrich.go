package kube

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// bodyCache holds, by UID, the few objects of which a survey needs more than metadata.
type bodyCache map[string]cachedBody

type cachedBody struct {
	version    string
	generation int64
	body       *unstructured.Unstructured
}

// load reads those of the items that are not cached, or have changed. With specOnly, a change of
// status does not count.
func (s *surveyor) load(ctx context.Context, items []*item, specOnly bool) error {
	var stale []lifecycle.Ref
	for _, it := range items {
		cached, ok := s.bodies[it.UID]
		if !ok || (cached.version != it.Version && (!specOnly || cached.generation != it.generation)) {
			stale = append(stale, it.Ref)
		}
	}
	bodies, err := s.cluster.Bodies(ctx, stale)
	if err != nil {
		return err
	}
	for _, it := range items {
		if body := bodies[it.Ref]; body != nil && string(body.GetUID()) == it.UID {
			body.SetManagedFields(nil)
			s.bodies[it.UID] = cachedBody{it.Version, it.generation, body}
		}
	}
	return nil
}

// body returns an empty object for one that vanished before it could be read.
func (s *surveyor) body(it *item) *unstructured.Unstructured {
	if cached, ok := s.bodies[it.UID]; ok {
		return cached.body
	}
	return &unstructured.Unstructured{}
}

// addImpliedChildren adds what belongs to an object although no ownerReference says so.
func (s *surveyor) addImpliedChildren(ctx context.Context, v *view, m *members, parents []*item) error {
	adopt := func(child, parent *item) {
		if m.add(child); m.byRef[child.Ref] != nil && len(child.Owners) == 0 {
			m.byRef[child.Ref].Owners = []string{parent.UID}
		}
	}
	var sets []*item
	for _, parent := range parents {
		switch parent.GroupKind() {
		case statefulSetKind:
			sets = append(sets, parent)
		case serviceKind: // the endpoints controller deletes it with the Service, whoever made it
			ref := refOf(endpointsKind, parent.Namespace, parent.Name)
			if f := v.covering(ref); f != nil {
				if endpoints := f.lookup(ref); endpoints != nil {
					adopt(endpoints, parent)
				}
			}
		}
	}
	if err := s.load(ctx, sets, true); err != nil {
		return err
	}
	for _, it := range sets {
		set := As[appsv1.StatefulSet](s.body(it))
		v.eachOfKind(claimKind, it.Namespace, func(claim *item) {
			if madeFor(&set, claim) {
				adopt(claim, it)
			}
		})
	}
	return nil
}

// madeFor reports whether the StatefulSet's controller made the claim. One that is older than the
// set is only used by it.
func madeFor(set *appsv1.StatefulSet, claim *item) bool {
	if set.Spec.Selector == nil || claim.created.Before(set.CreationTimestamp.Time) ||
		!labels.SelectorFromSet(set.Spec.Selector.MatchLabels).Matches(labels.Set(claim.Labels)) {
		return false
	}
	return slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool {
		ordinal, ok := strings.CutPrefix(claim.Name, template.Name+"-"+set.Name+"-")
		_, err := strconv.ParseUint(ordinal, 10, 32)
		return ok && err == nil
	})
}

// enrich adds the facts that metadata does not give.
func (s *surveyor) enrich(ctx context.Context, v *view, m *members) error {
	items := slices.Collect(maps.Values(m.byRef))
	if err := s.readFields(ctx, items, v.scope.Selectors); err != nil {
		return err
	}
	if err := s.linkStorage(ctx, items); err != nil {
		return err
	}
	if err := s.explainDelays(ctx, items); err != nil {
		return err
	}
	if len(v.scope.Roots)+len(v.scope.Dependents) == 0 {
		return nil
	}
	return s.protectCaller(ctx, v, items)
}

func (s *surveyor) readFields(ctx context.Context, items []*item, selectors []lifecycle.Selector) error {
	for _, selector := range selectors {
		if len(selector.Fields) == 0 {
			continue
		}
		candidates := slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return !selector.MatchesMetadata(&it.Object) })
		if err := s.load(ctx, candidates, false); err != nil {
			return err
		}
		for _, it := range candidates {
			if it.Fields == nil {
				it.Fields = map[string]string{}
			}
			for path := range selector.Fields {
				if value, ok := fieldText(s.body(it), path); ok {
					it.Fields[path] = value
				}
			}
		}
	}
	return nil
}

// fieldText returns a string field as it is, and any other as JSON.
func fieldText(body *unstructured.Unstructured, path string) (string, bool) {
	steps, _ := lifecycle.SplitPath(path) // checked when the selector was parsed
	value, ok := Dig(body.Object, steps)
	if text, isText := value.(string); isText || !ok {
		return text, ok
	}
	encoded, err := json.Marshal(value)
	return string(encoded), err == nil
}

// linkStorage makes pods need their claims and claims their volumes. A workload that mounts no
// claim may be the driver that has to unmount and delete them, so it goes after them.
func (s *surveyor) linkStorage(ctx context.Context, items []*item) error {
	byUID := make(map[string]*item, len(items))
	for _, it := range items {
		byUID[it.UID] = it
	}
	if !slices.ContainsFunc(items, func(it *item) bool { return it.Data || it.Passive }) {
		return nil
	}
	var workloads []*item
	for _, it := range items {
		if IsWorkload(it.GroupKind()) {
			workloads = append(workloads, it)
		} else if it.Passive && byUID[it.Owners[0]] != nil {
			claim := byUID[it.Owners[0]]
			claim.Needs = append(claim.Needs, it.Ref)
		}
	}
	if err := s.load(ctx, workloads, true); err != nil {
		return err
	}
	for _, it := range workloads {
		spec, _, _ := unstructured.NestedMap(s.body(it).Object, podSpecPaths[it.GroupKind()]...)
		_, mounts := Dig(s.body(it).Object, []string{"spec", "volumeClaimTemplates", "0"})
		for _, volume := range As[corev1.PodSpec](&unstructured.Unstructured{Object: spec}).Volumes {
			mounts = mounts || volume.Ephemeral != nil || volume.PersistentVolumeClaim != nil
			if volume.PersistentVolumeClaim != nil {
				it.Needs = append(it.Needs, refOf(claimKind, it.Namespace, volume.PersistentVolumeClaim.ClaimName))
			}
		}
		// Pods and ReplicaSets follow their owner. One that is terminating has had its turn.
		if !mounts && len(it.Owners) == 0 && !it.Terminating() {
			it.Phase = lifecycle.PhaseDrivers
		}
	}
	return nil
}

// explainDelays says what holds the objects whose finalizers do not tell.
func (s *surveyor) explainDelays(ctx context.Context, items []*item) error {
	const overdue = 8 * time.Second // the namespace controller waits five before it starts
	var slow []*item
	for _, it := range items {
		switch {
		case !it.Terminating():
		case it.GroupKind() == podKind:
			it.Status = "waiting for its node to stop it"
		case it.Data && slices.Contains(it.Finalizers, "kubernetes.io/pvc-protection"):
			it.Status = "waiting until no pod uses it"
		case it.Phase == lifecycle.PhaseContainers && time.Since(it.TerminatingSince) > overdue:
			slow = append(slow, it)
		}
	}
	if err := s.load(ctx, slow, false); err != nil {
		return err
	}
	for _, it := range slow {
		var causes []string
		for _, condition := range Conditions(s.body(it)) {
			if condition.Status == string(metav1.ConditionTrue) && (it.IsContainer || condition.Type == "Terminating") {
				causes = append(causes, condition.Message)
			}
		}
		finalizers, _, _ := unstructured.NestedStringSlice(s.body(it).Object, "spec", "finalizers")
		if finalizers = slices.DeleteFunc(finalizers, func(name string) bool { return name == "kubernetes" }); len(finalizers) > 0 {
			causes = append(causes, "spec.finalizers has "+strings.Join(finalizers, " and ")+", which only its controller may remove")
		}
		it.Status = strings.Join(causes, "; ")
	}
	return nil
}
