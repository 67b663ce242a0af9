package kube

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// recreatable reports whether an object of the kind holds nothing that its manifest does not.
func recreatable(kind lifecycle.GroupKind) bool {
	return IsWorkload(kind) || slices.Contains([]lifecycle.GroupKind{
		roleBindingKind, clusterRoleBindingKind,
		{Group: "storage.k8s.io", Kind: "StorageClass"}, {Group: "storage.k8s.io", Kind: "CSIDriver"},
		{Group: "scheduling.k8s.io", Kind: "PriorityClass"}, {Group: "networking.k8s.io", Kind: "IngressClass"},
	}, kind)
}

// The API has no code for "immutable", only these words.
var immutability = regexp.MustCompile(`immutable|updates to .* (are|is) forbidden|cannot change roleRef|may not (be )?change|may not add or remove containers`)

// immutableFields returns the fields that an error says cannot change.
func immutableFields(err error) []string {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return nil
	}
	var fields []string
	for _, cause := range status.Status().Details.Causes {
		if immutability.MatchString(cause.Message) && !slices.Contains(fields, cause.Field) {
			fields = append(fields, cause.Field)
		}
	}
	return fields
}

// isBadInput reports whether the server refuses the object for what it is, as opposed to for the
// state of the cluster, which the apply itself may change.
func isBadInput(err error) bool {
	if err == nil || strings.Contains(err.Error(), "admission webhook") || strings.Contains(err.Error(), "already allocated") {
		return false
	}
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || isUntyped(err)
}

func isUntyped(err error) bool {
	return strings.Contains(err.Error(), "failed to create typed patch object")
}

// Rehearse implements lifecycle.Site, with a dry run.
func (c *Cluster) Rehearse(ctx context.Context, desired lifecycle.Desired, mark lifecycle.Mark, current *lifecycle.Object) (lifecycle.Rehearsal, error) {
	var rehearsal lifecycle.Rehearsal
	body, err := c.bodyFor(ctx, desired, mark, current)
	if err != nil {
		return rehearsal, err
	}
	if current != nil && desired.GroupKind() == CRDKind {
		upgrade, err := c.planUpgrade(ctx, body)
		if err != nil {
			return rehearsal, err
		}
		if rehearsal.Note, err = c.weigh(ctx, upgrade, desired.AcceptsLoss); err != nil {
			return rehearsal, err
		}
		body = upgrade.transitional()
	}
	_, err = c.send(ctx, body, true)
	fields := strings.Join(immutableFields(err), ", ")
	switch {
	case fields != "" && current != nil && recreatable(desired.GroupKind()):
		return c.rehearseRecreation(ctx, desired, mark, fields)
	case fields != "":
		return rehearsal, fmt.Errorf("%s cannot change, and a %s is never recreated, since it may hold data or an address; give it a new name", fields, desired.Kind)
	case len(desired.Supersedes) == 0 && isBadInput(err): // else it may be the other tool's fields that clash
		return rehearsal, redact(desired, err)
	default:
		return rehearsal, ctx.Err()
	}
}

// rehearseRecreation makes sure that the successor is valid before anything is deleted for it.
func (c *Cluster) rehearseRecreation(ctx context.Context, desired lifecycle.Desired, mark lifecycle.Mark, fields string) (lifecycle.Rehearsal, error) {
	body, err := c.bodyFor(ctx, desired, mark, nil)
	if err != nil {
		return lifecycle.Rehearsal{}, err
	}
	body.SetName("x" + lifecycle.Nonce()[:8])
	if _, err := c.send(ctx, body, true); isBadInput(err) {
		return lifecycle.Rehearsal{}, redact(desired, err)
	}
	rehearsal := lifecycle.Rehearsal{Recreate: true, Note: "is deleted and created again, since " + fields + " cannot change"}
	if desired.GroupKind() != statefulSetKind {
		return rehearsal, nil
	}
	live, err := c.Get(ctx, desired.Ref)
	if rehearsal.KeepsChildren = live != nil && sameSelector(live, body); rehearsal.KeepsChildren {
		rehearsal.Note += "; its pods keep running"
	}
	rehearsal.Note += "; its claims stay as they are"
	return rehearsal, err
}

func sameSelector(a, b *unstructured.Unstructured) bool {
	first, _ := Dig(a.Object, []string{"spec", "selector"})
	second, _ := Dig(b.Object, []string{"spec", "selector"})
	return reflect.DeepEqual(first, second)
}
