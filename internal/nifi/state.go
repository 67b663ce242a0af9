package nifi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// NiFiKop's states and steps.
const (
	upscaleRequired    = "GracefulUpscaleRequired"
	upscaleRunning     = "GracefulUpscaleRunning"
	upscaleSucceeded   = "GracefulUpscaleSucceeded"
	downscalePrefix    = "GracefulDownscale"
	downscaleSucceeded = "GracefulDownscaleSucceeded"

	connected   = "CONNECTED"
	offloaded   = "OFFLOADED"
	podRemoving = "POD_REMOVING"
	podRemoved  = "POD_REMOVED"
)

// entry is one node's element of status.nodesState.
type entry struct {
	ConfigurationState string `json:"configurationState"`
	PodIsReady         bool   `json:"podIsReady"`
	Action             struct {
		State   string `json:"actionState"`
		Step    string `json:"actionStep"`
		Message string `json:"errorMessage"`
	} `json:"gracefulActionState"`
}

type pod struct {
	uid                string
	ready, terminating bool
}

// claimPrefix, with a node's id, is an annotation of the NifiCluster. It is written by the same
// request as the node's item, so the two always agree.
const claimPrefix = "nifi.kubelifecycle.io/node-"

// claim says whose a node is, and what it takes to put it back in the spec.
type claim struct {
	Mark lifecycle.Mark `json:"mark"`
	Item item           `json:"item"`
	// Returns is set while the node is out of the spec only so that a downscale can finish.
	Returns bool `json:"returns,omitempty"`
	// RemovedPod is the UID that its pod had when we took it out of the spec.
	RemovedPod string `json:"removedPod,omitempty"`
}

// state is a NifiCluster and its pods at one moment.
type state struct {
	Spec struct {
		Type             string                     `json:"type"`
		Nodes            []item                     `json:"nodes"`
		NodeConfigGroups map[string]json.RawMessage `json:"nodeConfigGroups"`
	} `json:"spec"`
	Status struct {
		State string           `json:"state"`
		Nodes map[string]entry `json:"nodesState"`
	} `json:"status"`

	body   *unstructured.Unstructured
	pods   map[string]pod
	claims map[string]claim
}

// read returns nil if there is no such cluster. The pods are read second, so that they are never
// older than the status on which a write is made conditional.
func (site *site) read(ctx context.Context) (*state, error) {
	body, err := site.env.Cluster.Get(ctx, site.ref)
	if body == nil {
		return nil, err
	}
	s := &state{body: body, pods: map[string]pod{}, claims: map[string]claim{}}
	text, err := body.MarshalJSON()
	if err = cmp.Or(err, json.Unmarshal(text, s)); err != nil {
		return nil, fmt.Errorf("read %s: %w", site.ref, err)
	}
	for key, value := range body.GetAnnotations() {
		var c claim
		if id, ok := strings.CutPrefix(key, claimPrefix); ok && json.Unmarshal([]byte(value), &c) == nil && c.Item.id() == id {
			s.claims[id] = c
		}
	}
	pods, err := site.env.Cluster.List(ctx, lifecycle.GroupKind{Kind: "Pod"}, site.ref.Namespace, labels.Set{"app": "nifi", "nifi_cr": site.ref.Name}.String())
	for _, p := range pods {
		if id := p.GetLabels()["nodeId"]; id != "" && (s.pods[id].uid == "" || s.pods[id].terminating) {
			s.pods[id] = pod{string(p.GetUID()), kube.ConditionOf(p, "Ready").Status == "True", p.GetDeletionTimestamp() != nil}
		}
	}
	return s, err
}

func (s *state) uid(id string) string { return string(s.body.GetUID()) + "-" + id }

func (s *state) item(id string) item {
	if i := slices.IndexFunc(s.Spec.Nodes, func(it item) bool { return it.id() == id }); i >= 0 {
		return s.Spec.Nodes[i]
	}
	return nil
}

func (s *state) specIDs() []string {
	ids := make([]string, len(s.Spec.Nodes))
	for i, it := range s.Spec.Nodes {
		ids[i] = it.id()
	}
	return ids
}

// ids returns, in order, every node of which there is any trace.
func (s *state) ids() []string {
	ids := slices.AppendSeq(slices.AppendSeq(s.specIDs(), maps.Keys(s.Status.Nodes)), maps.Keys(s.pods))
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (s *state) exists(id string) bool { return slices.Contains(s.ids(), id) }

func (s *state) running(id string) bool { return s.pods[id].uid != "" && !s.pods[id].terminating }

func (s *state) downscaling(id string) bool {
	return strings.HasPrefix(s.Status.Nodes[id].Action.State, downscalePrefix)
}

// unfit says why the cluster's nodes cannot be changed at all.
func (s *state) unfit() error {
	ids := slices.Sorted(slices.Values(s.specIDs()))
	switch {
	case s.Spec.Type == "external":
		return errors.New("it is external, so NiFiKop does not scale it")
	case s.body.GetDeletionTimestamp() != nil:
		return errors.New("it is being deleted")
	case len(slices.Compact(slices.Clone(ids))) != len(ids):
		return errors.New("its spec.nodes has an id twice")
	default:
		return nil
	}
}

// settled reports whether a node is in the spec, has joined, and has nothing pending.
func (s *state) settled(id string) bool {
	e := s.Status.Nodes[id]
	return s.item(id) != nil && s.running(id) && e.Action.State == upscaleSucceeded && e.ConfigurationState == "ConfigInSync" && e.PodIsReady
}

// describe gives a node's state, step and message.
func (s *state) describe(id string) string {
	e := s.Status.Nodes[id]
	parts := []string{fmt.Sprintf("node %s is %s", id, cmp.Or(e.Action.State, "without a state"))}
	for text, applies := range map[string]bool{
		"at step " + e.Action.Step: e.Action.Step != "", "not in the spec": s.item(id) == nil, "with no pod": s.pods[id].uid == "",
		"with its pod terminating": s.pods[id].terminating, "with its pod not ready": s.running(id) && !s.pods[id].ready,
		"with its configuration out of sync": e.ConfigurationState == "ConfigOutOfSync",
	} {
		if applies {
			parts = append(parts, text)
		}
	}
	slices.Sort(parts[1:])
	return strings.TrimSuffix(strings.Join(parts, ", ")+": "+e.Action.Message, ": ")
}
