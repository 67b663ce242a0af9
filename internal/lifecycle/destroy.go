package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// CheckDestroy returns an error if the resource may not be destroyed, and a warning if its record
// has passed to a successor, in which case there is nothing to do.
func CheckDestroy(resource Resource, record *Record) (*Warning, error) {
	switch {
	case record.Claim != resource.Claim && record.Finished:
		return &Warning{
			Summary: resource.ID + " lives on, and nothing is deleted",
			Detail:  "It was created again since this state was written, by a replacement or from another state, and belongs to that successor.",
		}, nil
	case record.Claim != resource.Claim:
		return nil, &Failure{
			Summary: resource.ID + " was taken over by a create that has not finished",
			Detail:  "Nothing was deleted. Apply again to finish that create, then destroy.",
		}
	case resource.Protected:
		return nil, &Failure{
			Summary: resource.ID + " has deletion_protection",
			Detail:  "Nothing was deleted. Set deletion_protection = false and apply that, then destroy.",
		}
	}
	return nil, nil
}

// Destroy tears a resource down, and returns only when all that the policy deletes is gone.
// The record goes last, so that any failure can be resumed.
func (e *Engine) Destroy(ctx context.Context, resource Resource, record *Record) ([]Warning, error) {
	if warning, err := CheckDestroy(resource, record); err != nil {
		return nil, err
	} else if warning != nil {
		return []Warning{*warning}, nil
	}
	if err := e.pinSites(ctx, record); err != nil {
		return nil, err
	}
	t, err := e.newTeardown(ctx, resource, record, nil)
	if err != nil {
		return nil, err
	}
	for {
		decision, err := t.run(ctx)
		if err != nil {
			return nil, err
		}
		if err = e.Store.Remove(ctx, record); err == nil {
			return t.farewell(decision), e.dropForward(ctx, resource.ID, record)
		}
		if errors.Is(err, ErrConflict) { // a namespace was bequeathed at the last moment
			err = e.catchUp(ctx, record, record.Write)
		}
		if err != nil {
			return nil, fmt.Errorf("remove the record of %s: %w", record.ID, err)
		}
	}
}

// prune tears down what an update no longer desires, and leaves the record with the rest.
func (e *Engine) prune(ctx context.Context, resource Resource, record *Record) ([]Warning, error) {
	retained := resource.retained()
	if !record.prunes(resource, retained) {
		return nil, nil
	}
	t, err := e.newTeardown(ctx, resource, record, retained)
	if err != nil {
		return nil, err
	}
	decision, err := t.run(ctx)
	if err != nil {
		return nil, err
	}
	held := map[Ref]bool{}
	owners := map[string]bool{}
	for _, v := range decision.With(Hold) {
		held[v.Ref] = true
		for _, uid := range v.Owners {
			owners[uid] = true
		}
	}
	record.Entries = slices.DeleteFunc(record.Entries, func(entry Entry) bool {
		// A held claim is known to be derived only through the entry of the owner that is gone.
		return !retained[entry.Ref] && !held[entry.Ref] && !owners[entry.UID]
	})
	for i := range record.Entries {
		record.Entries[i].Held = !retained[record.Entries[i].Ref]
	}
	record.Bequests = slices.DeleteFunc(record.Bequests, func(b Bequest) bool { return t.inherited[b.UID] && !held[b.Ref] })
	return t.farewell(decision), nil
}
