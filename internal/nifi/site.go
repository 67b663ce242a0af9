package nifi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// removedMemory, with an id, is set once that node is gone, just before its claim is dropped.
const removedMemory = "nifi.removed."

// site implements lifecycle.Site. Its objects are the nodes of one NifiCluster.
type site struct {
	lifecycle.PlainSite
	env driver.Env
	ref lifecycle.Ref

	// turn is held by the one loop that may write. It guards suspects.
	turn     chan struct{}
	suspects map[string]suspicion
}

var _ lifecycle.Site = (*site)(nil)

func (site *site) Identity(ctx context.Context) (string, error) {
	return site.env.Cluster.Identity(ctx)
}

func (site *site) Permit(ctx context.Context, _ []lifecycle.Access) error {
	return site.env.Cluster.PermitEdit(ctx, site.ref, "", "status")
}

func (site *site) Resolve(_ context.Context, selector lifecycle.Selector) (lifecycle.Selector, bool, error) {
	return selector.Among(nodeKind.Group, nodeKind.Kind)
}

func (site *site) object(s *state, id string) lifecycle.Object {
	text, _ := json.Marshal(s.item(id)) // it has just been decoded
	return lifecycle.Object{
		Ref: nodeRef(site.ref, id), UID: s.uid(id), Mark: s.claims[id].Mark, Status: s.describe(id),
		Fingerprint: fmt.Sprintf("%.8x", sha256.Sum256(text)), Caveat: "is offloaded, and NiFiKop then deletes those of its claims whose reclaimPolicy is Delete",
	}
}

func (site *site) Observe(ctx context.Context, refs []lifecycle.Ref) (map[lifecycle.Ref]lifecycle.Object, error) {
	s, err := site.read(ctx)
	live := map[lifecycle.Ref]lifecycle.Object{}
	for _, ref := range refs {
		if id := idOf(ref); s != nil && s.exists(id) {
			o := site.object(s, id)
			if s.downscaling(id) || s.repair(id, site.env.Record.Stamp) != nil {
				o.Fingerprint = "stuck" // so that a plan offers to repair it
			}
			if s.isNamesake(id) {
				o.UID, o.Mark = o.UID+"-again", lifecycle.Mark{}
			}
			live[ref] = o
		}
	}
	return live, err
}

func (site *site) Describe(ctx context.Context, ref lifecycle.Ref, summary string) (string, error) {
	s, err := site.read(ctx)
	if s == nil {
		return summary, err
	}
	shown := item{}
	maps.Copy(shown, s.item(idOf(ref)))
	shown["(state)"], _ = json.Marshal(s.describe(idOf(ref))) // a string always encodes
	text, err := json.Marshal(shown)
	return string(text), err
}

func (site *site) Surveyor() lifecycle.Surveyor { return lifecycle.SurveyFunc(site.survey) }

