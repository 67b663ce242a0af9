package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// What the record remembers of a chart.
const (
	inputsMemory   = "helm.inputs"   // digest of what was last rendered and applied
	revisionMemory = "helm.revision" // .Release.Revision of that
)

// release is one rendering of an extension's chart.
type release struct {
	*builder
	chart    *render.Chart
	settings render.Release
	inputs   string
	// changed is set for an install or an upgrade, as opposed to a repair.
	changed bool
	// history and previous are those of the Helm release that is taken over, if any.
	history  delivery.HelmHistory
	previous *delivery.HelmRelease

	objects, hooks []render.Object
	// lookups holds each answer, so that all renders see the same cluster.
	lookups map[lifecycle.Ref]render.Values
}

// rendered is a chart's objects that are not hooks, by ref.
type rendered map[lifecycle.Ref]*unstructured.Unstructured

func (b *builder) renderChart(ctx context.Context, chart *render.Chart, reader *render.Reader) (_ *release, err error) {
	r := &release{builder: b, chart: chart, lookups: map[lifecycle.Ref]render.Values{}}
	r.settings = render.Release{
		Name: cmp.Or(b.Helm.ReleaseName, b.Name), Namespace: b.namespace(), Values: b.Helm.Values, SecretValues: b.Helm.ValuesWO, Now: time.Now(),
		Lookup: func(apiVersion, kind, namespace, name string) (render.Values, error) {
			return r.lookup(ctx, apiVersion, kind, namespace, name)
		},
	}
	var errs [2]error
	r.settings.KubeVersion, errs[0] = b.env.Cluster.Version(ctx)
	r.settings.APIVersions, errs[1] = b.env.Cluster.APIVersions(ctx)
	if err := cmp.Or(errors.Join(errs[:]...), r.number(ctx)); err != nil {
		return nil, err
	}

	first := len(reader.Objects)
	if err := chart.Render(ctx, r.settings, reader); err != nil {
		return nil, err
	}
	b.set.Learn(reader.Objects[first:])
	if r.objects, r.hooks, err = r.sort(ctx, reader.Objects[first:]); err != nil {
		return nil, err
	}
	return r, r.stabilize(ctx)
}

// number works out the revision, which moves on only when the inputs have changed.
func (r *release) number(ctx context.Context) error {
	inputs, err := json.Marshal([]any{r.chart.Digest, r.settings.Name, r.settings.Namespace, r.Helm.Values, r.Helm.ValuesWOVersion})
	if err != nil {
		return err
	}
	r.inputs = r.env.Record.Digest(inputs)
	memory := map[string]string{inputsMemory: r.env.Record.Memory[inputsMemory], revisionMemory: r.env.Record.Memory[revisionMemory]}
	if err := r.takeOver(ctx, memory); err != nil {
		return err
	}
	r.settings.Revision, _ = strconv.Atoi(memory[revisionMemory]) // 0 before the first install
	if r.changed = memory[inputsMemory] != r.inputs; r.changed {
		r.settings.Revision++
	}
	r.set.Remember[inputsMemory], r.set.Remember[revisionMemory] = r.inputs, strconv.Itoa(r.settings.Revision)
	return nil
}

func (r *release) lookup(ctx context.Context, apiVersion, kind, namespace, name string) (render.Values, error) {
	ref := lifecycle.Ref{Group: schema.FromAPIVersionAndKind(apiVersion, kind).Group, Kind: kind, Namespace: namespace, Name: name}
	answer, known := r.lookups[ref]
	if !known {
		var err error
		if answer, err = r.env.Cluster.Lookup(ctx, ref, schema.FromAPIVersionAndKind(apiVersion, kind).Version); err != nil {
			return nil, err
		}
		r.lookups[ref] = answer
	}
	return runtime.DeepCopyJSON(answer), nil // a template may change it
}

