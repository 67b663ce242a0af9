package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// examiner surveys the sites around one record and decides, as often as it is asked.
type examiner struct {
	*Engine
	resource  Resource
	record    *Record
	retained  map[Ref]bool
	peers     *peers
	surveyors map[string]Surveyor
	started   bool // the checks before the first change have passed
}

func (e *Engine) examine(ctx context.Context, resource Resource, record *Record, retained map[Ref]bool) (*examiner, error) {
	x := &examiner{
		Engine: e, resource: resource, record: record, retained: retained,
		peers: e.peersOf(record), surveyors: map[string]Surveyor{},
	}
	for name, site := range e.Sites {
		x.surveyors[name] = site.Surveyor()
	}
	_, err := e.resolveAll(ctx, &x.resource)
	return x, err
}

// reconsider forgets what an earlier try kept if the selectors have changed since.
func (r *Record) reconsider(policy Policy) {
	if keptBy := r.Digest(fmt.Append(nil, policy.Keep)); keptBy != r.KeptBy {
		r.KeptBy = keptBy
		for i := range r.Entries {
			r.Entries[i].Kept = false
		}
	}
}

// CheckSelectors refuses selectors that cannot mean what they say, and warns of kinds that are not served.
func (e *Engine) CheckSelectors(ctx context.Context, resource Resource) ([]Warning, error) {
	return e.resolveAll(ctx, &resource)
}

func (e *Engine) resolveAll(ctx context.Context, resource *Resource) ([]Warning, error) {
	var warnings []Warning
	for _, list := range []struct {
		name      string
		selectors *[]Selector
	}{
		{"prune.keep", &resource.Policy.Keep},
		{"prune.refuse_if", &resource.Policy.RefuseIf},
		{"dependents", &resource.Driver.Dependents},
	} {
		resolved := slices.Clone(*list.selectors)
		for i, selector := range resolved {
			served, err := e.resolve(ctx, &resolved[i])
			if err != nil {
				return nil, fmt.Errorf("%s[%d]: %w", list.name, i, err)
			}
			if !served {
				warnings = append(warnings, Warning{
					Summary: fmt.Sprintf("%s[%d] of %s names a kind that the cluster does not serve", list.name, i, resource.ID),
					Detail:  fmt.Sprintf("%s matches nothing today. Check its spelling, unless its CRD is yet to be installed.", selector),
				})
			}
		}
		*list.selectors = resolved
	}
	return warnings, nil
}

func (e *Engine) resolve(ctx context.Context, selector *Selector) (bool, error) {
	written, servedAnywhere := *selector, false
	for _, site := range e.Sites {
		resolved, served, err := site.Resolve(ctx, written)
		if err != nil {
			return false, err
		}
		selector.Kinds = slices.Concat(selector.Kinds, resolved.Kinds)
		servedAnywhere = servedAnywhere || served
	}
	return servedAnywhere, nil
}

// scopes splits the record by site into what may go and what only has to be looked up.
func (x *examiner) scopes(fresh bool) map[string]*Scope {
	policy := x.resource.Policy
	selectors := slices.Concat(policy.Keep, policy.RefuseIf)
	entries := slices.Clone(x.record.Entries)
	for _, bequest := range x.record.Bequests {
		entries = append(entries, Entry{Ref: bequest.Ref, UID: bequest.UID, Origin: Created})
		selectors = slices.Concat(selectors, bequest.Keep, bequest.RefuseIf)
	}
	scopes := map[string]*Scope{}
	scopeOf := func(site string) *Scope {
		if scopes[site] == nil {
			scopes[site] = &Scope{Selectors: selectors, Strangers: !x.resource.Driver.OwnsContent, Fresh: fresh}
			scopes[site].Trace, scopes[site].Cascades = x.resource.Driver.Trace, policy.Mode == Cascade
		}
		return scopes[site]
	}
	for _, entry := range entries {
		if scope := scopeOf(entry.Site); policy.deletes(entry.Origin) && !x.retained[entry.Ref] {
			scope.Roots = append(scope.Roots, entry)
		} else {
			scope.Known = append(scope.Known, entry)
		}
	}
	if x.retained == nil && policy.Mode != Orphan && len(x.resource.Driver.Dependents) > 0 {
		scopeOf(Home).Dependents = x.resource.Driver.Dependents
	}
	return scopes
}

func (x *examiner) decide(ctx context.Context, fresh bool) (Decision, error) {
	if err := x.find(ctx); err != nil {
		return Decision{}, err
	}
	var survey Survey
	for name, scope := range x.scopes(fresh) {
		if _, err := x.site(name); err != nil {
			return Decision{}, err
		}
		part, err := x.surveyors[name].Survey(ctx, *scope)
		if err != nil {
			return Decision{}, err
		}
		survey.Objects, survey.Gaps = append(survey.Objects, part.Objects...), append(survey.Gaps, part.Gaps...)
	}
	for i := range survey.Objects {
		survey.Objects[i].Peer = x.peers.holder(ctx, &survey.Objects[i])
		if adjust := x.resource.Driver.Adjust; adjust != nil {
			adjust(&survey.Objects[i])
		}
	}
	if err := ctx.Err(); err != nil {
		return Decision{}, err // or what was cut short would pass for gaps
	}
	blockers, err := x.requirers(ctx)
	decision := Decide(Situation{
		Record: x.record, Survey: survey, Policy: x.resource.Policy, Driver: x.resource.Driver,
		Retained: x.retained, Protected: x.resource.Protected,
	})
	decision.Blockers = append(decision.Blockers, blockers...)
	return decision, err
}

