package kube

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// maxSummary bounds the objects that a plan shows field by field. Larger ones show as a digest.
const maxSummary = 2048

// RefTo names an object as it is written.
func RefTo(object *unstructured.Unstructured) lifecycle.Ref {
	kind := object.GroupVersionKind()
	return lifecycle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

// Desire turns an object, whose namespace must already agree with its scope, into the engine's
// form. It takes the object over. A Secret is sensitive whatever the caller says.
func Desire(object *unstructured.Unstructured, source string, sensitive bool) (lifecycle.Desired, error) {
	ref := RefTo(object)
	Normalize(object)
	body, err := json.Marshal(object.Object)
	if err != nil {
		return lifecycle.Desired{}, fmt.Errorf("%s: encode %s: %w", source, ref, err)
	}
	desired := lifecycle.Desired{
		Ref: ref, Body: body, Stage: StageOf(ref.GroupKind()), Container: NamespaceRef(ref.Namespace),
		Source: source, Sensitive: sensitive || ref.GroupKind() == secretKind,
	}
	_, desired.Transient = Dig(object.Object, []string{"spec", "ttlSecondsAfterFinished"})
	if desired.Transient = desired.Transient && ref.GroupKind() == jobKind; len(ignoredPaths(object)) > 0 {
		for _, path := range ignoredPaths(object) {
			Put(object.Object, path, nil)
		}
		desired.Compared, _ = json.Marshal(object.Object) // a superset has just been encoded
	}
	if !desired.Sensitive && len(body) <= maxSummary {
		desired.Summary = summarize(object)
	}
	return desired, nil
}

// Normalize removes what an export carries but an apply must not, and what would never stay as applied.
func Normalize(object *unstructured.Unstructured) {
	delete(object.Object, "status")
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "managedFields", "selfLink",
	} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "labels", stampLabel)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", recordAnnotation)
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	switch RefTo(object).GroupKind() {
	case secretKind: // the server drops stringData, so nobody would own it and no drift would show
		plain, _, _ := unstructured.NestedStringMap(object.Object, "stringData")
		if object.Object["data"] == nil {
			delete(object.Object, "data")
		}
		for key, value := range plain {
			if unstructured.SetNestedField(object.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key) == nil {
				delete(object.Object, "stringData")
			}
		}
	case clusterRoleKind:
		if object.Object["aggregationRule"] != nil {
			delete(object.Object, "rules") // a controller writes them
		}
	}
}

// summarize leaves out what the entry's key already says.
func summarize(object *unstructured.Unstructured) string {
	delete(object.Object, "kind")
	unstructured.RemoveNestedField(object.Object, "metadata", "name")
	unstructured.RemoveNestedField(object.Object, "metadata", "namespace")
	if metadata, _ := object.Object["metadata"].(map[string]any); len(metadata) == 0 {
		delete(object.Object, "metadata")
	}
	summary, _ := json.Marshal(object.Object) // a superset has just been encoded
	return string(summary)
}

// Describe implements lifecycle.Site.
func (c *Cluster) Describe(ctx context.Context, ref lifecycle.Ref, summary string) (string, error) {
	live, err := c.Get(ctx, ref)
	if err != nil || live == nil {
		return summary, err
	}
	var applied map[string]any
	if err := json.Unmarshal([]byte(summary), &applied); err != nil {
		return "", fmt.Errorf("the record's summary of %s is damaged: %w", ref, err)
	}
	live.Object["apiVersion"] = applied["apiVersion"]
	described, err := json.Marshal(project(live.Object, applied))
	if len(described) > 4*maxSummary {
		return "", err
	}
	return string(described), err
}

// project returns the parts of the live value that the applied one also has, which leaves out
// defaults and other people's fields.
func project(live, applied any) any {
	switch shape := applied.(type) {
	case map[string]any:
		if fields, ok := live.(map[string]any); ok {
			projected := map[string]any{}
			for name, inner := range shape {
				if value, ok := fields[name]; ok {
					projected[name] = project(value, inner)
				}
			}
			return projected
		}
	case []any:
		if items, ok := live.([]any); ok && len(items) == len(shape) {
			projected := make([]any, len(items))
			for i := range items {
				projected[i] = project(items[i], shape[i])
			}
			return projected
		}
	}
	return live
}
