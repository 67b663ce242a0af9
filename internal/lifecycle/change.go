package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Change is what an apply would do, worked out without changing anything.
type Change struct {
	record    *Record
	entries   map[Ref]Entry  // as they will be written ahead
	live      map[Ref]Object // of the desired objects
	pending   []Desired      // missing, changed or drifted
	leaving   []Object       // desired, but being deleted
	taken     []row          // exist, and may not be taken over
	adopted   []row
	notes     []row // from rehearsals
	recreated map[Ref]Rehearsal
	reclaims  bool // a namespace that an earlier teardown postponed
}

// NewRecord returns the record of a resource that has none yet.
func NewRecord(id string) *Record {
	return &Record{ID: id, Stamp: Nonce(), Salt: Nonce(), Sites: map[string]string{}}
}

// Exists reports whether the record has ever been saved.
func (r *Record) Exists() bool { return r.Version != "" }

// Shown returns a desired object's value in a plan, or "" if only the apply can tell.
func (r *Record) Shown(desired Desired) string {
	if (desired.Sensitive || desired.Revision != "") && !r.Exists() {
		return ""
	}
	return shown(desired.Summary, r.digestOf(desired))
}

// Inspect compares a resource with its record and the live objects. The objects of the predecessor,
// a record that is destroyed first and may be nil, count as absent.
func (e *Engine) Inspect(ctx context.Context, resource Resource, record, predecessor *Record) (*Change, error) {
	live, err := e.observeDesired(ctx, resource.Bundle)
	if err != nil {
		return nil, err
	}
	c := &Change{record: record, entries: record.byRef(), live: live, recreated: map[Ref]Rehearsal{}}
	// These were condemned by a teardown that was given up. This apply decides anew.
	maps.DeleteFunc(c.entries, func(_ Ref, entry Entry) bool {
		return entry.Origin == Dependent || entry.Found != "" || resource.Driver.Sweeps != nil
	})
	in := inspector{Engine: e, Change: c, resource: resource, peers: e.peersOf(record)}
	if predecessor != nil {
		in.predecessor = peer{predecessor, predecessor.byRef()}
	}
	for _, desired := range resource.Desired {
		if err := in.desire(ctx, desired); err != nil {
			return nil, err
		}
	}
	desired := resource.desiredRefs()
	for _, other := range resource.undesired() {
		object, exists := live[other.Ref]
		if entry, recorded := c.entries[other.Ref]; !exists || desired[other.Ref] || (recorded && record.is(entry, &object)) {
			continue
		}
		if !in.predecessor.holds(&object) {
			other.UID = object.UID
			if other.Origin, err = e.takeOver(ctx, resource, c, &object, in.peers.holder(ctx, &object)); err != nil {
				return nil, err
			}
			c.entries[other.Ref] = other
		}
	}
	return c, nil
}

// inspector builds a Change.
type inspector struct {
	*Engine
	*Change
	resource    Resource
	peers       *peers
	predecessor peer
}

func (in inspector) desire(ctx context.Context, desired Desired) (err error) {
	entry, recorded := in.entries[desired.Ref]
	object, exists := in.live[desired.Ref]
	if exists && !recorded && object.Mark.Stamp == in.record.Stamp {
		entry, recorded = in.rekey(&object)
	}
	digest := in.record.digestOf(desired)
	switch {
	case exists && object.Terminating():
		in.leaving = append(in.leaving, object)
		return nil
	case exists && recorded && in.record.is(entry, &object):
		if entry.UID = object.UID; !entry.applied() {
			entry.Origin = Created // it was derived, so it was already the resource's to delete
		}
	case !exists && desired.Transient && entry.Digest == digest:
		return nil // it has run
	case !exists:
		entry = Entry{Ref: desired.Ref, Origin: Created}
	case in.predecessor.holds(&object):
		return nil
	default:
		holder := in.peers.holder(ctx, &object)
		if desired.Optional && (holder != "" || !in.resource.Adopt) && object.Mark.ID != in.resource.ID {
			delete(in.entries, desired.Ref)
			return nil
		}
		entry = Entry{Ref: desired.Ref, UID: object.UID}
		in.resource.Adopt = in.resource.Adopt || desired.Adopts // of this call's own copy
		if entry.Origin, err = in.takeOver(ctx, in.resource, in.Change, &object, holder); err != nil {
			return err
		}
	}
	if !exists || entry.Digest != digest || desired.Late != nil || !in.stands(&object, entry) {
		in.pending = append(in.pending, desired)
	}
	in.entries[desired.Ref] = Entry{
		Ref: entry.Ref, UID: entry.UID, Origin: entry.Origin, Digest: entry.Digest, Fingerprint: entry.Fingerprint, Summary: entry.Summary,
		First: desired.First, Optional: desired.Optional, Transient: desired.Transient, Once: desired.Once,
	}
	return nil
}

