package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// PreviewDestroy decides what a destroy would do now. It changes nothing.
func (e *Engine) PreviewDestroy(ctx context.Context, resource Resource, record *Record) (Decision, error) {
	decision, err := e.preview(ctx, resource, record, nil)
	if err != nil {
		return decision, err
	}
	if hooks := len(record.BeforeDelete) + len(record.AfterDelete); hooks > 0 && resource.Policy.Mode != Orphan && !resource.Policy.skipsHooks() {
		decision.Notes = append(decision.Notes, fmt.Sprintf("It runs delete hooks (%s), whose own deletes no plan can show. prune.skip_hooks leaves them out.", count(hooks, "object")))
	}
	for i, selector := range resource.Policy.Keep {
		if _, err := e.resolve(ctx, &selector); err != nil {
			return decision, err
		}
		if resource.Policy.Mode != Orphan && !slices.ContainsFunc(decision.Verdicts, func(v Verdict) bool { return selector.Matches(&v.Object) }) {
			decision.Notes = append(decision.Notes, fmt.Sprintf("prune.keep[%d] %s matches nothing that this teardown would delete.", i, selector))
		}
	}
	return decision, nil
}

// PreviewUpdate decides what an update would prune now. It changes nothing.
func (e *Engine) PreviewUpdate(ctx context.Context, resource Resource, c *Change) (Decision, error) {
	record := c.ahead()
	retained := resource.retained(record)
	if !record.prunes(resource, retained) {
		return Decision{}, nil
	}
	return e.preview(ctx, resource, record, retained)
}

func (e *Engine) preview(ctx context.Context, resource Resource, record *Record, retained map[Ref]bool) (Decision, error) {
	scratch := *record
	scratch.Entries = slices.Clone(record.Entries)
	scratch.reconsider(resource.Policy)
	x, err := e.examine(ctx, resource, &scratch, retained)
	if err != nil {
		return Decision{}, err
	}
	return x.decide(ctx, false)
}

// prunes reports whether the record holds anything that an update may have to remove.
func (r *Record) prunes(resource Resource, retained map[Ref]bool) bool {
	vacated := func(b Bequest) bool {
		return !slices.ContainsFunc(resource.Desired, func(d Desired) bool { return d.Container == b.Ref })
	}
	return slices.ContainsFunc(r.Bequests, vacated) ||
		slices.ContainsFunc(r.Entries, func(entry Entry) bool { return !retained[entry.Ref] })
}

// PermitTeardown returns an error that names each right that the decision needs and the caller lacks.
func (e *Engine) PermitTeardown(ctx context.Context, decision Decision) error {
	var accesses []Access
	for i := range decision.Verdicts {
		switch v := &decision.Verdicts[i]; {
		case v.Action == Delete && !v.ours && len(v.Owners) > 0 && !v.Data:
			// Deleting it is only quicker than waiting for the garbage collector.
		case v.Action == Delete && !v.WithContainer && !v.awaited():
			accesses = append(accesses, Access{VerbDelete, v.Ref})
		case v.Action == Trim, v.releases(), v.preserves():
			accesses = append(accesses, Access{VerbUpdate, v.Ref})
		}
	}
	return errors.Join(e.Store.Permit(ctx), e.permit(ctx, accesses))
}
