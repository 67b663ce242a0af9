package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// certainKindOf is kindOf for where errNotServed is taken to mean that there are no such objects.
// Discovery can be stale, as on an API server that has just started, so it is compared with the CRDs.
func (c *Cluster) certainKindOf(ctx context.Context, groupKind lifecycle.GroupKind, since time.Time) (*kind, error) {
	for attempt := 0; ; attempt++ {
		k, err := c.kindOf(ctx, groupKind, since)
		if !errors.Is(err, errNotServed) || !isCustom(groupKind.Group) {
			return k, err
		}
		if defined, checkErr := c.isDefined(ctx, groupKind); !defined {
			return nil, cmp.Or(checkErr, err)
		}
		if attempt == 5 || pause(ctx, attempt) != nil {
			return nil, fmt.Errorf("%s has a CRD, but is not in discovery", groupKind.Kind)
		}
	}
}

// isDefined reports whether an established CRD serves the kind. A caller that may not list CRDs has only discovery.
func (c *Cluster) isDefined(ctx context.Context, groupKind lifecycle.GroupKind) (bool, error) {
	cat, err := c.catalog(ctx, time.Time{})
	if err != nil {
		return false, err
	}
	definitions := c.feed(CRDKind, "")
	if err := definitions.ensure(ctx); apierrors.IsForbidden(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("compare discovery with the CRDs: %w", err)
	}
	var candidates []lifecycle.Ref
	definitions.each("", func(it *item) {
		known := cat.byName[it.Name]
		if _, group, _ := strings.Cut(it.Name, "."); group == groupKind.Group && (known == nil || known.GroupKind == groupKind) {
			candidates = append(candidates, it.Ref)
		}
	})
	bodies, err := c.Bodies(ctx, candidates)
	for _, body := range bodies {
		if Text(body, "spec", "names", "kind") == groupKind.Kind && ConditionOf(body, "Established").Status == "True" && servesAnyVersion(body) {
			return true, nil
		}
	}
	return false, err
}
