package provider

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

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
	if p.plan["name"].IsKnown() {
		p.plan.setText("id", p.args.config.ID())
	}
	if p.state == nil {
		var replaced predecessor
		private, _ := req.Private.GetKey(ctx, predecessorKey)
		_ = json.Unmarshal(private, &replaced) // there is none for a plain create
		// A destroy plans to create what its refresh has just found gone, and an error would stop it.
		if err = p.create(ctx, replaced); err != nil && r.session.ledger.hasVanished(p.args.config.ID()) {
			warn(p.diags, asWarning("Creating "+p.args.config.ID()+" again will fail", err))
			err = nil
		}
	} else {
		private, _ := json.Marshal(predecessor{p.state.text("id"), p.state.text("claim")})
		p.diags.Append(resp.Private.SetKey(ctx, predecessorKey, private)...)
		for _, name := range r.replacedBy {
			if !p.plan[name].Equal(p.state[name]) {
				resp.RequiresReplace = append(resp.RequiresReplace, path.Root(name))
			}
		}
		if len(resp.RequiresReplace) == 0 {
			err = p.update(ctx)
		}
	}
	report(p.diags, "Cannot plan "+p.args.config.ID(), err)
	resp.Plan.Raw = p.plan.object(req.Plan.Raw.Type())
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

func (p *planner) create(ctx context.Context, replaced predecessor) (err error) {
	if err := p.readSources(ctx); err != nil {
		return err
	}
	p.link, err = p.session.connect(ctx, p.plan["cluster"])
	if errors.Is(err, errUnknownConnection) {
		return nil
	}
	if err != nil {
		return err
	}
	p.plan.setText("cluster_id", p.link.identity)
	p.plan.setText("record_namespace", p.link.Store.Location())
	if !p.plan["id"].IsKnown() {
		return nil
	}
	id := p.args.config.ID()
	resumed, doomed, err := p.findPredecessor(ctx, id, replaced)
	if err != nil {
		return err
	}
	var left []lifecycle.Verdict
	predecessorID := ""
	if doomed != nil {
		old, err := p.session.recordedResource(p.link, doomed)
		if err != nil {
			return err
		}
		decision, err := p.preview(ctx, old, doomed, "Replacing ")
		if err != nil {
			return err
		}
		noteHandover(doomed.Claim)
		predecessorID, left = doomed.ID, decision.With(lifecycle.Keep, lifecycle.Release)
	}
	if !p.argumentsKnown() {
		return nil
	}
	// Whether an existing record will be resumed or replaced, its salt is not to be counted on.
	target, err := p.render(ctx, resumed, lifecycle.NewRecord(id), "")
	if err != nil {
		return err
	}
	if err := checkSurvivors(target, left); err != nil {
		return err
	}
	return p.check(ctx, target, resumed, predecessorID)
}

// findPredecessor returns the record that a create would start from, and the one that is destroyed first.
func (p *planner) findPredecessor(ctx context.Context, id string, replaced predecessor) (resumed, doomed *lifecycle.Record, err error) {
	resumed = lifecycle.NewRecord(id)
	if replaced.ID != "" {
		old, err := p.link.Open(ctx, replaced.ID)
		if err != nil && !errors.Is(err, lifecycle.ErrNoRecord) {
			return nil, nil, err
		}
		if err == nil && old.Claim == replaced.Claim {
			if doomed = old; old.ID == id {
				return resumed, doomed, nil
			}
		}
	}
	record, err := p.link.Open(ctx, id)
	if errors.Is(err, lifecycle.ErrNoRecord) {
		return resumed, doomed, nil
	}
	if err != nil {
		return nil, nil, err
	}
	if err := p.session.ledger.succeed(id, record.Claim); err != nil {
		return nil, nil, err
	}
	if p.session.ledger.record(record.Claim) != nil { // in the state, and yet planned as new: tainted
		return resumed, record, nil
	}
	if hasHandover(record.Claim) {
		return record, doomed, nil
	}
	return record, doomed, p.link.Resumable(record)
}

// checkSurvivors refuses a replacement whose create would be refused after its destroy.
func checkSurvivors(target lifecycle.Resource, survivors []lifecycle.Verdict) error {
	inTheWay := map[lifecycle.Ref]string{}
	for _, v := range survivors {
		if !target.Adopt && slices.ContainsFunc(target.Desired, func(d lifecycle.Desired) bool { return d.Ref == v.Ref }) {
			inTheWay[v.Ref] = v.Reason
		}
	}
	if len(inTheWay) == 0 {
		return nil
	}
	return &lifecycle.Failure{
		Summary: "Replacing " + target.ID + " leaves objects that it would then have to take over",
		Detail:  lifecycle.Table(inTheWay) + "\nNothing was changed. Set adopt = true.",
	}
}

