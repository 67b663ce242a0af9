package lifecycle

import (
	"context"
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
	unsaved   bool // the driver has found objects that the stored record lacks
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

// scopes splits the record by site into what may go and what only has to be looked up.
func (x *examiner) scopes(fresh bool) map[string]*Scope {
	policy := x.resource.Policy
	selectors := slices.Concat(policy.Keep, policy.RefuseIf, x.resource.Driver.Sweeps)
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
	if sought := slices.Concat(x.resource.Driver.Dependents, x.resource.Driver.Sweeps); x.retained == nil && policy.Mode != Orphan && len(sought) > 0 {
		scopeOf(Home).Dependents = sought
	}
	return scopes
}

func (x *examiner) decide(ctx context.Context, fresh bool) (Decision, error) {
	if !x.started {
		if err := x.find(ctx); err != nil {
			return Decision{}, err
		}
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
	if check := x.resource.Driver.Check; check != nil && !x.started && err == nil {
		blockers, err = check(ctx, decision)
		decision.Blockers = append(decision.Blockers, blockers...)
	}
	return decision, err
}

// find adds to the record what the driver finds.
func (x *examiner) find(ctx context.Context) error {
	if x.resource.Driver.Find == nil || x.resource.Policy.Mode == Orphan {
		return nil
	}
	found, err := x.resource.Driver.Find(ctx, x.record)
	entries := x.record.byRef()
	for _, entry := range found {
		old, recorded := entries[entry.Ref]
		regrown := recorded && !old.applied() && entry.Found != "" && (old.UID != entry.UID || old.Found == "")
		// An update has no use for what only a destroy would delete.
		if (!recorded || regrown) && (x.retained == nil || (!entry.applied() && entry.Found == "")) {
			entries[entry.Ref], x.unsaved = entry, true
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