// sort places the objects, and sets the hooks apart.
func (r *release) sort(ctx context.Context, all []render.Object) (objects, hooks []render.Object, err error) {
	for _, object := range all {
		events, isHook := hookEvents(object)
		if isHook && len(events) == 0 {
			continue // a test, or for a rollback
		}
		if err := r.set.Place(ctx, object, r.namespace()); err != nil {
			return nil, nil, err
		}
		// Deleting a namespace or a CRD to run it again would take everything in it.
		if isHook && !kube.HoldsObjects(kube.RefTo(object.Unstructured).GroupKind()) {
			hooks = append(hooks, object)
		} else {
			objects = append(objects, object)
		}
	}
	return objects, hooks, nil
}

// again renders with other settings. A failure counts as a difference in everything.
func (r *release) again(ctx context.Context, change func(*render.Release)) rendered {
	settings := r.settings
	change(&settings)
	var reader render.Reader
	if r.chart.Render(ctx, settings, &reader) != nil {
		return nil
	}
	other := rendered{}
	for _, object := range reader.Objects {
		if events, isHook := hookEvents(object); !isHook || (len(events) > 0 && kube.HoldsObjects(kube.RefTo(object.Unstructured).GroupKind())) {
			r.set.PlaceAsKnown(object, r.namespace())
			other[kube.RefTo(object.Unstructured)] = object.Unstructured
		}
	}
	return other
}

func (r *release) sameObjectsAs(other rendered) bool {
	return len(other) == len(r.objects) && !slices.ContainsFunc(r.objects, func(o render.Object) bool { return other[kube.RefTo(o.Unstructured)] == nil })
}

// stabilize finds, by rendering again, the objects that may come out differently each time. They
// count as changed only when the inputs are, and keep the random values that they have.
func (r *release) stabilize(ctx context.Context) error {
	twin := r.again(ctx, func(s *render.Release) { s.Now = s.Now.AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second) })
	blind := twin
	if len(r.lookups) > 0 {
		blind = r.again(ctx, func(s *render.Release) {
			s.Lookup = func(_, _, _, _ string) (render.Values, error) { return render.Values{}, nil }
		})
	}
	r.set.Open = r.set.Open || !r.sameObjectsAs(twin) || (r.env.Planning && !r.env.Record.Exists() && r.awaitsTheCluster(ctx, twin))

	var random []lifecycle.Ref
	for i := range r.objects {
		object := &r.objects[i]
		ref := kube.RefTo(object.Unstructured)
		isRandom := !reflect.DeepEqual(object.Unstructured, twin[ref])
		if isRandom || object.Sensitive || !reflect.DeepEqual(object.Unstructured, blind[ref]) {
			object.Revision, object.Sensitive = r.inputs, object.Sensitive || len(r.lookups) > 0 // which may have read a Secret
		}
		if isRandom && twin[ref] != nil {
			random = append(random, ref)
		}
	}
	if r.env.Planning {
		return nil
	}
	live, err := r.env.Cluster.Bodies(ctx, random)
	for _, object := range r.objects {
		if ref := kube.RefTo(object.Unstructured); live[ref] != nil {
			keepRandomValues(object.Unstructured, twin[ref], live[ref], r.changed)
		}
	}
	return err
}

// awaitsTheCluster reports whether the chart asks for things that are missing, and that another
// resource of the run may bring before it is applied.
func (r *release) awaitsTheCluster(ctx context.Context, twin rendered) bool {
	for ref, answer := range r.lookups {
		if twin[ref] == nil && (len(answer) == 0 || ref.Name == "") {
			return true
		}
	}
	missing := slices.DeleteFunc(r.chart.ProbedAPIs(), func(api string) bool { return slices.Contains(r.settings.APIVersions, api) })
	if len(missing) == 0 {
		return false
	}
	richer := r.again(ctx, func(s *render.Release) { s.APIVersions = slices.Concat(s.APIVersions, missing) })
	return !r.sameObjectsAs(richer) || slices.ContainsFunc(r.objects, func(o render.Object) bool {
		ref := kube.RefTo(o.Unstructured)
		return reflect.DeepEqual(o.Unstructured, twin[ref]) && !reflect.DeepEqual(o.Unstructured, richer[ref])
	})
}

// finish adds what refers to the set's objects, once they are all in it.
func (r *release) finish(ctx context.Context) error {
	return cmp.Or(r.addHooks(), r.inherit(ctx))
}
