package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// Open loads a record, following changes of id that were cut short.
func (e *Engine) Open(ctx context.Context, id string) (*Record, error) {
	record, err := e.Store.Load(ctx, id)
	for seen := []string{id}; err == nil && record.MovedTo != "" && !slices.Contains(seen, record.MovedTo); {
		seen = append(seen, record.MovedTo)
		var moved *Record
		if moved, err = e.sibling(ctx, record, record.MovedTo); moved == nil {
			break
		}
		record = moved
	}
	if err != nil {
		return nil, err
	}
	return record, nil
}

// Reopen is Open for the holder of a claim. Its id may be out of date, if the update that
// changed it was killed after its last write.
func (e *Engine) Reopen(ctx context.Context, id, claim string) (*Record, error) {
	record, err := e.Open(ctx, id)
	if !errors.Is(err, ErrNoRecord) {
		return record, err
	}
	renamed, searchErr := e.Store.Claimed(ctx, claim)
	if renamed == "" {
		return nil, cmp.Or(searchErr, err)
	}
	return e.Open(ctx, renamed)
}

// sibling returns the resource's record under another of its ids, or nil if it has none there.
func (e *Engine) sibling(ctx context.Context, record *Record, id string) (*Record, error) {
	other, err := e.Store.Load(ctx, id)
	if errors.Is(err, ErrNoRecord) || (err == nil && other.Stamp != record.Stamp) {
		return nil, nil
	}
	return other, err
}

// pinSites checks that each site is the one that the record was written for, and pins new ones.
func (e *Engine) pinSites(ctx context.Context, record *Record) error {
	for name, site := range e.Sites {
		identity, err := site.Identity(ctx)
		if err != nil {
			return err
		}
		if pinned, ok := record.Sites[name]; ok && pinned != identity {
			return &Failure{
				Summary: record.ID + " was applied somewhere else",
				Detail: fmt.Sprintf("Its record names %s as the identity of %s, but %s answers. Nothing was changed.",
					pinned, cmp.Or(name, "the cluster"), identity),
			}
		}
		record.Sites[name] = identity
	}
	return nil
}

// save writes the record by compare-and-swap. Bequests that arrived meanwhile are merged in; any
// other change means that a second run is working on the resource.
func (e *Engine) save(ctx context.Context, record *Record) error {
	previous := record.Write
	// After a failed save it is unknown whether the write landed, so its token is used again.
	record.Write = cmp.Or(record.unsettled, Nonce())
	for {
		err := e.Store.Save(ctx, record)
		if errors.Is(err, ErrConflict) {
			if err = e.catchUp(ctx, record, previous); err == nil {
				continue
			}
		}
		if err != nil {
			record.Write, record.unsettled = previous, record.Write
			return fmt.Errorf("write the record of %s: %w", record.ID, err)
		}
		record.unsettled = ""
		return nil
	}
}

// Remember writes values to the memory of a record that is being applied or destroyed.
func (e *Engine) Remember(ctx context.Context, record *Record, values map[string]string) error {
	record.remember(values)
	return e.save(ctx, record)
}

func (e *Engine) catchUp(ctx context.Context, record *Record, previous string) error {
	stored, err := e.Store.Load(ctx, record.ID)
	if err != nil {
		return err
	}
	if stored.Write != previous && stored.Write != record.Write {
		return &Failure{
			Summary: "Another run is changing " + record.ID,
			Detail:  "Its record was rewritten while this run was using it. Let the other run end, then run again.",
		}
	}
	for _, bequest := range stored.Bequests {
		if !slices.ContainsFunc(record.Bequests, func(b Bequest) bool { return b.UID == bequest.UID }) {
			record.Bequests = append(record.Bequests, bequest)
		}
	}
	record.Version = stored.Version
	return nil
}

// rename moves a record to a new id. The old one forwards to it until the update is over, so that
// state that still has the old id finds it. The record is changed in place, since drivers hold it too.
func (e *Engine) rename(ctx context.Context, record *Record, id string) error {
	forward, err := e.sibling(ctx, record, id) // left by a rename that is being taken back
	if err != nil {
		return err
	}
	record.MovedTo = id
	if err := e.save(ctx, record); err != nil {
		return err
	}
	moved := *record
	moved.ID, moved.MovedTo, moved.Version, moved.Write, moved.Finished = id, "", "", "", false
	moved.Formerly = append(slices.DeleteFunc(slices.Clone(record.Formerly), func(former string) bool { return former == id }), record.ID)
	if forward != nil {
		moved.Version, moved.Write = forward.Version, forward.Write
	}
	*record = moved
	return e.save(ctx, record)
}

// dropForwards removes the records that rename left under former ids.
func (e *Engine) dropForwards(ctx context.Context, record *Record) error {
	for _, id := range record.Formerly {
		forward, err := e.sibling(ctx, record, id)
		if forward != nil {
			err = e.Store.Remove(ctx, forward)
		}
		if err != nil {
			return err
		}
	}
	record.Formerly = nil
	return nil
}
