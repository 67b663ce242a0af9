package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

func (r *managed) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	plan := attributesOf(req.Plan.Raw)
	if r.apply(ctx, plan, attributesOf(req.Config.Raw), nil, &resp.Diagnostics) {
		resp.State.Raw = plan.object(req.Plan.Raw.Type())
		setIdentity(ctx, resp.Identity, plan)
	}
}

// Update keeps the prior state if it fails, so that the next plan has the same work to do.
func (r *managed) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	plan, state := attributesOf(req.Plan.Raw), attributesOf(req.State.Raw)
	if r.apply(ctx, plan, attributesOf(req.Config.Raw), state, &resp.Diagnostics) && !resp.Diagnostics.HasError() {
		resp.State.Raw, state = plan.object(req.Plan.Raw.Type()), plan
	}
	setIdentity(ctx, resp.Identity, state)
}

// apply fills the plan's results in, and reports whether it is fit to be the new state.
func (r *managed) apply(ctx context.Context, plan, config, state attributes, diags *diag.Diagnostics) bool {
	args, err := r.parseValid(r.withWriteOnly(plan, config))
	if err != nil {
		report(diags, "Invalid "+r.name, err)
		return false
	}
	operation := "create"
	if state != nil {
		operation = "update"
	}
	ctx, cancel := args.deadline(ctx, operation)
	defer cancel()
	summary := fmt.Sprintf("Cannot %s %s", operation, args.config.ID())

	var l *link
	var moved attributes
	if state.justMoved() {
		moved, state = state, nil
	}
	if state != nil {
		l, err = r.session.reconnect(ctx, plan["cluster"], state)
		if lost, ok := errors.AsType[*forgotten](err); ok {
			warn(diags, lost.Warning)
			state = nil
		}
	}
	if state == nil {
		l, err = r.session.connect(ctx, plan["cluster"])
	}
	if err == nil && moved != nil {
		err = r.checkMove(ctx, l, args, moved)
	}
	if err != nil {
		report(diags, summary, err)
		return false
	}
	outcome, target, err := r.converge(ctx, l, args, plan, state)
	warn(diags, outcome.Warnings...)
	report(diags, summary, err)
	if outcome.Record == nil {
		return false
	}
	setResults(plan, l, outcome.Record)
	if resultsErr := r.fillResults(ctx, l.env(args, outcome.Record, false), args.config, plan); err == nil {
		report(diags, summary, resultsErr)
	}
	if earlier, has := state[agentValues]; has && plan[agentValues].IsNull() { // the token has expired, and its agent's chart must not change
		plan[agentValues] = earlier
	}
	if err == nil || state != nil {
		return err == nil
	}
	// Terraform taints a failed Create that has state, and destroys it before the next try. That must
	// take nothing that was there before, and leave nothing that the next try would trip over.
	policy := target.Policy
	if outcome.Disposable && !target.Protected && policy.Mode == lifecycle.Owned && len(policy.Keep)+len(policy.RefuseIf) == 0 {
		return true
	}
	diags.AddWarning(target.ID+" is unfinished, and not in the state",
		fmt.Sprintf("Its record is in the cluster, and the next apply resumes it. To destroy it instead, import it first, with id %q.", target.ID))
	return false
}

func (r *managed) converge(ctx context.Context, l *link, args arguments, plan, state attributes) (lifecycle.Outcome, lifecycle.Resource, error) {
	id, claim := args.config.ID(), lifecycle.Nonce()
	var record *lifecycle.Record
	var err error
	if state != nil {
		id, claim = state.text("id"), state.text("claim")
		record, err = l.Reopen(ctx, id, claim)
	} else if record, err = l.Open(ctx, id); errors.Is(err, lifecycle.ErrNoRecord) {
		record, err = lifecycle.NewRecord(id), nil
	}
	if err != nil {
		return lifecycle.Outcome{}, lifecycle.Resource{}, fmt.Errorf("read the record of %s: %w", id, err)
	}
	env := l.env(args, record, false)
	target, err := l.resource(ctx, env, args, claim)
	if err != nil {
		return lifecycle.Outcome{}, target, err
	}
	if target.Bundle, err = renderAsPlanned(ctx, args.config, env, plan); err != nil {
		return lifecycle.Outcome{}, target, err
	}
	target.Payload = func(digest func([]byte) string) json.RawMessage { return r.payload(plan, digest) }
	if state != nil {
		outcome, err := l.Update(ctx, target, record)
		return outcome, target, err
	}

	predecessor := record.Claim
	if record.Exists() && !hasHandover(predecessor) {
		if err := l.Resumable(record); err != nil {
			return lifecycle.Outcome{}, target, err
		}
	}
	noteHandover(claim)
	outcome, err := l.Create(ctx, target, record)
	if err == nil {
		dropHandover(predecessor)
	}
	if err == nil || outcome.Record == nil {
		dropHandover(claim)
	}
	return outcome, target, err
}

func renderAsPlanned(ctx context.Context, config driver.Config, env driver.Env, plan attributes) (lifecycle.Bundle, error) {
	rendering, err := config.Render(ctx, env)
	sourced, ok := config.(driver.Sourced)
	if err != nil || !ok {
		return rendering.Bundle, err
	}
	digest, err := sourced.SourceDigest(ctx)
	if planned := plan.text(sourceDigest); err == nil && plan[sourceDigest].IsKnown() && planned != digest {
		return lifecycle.Bundle{}, &lifecycle.Failure{
			Summary: "The source of " + config.ID() + " has changed since the plan",
			Detail:  fmt.Sprintf("The plan had %s, and now it is %s. Nothing was changed. Plan again.", planned, digest),
		}
	}
	rendering.RememberFirst[sourceDigest] = digest
	return rendering.Bundle, err
}
