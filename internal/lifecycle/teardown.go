package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// teardown is a control loop: survey, decide, act on what is due, wait for a change. Every delete
// thus follows a new decision, and a resumed run is no different from a first one.
type teardown struct {
	*examiner
	began        time.Time
	blockedSince time.Time
	remaining    int
	front        Phase // at the last look

	attempts  map[string]*attempt // by UID
	regrown   map[Ref]int         // how many objects of this name were deleted
	armed     map[Ref]string      // what the driver could not disarm yet, and why
	recreated map[Ref]Rehearsal   // what goes only to make way for its successor
	inherited map[string]bool     // the bequests that the last decision knew of
}

// attempt is what has been tried on one object.
type attempt struct {
	accepted time.Time // when our delete was
	version  string    // of the object at the last write that was accepted
	err      error
	failures int
	retryAt  time.Time
}

// regrowLimit is how often a name may come back before it is taken to be a controller's doing.
const regrowLimit = 3

func (e *Engine) newTeardown(ctx context.Context, resource Resource, record *Record, retained map[Ref]bool) (*teardown, error) {
	x, err := e.examine(ctx, resource, record, retained)
	return &teardown{examiner: x, began: time.Now(), attempts: map[string]*attempt{}, regrown: map[Ref]int{}}, err
}

// run returns the last decision, in which nothing is left to delete.
func (t *teardown) run(ctx context.Context) (Decision, error) {
	t.Run.progressed(t)
	defer t.Run.stopped(t)
	var last Decision
	for {
		pacer := t.pace()
		decision, err := t.look(ctx)
		done := false
		if err == nil {
			last = decision
			done, err = t.step(ctx, decision)
		}
		if err == nil && !done {
			err = pacer.wait(ctx)
		}
		switch {
		case err == nil && done:
			return decision, nil
		case err != nil && ctx.Err() != nil && !isFailure(err):
			return last, t.unfinished(ctx, last, err)
		case err != nil:
			return last, err
		}
	}
}

// look decides. Just before a namespace or CRD goes, it decides again without trusting any cache.
// So it does at each new phase and at the end, where what goes is not all in the record.
func (t *teardown) look(ctx context.Context) (Decision, error) {
	t.inherited = map[string]bool{}
	for _, bequest := range t.record.Bequests {
		t.inherited[bequest.UID] = true
	}
	decision, err := t.decide(ctx, false)
	if err != nil {
		return decision, err
	}
	t.amend(&decision)
	irreversible := func(v Verdict) bool { return v.Action == Delete && v.irreversible && t.due(&v) }
	driver, front := t.resource.Driver, decision.front(t.stepsAside)
	searches := t.started && (driver.Refinds || driver.Sweeps != nil) && (front != t.front || front == phaseEnd)
	if t.front = front; searches {
		err = t.find(ctx)
	}
	if err == nil && len(decision.Blockers) == 0 && (searches || slices.ContainsFunc(decision.Wave(t.stepsAside), irreversible)) {
		decision, err = t.decide(ctx, true)
		t.amend(&decision)
	}
	return decision, err
}

func (t *teardown) amend(decision *Decision) {
	t.giveUpOnRegrowth(decision)
	decision.handOver(t.recreated)
}

func (t *teardown) step(ctx context.Context, decision Decision) (done bool, err error) {
	if len(decision.Blockers) > 0 {
		return false, t.blocked(ctx, decision)
	}
	remaining := len(decision.With(Delete, Trim))
	if remaining != t.remaining || !t.blockedSince.IsZero() {
		t.Run.progressed(t)
		t.logf(ctx, "%s: %s left to remove", t.resource.ID, count(remaining, "object"))
	}
	t.remaining, t.blockedSince = remaining, time.Time{}

	if !t.started {
		if err := t.PermitTeardown(ctx, decision); err != nil {
			return false, err
		}
	}
	wave := slices.DeleteFunc(decision.Wave(t.stepsAside), func(v Verdict) bool { return !t.due(&v) })
	next := t.nextStep(decision)
	if first := !t.started; first || len(wave) > 0 || next != nil {
		if err := t.writeAhead(ctx, decision); err != nil {
			return false, err
		}
		t.started = true
		// What a sweep has matched is surveyed in full only once it is recorded.
		if err := t.preserve(ctx, decision); err != nil || (first && t.resource.Driver.Sweeps != nil) {
			return false, err
		}
	}
	if disarm := t.resource.Driver.Disarm; disarm != nil && remaining > 0 {
		if t.armed, err = disarm(ctx, decision); err != nil || len(t.armed) > 0 {
			return false, err
		}
	}
	if next != nil {
		return false, t.take(ctx, next)
	}
	if remaining == 0 {
		return t.finish(ctx, decision)
	}
	err = t.remove(ctx, wave)
	t.stripFinalizers(ctx, decision)
	return false, err
}

