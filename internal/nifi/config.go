// Package nifi is the driver of kubelifecycle_nifi_nodes: some of the nodes of a NiFiKop NifiCluster,
// which it adds and removes in the only order in which that operator neither sticks nor loses data.
package nifi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

const siteName = "nifi"

var (
	clusterKind = lifecycle.GroupKind{Group: "nifi.konpyutaika.com", Kind: "NifiCluster"}
	nodeKind    = lifecycle.GroupKind{Group: clusterKind.Group, Kind: "NifiNode"}
)

// Config is the resource's arguments.
type Config struct {
	Name        string          `json:"name"`
	NifiCluster string          `json:"nifi_cluster"`
	Namespace   string          `json:"namespace"`
	Nodes       map[string]Node `json:"nodes"`

	site *site
}

// Node is the arguments of one node.
type Node struct {
	NodeConfigGroup string            `json:"node_config_group"`
	NodeConfig      string            `json:"node_config"`
	ReadOnlyConfig  string            `json:"read_only_config"`
	Labels          map[string]string `json:"labels"`
}

// item is an element of spec.nodes.
type item map[string]json.RawMessage

func (it item) id() string { return string(it["id"]) }

func (n Node) item(id string) item {
	it := item{"id": json.RawMessage(id), "nodeConfig": json.RawMessage(n.NodeConfig), "readOnlyConfig": json.RawMessage(n.ReadOnlyConfig)}
	if n.NodeConfigGroup != "" {
		it["nodeConfigGroup"], _ = json.Marshal(n.NodeConfigGroup) // strings always encode
	}
	if len(n.Labels) > 0 {
		it["labels"], _ = json.Marshal(n.Labels)
	}
	maps.DeleteFunc(it, func(_ string, value json.RawMessage) bool { return len(value) == 0 })
	return it
}

// ID implements driver.Config.
func (c *Config) ID() string { return "nifi_nodes/" + c.Name }

func (c *Config) clusterRef() lifecycle.Ref { return clusterKind.At(c.Namespace, c.NifiCluster) }

func nodeRef(cluster lifecycle.Ref, id string) lifecycle.Ref {
	return nodeKind.At(cluster.Namespace, cluster.Name+"-"+id).On(siteName)
}

func idOf(ref lifecycle.Ref) string { return ref.Name[strings.LastIndex(ref.Name, "-")+1:] }

// Validate implements driver.Config.
func (c *Config) Validate() driver.Problems {
	var p driver.Problems
	if c.NifiCluster != "" {
		p.Check("nifi_cluster", c.NifiCluster, validation.IsDNS1123Label)
	}
	for _, id := range slices.Sorted(maps.Keys(c.Nodes)) {
		at, node := fmt.Sprintf("nodes[%q]", id), c.Nodes[id]
		if number, err := strconv.ParseUint(id, 10, 31); err != nil || strconv.FormatUint(number, 10) != id {
			p.Addf(at, "a node's id is a number, with no sign and no leading zero")
		}
		if p.CheckLabels(at+".labels", node.Labels); node.NodeConfigGroup+node.NodeConfig == "" {
			p.Addf(at, "needs node_config_group or node_config")
		}
		for _, field := range [][2]string{{"node_config", node.NodeConfig}, {"read_only_config", node.ReadOnlyConfig}} {
			if field[1] != "" && json.Unmarshal([]byte(field[1]), &item{}) != nil {
				p.Addf(at+"."+field[0], "must be a JSON object, as jsonencode writes it")
			}
		}
	}
	return p
}

// Sites implements driver.Sited.
func (c *Config) Sites(_ context.Context, env driver.Env) (map[string]lifecycle.Site, error) {
	c.site = &site{env: env, ref: c.clusterRef(), turn: make(chan struct{}, 1), suspects: map[string]suspicion{}}
	return map[string]lifecycle.Site{siteName: c.site}, nil
}

// Render implements driver.Config.
func (c *Config) Render(ctx context.Context, env driver.Env) (driver.Rendering, error) {
	set := driver.NewSet(env)
	s, err := c.site.read(ctx)
	if err == nil && s == nil && len(c.Nodes) > 0 {
		err = set.Missing("There is no "+c.clusterRef().String(), "Check nifi_cluster and namespace; if Terraform creates it, add a depends_on.")
	}
	for _, id := range slices.Sorted(maps.Keys(c.Nodes)) {
		source, group := fmt.Sprintf("nodes[%q]", id), c.Nodes[id].NodeConfigGroup
		if s != nil && group != "" && s.Spec.NodeConfigGroups[group] == nil {
			err = errors.Join(err, set.Missing(fmt.Sprintf("%s.node_config_group: %s has no group %q", source, c.clusterRef(), group), "Its pod could not be built."))
		}
		body, _ := json.Marshal(c.Nodes[id].item(id)) // validated
		set.Desired = append(set.Desired, lifecycle.Desired{Ref: nodeRef(c.clusterRef(), id), Body: body, Summary: string(body), Source: source, Stage: lifecycle.StageWorkloads})
		set.RememberFirst[removedMemory+id] = ""
	}
	return set.Rendering, err
}

// Driver implements driver.Config.
func (c *Config) Driver(driver.Env) (lifecycle.Driver, error) {
	return lifecycle.Driver{Check: c.checkRemoval}, nil
}

// checkRemoval refuses what would make NiFiKop delete pods without offloading them.
func (c *Config) checkRemoval(ctx context.Context, decision lifecycle.Decision) ([]lifecycle.Blocker, error) {
	doomed := map[string]bool{}
	for _, v := range decision.With(lifecycle.Delete) {
		doomed[idOf(v.Ref)] = true
	}
	s, err := c.site.read(ctx)
	if s == nil || s.body.GetDeletionTimestamp() != nil || len(doomed) == 0 {
		return nil, err
	}
	if err := s.unfit(); err != nil {
		return []lifecycle.Blocker{{Ref: c.clusterRef(), Reason: err.Error(), Refusal: true, WayOut: `Correct that, or set prune.mode = "orphan".`}}, nil //nolint:nilerr // it is the reason
	}
	// An update adds its nodes before it removes any.
	staying := slices.AppendSeq(s.specIDs(), maps.Keys(c.Nodes))
	if slices.ContainsFunc(staying, func(id string) bool {
		return !doomed[id] && (s.item(id) != nil || !c.site.env.Record.Holds(nodeRef(c.clusterRef(), id), s.uid(id)))
	}) {
		return nil, nil
	}
	return []lifecycle.Blocker{{
		Ref: c.clusterRef(), UID: string(s.body.GetUID()), Reason: "would have no node left, and NiFiKop would then delete the pods without offloading them",
		WayOut: `Leave it a node. If the whole NifiCluster is to go, set prune.mode = "orphan", and delete that.`,
	}}, nil
}
