package registration

import (
	"context"
	"slices"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/fleet"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// check returns what would undo the teardown, or be harmed by it.
func (t *teardown) check(ctx context.Context, decision lifecycle.Decision) ([]lifecycle.Blocker, error) {
	doomed := decision.With(lifecycle.Delete)
	if len(doomed) == 0 {
		return nil, nil
	}
	blockers, err := delivery.Recreators(ctx, t.env.Cluster, decision)
	if err != nil {
		return nil, err
	}
	var more []lifecycle.Blocker
	if slices.ContainsFunc(doomed, func(v lifecycle.Verdict) bool { return v.Ref == t.clusterRef() }) {
		more, err = t.checkCluster(ctx)
	} else if slices.ContainsFunc(doomed, func(v lifecycle.Verdict) bool { return v.Ref == t.anchor() }) {
		more, err = t.checkConsumers(ctx, doomed)
	}
	return append(blockers, more...), err
}

func (t *teardown) checkCluster(ctx context.Context) ([]lifecycle.Blocker, error) {
	hub, ref := t.env.Cluster, t.clusterRef()
	if owner, err := fleet.RanchersOwner(ctx, hub, ref); err != nil || !owner.IsZero() {
		return []lifecycle.Blocker{{Ref: ref, Reason: "belongs to Rancher", WayOut: ranchersWayOut(owner)}}, err
	}
	if t.member != nil || t.env.Policy.Mode == lifecycle.Cascade || t.env.Policy.LostMember == lifecycle.SkipLost {
		return nil, nil
	}
	cluster, err := hub.Get(ctx, ref)
	if cluster == nil || kube.Text(cluster, "status", "agent", "lastSeen") == "" {
		return nil, err
	}
	deployments, err := fleet.Uninstallable(ctx, hub, ref)
	blockers := make([]lifecycle.Blocker, len(deployments))
	for i, deployment := range deployments {
		blockers[i] = lifecycle.Blocker{
			Ref: kube.RefTo(deployment), UID: string(deployment.GetUID()), Reason: "the agent would uninstall it, and without member it cannot be stopped first",
			WayOut: "To have the workloads go, set prune.mode = \"cascade\". To keep them, remove the agent from the member, and then say so:\n" +
				lifecycle.Override(t.ID(), `"lost_member":"skip"`),
		}
	}
	return blockers, err
}

// checkConsumers finds those that belong to another resource, or that an ApplicationSet would generate again.
func (t *teardown) checkConsumers(ctx context.Context, doomed []lifecycle.Verdict) ([]lifecycle.Blocker, error) {
	var refs []lifecycle.Ref
	for ref, entry := range t.known {
		if ref.Site == lifecycle.Home && entry.Found != "" {
			refs = append(refs, ref)
		}
	}
	slices.SortFunc(refs, lifecycle.Ref.Compare)
	live, err := t.env.Cluster.Observe(ctx, refs)
	if err != nil {
		return nil, err
	}
	stubborn, err := t.stubbornSets(ctx)
	var blockers []lifecycle.Blocker
	for _, ref := range refs {
		o, exists := live[ref]
		blocker := lifecycle.Blocker{Ref: ref, UID: o.UID, Terminating: o.Terminating()}
		goes := slices.ContainsFunc(doomed, func(v lifecycle.Verdict) bool { return v.UID == o.UID })
		switch {
		case !exists:
			continue
		case !goes && o.Mark.ID != "":
			blocker.Reason, blocker.WayOut = "delivers to the member, and belongs to "+o.Mark.ID, "Destroy that resource first: give it a depends_on on this one."
		case goes && len(o.Owners) > 0 && stubborn[o.Owners[0]] != "":
			blocker.Reason = stubborn[o.Owners[0]] + " would create it again"
			blocker.WayOut = "Take the member out of that ApplicationSet's generators; only a clusters generator lets go of it by itself."
		default:
			continue
		}
		blockers = append(blockers, blocker)
	}
	return blockers, err
}

// stubbornSets names, by UID, the ApplicationSets that do not take their clusters from the cluster Secrets.
func (t *teardown) stubbornSets(ctx context.Context) (map[string]string, error) {
	if t.Hub != argoHub {
		return nil, nil
	}
	sets, err := t.env.Cluster.List(ctx, lifecycle.GroupKind{Group: kube.ArgoApplicationKind.Group, Kind: "ApplicationSet"}, "", "")
	stubborn := map[string]string{}
	for _, set := range sets {
		if spec := kube.As[struct {
			Spec generator `json:"spec"`
		}](set).Spec; !spec.selectsClusters() && set.GetDeletionTimestamp() == nil {
			stubborn[string(set.GetUID())] = kube.RefTo(set).String()
		}
	}
	return stubborn, err
}

// generator is an ApplicationSet's spec, or one of its generators.
type generator struct {
	Generators []generator `json:"generators"`
	Matrix     *generator  `json:"matrix"`
	Merge      *generator  `json:"merge"`
	Clusters   *struct{}   `json:"clusters"`
	Decision   *struct{}   `json:"clusterDecisionResource"`
}

func (g *generator) selectsClusters() bool {
	return g != nil && (g.Clusters != nil || g.Decision != nil || g.Matrix.selectsClusters() || g.Merge.selectsClusters() ||
		slices.ContainsFunc(g.Generators, func(inner generator) bool { return inner.selectsClusters() }))
}
