package provider

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// planner plans one resource.
type planner struct {
	*managed
	config, plan, state attributes
	diags               *diag.Diagnostics

	args arguments
	link *link
}

// predecessor is what a replacement replaces. Terraform plans a replacement as an update and then
// as a create, and only private state passes from the one to the other.
type predecessor struct{ ID, Claim string }

const predecessorKey = "predecessor"

func (r *managed) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	p := planner{
		managed: r, diags: &resp.Diagnostics,
		config: attributesOf(req.Config.Raw), plan: attributesOf(req.Plan.Raw), state: attributesOf(req.State.Raw),
	}
	if p.plan == nil {
		report(p.diags, "Cannot plan to destroy "+p.state.text("id"), p.destroy(ctx))
		return
	}
	if r.fillDefaults != nil {
		r.fillDefaults(p.config, p.plan)
	}
	var err error
	if p.args, err = r.parseValid(r.withWriteOnly(p.plan, p.config)); err != nil {
		report(p.diags, "Invalid "+r.name, err)
		return
	}
	p.plan.setUnknown(computedAttributes...)
	if r.settleResults != nil {
		r.settleResults(p.plan)
	}
	if p.plan["name"].IsKnown() && (!r.namespacedID || p.plan["namespace"].IsKnown()) {
		p.plan.setText("id", p.args.config.ID())
	}
	switch {
	case p.state.justMoved():
		err = p.takeOverMoved(ctx)
	case p.state == nil:
		var replaced predecessor
		private, _ := req.Private.GetKey(ctx, predecessorKey)
		_ = json.Unmarshal(private, &replaced) // there is none for a plain create
		// A destroy plans to create what its refresh has just found gone, and an error would stop it.
		if err = p.create(ctx, replaced); err != nil && r.session.ledger.hasVanished(p.args.config.ID()) {
			warn(p.diags, asWarning("Creating "+p.args.config.ID()+" again will fail", err))
			err = nil
		}
	default:
		private, _ := json.Marshal(predecessor{p.state.text("id"), p.state.text("claim")})
		p.diags.Append(resp.Private.SetKey(ctx, predecessorKey, private)...)
		if resp.RequiresReplace = p.replacing(); len(resp.RequiresReplace) == 0 {
			err = p.update(ctx)
		}
	}
	report(p.diags, "Cannot plan "+p.args.config.ID(), err)
	resp.Plan.Raw = p.plan.object(req.Plan.Raw.Type())
}

// replacing returns the arguments whose change replaces the resource.
func (p *planner) replacing() (paths path.Paths) {
	for _, name := range p.replacedBy {
		if !p.plan[name].Equal(p.state[name]) {
			paths = append(paths, path.Root(name))
		}
	}
	for _, name := range p.replacedByPresence {
		if p.plan[name].IsKnown() && p.plan[name].IsNull() != p.state[name].IsNull() {
			paths = append(paths, path.Root(name))
		}
	}
	return paths
}

func (p *planner) argumentsKnown() bool {
	return p.withWriteOnly(p.plan, p.config).without(computedAttributes...).allKnown()
}

// readSources puts in the plan what the chart or overlay is now. Terraform plans again as it
// applies, and refuses to go on if this comes out differently.
func (p *planner) readSources(ctx context.Context) error {
	sourced, ok := p.args.config.(driver.Sourced)
	if !ok || !p.withWriteOnly(p.plan, p.config).without(computedAttributes...).without("cluster").allKnown() {
		return nil
	}
	digest, err := sourced.SourceDigest(ctx)
	if err == nil {
		p.plan.setText(sourceDigest, digest)
	}
	return err
}

// sourcesUnchanged is for a plan whose arguments are unchanged. A source that cannot be read
// counts as unchanged, since a destroy starts with such a plan and needs none.
func (p *planner) sourcesUnchanged(ctx context.Context) bool {
	if sourced, ok := p.args.config.(driver.Sourced); !ok || sourced.Pinned() {
		return true
	}
	if err := p.readSources(ctx); err != nil {
		warn(p.diags, asWarning("The source of "+p.state.text("id")+" cannot be read, so changes to it go unnoticed", err))
	}
	return !p.plan[sourceDigest].IsKnown() || p.plan[sourceDigest].Equal(p.state[sourceDigest])
}

// render works out the desired objects, and shows them in the plan.
func (p *planner) render(ctx context.Context, record, salted *lifecycle.Record, claim string) (lifecycle.Resource, error) {
	env := p.link.env(p.args, record, true)
	target, err := p.link.resource(ctx, env, p.args, claim)
	if err != nil {
		return target, err
	}
	rendering, err := p.args.config.Render(ctx, env)
	if err != nil {
		return target, err
	}
	warnings, err := p.link.CheckSelectors(ctx, target)
	warn(p.diags, append(rendering.Warnings, warnings...)...)
	target.Bundle = rendering.Bundle
	if err == nil && p.state != nil {
		err = p.fillResults(ctx, env, p.args.config, p.plan)
	}
	objects, sources := map[string]string{}, map[lifecycle.Ref]string{}
	for _, desired := range target.Desired {
		if !desired.Optional && !desired.Once {
			objects[desired.Key()], sources[desired.Ref] = salted.Shown(desired), desired.Source
		}
	}
	if rendering.Open {
		p.diags.AddWarning("The objects of "+target.ID+" depend on what the cluster has by the time of the apply", "As it is now, they would be:\n\n"+lifecycle.Table(sources))
	} else {
		p.plan["objects"] = objectsValue(objects)
	}
	return target, err
}

// check refuses at plan time what the apply would refuse, and warns of what it would prune.
func (p *planner) check(ctx context.Context, target lifecycle.Resource, record, doomed *lifecycle.Record) error {
	if err := p.session.ledger.claim(p.link.identity, target.ID, p.state == nil, target.Desired); err != nil {
		return err
	}
	if err := p.link.CheckRename(ctx, record, target.ID); err != nil {
		return err
	}
	change, err := p.link.Inspect(ctx, target, record, doomed)
	if err != nil {
		return err
	}
	if err := change.Conflict(); err != nil {
		return err
	}
	if !p.session.ReadOnlyPlans {
		if err := cmp.Or(p.link.Rehearse(ctx, target, change, true), p.link.Permit(ctx, change)); err != nil {
			return err
		}
	}
	warn(p.diags, change.Warnings()...)
	decision, err := p.link.PreviewUpdate(ctx, target, change)
	if err != nil {
		return err
	}
	return p.present(ctx, decision, target.ID, "Updating ")
}
