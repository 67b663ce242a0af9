package lifecycle

import (
	"context"
	"errors"
	"slices"
)

// Elsewhere gives a name to a site that takes itself for Home, as every cluster does.
func Elsewhere(name string, site Site) Site { return elsewhere{site, name} }

// elsewhere takes its name off all that goes to the site, and puts it on all that comes back.
type elsewhere struct {
	Site
	name string
}

// On returns the ref of the object of the same name on a site.
func (r Ref) On(site string) Ref {
	if !r.IsZero() {
		r.Site = site
	}
	return r
}

// On returns the object as one on a site.
func (d Desired) On(site string) Desired {
	d.Ref, d.Container = d.Ref.On(site), d.Container.On(site)
	return d
}

func (o Object) on(site string) Object {
	move := func(ref Ref) Ref { return ref.On(site) }
	o.Ref, o.Container, o.Definition = move(o.Ref), move(o.Container), move(o.Definition)
	o.Needs, o.Uses, o.Parts = mapped(o.Needs, move), mapped(o.Uses, move), partsOn(site, o.Parts)
	return o
}

func partsOn(site string, parts []Part) []Part {
	return mapped(parts, func(p Part) Part { return Part{p.Name, p.Container.On(site), p.Target.On(site)} })
}

func mapped[T any](items []T, change func(T) T) []T {
	items = slices.Clone(items)
	for i := range items {
		items[i] = change(items[i])
	}
	return items
}

func atHome(current *Object) *Object {
	if current == nil {
		return nil
	}
	return new(current.on(Home))
}

func (s elsewhere) Permit(ctx context.Context, accesses []Access) error {
	err := s.Site.Permit(ctx, mapped(accesses, func(a Access) Access { return Access{a.Verb, a.Ref.On(Home)} }))
	if failure, ok := errors.AsType[*Failure](err); ok {
		failure.Summary += ", on " + s.name
	}
	return err
}

func (s elsewhere) Observe(ctx context.Context, refs []Ref) (map[Ref]Object, error) {
	found, err := s.Site.Observe(ctx, mapped(refs, func(ref Ref) Ref { return ref.On(Home) }))
	live := make(map[Ref]Object, len(found))
	for ref, object := range found {
		live[ref.On(s.name)] = object.on(s.name)
	}
	return live, err
}

func (s elsewhere) Describe(ctx context.Context, ref Ref, summary string) (string, error) {
	return s.Site.Describe(ctx, ref.On(Home), summary)
}

func (s elsewhere) Surveyor() Surveyor {
	surveyor := s.Site.Surveyor()
	return SurveyFunc(func(ctx context.Context, scope Scope) (Survey, error) {
		local := func(entry Entry) Entry {
			entry.Site = Home
			return entry
		}
		scope.Roots, scope.Known, scope.Trace = mapped(scope.Roots, local), mapped(scope.Known, local), nil
		survey, err := surveyor.Survey(ctx, scope)
		return Survey{
			Objects: mapped(survey.Objects, func(o Object) Object { return o.on(s.name) }),
			Gaps:    mapped(survey.Gaps, func(g Gap) Gap { return Gap{g.Ref.On(s.name), g.Reason, g.Weight} }),
		}, err
	})
}

func (s elsewhere) Rehearse(ctx context.Context, desired Desired, mark Mark, current *Object) (Rehearsal, error) {
	return s.Site.Rehearse(ctx, desired.On(Home), mark, atHome(current))
}

func (s elsewhere) Apply(ctx context.Context, desired Desired, mark Mark, current *Object) (Object, error) {
	object, err := s.Site.Apply(ctx, desired.On(Home), mark, atHome(current))
	return object.on(s.name), err
}

func (s elsewhere) Complete(ctx context.Context, desired Desired, mark Mark, current *Object) (Object, error) {
	object, err := s.Site.Complete(ctx, desired.On(Home), mark, atHome(current))
	return object.on(s.name), err
}

func (s elsewhere) Unready(ctx context.Context, objects []Object) (map[Ref]string, error) {
	found, err := s.Site.Unready(ctx, mapped(objects, func(o Object) Object { return o.on(Home) }))
	reasons := make(map[Ref]string, len(found))
	for ref, reason := range found {
		reasons[ref.On(s.name)] = reason
	}
	return reasons, err
}

func (s elsewhere) Delete(ctx context.Context, verdict Verdict) error {
	verdict.Object = verdict.on(Home)
	return s.Site.Delete(ctx, verdict)
}

func (s elsewhere) Trim(ctx context.Context, verdict Verdict) error {
	verdict.Object, verdict.Gone = verdict.on(Home), partsOn(Home, verdict.Gone)
	return s.Site.Trim(ctx, verdict)
}

func (s elsewhere) Preserve(ctx context.Context, object Object) error {
	return s.Site.Preserve(ctx, object.on(Home))
}

func (s elsewhere) Release(ctx context.Context, object Object) error {
	return s.Site.Release(ctx, object.on(Home))
}

func (s elsewhere) RemoveFinalizers(ctx context.Context, object Object, names []string) error {
	return s.Site.RemoveFinalizers(ctx, object.on(Home), names)
}
