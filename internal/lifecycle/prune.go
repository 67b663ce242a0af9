package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"sync"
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

// rehearsalLimit is the most new objects that are tried out first. For more it would double the
// time of an install, which has nothing to lose by failing halfway.
const rehearsalLimit = 100

// Rehearse has the sites try the change out, so that what they would refuse is refused before
// anything is changed, and finds the objects that have to be recreated.
func (e *Engine) Rehearse(ctx context.Context, resource Resource, c *Change, planning bool) error {
	// A custom resource can be judged only by the definition that it will meet.
	definitionsChange := planning || slices.ContainsFunc(c.pending, func(d Desired) bool { return d.Stage == StageContainers })
	batch := slices.DeleteFunc(slices.Clone(c.pending), func(d Desired) bool {
		_, exists := c.live[d.Ref]
		_, containerExists := c.live[d.Container]
		_, containerIsOurs := c.entries[d.Container]
		return (d.Stage == StageServed && definitionsChange) ||
			(!exists && (len(c.pending) > rehearsalLimit || (containerIsOurs && !containerExists)))
	})
	var mutex sync.Mutex
	var failed []row
	Each(batch, func(desired Desired) error {
		var current *Object
		if object, exists := c.live[desired.Ref]; exists {
			current = &object
		}
		rehearsal, err := e.Sites[desired.Site].Rehearse(ctx, desired, e.mark(resource.ID, c.record), current)
		mutex.Lock()
		defer mutex.Unlock()
		if err != nil {
			failed = append(failed, row{desired.Ref, desired.Source + ": " + err.Error()})
		} else if rehearsal.Note != "" {
			c.notes = append(c.notes, row{desired.Ref, rehearsal.Note})
		}
		if rehearsal.Recreate {
			c.recreated[desired.Ref] = rehearsal
		}
		return nil
	})
	spared, err := e.sparedFromRecreation(ctx, resource, c)
	if failed = append(failed, spared...); err != nil || len(failed) == 0 {
		slices.SortFunc(c.notes, row.compare)
		return err
	}
	slices.SortFunc(failed, row.compare)
	return &Failure{
		Summary: fmt.Sprintf("%s: %s cannot be applied", resource.ID, count(len(failed), "object")),
		Detail:  table(failed) + "\nNothing was changed.",
	}
}

// sparedFromRecreation returns the objects that would have to be recreated, and that the policy does not let go.
func (e *Engine) sparedFromRecreation(ctx context.Context, resource Resource, c *Change) ([]row, error) {
	if len(c.recreated) == 0 {
		return nil, nil
	}
	ahead := c.ahead()
	decision, err := e.preview(ctx, resource, ahead, ahead.allBut(c.recreated))
	var spared []row
	for _, v := range decision.Survivors() {
		if _, recreated := c.recreated[v.Ref]; recreated {
			spared = append(spared, row{v.Ref, "an immutable field changes, and prune does not let it be deleted and recreated: " + v.Reason})
		}
	}
	for _, refusal := range decision.Refusals() {
		spared = append(spared, row{refusal.Ref, "would be deleted to change an immutable field, but " + refusal.Reason})
	}
	return spared, err
}
