package nifi

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// move is one write to a NifiCluster, which is made only if that is still as it was read.
type move struct {
	patch  kube.Patch
	status bool
	// doubtful is set where the operator may only be between two writes of its own.
	doubtful bool
}

// setState replaces a node's action, and gives it an entry if it has none.
func (s *state) setState(id, actionState, step string) *move {
	action := kube.Patch{"actionState": actionState, "errorMessage": "", "actionStep": nil, "TaskStarted": nil}
	if step != "" {
		action["actionStep"] = step
	}
	e := kube.Patch{"gracefulActionState": action}
	if _, has := s.Status.Nodes[id]; !has {
		e["configurationState"], e["initClusterNode"], e["podIsReady"] = "ConfigInSync", false, s.pods[id].ready
	}
	return &move{patch: kube.Patch{"status": kube.Patch{"nodesState": kube.Patch{id: e}}}, status: true, doubtful: true}
}

// setItem puts an item in the spec, or with nil takes it out, and writes the node's claim.
func (s *state) setItem(id string, it item, c claim) *move {
	nodes := slices.Clone(s.Spec.Nodes)
	switch i := slices.IndexFunc(nodes, func(other item) bool { return other.id() == id }); {
	case it == nil:
		nodes = slices.Delete(nodes, i, i+1)
	case i < 0:
		nodes = append(nodes, it)
	default:
		nodes[i] = it
	}
	text, _ := json.Marshal(c) // it holds only valid JSON
	return &move{patch: kube.Patch{"metadata": kube.Patch{"annotations": kube.Patch{claimPrefix + id: string(text)}}, "spec": kube.Patch{"nodes": nodes}}}
}

// moving reports whether NiFiKop is taking a node down, or is about to.
func (s *state) moving(id string) bool {
	state := s.Status.Nodes[id].Action.State
	return state == downscaleSucceeded ||
		(s.running(id) && (s.downscaling(id) || (s.item(id) == nil && (state == upscaleSucceeded || state == upscaleRequired))))
}

// otherMoving returns another node that is moving. While there is one, no downscale may start or
// be declared finished: NiFiKop would drop both entries, and then delete a pod that has not offloaded.
func (s *state) otherMoving(id string) string {
	for _, other := range s.ids() {
		if other != id && s.moving(other) {
			return other
		}
	}
	return ""
}

// repair returns the move that gets a node out of a state that NiFiKop never leaves, if it is in one.
// The status of any node may be repaired. Only a node with our stamp is moved in or out of the spec.
func (s *state) repair(id, stamp string) *move {
	action, c := s.Status.Nodes[id].Action, s.claims[id]
	ours := c.Mark.Stamp == stamp
	if s.item(id) == nil {
		return s.repairOutside(id, ours)
	}
	switch {
	case s.running(id) && action.State == "": // the operator died while it added the node
		return s.setState(id, upscaleRequired, "")
	case s.running(id) && s.downscaling(id) && action.State != downscaleSucceeded && ours && len(s.Spec.Nodes) > 1 &&
		!slices.ContainsFunc(s.ids(), func(other string) bool { return s.item(other) == nil && s.moving(other) }):
		// It was put back during its downscale, and would stay offloaded for ever.
		m := s.setItem(id, nil, claim{Mark: c.Mark, Item: c.Item, Returns: true})
		m.doubtful = true
		return m
	default:
		return nil
	}
}

func (s *state) repairOutside(id string, ours bool) *move {
	e, hasEntry := s.Status.Nodes[id]
	action, c, podGone := e.Action, s.claims[id], s.pods[id].uid == ""
	drained := action.Step == offloaded || action.Step == podRemoving
	switch {
	case podGone && !hasEntry && ours && c.Returns,
		podGone && hasEntry && ours && !drained && action.State != downscaleSucceeded: // its data is still on its claims
		m := s.setItem(id, c.Item, claim{Mark: c.Mark, Item: c.Item})
		m.doubtful = hasEntry
		return m
	case s.running(id) && !hasEntry && s.pods[id].ready: // the operator's next pass would delete it as it is
		m := s.setState(id, upscaleRunning, connected)
		m.doubtful = false
		return m
	case s.otherMoving(id) != "":
		return nil
	case podGone && drained && action.State != downscaleSucceeded:
		return s.setState(id, downscaleSucceeded, podRemoved)
	case s.running(id) && ((action.State == upscaleRunning && action.Step == connected) || (action.State == "" && s.pods[id].ready)):
		return s.setState(id, upscaleSucceeded, "") // from which alone the operator scales down
	default:
		return nil
	}
}

// add returns the move that gives a node the item, or else what it has to wait for. It keeps the
// fields of an adopted node that we have never set.
func (s *state) add(wanted item, mark lifecycle.Mark) (*move, string) {
	id, merged := wanted.id(), item{}
	if s.item(id) == nil {
		if s.exists(id) && (s.downscaling(id) || s.moving(id)) {
			return nil, "its removal has to finish first: " + s.describe(id)
		}
		if other := s.otherMoving(id); other != "" {
			return nil, "another removal has to finish first: " + s.describe(other)
		}
	}
	maps.Copy(merged, s.item(id))
	maps.DeleteFunc(merged, func(field string, _ json.RawMessage) bool { return s.claims[id].Item[field] != nil })
	maps.Copy(merged, wanted)
	return s.setItem(id, merged, claim{Mark: mark, Item: wanted}), ""
}

// remove returns the move that takes a node out of the spec, or else what it has to wait for.
func (s *state) remove(id string, mark lifecycle.Mark) (*move, string) {
	if s.item(id) == nil {
		return nil, s.describe(id)
	}
	if len(s.Spec.Nodes) == 1 {
		return nil, "it is the last node, which NiFiKop would delete without offloading it"
	}
	for _, other := range slices.Insert(s.ids(), 0, id) {
		if !s.settled(other) {
			return nil, "it is not safe to remove while " + s.describe(other)
		}
	}
	if s.Status.State == "ClusterRollingUpgrading" {
		return nil, "it is not safe to remove during a rolling upgrade"
	}
	return s.setItem(id, nil, claim{Mark: mark, Item: s.item(id), RemovedPod: s.pods[id].uid}), ""
}

// isNamesake reports whether somebody has used the id again since our removal of the node.
func (s *state) isNamesake(id string) bool {
	removed := s.claims[id].RemovedPod
	return removed != "" && s.item(id) != nil && s.pods[id].uid != removed && !s.downscaling(id)
}
