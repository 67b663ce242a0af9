package lifecycle

import (
	"context"
	"errors"
	"slices"
)

// peers finds out which marked objects another record really holds. A mark alone proves nothing:
// controllers copy marks, and records get lost.
type peers struct {
	engine    *Engine
	own       *Record
	known     map[Mark]peer
	strangers map[string]bool // by UID
}

type peer struct {
	record  *Record
	entries map[Ref]Entry
}

func (e *Engine) peersOf(own *Record) *peers {
	return &peers{engine: e, own: own, known: map[Mark]peer{}, strangers: map[string]bool{}}
}

// holder returns the id of the other record that holds the object, if one does.
func (p *peers) holder(ctx context.Context, object *Object) string {
	mark := object.Mark
	if mark.ID == "" || mark.Stamp == "" || mark.Stamp == p.own.Stamp || p.strangers[object.UID] {
		return ""
	}
	if p.known[mark].holds(object) {
		return mark.ID
	}
	// The copy in hand may be older than the object.
	record, err := p.engine.Store.At(mark.Location).Load(ctx, mark.ID)
	switch {
	case err == nil && record.Stamp == mark.Stamp:
		p.known[mark] = peer{record, record.byRef()}
	case err != nil && !errors.Is(err, ErrNoRecord):
		return mark.ID // unknown is not absent
	}
	if p.known[mark].holds(object) {
		return mark.ID
	}
	p.strangers[object.UID] = true
	return ""
}

func (p peer) holds(object *Object) bool {
	entry, ok := p.entries[object.Ref]
	return ok && entry.applied() && p.record.is(entry, object)
}

// bequeath hands a postponed namespace to a record that has objects in it. The compare-and-swap
// makes this safe against that record's own teardown: it either sees the bequest or is gone.
func (e *Engine) bequeath(ctx context.Context, heir Mark, bequest Bequest) error {
	store := e.Store.At(heir.Location)
	for {
		record, err := store.Load(ctx, heir.ID)
		if err != nil {
			return err
		}
		record.Bequests = slices.DeleteFunc(record.Bequests, func(b Bequest) bool { return b.Ref == bequest.Ref })
		record.Bequests = append(record.Bequests, bequest)
		if err := store.Save(ctx, record); !errors.Is(err, ErrConflict) {
			return err
		}
	}
}
