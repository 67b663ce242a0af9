package extension

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// application is the part of a KubeVela Application that says what it would apply.
type application struct {
	Spec struct {
		Components []struct {
			Name, Type string
			Properties json.RawMessage
			Traits     []struct{ Type string }
		}
		Policies []velaPolicy
		Workflow struct {
			Ref   string
			Steps []struct{ Name, Type, If string }
		}
	}
}

type velaPolicy struct {
	Name, Type string
	Properties struct {
		Namespace            string
		Clusters             []string
		ClusterLabelSelector map[string]string
		Rules                []struct {
			Strategy json.RawMessage
			Selector map[string][]string
		}
	}
}

const velaMemory = "vela"

// unwrapVela replaces each Application with its objects, unless KubeVela is there to do that. It
// also returns the Applications' own namespaces, which KubeVela would have brought.
func (b *builder) unwrapVela(ctx context.Context, objects []render.Object) (unwrapped []render.Object, namespaces []string, err error) {
	isApplication := func(object render.Object) bool {
		return kube.RefTo(object.Unstructured).GroupKind() == kube.VelaApplicationKind
	}
	if !slices.ContainsFunc(objects, isApplication) {
		return objects, nil, nil
	}
	// Once unwrapped, always unwrapped: handing the objects to a KubeVela that came later would prune them.
	if b.env.Record.Memory[velaMemory] == "" {
		if served, err := b.set.Serves(ctx, kube.VelaApplicationKind); served || err != nil {
			return objects, nil, err
		}
		b.set.Open = true // this run may yet install KubeVela
	}
	b.set.RememberFirst[velaMemory] = "unwrapped"
	for _, object := range objects {
		if !isApplication(object) {
			unwrapped = append(unwrapped, object)
			continue
		}
		inner, err := b.unwrap(object)
		if err != nil {
			return nil, nil, err
		}
		unwrapped, namespaces = append(unwrapped, inner...), append(namespaces, cmp.Or(object.GetNamespace(), b.namespace()))
	}
	return unwrapped, namespaces, nil
}

func (b *builder) unwrap(object render.Object) ([]render.Object, error) {
	var app application
	text, err := json.Marshal(object.Object)
	if err != nil || json.Unmarshal(text, &app) != nil {
		return nil, fmt.Errorf("%s: this is not a valid KubeVela Application", object.Source)
	}
	namespace, refused := app.target()
	var reader render.Reader
	for _, component := range app.Spec.Components {
		properties := component.Properties
		switch {
		case len(component.Traits) > 0:
			refused = append(refused, fmt.Sprintf("component %s has trait %s", component.Name, component.Traits[0].Type))
			continue
		case component.Type == "k8s-objects":
			var list struct{ Objects json.RawMessage }
			if json.Unmarshal(properties, &list) != nil || list.Objects == nil {
				return nil, fmt.Errorf("%s: component %s has no properties.objects", object.Source, component.Name)
			}
			properties = list.Objects
		case component.Type != "raw":
			refused = append(refused, fmt.Sprintf("component %s is of type %s", component.Name, component.Type))
			continue
		}
		first, source := len(reader.Objects), fmt.Sprintf("%s, component %s", object.Source, component.Name)
		if err := reader.Read(source, cmp.Or(string(properties), "{}"), object.Sensitive); err != nil {
			return nil, err
		}
		for i := range reader.Objects[first:] {
			inner := &reader.Objects[first+i]
			inner.Source, inner.Revision = fmt.Sprintf("%s, object %d", source, i+1), object.Revision
			inner.SetNamespace(cmp.Or(inner.GetNamespace(), namespace, object.GetNamespace()))
			if app.neverCollects(component.Name, component.Type, inner) {
				kube.Pin(inner.Unstructured)
			}
		}
	}
	if len(refused) > 0 {
		err = b.set.Missing("Application "+object.GetName()+" needs KubeVela, which the cluster does not have",
			fmt.Sprintf("%s: only k8s-objects and raw components can be applied without it, but\n\n  %s\n", object.Source, strings.Join(refused, "\n  ")))
	}
	return reader.Objects, err
}

// target returns the namespace that the policies name, and what in them only KubeVela can do.
func (app application) target() (namespace string, refused []string) {
	for _, policy := range app.Spec.Policies {
		switch properties := policy.Properties; policy.Type {
		case "topology":
			elsewhere := slices.ContainsFunc(properties.Clusters, func(name string) bool { return name != "local" })
			if elsewhere || len(properties.ClusterLabelSelector) > 0 || (namespace != "" && properties.Namespace != namespace) {
				refused = append(refused, fmt.Sprintf("policy %s deploys to other clusters, or to a second namespace", policy.Name))
			}
			namespace = properties.Namespace
		case "garbage-collect", "shared-resource", "take-over", "apply-once":
			// These are about ownership and drift, for which adopt, prune and ignore_fields stand in.
		default:
			refused = append(refused, fmt.Sprintf("policy %s is of type %s", policy.Name, policy.Type))
		}
	}
	if app.Spec.Workflow.Ref != "" {
		refused = append(refused, "its workflow is "+app.Spec.Workflow.Ref)
	}
	for _, step := range app.Spec.Workflow.Steps {
		if step.If != "" || !slices.Contains([]string{"deploy", "deploy2runtime", "apply-application", "apply-application-in-parallel"}, step.Type) {
			refused = append(refused, fmt.Sprintf("workflow step %s is of type %s, or has a condition", step.Name, step.Type))
		}
	}
	return namespace, refused
}

// neverCollects reports whether a garbage-collect rule keeps the object for ever, as addons do with
// their CRDs. Where a rule has several conditions, any one will do: keeping more is the safe error.
func (app application) neverCollects(component, componentType string, object *render.Object) bool {
	for _, policy := range app.Spec.Policies {
		for _, rule := range policy.Properties.Rules {
			has := func(condition, value string) bool { return slices.Contains(rule.Selector[condition], value) }
			if policy.Type == "garbage-collect" && string(rule.Strategy) == `"never"` && (has("componentNames", component) ||
				has("componentTypes", componentType) || has("resourceTypes", object.GetKind()) || has("resourceNames", object.GetName())) {
				return true
			}
		}
	}
	return false
}
