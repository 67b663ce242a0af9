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
	record   *Record
	entries  map[Ref]Entry  // as they will be written ahead
	live     map[Ref]Object // of the desired objects
	pending  []Desired      // missing, changed or drifted
	leaving  []Object       // desired, but being deleted
	taken    []row          // exist, and may not be taken over
	adopted  []row
	reclaims bool // a namespace that an earlier teardown postponed
}

// NewRecord returns the record of a resource that has none yet.
func NewRecord(id string) *Record {
	return &Record{ID: id, Stamp: Nonce(), Salt: Nonce(), Sites: map[string]string{}}
}

// Exists reports whether the record has ever been saved.
func (r *Record) Exists() bool { return r.Version != "" }

// Shown returns a desired object's value in a plan, or "" if only the apply can tell.
func (r *Record) Shown(desired Desired) string {
	if desired.Sensitive && desired.Revision == "" && !r.Exists() {
		return ""
	}
	return shown(desired.Summary, r.digestOf(desired))
}

// Inspect compares a resource with its record and the live objects. The objects of the predecessor,
// a resource that is destroyed first, count as absent.
func (e *Engine) Inspect(ctx context.Context, resource Resource, record *Record, predecessor string) (*Change, error) {
	live, err := e.observeDesired(ctx, resource.Desired)
	if err != nil {
		return nil, err
	}
	c := &Change{record: record, entries: record.byRef(), live: live}
	peers := e.peersOf(record)
	for _, desired := range resource.Desired {
		entry, recorded := c.entries[desired.Ref]
		object, exists := live[desired.Ref]
		switch {
		case exists && object.Terminating():
			c.leaving = append(c.leaving, object)
			continue
		case exists && recorded && record.is(entry, &object):
			entry.UID = object.UID
			if !entry.applied() {
				entry.Origin = Created // it was derived, so it was already the resource's to delete
			}
		case !exists:
			entry = Entry{Ref: desired.Ref, Origin: Created}
		default:
			holder := peers.holder(ctx, &object)
			if holder != "" && holder == predecessor {
				continue
			}
			entry = Entry{Ref: desired.Ref, UID: object.UID}
			if entry.Origin, err = e.takeOver(ctx, resource, c, &object, holder); err != nil {
				return nil, err
			}
		}
		if !exists || entry.Digest != record.digestOf(desired) || !object.unchangedSince(entry.Fingerprint) || object.Mark != e.mark(resource.ID, record) {
			c.pending = append(c.pending, desired)
		}
		entry.Grants, entry.Held, entry.Kept, entry.Owners = desired.Grants, false, false, nil
		c.entries[desired.Ref] = entry
	}
	return c, nil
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
func (e *Engine) observeDesired(ctx context.Context, desired []Desired) (map[Ref]Object, error) {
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
	rest, err := e.observe(ctx, inner)
	maps.Copy(live, rest)
	return live, err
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
	if len(c.adopted) == 0 {
		return nil
	}
	return []Warning{{
		Summary: fmt.Sprintf("%s adopts %s", c.record.ID, count(len(c.adopted), "object")),
		Detail:  table(c.adopted) + "\nThey are changed in place. On destroy, prune.adopted says whether they are released or deleted.",
	}}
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
	return errors.Join(e.Store.Permit(ctx), e.permit(ctx, accesses))
}

// retained returns the set of what the resource desires.
func (r Resource) retained() map[Ref]bool {
	retained := make(map[Ref]bool, len(r.Desired))
	for _, desired := range r.Desired {
		retained[desired.Ref] = true
	}
	return retained
}