func (p *planner) update(ctx context.Context) (err error) {
	id, claim := p.state.text("id"), p.state.text("claim")
	if p.session != nil {
		if err := p.session.ledger.plan(id, claim); err != nil {
			return err
		}
	}
	dropHandover(claim)
	p.link, err = p.session.reconnect(ctx, p.plan["cluster"], p.state)
	if lost, ok := errors.AsType[*forgotten](err); ok {
		warn(p.diags, lost.Warning)
		return nil // all is unknown, and the update will be a create
	}
	if err != nil && !errors.Is(err, errUnknownConnection) {
		return err
	}
	if p.plan["cluster"].IsFullyKnown() && (err == nil || !slices.Contains(p.session.ForgetWhen, forgetReplaced)) {
		for _, name := range []string{"cluster_id", "record_namespace", "claim"} {
			p.plan[name] = p.state[name]
		}
	}
	if err != nil {
		if p.unchanged(lifecycle.NewRecord(id)) && p.sourcesUnchanged(ctx) {
			p.plan = p.state
			return nil
		}
		return p.readSources(ctx)
	}
	record := p.session.ledger.record(claim)
	if record == nil {
		if record, err = openRecord(ctx, p.link, p.state); record == nil {
			return cmp.Or(err, errors.New("its record is gone; plan again with a refresh"))
		}
	}
	return p.updateRecord(ctx, record)
}

// unchanged reports whether the arguments are those in state. After an import, state has digests
// in place of sensitive texts, and other types in dynamic values, so values cannot be compared.
func (p *planner) unchanged(record *lifecycle.Record) bool {
	return p.plan.without(computedAttributes...).allKnown() && p.plan["cluster"].Equal(p.state["cluster"]) &&
		bytes.Equal(p.payload(p.plan, record.Digest), p.payload(p.state, record.Digest))
}

func (p *planner) updateRecord(ctx context.Context, record *lifecycle.Record) error {
	claim, before := p.state.text("claim"), p.state.objects()
	unchanged := p.unchanged(record)
	if err := p.link.CheckClaim(record, claim); err != nil {
		if !unchanged {
			return err
		}
		warn(p.diags, asWarning("", err))
		p.plan = p.state
		return nil
	}
	settled := unchanged && record.Progress == lifecycle.Applied && record.Owner == p.link.Owner && record.Claim == claim &&
		!slices.ContainsFunc(slices.Collect(maps.Values(before)), lifecycle.Drifted)
	if settled && p.sourcesUnchanged(ctx) { // so nothing is rendered, and nothing can come out differently
		p.plan = p.state
		return nil
	}
	if !p.argumentsKnown() {
		return nil
	}
	var target lifecycle.Resource
	err := p.readSources(ctx)
	if err == nil {
		unchanged = unchanged && p.plan.text(sourceDigest) == p.state.text(sourceDigest)
		target, err = p.render(ctx, record, record, claim)
	}
	if err == nil && unchanged && maps.Equal(p.plan.objects(), before) {
		p.plan.setUnknown("objects") // or Terraform would see nothing to do
	}
	if err == nil {
		err = p.check(ctx, target, record, "")
	}
	// A destroy starts with this plan, so what has happened in the cluster must not make it fail.
	if err != nil && unchanged {
		warn(p.diags, asWarning("Applying "+record.ID+" will fail", err))
		return nil
	}
	return err
}

// render works out the desired objects, and shows them in the plan.
func (p *planner) render(ctx context.Context, record, salted *lifecycle.Record, claim string) (lifecycle.Resource, error) {
	env := p.link.env(p.args, record, true)
	target, err := p.session.resource(p.link, env, p.args, claim)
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
func (p *planner) check(ctx context.Context, target lifecycle.Resource, record *lifecycle.Record, predecessorID string) error {
	if err := p.session.ledger.claim(p.link.identity, target.ID, p.state == nil, target.Desired); err != nil {
		return err
	}
	if err := p.link.CheckRename(ctx, record, target.ID); err != nil {
		return err
	}
	change, err := p.link.Inspect(ctx, target, record, predecessorID)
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