// stands reports whether the object is as it was applied, marks and all.
func (in inspector) stands(object *Object, entry Entry) bool {
	return object.unchangedSince(entry.Fingerprint) && (object.Unmarkable || object.Mark == in.mark(in.resource.ID, in.record))
}

// rekey finds an object that is recorded under another group. Left there, it would be pruned
// right after it was applied.
func (in inspector) rekey(object *Object) (Entry, bool) {
	for ref, entry := range in.entries {
		if entry.UID == object.UID {
			delete(in.entries, ref)
			entry.Ref = object.Ref
			return entry, true
		}
	}
	return Entry{}, false
}

func (e *Engine) mark(id string, record *Record) Mark {
	return Mark{Location: e.Store.Location(), ID: id, Stamp: record.Stamp}
}

// takeOver returns the origin that an existing object would have, or notes why it cannot be had.
func (e *Engine) takeOver(ctx context.Context, resource Resource, c *Change, object *Object, holder string) (Origin, error) {
	if holder != "" {
		c.taken = append(c.taken, row{object.Ref, "belongs to " + holder})
		return "", nil
	}
	if object.Furniture && c.entries[object.Container].Origin == Created {
		return Created, nil
	}
	if object.IsContainer && object.Mark.ID == resource.ID {
		if ours, err := e.wasBequeathed(ctx, resource.ID, object); err != nil || ours {
			c.reclaims = true
			return Created, err
		}
	}
	if !resource.Adopt {
		c.taken = append(c.taken, row{object.Ref, "exists already"})
	}
	c.adopted = append(c.adopted, row{object.Ref, "exists already"})
	return Adopted, nil
}

// wasBequeathed reports whether an earlier teardown of this id postponed the namespace.
func (e *Engine) wasBequeathed(ctx context.Context, id string, container *Object) (bool, error) {
	records, err := e.Store.List(ctx)
	return slices.ContainsFunc(records, func(record *Record) bool {
		return slices.ContainsFunc(record.Bequests, func(b Bequest) bool { return b.From == id && b.UID == container.UID })
	}), err
}

// observeDesired reads containers first: nothing can be in one that does not exist.
func (e *Engine) observeDesired(ctx context.Context, bundle Bundle) (map[Ref]Object, error) {
	desired := bundle.Desired
	var outer, inner []Ref
	isDesired := map[Ref]bool{}
	for _, d := range desired {
		if d.Stage == StageContainers {
			outer, isDesired[d.Ref] = append(outer, d.Ref), true
		}
	}
	live, err := e.observe(ctx, outer)
	if err != nil {
		return nil, err
	}
	for _, d := range desired {
		if _, exists := live[d.Container]; !isDesired[d.Ref] && (exists || !isDesired[d.Container]) {
			inner = append(inner, d.Ref)
		}
	}
	for _, entry := range bundle.undesired() {
		inner = append(inner, entry.Ref)
	}
	rest, err := e.observe(ctx, inner)
	maps.Copy(live, rest)
	return live, err
}

// ahead returns a copy of the record as it will be written ahead.
func (c *Change) ahead() *Record {
	record := *c.record
	record.setEntries(c.entries)
	return &record
}

// Conflict returns an error that names the objects that exist and are not the resource's to take.
func (c *Change) Conflict() error {
	if len(c.taken) == 0 {
		return nil
	}
	return &Failure{
		Summary: fmt.Sprintf("%s would take over %s", c.record.ID, count(len(c.taken), "existing object")),
		Detail: table(c.taken) + "\nNothing was changed. Set adopt = true to take over objects that belong to no other resource.\n" +
			"An object that belongs to another resource must be removed from that one first.",
	}
}

// Warnings tells what the change does that a plan's objects do not show.
func (c *Change) Warnings() []Warning {
	var warnings []Warning
	if len(c.adopted) > 0 {
		warnings = append(warnings, Warning{
			Summary: fmt.Sprintf("%s adopts %s", c.record.ID, count(len(c.adopted), "object")),
			Detail:  table(c.adopted) + "\nThey are changed in place. On destroy, prune.adopted says whether they are released or deleted.",
		})
	}
	if len(c.notes) > 0 {
		warnings = append(warnings, Warning{
			Summary: fmt.Sprintf("%s cannot simply update %s", c.record.ID, count(len(c.notes), "object")), Detail: table(c.notes),
		})
	}
	return warnings
}

// Permit returns an error that names each right that the change needs and the caller lacks.
func (e *Engine) Permit(ctx context.Context, c *Change) error {
	accesses := make([]Access, 0, len(c.pending))
	for _, desired := range c.pending {
		verb := VerbCreate
		if _, exists := c.live[desired.Ref]; exists {
			verb = VerbUpdate
		}
		accesses = append(accesses, Access{verb, desired.Ref})
	}
	for ref := range c.recreated {
		accesses = append(accesses, Access{VerbDelete, ref}, Access{VerbCreate, ref})
	}
	return errors.Join(e.Store.Permit(ctx), e.permit(ctx, accesses))
}
