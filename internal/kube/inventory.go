package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// ListMetadata returns the objects of a kind, without their content; "" is every namespace.
func (c *Cluster) ListMetadata(ctx context.Context, groupKind lifecycle.GroupKind, namespace, labelSelector string) ([]lifecycle.Object, error) {
	objects, _, err := listAll(ctx, c, groupKind, namespace, referringKinds[groupKind], metav1.ListOptions{LabelSelector: labelSelector},
		func(k *kind, meta metav1.Object) lifecycle.Object { return c.newItem(k, meta).Object })
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", groupKind.Kind, err)
	}
	return objects, nil
}

// Terminating returns the objects of every kind whose deletion has begun, with what holds each,
// and the kinds that could not be read.
func (c *Cluster) Terminating(ctx context.Context) (lifecycle.Survey, error) {
	cat, err := c.catalog(ctx, time.Now())
	if err != nil {
		return lifecycle.Survey{}, err
	}
	var survey lifecycle.Survey
	for version, err := range cat.failed {
		survey.Gaps = append(survey.Gaps, lifecycle.Gap{Ref: lifecycle.Ref{Kind: "API", Name: version.String()}, Reason: "is unavailable: " + err.Error()})
	}
	var mutex sync.Mutex
	var items []*item
	lifecycle.Each(slices.DeleteFunc(slices.Clone(cat.kinds), func(k *kind) bool { return !k.surveyable }), func(k *kind) error {
		listed, _, err := listAll(ctx, c, k.GroupKind, "", false, metav1.ListOptions{}, func(k *kind, meta metav1.Object) *item {
			if meta.GetDeletionTimestamp() == nil {
				return nil
			}
			return c.newItem(k, meta)
		})
		mutex.Lock()
		defer mutex.Unlock()
		if items = append(items, slices.DeleteFunc(listed, func(it *item) bool { return it == nil })...); err != nil {
			survey.Gaps = append(survey.Gaps, lifecycle.Gap{Ref: lifecycle.Ref{Kind: "API", Name: k.fullName()}, Reason: "cannot be listed: " + err.Error()})
		}
		return nil
	})
	err = (&surveyor{cluster: c, bodies: bodyCache{}}).explainDelays(ctx, items)
	for _, it := range items {
		survey.Objects = append(survey.Objects, it.Object)
	}
	return survey, cmp.Or(ctx.Err(), err)
}
