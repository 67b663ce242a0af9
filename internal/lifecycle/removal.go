package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"
)

// due reports whether a delete or trim is to be sent for the object now.
func (t *teardown) due(v *Verdict) bool {
	if v.Action == Delete && (v.awaited() || v.Terminating()) {
		return false
	}
	a := t.attempts[v.UID]
	switch {
	case a == nil:
		return true
	case a.err != nil:
		return time.Now().After(a.retryAt)
	default: // accepted, and the survey does not show it yet
		return v.OnContent && v.Version != a.version
	}
}

// stepsAside says up to which phase a teardown goes on while the object remains.
func (t *teardown) stepsAside(v *Verdict) Phase {
	a := t.attempts[v.UID]
	switch {
	case a != nil && errors.Is(a.err, ErrGateDown):
		return v.level(PhaseAdmission) // the dead webhook may be one that this teardown removes
	case v.Yields && v.Terminating() && time.Since(t.terminatingSince(v)) > *t.resource.Policy.FinalizerGrace:
		return v.level(PhaseDrivers)
	default:
		return v.Phase
	}
}

// giveUpOnRegrowth leaves alone what a controller keeps recreating, once nothing else remains that
// could be that controller. Where its namespace goes too, that settles it instead.
func (t *teardown) giveUpOnRegrowth(decision *Decision) {
	var regrown []*Verdict
	othersRemain := false
	for i := range decision.Verdicts {
		switch v := &decision.Verdicts[i]; {
		case v.Action != Delete:
		case t.regrown[v.Ref] >= regrowLimit && t.attempts[v.UID] == nil && !v.ours:
			regrown = append(regrown, v)
		default:
			othersRemain = true
		}
	}
	aside := map[string]bool{}
	for _, v := range regrown {
		v.WithContainer, aside[v.UID] = true, true
		if !othersRemain {
			v.Action, v.Reason = Leave, "was deleted, but something keeps creating it again"
		}
	}
	if len(aside) > 0 {
		for i := range decision.Verdicts {
			v := &decision.Verdicts[i]
			v.After = slices.DeleteFunc(v.After, func(uid string) bool { return aside[uid] })
		}
	}
}

// terminatingSince prefers our own clock to the site's, which may differ and counts whole seconds.
func (t *teardown) terminatingSince(v *Verdict) time.Time {
	if a := t.attempts[v.UID]; a != nil && !a.accepted.IsZero() {
		return a.accepted
	}
	return v.TerminatingSince
}

func (t *teardown) remove(ctx context.Context, wave []Verdict) error {
	if len(wave) == 0 {
		return nil
	}
	t.logf(ctx, "%s: removing %s (%s)", t.resource.ID, count(len(wave), "object"), wave[0].Phase)
	errs := Each(wave, func(v Verdict) error {
		if v.Action == Trim {
			return t.Sites[v.Site].Trim(ctx, v)
		}
		return t.Sites[v.Site].Delete(ctx, v)
	})
	for i, err := range errs {
		v := &wave[i]
		if a := t.note(ctx, v, err); err == nil && v.Action == Delete && a.accepted.IsZero() {
			a.accepted = time.Now()
			t.regrown[v.Ref]++
		}
		if errors.Is(err, ErrFinal) {
			return wrap(err, "delete", v.Ref)
		}
	}
	return nil
}

func (t *teardown) stripFinalizers(ctx context.Context, decision Decision) {
	policy, own := t.resource.Policy, Policy{RemoveFinalizers: t.resource.Driver.Finalizers}
	policy.RemoveFinalizers = slices.Concat(policy.RemoveFinalizers, t.resource.Driver.PatientFinalizers)
	if len(policy.RemoveFinalizers)+len(own.RemoveFinalizers) == 0 {
		return
	}
	removable := func(v *Verdict) []string {
		if time.Since(t.terminatingSince(v)) < *policy.FinalizerGrace {
			return own.removable(v.Finalizers)
		}
		return append(own.removable(v.Finalizers), policy.removable(v.Finalizers)...)
	}
	overdue := slices.DeleteFunc(decision.With(Delete), func(v Verdict) bool {
		a := t.attempts[v.UID]
		return !v.Terminating() || len(removable(&v)) == 0 || (a != nil && time.Now().Before(a.retryAt))
	})
	errs := Each(overdue, func(v Verdict) error {
		t.logf(ctx, "%s: removing finalizers %q from %s", t.resource.ID, removable(&v), v.Ref)
		return t.Sites[v.Site].RemoveFinalizers(ctx, v.Object, removable(&v))
	})
	for i, err := range errs {
		t.note(ctx, &overdue[i], err)
	}
}

// note keeps a write's result. A failure is retried, with backoff, until the timeout: a webhook
// that denies a delete today may allow it once an earlier object is gone.
func (t *teardown) note(ctx context.Context, v *Verdict, err error) *attempt {
	a := t.attempts[v.UID]
	if a == nil {
		a = &attempt{}
		t.attempts[v.UID] = a
	}
	if err != nil && ctx.Err() != nil && a.err != nil {
		return a // the earlier error says more than the cancellation
	}
	a.err, a.version, a.retryAt = err, v.Version, time.Time{}
	if err != nil {
		a.retryAt = time.Now().Add(50 * time.Millisecond << min(a.failures, 6))
		a.failures++
	}
	return a
}
