package provider

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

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
		err = p.check(ctx, target, record, nil)
	}
	// A destroy starts with this plan, so what has happened in the cluster must not make it fail.
	if err != nil && unchanged {
		warn(p.diags, asWarning("Applying "+record.ID+" will fail", err))
		return nil
	}
	return err
}
