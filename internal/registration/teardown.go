package registration

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/fleet"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// teardown is the driver's part in one teardown.
//
// As for a GitOps install, the hub is never left to prune. It loses its rights on the member and
// the agent is stopped, before anything else. Under cascade the teardown then deletes the workloads itself.
type teardown struct {
	*Config
	env     driver.Env
	known   map[lifecycle.Ref]lifecycle.Entry // recorded or found
	stopped map[string]string                 // the version at which an object was disarmed, by UID
}

// Driver implements driver.Config.
func (c *Config) Driver(env driver.Env) (lifecycle.Driver, error) {
	t := &teardown{Config: c, env: env, stopped: map[string]string{}}
	d := lifecycle.Driver{LeavesDependents: true, Refinds: true, Find: t.find, Adjust: t.adjust, Check: t.check, Disarm: t.disarm}
	// Fleet's controllers also clean up what clusters share, so they get their chance.
	d.PatientFinalizers = []string{fleet.Group + "/*"}
	if c.Hub != fleetHub && env.Policy.Mode != lifecycle.Cascade {
		d.Finalizers = delivery.Finalizers
	} else { // a delivered Kustomization is for the member's own Flux to finalize
		d.PatientFinalizers = append(d.PatientFinalizers, delivery.Finalizers...)
	}
	return d, nil
}

func (t *teardown) adjust(o *lifecycle.Object) {
	switch {
	case o.Site == memberSite && t.member.lost == "":
		t.adjustOnMember(o)
	case o.Ref == t.secretRef() && t.member != nil:
		o.Phase, o.Yields = lifecycle.PhaseCredentials, false
		o.Uses = []lifecycle.Ref{t.member.account}
	}
	if o.Ref != t.anchor() {
		return
	}
	for ref, entry := range t.known {
		// While the Cluster exists, Fleet would make these again.
		if t.Hub == fleetHub && ref.Site == lifecycle.Home && ref != o.Ref && (entry.Found != "" || ref == t.secretRef()) {
			o.Needs = append(o.Needs, ref)
		}
	}
	switch {
	case t.Hub == fleetHub && (t.member == nil || t.member.lost != ""):
		o.Caveat = fmt.Sprintf("goes without a way to its member. There, the agent in namespace %s remains, with an all-rights ClusterRole. "+
			"If it is connected, it uninstalls the workloads; if not, they remain", t.agentNamespace())
	case t.member.lost != "":
		o.Caveat = "goes without a way to its member, where the workloads remain"
	}
}

func (t *teardown) adjustOnMember(o *lifecycle.Object) {
	m := t.member
	entry, known := t.known[o.Ref]
	o.OptsOut = delivery.OptOut(o)
	switch {
	case m.isAccess(o.Ref):
		o.Uses = []lifecycle.Ref{m.account, m.token, m.binding}
		if o.First = o.Ref == m.binding && !m.borrowed; m.borrowed {
			o.Protected, o.Phase, o.Needs = "", lifecycle.PhaseCredentials, nil
		}
		o.Needs = append(o.Needs, t.secretRef()) // a later try may have to borrow it
	case known && entry.Origin == lifecycle.Derived:
		o.First = kube.IsWorkload(o.GroupKind())
	case known, o.Furniture, len(o.Owners) > 0:
	case o.Mark.ID != "":
		o.Outlives = "belongs to " + o.Mark.ID + " of the member"
	case t.Hub == fleetHub && o.Namespace == t.agentNamespace():
		o.Outlives = "is not the agent's"
	}
}

func (t *teardown) disarm(ctx context.Context, decision lifecycle.Decision) (map[lifecycle.Ref]string, error) {
	doomed := decision.With(lifecycle.Delete)
	if slices.ContainsFunc(doomed, func(v lifecycle.Verdict) bool { return v.Phase == lifecycle.PhaseAccess }) {
		return nil, nil // from then on, nothing that the hub does reaches the member
	}
	if t.member != nil && t.member.borrowed && t.member.cluster != nil && !slices.ContainsFunc(doomed, t.deliversFromHub) {
		if done, err := t.member.withdraw(ctx, t.env, decision); done || err != nil {
			return map[lifecycle.Ref]string{t.member.binding: "has just been withdrawn"}, err
		}
	}
	// The Applications come first, since without the label an ApplicationSet deletes its own.
	for _, v := range doomed {
		if t.deliversFromHub(v) && t.stopped[v.UID] != v.Version {
			if err := delivery.Stop(ctx, t.env.Cluster, v.Object); err != nil {
				return nil, err
			}
			t.stopped[v.UID] = v.Version
		}
	}
	for _, v := range doomed {
		if v.Ref == t.secretRef() && v.Labels[argoTypeLabel] != "" {
			// Argo CD forgets the cluster, and the Secret still holds the way to it.
			return nil, t.env.Cluster.Edit(ctx, v.Ref, v.UID, func(*unstructured.Unstructured) (kube.Patch, error) {
				return kube.Patch{"metadata": kube.Patch{"labels": kube.Patch{argoTypeLabel: nil}}}, nil
			})
		}
	}
	return nil, nil
}

func (t *teardown) deliversFromHub(v lifecycle.Verdict) bool {
	return v.Site == lifecycle.Home && t.known[v.Ref].Found != "" && v.Phase <= lifecycle.PhaseServed
}
