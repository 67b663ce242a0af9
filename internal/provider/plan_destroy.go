package provider

import (
	"context"
	"errors"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// destroy plans a destroy. Terraform skips this for replacements and saved plans, so every guard
// here is also in Delete.
func (p *planner) destroy(ctx context.Context) (err error) {
	if p.state == nil {
		return nil
	}
	if p.state.justMoved() {
		return unappliedMove(p.state)
	}
	if p.args, err = p.parse(p.state); err != nil {
		return err
	}
	id, claim := p.state.text("id"), p.state.text("claim")
	p.link, err = p.session.reconnect(ctx, p.state["cluster"], p.state)
	if _, lost := errors.AsType[*forgotten](err); lost {
		return nil
	}
	if errors.Is(err, errUnknownConnection) {
		p.diags.AddWarning("The teardown of "+id+" cannot be previewed", err.Error()+".")
		return nil
	}
	if err != nil {
		return err
	}
	record, err := openRecord(ctx, p.link, p.state)
	if record == nil {
		return err
	}
	target, err := p.link.resource(ctx, p.link.env(p.args, record, true), p.args, claim)
	if err != nil {
		return err
	}
	if record.Claim != claim { // a successor may finish earlier in this very run
		warning, err := lifecycle.CheckDestroy(target, record)
		if err != nil {
			warning = new(asWarning("", err))
		}
		warn(p.diags, *warning)
		return nil
	}
	if err := p.session.ledger.plan(id, claim); err != nil {
		return err
	}
	_, err = p.preview(ctx, target, record, "Destroying ")
	return err
}

func (p *planner) preview(ctx context.Context, target lifecycle.Resource, record *lifecycle.Record, doing string) (lifecycle.Decision, error) {
	if _, err := lifecycle.CheckDestroy(target, record); err != nil {
		return lifecycle.Decision{}, err
	}
	decision, err := p.link.PreviewDestroy(ctx, target, record)
	if err != nil {
		return decision, err
	}
	return decision, p.present(ctx, decision, target.ID, doing)
}

// present refuses what no other resource of the run can change, and warns of the rest.
func (p *planner) present(ctx context.Context, decision lifecycle.Decision, id, doing string) error {
	if err := decision.Refusal(id); err != nil {
		return err
	}
	warn(p.diags, decision.Warnings(doing+id)...)
	if p.session.ReadOnlyPlans || len(decision.Verdicts) == 0 {
		return nil
	}
	return p.link.PermitTeardown(ctx, decision)
}
