package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/extension"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/tenant"
)

// A moved block from another provider gives a state that has no record yet, and says only what the
// source held. The apply that follows is a create, once it is certain to adopt exactly that.

// movable is a resource of another provider that one of ours can take over.
type movable struct {
	// The provider is not compared: OpenTofu gives only its bare name.
	typeNames []string
	// read returns what the source's state holds. Its UID may be empty.
	read func(state []byte) (lifecycle.Entry, error)
	// check says why the configuration would not take that over, if it would not.
	check func(ctx context.Context, cluster *kube.Cluster, config driver.Config, held lifecycle.Entry) (string, error)
}

var movableNamespace = &movable{
	typeNames: []string{"kubernetes_namespace", "kubernetes_namespace_v1"},
	read: func(text []byte) (lifecycle.Entry, error) {
		var state struct{ Metadata []struct{ Name, UID string } }
		if err := json.Unmarshal(text, &state); err != nil || len(state.Metadata) != 1 || state.Metadata[0].UID == "" {
			return lifecycle.Entry{}, errors.New("its state has no metadata")
		}
		return lifecycle.Entry{Ref: kube.NamespaceRef(state.Metadata[0].Name), UID: state.Metadata[0].UID}, nil
	},
	check: func(ctx context.Context, cluster *kube.Cluster, config driver.Config, held lifecycle.Entry) (string, error) {
		if c, _ := config.(*tenant.Config); !slices.Contains(c.Namespaces, held.Name) {
			return "namespaces does not have it", nil
		}
		live, err := cluster.Observe(ctx, []lifecycle.Ref{held.Ref})
		if live[held.Ref].UID != held.UID {
			return "the cluster that answers has none with its UID", err
		}
		return "", err
	},
}

var movableRelease = &movable{
	typeNames: []string{"helm_release"},
	read: func(text []byte) (lifecycle.Entry, error) {
		var state struct{ Name, Namespace string }
		if err := json.Unmarshal(text, &state); err != nil || state.Name == "" {
			return lifecycle.Entry{}, errors.New("its state has no name")
		}
		return lifecycle.Entry{Ref: lifecycle.Ref{Kind: "Release", Namespace: cmp.Or(state.Namespace, "default"), Name: state.Name}}, nil
	},
	check: func(ctx context.Context, cluster *kube.Cluster, config driver.Config, held lifecycle.Entry) (string, error) {
		if c, _ := config.(*extension.Config); !c.Renders(held.Namespace, held.Name) {
			return "helm, with namespace and release_name, does not name it", nil
		}
		history, err := delivery.ReadHelmHistory(ctx, cluster, held.Namespace, held.Name)
		if len(history) == 0 {
			return "the cluster that answers has no such release", err
		}
		return "", err
	},
}

var _ resource.ResourceWithMoveState = (*managed)(nil)

func (r *managed) MoveState(context.Context) []resource.StateMover {
	return []resource.StateMover{{StateMover: func(ctx context.Context, req resource.MoveStateRequest, resp *resource.MoveStateResponse) {
		if r.movable == nil || !slices.Contains(r.movable.typeNames, req.SourceTypeName) {
			return // the framework says that this move is not supported
		}
		held, err := r.movable.read(req.SourceRawState.JSON)
		if err != nil {
			report(&resp.Diagnostics, "Cannot move "+req.SourceTypeName, err)
			return
		}
		state, _ := fromJSON(json.RawMessage("{}"), r.objectType(ctx)) // all null
		state.setText("name", held.Name)
		state.setText("id", r.name+"/"+held.Name)
		state["objects"] = objectsValue(map[string]string{held.Key(): movedPrefix + held.UID})
		resp.TargetState.Raw = state.object(r.objectType(ctx))
		setIdentity(ctx, resp.TargetIdentity, state)
	}}}
}

const movedPrefix = "moved "

// justMoved reports whether a state has come from a moved block, and has not been applied since.
func (a attributes) justMoved() bool { return a != nil && a["claim"].IsNull() }

func unappliedMove(state attributes) error {
	return &lifecycle.Failure{Summary: state.text("id") + " has been moved, but not applied", Detail: "It has no record yet, so nothing was deleted. Apply, then destroy."}
}

func (t resourceType) checkMove(ctx context.Context, l *link, args arguments, moved attributes) error {
	if _, err := l.Open(ctx, args.config.ID()); !errors.Is(err, lifecycle.ErrNoRecord) {
		return err // an earlier try has passed this check, and may have ended the release since
	}
	for key, value := range moved.objects() {
		ref, err := lifecycle.ParseKey(key)
		if err != nil {
			return err
		}
		obstacle, err := t.movable.check(ctx, l.cluster, args.config, lifecycle.Entry{Ref: ref, UID: strings.TrimPrefix(value, movedPrefix)})
		if err != nil || obstacle != "" {
			return cmp.Or[error](err, &lifecycle.Failure{
				Summary: fmt.Sprintf("%s would not take over %s, which was moved to it", args.config.ID(), ref),
				Detail:  "It would be left with no owner: " + obstacle + ". Nothing was changed.",
			})
		}
	}
	return nil
}

func (p *planner) takeOverMoved(ctx context.Context) error {
	moved := p.state
	p.state = nil
	if l, err := p.session.connect(ctx, p.plan["cluster"]); err == nil && p.argumentsKnown() { // create reports any error
		if err := p.checkMove(ctx, l, p.args, moved); err != nil {
			return err
		}
	}
	return p.create(ctx, predecessor{})
}
