package lifecycle

import (
	"context"
	"errors"
	"fmt"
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
	record.reconsider(resource.Policy)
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
			return t.farewell(decision), e.dropForwards(ctx, record)
		}
		if errors.Is(err, ErrConflict) { // a namespace was bequeathed at the last moment
			err = e.catchUp(ctx, record, record.Write)
		}
		if err != nil {
			return nil, fmt.Errorf("remove the record of %s: %w", record.ID, err)
		}
	}
}