// find adds to the record what the driver finds, until a teardown has begun and written that down.
func (x *examiner) find(ctx context.Context) error {
	if x.resource.Driver.Find == nil || x.started || x.resource.Policy.Mode == Orphan {
		return nil
	}
	found, err := x.resource.Driver.Find(ctx, x.record)
	entries := x.record.byRef()
	for _, entry := range found {
		// An update has no use for what only a destroy would delete.
		if _, recorded := entries[entry.Ref]; !recorded && (x.retained == nil || !entry.applied()) {
			entries[entry.Ref] = entry
		}
	}
	x.record.setEntries(entries)
	return err
}

// requirers returns the resources that cannot do without this one. They block a teardown's start.
func (x *examiner) requirers(ctx context.Context) ([]Blocker, error) {
	if !x.resource.Driver.Requirable || x.retained != nil || x.resource.Policy.Mode == Orphan || x.started {
		return nil, nil
	}
	ids, err := x.Store.Requiring(ctx, x.record.ID)
	blockers := make([]Blocker, len(ids))
	for i, id := range ids {
		blockers[i] = Blocker{
			Ref: Ref{Kind: "Resource", Name: id}, Reason: "requires " + x.record.ID,
			WayOut: "Destroy it first, or take this one out of its requires. If one configuration has both, give it a depends_on on this one.",
		}
	}
	return blockers, err
}

// PreviewDestroy decides what a destroy would do now. It changes nothing.
func (e *Engine) PreviewDestroy(ctx context.Context, resource Resource, record *Record) (Decision, error) {
	decision, err := e.preview(ctx, resource, record, nil)
	if err != nil {
		return decision, err
	}
	if hooks := len(record.BeforeDelete) + len(record.AfterDelete); hooks > 0 && resource.Policy.Mode != Orphan && !resource.Policy.skipsHooks() {
		decision.Notes = append(decision.Notes, fmt.Sprintf("It runs delete hooks (%s), whose own deletes no plan can show. prune.skip_hooks leaves them out.", count(hooks, "object")))
	}
	for i, selector := range resource.Policy.Keep {
		if _, err := e.resolve(ctx, &selector); err != nil {
			return decision, err
		}
		if resource.Policy.Mode != Orphan && !slices.ContainsFunc(decision.Verdicts, func(v Verdict) bool { return selector.Matches(&v.Object) }) {
			decision.Notes = append(decision.Notes, fmt.Sprintf("prune.keep[%d] %s matches nothing that this teardown would delete.", i, selector))
		}
	}
	return decision, nil
}

// PreviewUpdate decides what an update would prune now. It changes nothing.
func (e *Engine) PreviewUpdate(ctx context.Context, resource Resource, c *Change) (Decision, error) {
	record := c.ahead()
	retained := resource.retained(record)
	if !record.prunes(resource, retained) {
		return Decision{}, nil
	}
	return e.preview(ctx, resource, record, retained)
}

func (e *Engine) preview(ctx context.Context, resource Resource, record *Record, retained map[Ref]bool) (Decision, error) {
	scratch := *record
	scratch.Entries = slices.Clone(record.Entries)
	scratch.reconsider(resource.Policy)
	x, err := e.examine(ctx, resource, &scratch, retained)
	if err != nil {
		return Decision{}, err
	}
	return x.decide(ctx, false)
}

// prunes reports whether the record holds anything that an update may have to remove.
func (r *Record) prunes(resource Resource, retained map[Ref]bool) bool {
	vacated := func(b Bequest) bool {
		return !slices.ContainsFunc(resource.Desired, func(d Desired) bool { return d.Container == b.Ref })
	}
	return slices.ContainsFunc(r.Bequests, vacated) ||
		slices.ContainsFunc(r.Entries, func(entry Entry) bool { return !retained[entry.Ref] })
}

// PermitTeardown returns an error that names each right that the decision needs and the caller lacks.
func (e *Engine) PermitTeardown(ctx context.Context, decision Decision) error {
	var accesses []Access
	for i := range decision.Verdicts {
		switch v := &decision.Verdicts[i]; {
		case v.Action == Delete && !v.ours && len(v.Owners) > 0 && !v.Data:
			// Deleting it is only quicker than waiting for the garbage collector.
		case v.Action == Delete && !v.WithContainer && !v.awaited():
			accesses = append(accesses, Access{VerbDelete, v.Ref})
		case v.Action == Trim, v.releases(), v.preserves():
			accesses = append(accesses, Access{VerbUpdate, v.Ref})
		}
	}
	return errors.Join(e.Store.Permit(ctx), e.permit(ctx, accesses))
}
