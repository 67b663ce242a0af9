package lifecycle

import (
	"context"
	"fmt"
	"maps"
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
	for _, stage := range slices.Sorted(maps.Keys(stages)) {
		a.logf(ctx, "%s: applying %s", a.resource.ID, count(len(stages[stage]), "object"))
		if err := a.applyAll(ctx, stages[stage]); err != nil {
			return err
		}
		// Later stages are not awaited one by one: a workload may need a custom resource to start.
		if stage == StageContainers {
			if err := a.await(ctx, stages[stage]); err != nil {
				return err
			}
		}
	}
	if !a.resource.Wait {
		return nil
	}
	return a.await(ctx, a.resource.Desired)
}

func (a *applier) applyAll(ctx context.Context, batch []Desired) error {
	var failed []row
	for i, err := range Each(batch, func(desired Desired) error { return a.applyOne(ctx, desired) }) {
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

func (a *applier) applyOne(ctx context.Context, desired Desired) error {
	site, err := a.site(desired.Site)
	if err != nil {
		return err
	}
	var current *Object
	a.mutex.Lock()
	if object, exists := a.change.live[desired.Ref]; exists {
		current = &object
	}
	a.mutex.Unlock()

	object, err := site.Apply(ctx, desired, a.mark(a.resource.ID, a.record), current)
	if err != nil {
		return err
	}
	digest := a.record.digestOf(desired)

	a.mutex.Lock()
	defer a.mutex.Unlock()
	entry := a.change.entries[desired.Ref]
	entry.UID, entry.Fingerprint, entry.Digest, entry.Summary = object.UID, object.Fingerprint, digest, desired.Summary
	a.change.entries[desired.Ref], a.change.live[desired.Ref] = entry, object
	return nil
}

func (a *applier) await(ctx context.Context, batch []Desired) error {
	waiting := make([]Object, len(batch))
	for i, desired := range batch {
		waiting[i] = a.change.live[desired.Ref]
	}
	var rows []row
	for {
		pacer := a.pace()
		unready := map[Ref]string{}
		err := perSite(a.Engine, waiting, func(o Object) Ref { return o.Ref }, func(site Site, objects []Object) error {
			reasons, err := site.Unready(ctx, objects)
			maps.Copy(unready, reasons)
			return err
		})
		if err == nil {
			if len(unready) == 0 {
				return nil
			}
			if len(unready) != len(rows) {
				a.logf(ctx, "%s: waiting for %s to be ready", a.resource.ID, count(len(unready), "object"))
			}
			waiting = slices.DeleteFunc(waiting, func(o Object) bool { return unready[o.Ref] == "" })
			rows = rowsOf(unready)
			err = pacer.wait(ctx)
		}
		if err != nil && (ctx.Err() == nil || rows == nil) {
			return fmt.Errorf("wait for %s to be ready: %w", a.resource.ID, err)
		}
		if err != nil {
			return &Failure{
				Summary: fmt.Sprintf("%s is not ready %s: %s not ready", a.resource.ID, ending(ctx, a.began), countIs(len(rows))),
				Detail:  table(rows) + "\nAll is applied and recorded. Remove the cause and apply again, raise timeouts, or set wait = false.",
			}
		}
	}
}
