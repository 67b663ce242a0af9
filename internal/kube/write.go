package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Delete implements lifecycle.Site.
func (c *Cluster) Delete(ctx context.Context, v lifecycle.Verdict) error {
	if v.UID == "" {
		return fmt.Errorf("refusing to delete %s by its name alone", v.Ref)
	}
	options := metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(types.UID(v.UID))},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	if v.OnContent { // a UID does not notice that a binding has gained a subject
		options.Preconditions.ResourceVersion = &v.Version
	}
	if v.Orphans {
		options.PropagationPolicy = new(metav1.DeletePropagationOrphan)
	} else if v.Unseen && IsWorkload(v.GroupKind()) { // then it stays until the pods that we cannot see are gone
		options.PropagationPolicy = new(metav1.DeletePropagationForeground)
	}
	_, err := withKind(ctx, c, v.GroupKind(), func(ctx context.Context, _ *kind, resource schema.GroupVersionResource) (struct{}, error) {
		return struct{}{}, c.metadata.Resource(resource).Namespace(v.Namespace).Delete(ctx, v.Name, options)
	})
	if isAbsent(err) || errors.Is(err, errNotServed) {
		return nil
	}
	if apierrors.IsConflict(err) { // a namesake, or a change: the next survey tells which
		return fmt.Errorf("%w: %w", lifecycle.ErrConflict, err)
	}
	return err
}

// Edit changes one object by compare-and-swap: edit gets it whole, and returns a JSON merge patch
// or nil. Nothing happens if the object with that UID is gone.
func (c *Cluster) Edit(ctx context.Context, ref lifecycle.Ref, uid string, edit func(*unstructured.Unstructured) (Patch, error), subresource ...string) error {
	return c.editAt(ctx, ref, "", uid, edit, subresource...)
}

// editAt is Edit through one API version; "" is the preferred one.
func (c *Cluster) editAt(ctx context.Context, ref lifecycle.Ref, version, uid string, edit func(*unstructured.Unstructured) (Patch, error), subresource ...string) error {
	for attempt := 0; ; attempt++ {
		live, err := c.Get(ctx, ref)
		if err != nil || live == nil || string(live.GetUID()) != uid {
			return err
		}
		patch, err := edit(live)
		if err != nil || patch == nil {
			return err
		}
		err = c.swap(ctx, live, version, patch, metav1.PatchOptions{}, subresource...)
		if isAbsent(err) {
			return nil
		}
		if !apierrors.IsConflict(err) || attempt >= 8 || pause(ctx, attempt/2) != nil {
			return err
		}
	}
}

// Swap patches an object only if it is still as it was read, and reports whether it did. A field
// that the object's schema lacks is refused, and not dropped.
func (c *Cluster) Swap(ctx context.Context, read *unstructured.Unstructured, patch Patch, subresource ...string) (bool, error) {
	err := c.swap(ctx, read, "", patch, metav1.PatchOptions{FieldManager: fieldManager + "-edit", FieldValidation: metav1.FieldValidationStrict}, subresource...)
	if isAbsent(err) || apierrors.IsConflict(err) {
		return false, nil
	}
	return err == nil, err
}

func (c *Cluster) swap(ctx context.Context, read *unstructured.Unstructured, version string, patch Patch, options metav1.PatchOptions, subresource ...string) error {
	metadata, _ := patch["metadata"].(Patch)
	if metadata == nil {
		metadata = Patch{}
	}
	metadata["resourceVersion"], patch["metadata"] = read.GetResourceVersion(), metadata
	encoded, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	ref, version := RefTo(read), cmp.Or(version, read.GroupVersionKind().Version)
	_, err = withKind(ctx, c, ref.GroupKind(), func(ctx context.Context, k *kind, _ schema.GroupVersionResource) (*metav1.PartialObjectMetadata, error) {
		return c.metadata.Resource(k.at(version)).Namespace(ref.Namespace).Patch(ctx, ref.Name, types.MergePatchType, encoded, options, subresource...)
	})
	return err
}

// Patch is a JSON merge patch, or a part of one.
type Patch map[string]any

// Trim implements lifecycle.Site.
func (c *Cluster) Trim(ctx context.Context, v lifecycle.Verdict) error {
	return c.Edit(ctx, v.Ref, v.UID, func(live *unstructured.Unstructured) (Patch, error) {
		if live.GetResourceVersion() != v.Version {
			return nil, lifecycle.ErrConflict
		}
		return Patch{"subjects": slices.DeleteFunc(As[binding](live).Subjects, func(subject rbacv1.Subject) bool {
			return slices.Contains(v.Gone, subjectPart(subject, v.Namespace))
		})}, nil
	})
}

// Preserve implements lifecycle.Site. Only volumes need it.
func (c *Cluster) Preserve(ctx context.Context, object lifecycle.Object) error {
	return c.Edit(ctx, object.Ref, object.UID, func(*unstructured.Unstructured) (Patch, error) {
		return Patch{"spec": Patch{"persistentVolumeReclaimPolicy": "Retain"}}, nil
	})
}

// Release implements lifecycle.Site. It also gives up our fields, or the next resource to adopt the
// object would remove those that it does not set.
func (c *Cluster) Release(ctx context.Context, object lifecycle.Object) error {
	return c.Edit(ctx, object.Ref, object.UID, func(live *unstructured.Unstructured) (Patch, error) {
		if live.GetLabels()[stampLabel] != object.Mark.Stamp {
			return nil, nil
		}
		managers := slices.DeleteFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == fieldManager })
		if len(managers) == 0 {
			managers = []metav1.ManagedFieldsEntry{{}} // an empty list would mean "leave them as they are"
		}
		return Patch{"metadata": Patch{
			"labels": Patch{stampLabel: nil}, "annotations": Patch{recordAnnotation: nil, ignoredAnnotation: nil}, "managedFields": managers,
		}}, nil
	})
}

// RemoveFinalizers implements lifecycle.Site. It never touches a namespace's spec.finalizers.
func (c *Cluster) RemoveFinalizers(ctx context.Context, object lifecycle.Object, names []string) error {
	return c.Edit(ctx, object.Ref, object.UID, func(live *unstructured.Unstructured) (Patch, error) {
		rest := slices.DeleteFunc(live.GetFinalizers(), func(name string) bool { return slices.Contains(names, name) })
		if len(rest) == len(live.GetFinalizers()) {
			return nil, nil
		}
		return Patch{"metadata": Patch{"finalizers": rest}}, nil
	})
}
