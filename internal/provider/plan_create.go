package provider

import (
	"context"
	"errors"
	"slices"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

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
	if doomed != nil {
		old, err := p.link.recordedResource(ctx, doomed)
		if err != nil {
			return err
		}
		decision, err := p.preview(ctx, old, doomed, "Replacing ")
		if err != nil {
			return err
		}
		noteHandover(doomed.Claim)
		left = decision.With(lifecycle.Keep, lifecycle.Release)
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
	return p.check(ctx, target, resumed, doomed)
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
