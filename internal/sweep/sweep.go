// Package sweep is the driver of kubelifecycle_sweep, which creates nothing, and on destroy deletes
// what its selectors match.
package sweep

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Config is a sweep's arguments.
type Config struct {
	Name   string          `json:"name"`
	Select json.RawMessage `json:"select"`
}

// ID implements driver.Config.
func (c *Config) ID() string { return "sweep/" + c.Name }

// selectors is never nil, which is how the engine tells a sweep.
func (c *Config) selectors() ([]lifecycle.Selector, error) {
	if c.Select == nil {
		return []lifecycle.Selector{}, nil
	}
	return lifecycle.ParseSelectors("select", c.Select)
}

// Validate implements driver.Config.
func (c *Config) Validate() driver.Problems {
	var p driver.Problems
	selectors, err := c.selectors()
	if err != nil {
		p.Addf("select", "%v", err)
	}
	for i, selector := range selectors {
		if selector.Kind == "" || strings.ContainsAny(selector.Kind, "*?") {
			p.Addf(fmt.Sprintf("select[%d].kind", i), "must name one kind, with no wildcard")
		}
	}
	return p
}

// Render implements driver.Config.
func (c *Config) Render(ctx context.Context, env driver.Env) (driver.Rendering, error) {
	set := driver.NewSet(env)
	err := c.checkKinds(ctx, env.Cluster, set.Warn)
	return set.Rendering, err
}

// checkKinds refuses a selector that would reach into every namespace without saying so.
func (c *Config) checkKinds(ctx context.Context, cluster *kube.Cluster, warn func(summary, detail string)) error {
	selectors, err := c.selectors()
	if err != nil {
		return err
	}
	for i, selector := range selectors {
		at := fmt.Sprintf("select[%d]", i)
		resolved, _, err := cluster.Resolve(ctx, selector)
		if err != nil {
			return fmt.Errorf("%s: %w", at, err)
		}
		var groups []string
		for _, kind := range resolved.Kinds {
			groups = append(groups, kind.Group)
			if namespaced, _, err := cluster.Namespaced(ctx, kind, false); err != nil {
				return err
			} else if namespaced && selector.Namespace == "" {
				return driver.Problem{Attribute: at + ".namespace", Message: fmt.Sprintf(`%s is namespaced: name a namespace, or "*" for all`, kind.Kind)}
			}
		}
		if len(groups) > 1 {
			warn(fmt.Sprintf("%s of %s matches %d kinds", at, c.ID(), len(groups)), fmt.Sprintf("The groups %q each have a %s. Set group to mean only one.", groups, selector.Kind))
		}
	}
	return nil
}

// Driver implements driver.Config.
func (c *Config) Driver(env driver.Env) (lifecycle.Driver, error) {
	selectors, err := c.selectors()
	return lifecycle.Driver{
		Sweeps: selectors,
		Adjust: func(o *lifecycle.Object) {
			if o.Selected && o.Outlives != "" { // a retained volume, which nothing else will delete
				o.Passive, o.Outlives, o.Caveat = false, "", "is retained, so the disk behind it remains"
			}
		},
		Check: func(ctx context.Context, decision lifecycle.Decision) ([]lifecycle.Blocker, error) {
			if env.Policy.Mode == lifecycle.Orphan {
				return nil, nil
			}
			// A kind may have been installed since the apply.
			if err := c.checkKinds(ctx, env.Cluster, func(string, string) {}); err != nil {
				return nil, err
			}
			blockers, err := delivery.Recreators(ctx, env.Cluster, decision)
			return append(blockers, boundVolumes(decision)...), err
		},
	}, err
}

// boundVolumes returns the doomed volumes whose claim stays. Deleting one would only strand its disk.
func boundVolumes(decision lifecycle.Decision) []lifecycle.Blocker {
	doomed := decision.With(lifecycle.Delete)
	var blockers []lifecycle.Blocker
	for _, v := range doomed {
		if v.Selected && v.Kind == "PersistentVolume" && strings.HasPrefix(v.Status, string(corev1.VolumeBound)) && !v.Terminating() &&
			!slices.ContainsFunc(doomed, func(claim lifecycle.Verdict) bool { return slices.Contains(v.Owners, claim.UID) }) {
			blockers = append(blockers, lifecycle.Blocker{
				Ref: v.Ref, UID: v.UID, Reason: "is bound to a claim in namespace " + v.HomeNamespace, WayOut: "Select its PersistentVolumeClaim too.",
			})
		}
	}
	return blockers
}
