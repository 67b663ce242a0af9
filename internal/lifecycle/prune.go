package lifecycle

import (
	"context"
	"slices"
)

// prune tears down what an update no longer desires, and leaves the record with the rest.
func (e *Engine) prune(ctx context.Context, resource Resource, record *Record) ([]Warning, error) {
	retained := resource.retained(record)
	if !record.prunes(resource, retained) {
		return nil, nil
	}
	record.reconsider(resource.Policy)
	t, err := e.newTeardown(ctx, resource, record, retained)
	if err != nil {
		return nil, err
	}
	decision, err := t.runPartial(ctx)
	if err != nil {
		return nil, err
	}
	return t.farewell(decision), nil
}

// runPartial runs a teardown of part of a record, and drops from the record what is dealt with.
func (t *teardown) runPartial(ctx context.Context) (Decision, error) {
	decision, err := t.run(ctx)
	if err != nil {
		return decision, err
	}
	held := map[Ref]bool{}
	for _, v := range decision.With(Hold) {
		held[v.Ref] = true
	}
	record := t.record
	record.Entries = slices.DeleteFunc(record.Entries, func(entry Entry) bool {
		return !t.retained[entry.Ref] && (!held[entry.Ref] || !entry.applied())
	})
	for i := range record.Entries {
		record.Entries[i].Held = record.Entries[i].Held || held[record.Entries[i].Ref]
	}
	record.Bequests = slices.DeleteFunc(record.Bequests, func(b Bequest) bool { return t.inherited[b.UID] && !held[b.Ref] && !t.retained[b.Ref] })
	return decision, nil
}

// allBut returns the record's refs, less those given.
func (r *Record) allBut(going map[Ref]Rehearsal) map[Ref]bool {
	rest := map[Ref]bool{}
	for _, entry := range r.Entries {
		if _, goes := going[entry.Ref]; !goes {
			rest[entry.Ref] = true
		}
	}
	for _, bequest := range r.Bequests {
		rest[bequest.Ref] = true
	}
	return rest
}

// discard deletes recorded objects that are in the way of their successors, with all of a
// teardown's care for what they own.
func (e *Engine) discard(ctx context.Context, resource Resource, record *Record, going map[Ref]Rehearsal) error {
	t, err := e.newTeardown(ctx, resource, record, record.allBut(going))
	if err != nil {
		return err
	}
	t.recreated = going
	_, err = t.runPartial(ctx)
	return err
}

// handOver leaves running what a recreated object owns, where its successor will take that over.
func (d *Decision) handOver(recreated map[Ref]Rehearsal) {
	owners := map[string]bool{}
	for i := range d.Verdicts {
		if v := &d.Verdicts[i]; recreated[v.Ref].KeepsChildren {
			v.Orphans, owners[v.UID] = true, true
		}
	}
	if len(owners) > 0 {
		d.Verdicts = slices.DeleteFunc(d.Verdicts, func(v Verdict) bool {
			_, goes := recreated[v.Ref]
			return v.Action == Delete && !goes && slices.ContainsFunc(v.Owners, func(uid string) bool { return owners[uid] })
		})
	}
}
