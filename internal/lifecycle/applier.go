package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// applier carries out one Change.
type applier struct {
	*Engine
	resource Resource
	record   *Record
	began    time.Time

	mutex  sync.Mutex
	change *Change
}

func (a *applier) converge(ctx context.Context) error {
	stages := map[Stage][]Desired{}
	for _, desired := range a.change.pending {
		stages[desired.Stage] = append(stages[desired.Stage], desired)
	}
	for stage := StageContainers; stage <= StageServed; stage++ {
		if err := a.applyStage(ctx, stages[stage]); err != nil {
			return err
		}
		// Later stages are not awaited one by one: a workload may need a custom resource to start.
		if stage != StageContainers {
			continue
		}
		if err := a.awaitAll(ctx, stages[stage]); err != nil {
			return err
		}
		if err := a.onRecord(func() error { return a.runHooks(ctx, a.resource, a.record, a.resource.BeforeApply, a.began) }); err != nil {
			return err
		}
	}
	if a.resource.Wait {
		if err := a.awaitAll(ctx, a.resource.Desired, a.resource.Awaited...); err != nil {
			return err
		}
	}
	provisional := slices.DeleteFunc(slices.Clone(a.change.pending), func(d Desired) bool { return !a.change.live[d.Ref].Provisional })
	return a.applyAll(ctx, provisional, Site.Complete)
}

// onRecord runs what works on the record's own entries.
func (a *applier) onRecord(do func() error) error {
	a.record.setEntries(a.change.entries)
	defer func() { a.change.entries = a.record.byRef() }()
	return do()
}

func (a *applier) applyStage(ctx context.Context, batch []Desired) error {
	if len(batch) == 0 {
		return nil
	}
	a.logf(ctx, "%s: applying %s", a.resource.ID, count(len(batch), "object"))
	if err := a.makeWay(ctx, batch); err != nil {
		return err
	}
	return a.applyAll(ctx, batch, Site.Apply)
}

// makeWay deletes those of the objects that have to be recreated.
func (a *applier) makeWay(ctx context.Context, batch []Desired) error {
	old := map[Ref]Rehearsal{}
	for _, desired := range batch {
		if rehearsal, ok := a.change.recreated[desired.Ref]; ok {
			old[desired.Ref] = rehearsal
		}
	}
	if len(old) == 0 {
		return nil
	}
	return a.onRecord(func() error {
		if err := a.discard(ctx, a.resource, a.record, old); err != nil {
			return err
		}
		entries := a.record.byRef()
		for ref := range old {
			was := a.change.entries[ref]
			entries[ref] = Entry{Ref: ref, Origin: Created, First: was.First, Transient: was.Transient, Once: was.Once}
			delete(a.change.live, ref)
		}
		a.record.setEntries(entries)
		return a.save(ctx, a.record)
	})
}

// applyFunc is Site.Apply or Site.Complete.
type applyFunc func(Site, context.Context, Desired, Mark, *Object) (Object, error)

func (a *applier) applyAll(ctx context.Context, batch []Desired, apply applyFunc) error {
	var failed []row
	for i, err := range Each(batch, func(desired Desired) error { return a.applyOne(ctx, desired, apply) }) {
		if err != nil {
			failed = append(failed, row{batch[i].Ref, strings.TrimPrefix(batch[i].Source+": "+err.Error(), ": ")})
		}
	}
	if len(failed) == 0 {
		return nil
	}
	return &Failure{
		Summary: fmt.Sprintf("%s: %s could not be applied", a.resource.ID, count(len(failed), "object")),
		Detail:  table(failed) + "\nWhat was applied is recorded. Remove the cause and apply again.",
	}
}

func (a *applier) applyOne(ctx context.Context, desired Desired, apply applyFunc) error {
	site, err := a.site(desired.Site)
	if err != nil {
		return err
	}
	digest := a.record.digestOf(desired)
	if desired.Late != nil {
		if desired.Body, err = desired.Late(ctx); err != nil {
			return err
		}
	}
	var current *Object
	a.mutex.Lock()
	if object, exists := a.change.live[desired.Ref]; exists {
		current = &object
	}
	a.mutex.Unlock()

	object, err := apply(site, ctx, desired, a.mark(a.resource.ID, a.record), current)

	a.mutex.Lock()
	defer a.mutex.Unlock()
	if desired.Optional && errors.Is(err, ErrConflict) { // another resource was quicker
		delete(a.change.entries, desired.Ref)
		return nil
	}
	if err != nil {
		return err
	}
	entry := a.change.entries[desired.Ref]
	if entry.UID = object.UID; !object.Provisional {
		entry.Fingerprint, entry.Digest, entry.Summary = object.Fingerprint, digest, desired.Summary
	}
	a.change.entries[desired.Ref], a.change.live[desired.Ref] = entry, object
	return nil
}

func (a *applier) awaitAll(ctx context.Context, batch []Desired, others ...Ref) error {
	waiting := make([]Object, 0, len(batch))
	for _, ref := range others {
		waiting = append(waiting, Object{Ref: ref})
	}
	judges := map[Ref]judge{}
	for _, desired := range batch {
		if object, exists := a.change.live[desired.Ref]; exists {
			waiting, judges[desired.Ref] = append(waiting, object), desired.Unready
		}
	}
	return a.await(ctx, a.resource.ID, waiting, judges, a.began)
}
