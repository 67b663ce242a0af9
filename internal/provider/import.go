package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

func (r *managed) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var wanted attributes
	if req.Identity != nil {
		wanted = attributesOf(req.Identity.Raw)
	}
	id := cmp.Or(req.ID, wanted.text("id"))
	state, err := r.importState(ctx, id)
	if cluster := wanted.text("cluster_id"); err == nil && cluster != "" && cluster != state.text("cluster_id") {
		err = fmt.Errorf("the identity names cluster %s, but the provider reaches %s", cluster, state.text("cluster_id"))
	}
	if err != nil {
		report(&resp.Diagnostics, "Cannot import "+id, err)
		return
	}
	resp.State.Raw = state.object(r.objectType(ctx))
	setIdentity(ctx, resp.Identity, state)
}

func (r *managed) importState(ctx context.Context, id string) (attributes, error) {
	if lifecycle.CheckID(id) != nil || !r.owns(id) {
		return nil, errors.New("the id must be " + r.idForm())
	}
	l, err := r.session.connect(ctx, noCluster)
	if err != nil {
		return nil, err
	}
	record, err := l.Open(ctx, id)
	if errors.Is(err, lifecycle.ErrNoRecord) {
		return nil, fmt.Errorf("namespace %s has no record of it. To take over objects that something else made, apply with adopt = true", l.Store.Location())
	}
	if err != nil {
		return nil, err
	}
	return r.stateOf(ctx, l, record)
}

// noCluster is a cluster argument that is not set.
var noCluster = tftypes.NewValue(tftypes.Object{}, nil)

// stateOf returns the state that the record's last apply has written, as far as the record tells.
func (t resourceType) stateOf(ctx context.Context, l *link, record *lifecycle.Record) (attributes, error) {
	state, args, err := t.recordedArguments(ctx, record)
	if err != nil {
		return nil, err
	}
	setResults(state, l, record)
	return state, t.fillResults(ctx, l.env(args, record, false), args.config, state)
}

func (t resourceType) objectType(ctx context.Context) tftypes.Object {
	object, _ := t.schema().Type().TerraformType(ctx).(tftypes.Object)
	return object
}
