package gitops

import (
	"context"
	"errors"
	"slices"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

const (
	instanceLabel = "app.kubernetes.io/instance"
	partOfLabel   = "app.kubernetes.io/part-of"
)

// Driver implements driver.Config.
//
// The engines differ in when they prune, and each has ways to skip it in silence. So none is ever
// left to: all deliverers are disarmed and the controllers stopped, and under cascade the teardown
// deletes the inventories itself, with keep, refuse_if and its own order.
func (c *Config) Driver(env driver.Env) (lifecycle.Driver, error) {
	tracker := delivery.NewTracker(env.Cluster)
	c.madeBy = map[string]string{}
	d := lifecycle.Driver{
		LeavesDependents: true, OwnsInstances: true, Finalizers: delivery.Finalizers, Trace: tracker.Trace,
		Adjust: func(o *lifecycle.Object) {
			tracker.Adjust(o)
			c.adjust(o)
		},
		Disarm: func(ctx context.Context, decision lifecycle.Decision) (map[lifecycle.Ref]string, error) {
			doomed := decision.With(lifecycle.Delete)
			if c.Engine == azureFlux {
				if slices.ContainsFunc(decision.With(lifecycle.Keep), func(v lifecycle.Verdict) bool { return v.Site != lifecycle.Home }) {
					return nil, errors.New(`prune.keep matches a resource in Azure, which cannot work without the rest; to keep them all, set prune.mode = "orphan"`)
				}
				if armed, err := c.disarmAzure(ctx, env.Cluster, doomed); err != nil || len(armed) > 0 {
					return armed, err
				}
			}
			armed, err := tracker.Disarm(ctx, doomed)
			if stopsControllers(doomed) {
				return nil, err // which ends any tug of war with a parent
			}
			return armed, err
		},
	}
	if c.Engine == azureFlux {
		d.Find = func(ctx context.Context, record *lifecycle.Record) ([]lifecycle.Entry, error) {
			return c.findInCluster(ctx, env.Cluster, record)
		}
	}
	return d, nil
}

// stopsControllers reports whether the next wave is one that only removes the engine's workloads.
func stopsControllers(doomed []lifecycle.Verdict) bool {
	found := false
	for i := range doomed {
		if v := &doomed[i]; v.Phase == lifecycle.PhaseAccess {
			if found = true; v.Site != lifecycle.Home {
				return false
			}
		}
	}
	return found
}

// adjust recognises the parts of the engine that Git has added or recreated.
func (c *Config) adjust(o *lifecycle.Object) {
	if configuration := c.madeBy[o.UID]; configuration != "" {
		o.Owners = []string{configuration}
	}
	switch c.Engine {
	case flux:
		o.Component = o.Labels[partOfLabel] == "flux" && o.Labels[instanceLabel] == c.namespace()
	case argoCD:
		o.Component = o.Labels[partOfLabel] == "argocd" && (o.Namespace == "" || o.Namespace == c.namespace())
	}
	o.First = o.First || (o.Component && len(o.DeliveredBy) > 0 && kube.IsWorkload(o.GroupKind()))
}