// blocked returns nil for as long as the blockers may clear by themselves.
func (t *teardown) blocked(ctx context.Context, decision Decision) error {
	if len(decision.Refusals()) > 0 {
		return blockedFailure(t.resource.ID, "is refused", decision.Refusals(), t.touched())
	}
	if t.blockedSince.IsZero() {
		t.blockedSince = time.Now()
		t.logf(ctx, "%s: blocked by %s", t.resource.ID, decision.Blockers[0].Ref)
		t.Run.stopped(t)
	}
	staying := slices.ContainsFunc(decision.Blockers, func(b Blocker) bool { return !b.Terminating })
	if !staying || t.Run.worthWaiting(t.blockedSince) {
		return nil
	}
	return blockedFailure(t.resource.ID, "is blocked", decision.Blockers, t.touched())
}

func (t *teardown) touched() bool { return len(t.attempts)+len(t.record.Done) > 0 }

// writeAhead records what the coming deletes would otherwise make unknowable.
func (t *teardown) writeAhead(ctx context.Context, decision Decision) error {
	entries := t.record.byRef()
	changed := t.unsaved
	if t.retained == nil && t.record.Progress != Destroying {
		t.record.Progress, changed = Destroying, true
	}
	for i := range decision.Verdicts {
		v := &decision.Verdicts[i]
		old := entries[v.Ref]
		if entry, ok := evidence(v, old); ok && (old.UID != entry.UID || old.Kept != entry.Kept || old.Origin != entry.Origin) {
			entries[v.Ref], changed = entry, true
		}
	}
	if !changed {
		return nil
	}
	t.unsaved = false
	t.record.setEntries(entries)
	return t.save(ctx, t.record)
}

// evidence returns the entry by which a later try can still reach the verdict, if it needs one.
func evidence(v *Verdict, recorded Entry) (Entry, bool) {
	entry := Entry{Ref: v.Ref, UID: v.UID, Origin: Derived, Owners: v.Owners, Kept: v.Action == Keep && v.Explicit}
	switch {
	case v.ours, recorded.Found != "" && recorded.UID == v.UID:
		recorded.UID, recorded.Kept = v.UID, entry.Kept
		return recorded, recorded.Origin != "" && (!v.ours || recorded.applied()) // a bequest has no entry
	case v.swept: // its controller may change what it was matched by
		entry.Found = v.Reason
		return entry, true
	case v.Action == Delete && v.Component && v.Origin == Derived && len(v.DeliveredBy) > 0, v.Action == Hold:
		// What ties it to the resource is about to go, so it needs an entry that stands alone.
		return Entry{Ref: v.Ref, UID: v.UID, Origin: Created, Held: v.Action == Hold, Once: v.Action != Hold}, true
	case recorded.applied(): // a namesake
		return entry, false
	case v.Origin == Dependent:
		entry.Origin = Dependent
		return entry, v.Action == Delete || len(v.DeliveredBy) > 0
	case v.OnContent, v.WithContainer && len(v.Owners) == 0: // the container's own entry is their evidence
		return entry, false
	default:
		entry.First = v.Action == Delete && v.Phase == PhaseAccess
		return entry, v.Action == Delete || entry.Kept
	}
}

func (t *teardown) preserve(ctx context.Context, decision Decision) error {
	verdicts := slices.DeleteFunc(decision.With(Keep), func(v Verdict) bool { return !v.preserves() })
	return errors.Join(Each(verdicts, func(v Verdict) error {
		return wrap(t.Sites[v.Site].Preserve(ctx, v.Object), "keep", v.Ref)
	})...)
}

// finish hands on postponed namespaces and releases the survivors.
func (t *teardown) finish(ctx context.Context, decision Decision) (done bool, err error) {
	for _, v := range decision.With(Postpone) {
		bequest := Bequest{
			Ref: v.Ref, UID: v.UID, From: t.record.ID, OwnsContent: t.resource.Driver.OwnsContent,
			Keep: t.resource.Policy.Keep, RefuseIf: t.resource.Policy.RefuseIf,
		}
		if i := slices.IndexFunc(t.record.Bequests, func(b Bequest) bool { return b.UID == v.UID }); i >= 0 {
			bequest = t.record.Bequests[i]
		}
		err := t.bequeath(ctx, v.Heir, bequest)
		if errors.Is(err, ErrNoRecord) {
			t.peers = t.peersOf(t.record) // the heir has just left
			return false, nil
		}
		if err != nil {
			return false, fmt.Errorf("hand %s on to %s: %w", v.Ref, v.Heir.ID, err)
		}
	}
	survivors := slices.DeleteFunc(decision.With(Keep, Release), func(v Verdict) bool { return !v.releases() })
	return true, errors.Join(Each(survivors, func(v Verdict) error {
		return wrap(t.Sites[v.Site].Release(ctx, v.Object), "release", v.Ref)
	})...)
}

func wrap(err error, verb string, ref Ref) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", verb, ref, err)
}
