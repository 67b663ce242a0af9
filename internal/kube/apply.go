package kube

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// kindPatience is how long an apply waits for a kind whose CRD another resource may be installing.
const kindPatience = 15 * time.Second

// Apply implements lifecycle.Site, with server-side apply.
func (c *Cluster) Apply(ctx context.Context, desired lifecycle.Desired, mark lifecycle.Mark, current *lifecycle.Object) (lifecycle.Object, error) {
	began := time.Now()
	var last error
	for attempt := 0; ; attempt++ {
		object, err := c.applyOnce(ctx, desired, mark, current)
		if err == nil {
			return object, nil
		}
		if ctx.Err() != nil && last != nil {
			return object, last // it says more than the timeout does
		}
		last = redact(desired, err)
		patient := isPassing(err) || (errors.Is(err, errNotServed) && time.Since(began) < kindPatience)
		if !patient || pause(ctx, min(attempt, 4)) != nil {
			return object, last
		}
	}
}

// isPassing reports whether the refusal is one that ends when a controller catches up.
func isPassing(err error) bool {
	text := err.Error()
	return errors.Is(err, errStale) || errors.Is(err, lifecycle.ErrGateDown) || strings.Contains(text, "conversion webhook") ||
		(apierrors.IsForbidden(err) && (strings.Contains(text, "status unknown for quota") || strings.Contains(text, `serviceaccount "default" not found`)))
}

func (c *Cluster) applyOnce(ctx context.Context, desired lifecycle.Desired, mark lifecycle.Mark, current *lifecycle.Object) (lifecycle.Object, error) {
	if current != nil && len(desired.Supersedes) > 0 {
		if err := c.supersede(ctx, current, desired.Supersedes); err != nil {
			return lifecycle.Object{}, err
		}
	}
	body, err := c.bodyFor(ctx, desired, mark, current)
	if err != nil {
		return lifecycle.Object{}, err
	}
	provisional := false
	if current != nil && desired.GroupKind() == CRDKind {
		upgrade, err := c.planUpgrade(ctx, body)
		if err != nil {
			return lifecycle.Object{}, err
		}
		body, provisional = upgrade.transitional(), len(upgrade.dropped) > 0
	}
	object, err := c.send(ctx, body, false)
	object.Provisional = provisional
	if !apierrors.IsConflict(err) {
		return object, err
	}
	if current != nil {
		if body.GetResourceVersion() != "" {
			err = fmt.Errorf("%w: %w", errStale, err)
		}
		return object, err
	}
	// It is ours if the reply to an earlier try was lost, or if it came with our new namespace.
	live, err := c.Observe(ctx, []lifecycle.Ref{desired.Ref})
	if err != nil {
		return object, err
	}
	if existing, ok := live[desired.Ref]; ok && (existing.Mark.Stamp == mark.Stamp || existing.Furniture) {
		return c.applyOnce(ctx, desired, mark, &existing)
	}
	return object, fmt.Errorf("%w: somebody else has just created it; apply again, with adopt = true to take it over", lifecycle.ErrConflict)
}

// errStale means that the values copied into a body have changed since.
var errStale = errors.New("an ignored field may have changed")

// bodyFor returns the body to send: with our marks, and bound to one object or to none.
func (c *Cluster) bodyFor(ctx context.Context, desired lifecycle.Desired, mark lifecycle.Mark, current *lifecycle.Object) (*unstructured.Unstructured, error) {
	body, err := Decode(desired)
	if err != nil {
		return nil, err
	}
	labels, annotations := body.GetLabels(), body.GetAnnotations()
	body.SetLabels(with(labels, stampLabel, mark.Stamp))
	body.SetAnnotations(with(annotations, recordAnnotation, mark.Location+"/"+mark.ID))
	if current == nil {
		// The server ignores this when it creates, and no existing object is at version 1.
		body.SetResourceVersion("1")
		return body, nil
	}
	body.SetUID(types.UID(current.UID))
	if slices.Contains(current.Ceded, replicasField) {
		unstructured.RemoveNestedField(body.Object, "spec", replicasField)
	}
	if slices.Contains(current.Ceded, caBundleField) {
		removeCABundles(body)
	}
	return body, c.keepIgnored(ctx, body)
}

// Decode returns a copy of a desired object.
func Decode(desired lifecycle.Desired) (*unstructured.Unstructured, error) {
	body := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(desired.Body, &body.Object); err != nil {
		return nil, fmt.Errorf("decode %s: %w", desired.Ref, err)
	}
	return body, nil
}

func with(values map[string]string, key, value string) map[string]string {
	if values == nil {
		values = map[string]string{}
	}
	values[key] = value
	return values
}

func removeCABundles(body *unstructured.Unstructured) {
	unstructured.RemoveNestedField(body.Object, "spec", caBundleField)
	unstructured.RemoveNestedField(body.Object, "spec", "conversion", "webhook", "clientConfig", caBundleField)
	webhooks, _ := body.Object["webhooks"].([]any)
	for _, webhook := range webhooks {
		if fields, ok := webhook.(map[string]any); ok {
			unstructured.RemoveNestedField(fields, "clientConfig", caBundleField)
		}
	}
}

func (c *Cluster) send(ctx context.Context, body *unstructured.Unstructured, dryRun bool) (lifecycle.Object, error) {
	ref, version := RefTo(body), body.GroupVersionKind().Version
	k, err := c.kindOf(ctx, ref.GroupKind(), time.Time{})
	if err == nil && !slices.Contains(k.versions, version) {
		k, err = c.kindOf(ctx, ref.GroupKind(), time.Now())
	}
	if err != nil {
		return lifecycle.Object{}, err
	}
	if !slices.Contains(k.versions, version) {
		return lifecycle.Object{}, fmt.Errorf("%w as %s, only as %s", errNotServed, version, strings.Join(k.versions, " and "))
	}
	patch, err := body.MarshalJSON()
	if err != nil {
		return lifecycle.Object{}, err
	}
	options := metav1.PatchOptions{FieldManager: fieldManager, Force: new(true)}
	if dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	applied, err := request(ctx, c, func(ctx context.Context) (*metav1.PartialObjectMetadata, error) {
		return c.metadata.Resource(k.at(version)).Namespace(ref.Namespace).Patch(ctx, ref.Name, types.ApplyPatchType, patch, options)
	})
	if apierrors.IsNotFound(err) && !isAbsent(err) {
		err = fmt.Errorf("%w: %w", errNotServed, err)
	}
	if err != nil {
		return lifecycle.Object{}, err
	}
	return c.observed(k, applied), nil
}

// redact keeps a sensitive object's values out of an error: validation and webhooks quote them.
func redact(desired lifecycle.Desired, err error) error {
	var status apierrors.APIStatus
	if !desired.Sensitive || !errors.As(err, &status) || isAbsent(err) || errors.Is(err, errNotServed) {
		return err
	}
	text := fmt.Sprintf("refused with status %d %s", status.Status().Code, status.Status().Reason)
	if webhook := webhookName.FindStringSubmatch(err.Error()); webhook != nil {
		text += " by webhook " + webhook[1]
	}
	if details := status.Status().Details; details != nil {
		for _, cause := range details.Causes {
			if cause.Field != "" {
				text += fmt.Sprintf("; %s: %s", cause.Field, cause.Type)
			}
		}
	}
	return errors.New(text + " (the server's message is withheld, since it may quote a secret)")
}

var webhookName = regexp.MustCompile(`webhook "([a-z0-9.-]+)"`)
