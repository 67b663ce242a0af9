package provider

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// managed is every resource: they differ only in their resourceType.
type managed struct {
	resourceType
	session *session
}

var (
	_ resource.ResourceWithConfigure      = (*managed)(nil)
	_ resource.ResourceWithValidateConfig = (*managed)(nil)
	_ resource.ResourceWithModifyPlan     = (*managed)(nil)
	_ resource.ResourceWithImportState    = (*managed)(nil)
)

// readTimeout bounds a refresh, a plan or an import of one resource.
const readTimeout = 5 * time.Minute

func (r *managed) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = typePrefix + "_" + r.name
	resp.ResourceBehavior.MutableIdentity = true // a name changes in place
}

func (r *managed) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.session, _ = req.ProviderData.(*session)
}

func (r *managed) ValidateConfig(_ context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	_, err := r.parseValid(attributesOf(req.Config.Raw))
	report(&resp.Diagnostics, "Invalid "+r.name, err)
}

func (r *managed) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	state := attributesOf(req.State.Raw)
	if setIdentity(ctx, resp.Identity, state); state.justMoved() {
		return
	}
	summary := "Cannot read " + state.text("id")
	l, err := r.session.reconnect(ctx, state["cluster"], state)
	lost, isLost := errors.AsType[*forgotten](err)
	switch {
	case errors.Is(err, errUnknownConnection):
		return
	case isLost:
		warn(&resp.Diagnostics, lost.Warning)
		r.session.ledger.vanish(state.text("id"))
		resp.State.RemoveResource(ctx)
		return
	case err != nil && !state["cluster"].IsNull():
		// State has the last applied connection, whose token may have expired. An error here would
		// keep the new one from ever being applied. The plan that follows checks that one.
		warn(&resp.Diagnostics, lifecycle.Warning{Summary: state.text("id") + " is not refreshed", Detail: "The connection in its state fails: " + err.Error()})
		return
	case err != nil:
		report(&resp.Diagnostics, summary, err)
		return
	}
	record, err := openRecord(ctx, l, state)
	if err == nil && record == nil {
		r.session.ledger.vanish(state.text("id"))
		resp.State.RemoveResource(ctx)
		return
	}
	var objects map[string]string
	if err == nil {
		objects, err = r.status(ctx, l, state, record)
	}
	if err != nil {
		report(&resp.Diagnostics, summary, err)
		return
	}
	r.session.ledger.refresh(state.text("claim"), record)
	state["objects"] = objectsValue(objects)
	resp.State.Raw = state.object(req.State.Raw.Type())
}

func (r *managed) status(ctx context.Context, l *link, state attributes, record *lifecycle.Record) (map[string]string, error) {
	args, err := r.parse(state)
	if err != nil {
		return nil, err
	}
	env := l.env(args, record, true)
	env.Refreshing = true
	if err := l.addSites(ctx, env, args.config); err != nil {
		return nil, err
	}
	return l.Status(ctx, record)
}

// openRecord returns the record of a resource that has state, or nil if the resource is wholly gone.
func openRecord(ctx context.Context, l *link, state attributes) (*lifecycle.Record, error) {
	record, err := l.Reopen(ctx, state.text("id"), state.text("claim"))
	if errors.Is(err, lifecycle.ErrNoRecord) {
		return nil, l.CheckAbandoned(ctx, state.text("id"), slices.Collect(maps.Keys(state.objects())))
	}
	return record, err
}

func (r *managed) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	state := attributesOf(req.State.Raw)
	warnings, err := r.destroy(ctx, state)
	if lost, ok := errors.AsType[*forgotten](err); ok {
		warnings, err = []lifecycle.Warning{lost.Warning}, nil
	}
	warn(&resp.Diagnostics, warnings...)
	report(&resp.Diagnostics, "Cannot destroy "+state.text("id"), err)
}

func (r *managed) destroy(ctx context.Context, state attributes) ([]lifecycle.Warning, error) {
	if state.justMoved() {
		return nil, unappliedMove(state)
	}
	args, err := r.parse(state)
	if err != nil {
		return nil, err
	}
	ctx, cancel := args.deadline(ctx, "delete")
	defer cancel()
	l, err := r.session.reconnect(ctx, state["cluster"], state)
	if err != nil {
		return nil, err
	}
	record, err := openRecord(ctx, l, state)
	if record == nil {
		return nil, err
	}
	target, err := l.resource(ctx, l.env(args, record, false), args, state.text("claim"))
	if err != nil {
		return nil, err
	}
	dropHandover(target.Claim)
	return l.Destroy(ctx, target, record)
}

func setResults(state attributes, l *link, record *lifecycle.Record) {
	state.setText("id", record.ID)
	state.setText("cluster_id", l.identity)
	state.setText("record_namespace", l.Store.Location())
	state.setText("claim", record.Claim)
	state["objects"] = objectsValue(record.Objects())
	if _, has := state[sourceDigest]; has {
		state.setText(sourceDigest, record.Memory[sourceDigest])
	}
}