// survey gives each node a turn of its own: first those that are leaving already, then from the highest id.
func (site *site) survey(ctx context.Context, scope lifecycle.Scope) (survey lifecycle.Survey, err error) {
	s, err := site.read(ctx)
	if s == nil {
		return survey, err
	}
	var ids []string
	for _, entry := range slices.Concat(scope.Roots, scope.Known) {
		id := idOf(entry.Ref)
		if s.claims[id].Mark.Stamp == site.env.Record.Stamp || (s.exists(id) && s.claims[id].Item == nil && site.env.Record.Memory[removedMemory+id] == "") {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, func(a, b string) int {
		return cmp.Or(cmp.Compare(min(len(s.item(a)), 1), min(len(s.item(b)), 1)), cmp.Compare(len(b), len(a)), cmp.Compare(b, a))
	})
	for turn, id := range ids {
		o := site.object(s, id)
		if o.Phase = lifecycle.PhaseWorkloads.InTurn(turn); s.body.GetDeletionTimestamp() != nil {
			o.TerminatingSince, o.Status = s.body.GetDeletionTimestamp().Time, "goes with its NifiCluster, which is being deleted"
		}
		survey.Objects = append(survey.Objects, o)
	}
	return survey, nil
}

func (site *site) Rehearse(ctx context.Context, _ lifecycle.Desired, _ lifecycle.Mark, _ *lifecycle.Object) (lifecycle.Rehearsal, error) {
	s, err := site.read(ctx)
	if s == nil || s.unfit() == nil {
		return lifecycle.Rehearsal{}, err
	}
	return lifecycle.Rehearsal{}, fmt.Errorf("%s: %w", site.ref, s.unfit())
}

func (site *site) Apply(ctx context.Context, desired lifecycle.Desired, mark lifecycle.Mark, current *lifecycle.Object) (object lifecycle.Object, err error) {
	var wanted item
	if err := json.Unmarshal(desired.Body, &wanted); err != nil {
		return object, err
	}
	id, written := wanted.id(), false
	err = site.drive(ctx, func(s *state) (string, error) {
		switch {
		case s == nil:
			return "", fmt.Errorf("%s is gone", site.ref)
		case written && s.item(id) != nil:
			object = site.object(s, id)
			return "", nil
		case current == nil && s.item(id) != nil && s.claims[id].Mark.Stamp != mark.Stamp:
			return "", fmt.Errorf("%w: somebody else has just added it", lifecycle.ErrConflict)
		}
		m, waitingFor := s.add(wanted, mark)
		var err error
		written, err = site.play(ctx, s, m)
		return cmp.Or(waitingFor, "it is being added"), err
	})
	return object, err
}

// Unready also repairs, since a node can stick while it is awaited.
func (site *site) Unready(ctx context.Context, objects []lifecycle.Object) (map[lifecycle.Ref]string, error) {
	reasons := map[lifecycle.Ref]string{}
	return reasons, site.drive(ctx, func(s *state) (string, error) {
		if s == nil {
			return "", fmt.Errorf("%s is gone", site.ref)
		}
		for _, o := range objects {
			if !s.settled(idOf(o.Ref)) {
				reasons[o.Ref] = s.describe(idOf(o.Ref))
			}
		}
		return "", nil
	})
}

// Delete returns only when the node's entry and pod are gone. It never deletes the pod or its claims.
func (site *site) Delete(ctx context.Context, v lifecycle.Verdict) error {
	id := idOf(v.Ref)
	mark := lifecycle.Mark{Location: site.env.Cluster.Store().Location(), ID: site.env.Record.ID, Stamp: site.env.Record.Stamp}
	return site.drive(ctx, func(s *state) (string, error) {
		if s == nil || s.uid(id) != v.UID || s.body.GetDeletionTimestamp() != nil {
			return "", nil
		}
		if !s.exists(id) || s.isNamesake(id) || site.env.Record.Memory[removedMemory+id] != "" {
			return "", site.finishRemoval(ctx, s, v.Object)
		}
		m, waitingFor := s.remove(id, mark)
		if c := s.claims[id]; c.Returns && s.item(id) == nil {
			text, _ := json.Marshal(claim{Mark: c.Mark, Item: c.Item}) // it has just been decoded
			m = &move{patch: kube.Patch{"metadata": kube.Patch{"annotations": kube.Patch{claimPrefix + id: string(text)}}}}
		}
		_, err := site.play(ctx, s, m)
		return cmp.Or(waitingFor, "it is being taken out of the spec"), err
	})
}

// finishRemoval deletes what NiFiKop leaves of a node when its own removal is cut short.
func (site *site) finishRemoval(ctx context.Context, s *state, node lifecycle.Object) error {
	id, cluster := idOf(node.Ref), site.env.Cluster
	leftovers, err := cluster.Observe(ctx, []lifecycle.Ref{
		{Kind: "Secret", Namespace: site.ref.Namespace, Name: site.ref.Name + "-config-" + id},
		{Kind: "Service", Namespace: site.ref.Namespace, Name: site.ref.Name + "-" + id + "-node"},
	})
	for _, leftover := range leftovers {
		if !s.exists(id) && slices.Contains(leftover.Owners, string(s.body.GetUID())) {
			err = errors.Join(err, cluster.Delete(ctx, lifecycle.Verdict{Object: leftover}))
		}
	}
	if err == nil && site.env.Record.Memory[removedMemory+id] == "" {
		err = site.env.Remember(ctx, map[string]string{removedMemory + id: "yes"})
	}
	if err != nil {
		return err
	}
	return site.Release(ctx, node)
}

func (site *site) Release(ctx context.Context, object lifecycle.Object) error {
	id := idOf(object.Ref)
	return site.env.Cluster.Edit(ctx, site.ref, strings.TrimSuffix(object.UID, "-"+id), func(live *unstructured.Unstructured) (kube.Patch, error) {
		if !strings.Contains(live.GetAnnotations()[claimPrefix+id], site.env.Record.Stamp) {
			return nil, nil
		}
		return kube.Patch{"metadata": kube.Patch{"annotations": kube.Patch{claimPrefix + id: nil}}}, nil
	})
}
