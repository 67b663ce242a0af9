package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// runHooks runs hooks one by one. Their objects are recorded like any others, so none can leak.
func (e *Engine) runHooks(ctx context.Context, resource Resource, record *Record, hooks []Hook, began time.Time) error {
	// Hooks say themselves when they are deleted; prune is about what the resource leaves behind.
	resource.Policy.Mode, resource.Policy.Adopted, resource.Policy.RefuseIf = Owned, DeleteAdopted, nil
	resource.Policy.Keep, resource.Protected = nil, false
	discard := func(ctx context.Context, hooks ...Hook) error {
		going := map[Ref]Rehearsal{}
		for _, hook := range hooks {
			going[hook.Ref] = Rehearsal{}
		}
		if len(going) == 0 {
			return nil
		}
		return e.discard(ctx, resource, record, going)
	}
	for _, hook := range hooks {
		e.logf(ctx, "%s: running hook %s", resource.ID, hook.Ref)
		err := e.runHook(ctx, record, hook, discard, began)
		if err != nil && hook.DeleteOnFailure && ctx.Err() == nil {
			err = errors.Join(err, discard(ctx, hook))
		}
		if err != nil {
			return fmt.Errorf("hook %s (%s): %w", hook.Ref, hook.Source, err)
		}
	}
	// Not before the last has finished: a Job still needs the ServiceAccount of an earlier hook.
	return discard(ctx, slices.DeleteFunc(slices.Clone(hooks), func(hook Hook) bool { return !hook.DeleteOnSuccess })...)
}

func (e *Engine) runHook(ctx context.Context, record *Record, hook Hook,
	discard func(context.Context, ...Hook) error, began time.Time,
) error {
	live, err := e.observe(ctx, []Ref{hook.Ref})
	if err != nil {
		return err
	}
	object, exists := live[hook.Ref]
	entry, recorded := record.byRef()[hook.Ref]
	if exists && (!recorded || !record.is(entry, &object)) {
		return errors.New("an object of that name exists, and is not this resource's")
	}
	if exists && !hook.InPlace && !object.Pinned {
		if err := discard(ctx, hook); err != nil {
			return err
		}
		exists = false
	}
	current := &object
	if !exists {
		current = nil
		entry = Entry{Ref: hook.Ref, Origin: Created, Hook: entry.Hook || !recorded || !hook.InPlace}
		record.put(entry)
		if err := e.save(ctx, record); err != nil {
			return err
		}
	}
	if object, err = e.Sites[hook.Site].Apply(ctx, hook.Desired, e.mark(record.ID, record), current); err != nil {
		return err
	}
	entry.UID = object.UID
	record.put(entry)
	if hook.InPlace {
		return nil // it is no task, and may need what comes later to be ready
	}
	return e.await(ctx, record.ID, []Object{object}, nil, began)
}

func (r *Record) put(entry Entry) {
	entries := r.byRef()
	entries[entry.Ref] = entry
	r.setEntries(entries)
}

// step is something that a teardown does once, when it reaches a phase.
type step struct {
	name   string
	before Phase
	hooks  []Hook
}

// nextStep returns the step that is due, if any.
func (t *teardown) nextStep(decision Decision) *step {
	if t.retained != nil || t.resource.Policy.Mode == Orphan || t.resource.Policy.skipsHooks() {
		return nil
	}
	for _, s := range []step{
		{"pre-delete hooks", PhaseAccess, t.record.BeforeDelete},
		{"post-delete hooks", PhaseContainers, t.record.AfterDelete}, // they still need their namespace
	} {
		if len(s.hooks) > 0 && !slices.Contains(t.record.Done, s.name) && s.before <= decision.front(t.stepsAside) {
			return &s
		}
	}
	return nil
}

func (t *teardown) take(ctx context.Context, s *step) error {
	runnable, err := t.canRun(ctx, s.hooks)
	if runnable {
		err = t.runHooks(ctx, t.resource, t.record, s.hooks, t.began)
	}
	if err != nil {
		return &Failure{
			Summary: fmt.Sprintf("The %s of %s failed", s.name, t.record.ID), Cause: err,
			Detail: fmt.Sprintf("%v\n\nRun destroy again once the cause is removed, or leave the hooks out:\n%s", err, t.override(`"skip_hooks":true`)),
		}
	}
	t.record.Done = append(t.record.Done, s.name)
	return t.save(ctx, t.record)
}

// canRun reports whether the hooks' namespaces still take new objects, and are not namesakes.
func (t *teardown) canRun(ctx context.Context, hooks []Hook) (bool, error) {
	var containers []Ref
	for _, hook := range hooks {
		if !hook.Container.IsZero() && !slices.Contains(containers, hook.Container) {
			containers = append(containers, hook.Container)
		}
	}
	live, err := t.observe(ctx, containers)
	entries := t.record.byRef()
	return err == nil && !slices.ContainsFunc(containers, func(ref Ref) bool {
		container, exists := live[ref]
		entry, recorded := entries[ref]
		return !exists || container.Terminating() || (recorded && !t.record.is(entry, &container))
	}), err
}
