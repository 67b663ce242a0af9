package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// SurveyFunc is a Surveyor that remembers nothing.
type SurveyFunc func(context.Context, Scope) (Survey, error)

// Survey implements Surveyor.
func (f SurveyFunc) Survey(ctx context.Context, scope Scope) (Survey, error) { return f(ctx, scope) }

// PlainSite is embedded by a site that announces no changes, and none of whose objects is
// provisional, divisible or passive, or has finalizers.
type PlainSite struct{}

// Changed implements Site. The engine's own pace polls the site.
func (PlainSite) Changed() <-chan struct{} { return nil }

// Describe implements Site.
func (PlainSite) Describe(_ context.Context, _ Ref, summary string) (string, error) {
	return summary, nil
}

// Complete implements Site.
func (PlainSite) Complete(context.Context, Desired, Mark, *Object) (Object, error) {
	return Object{}, errors.ErrUnsupported
}

// Trim implements Site.
func (PlainSite) Trim(context.Context, Verdict) error { return errors.ErrUnsupported }

// Preserve implements Site.
func (PlainSite) Preserve(context.Context, Object) error { return errors.ErrUnsupported }

// RemoveFinalizers implements Site.
func (PlainSite) RemoveFinalizers(context.Context, Object, []string) error {
	return errors.ErrUnsupported
}

// Among is Site.Resolve for a site with a fixed set of kinds, which may be written in any letter
// case and in the plural.
func (s Selector) Among(group string, kinds ...string) (Selector, bool, error) {
	for _, kind := range kinds {
		if Glob(strings.TrimSuffix(s.Kind, "s"), kind) && !strings.ContainsAny(s.Kind, "*?") && (s.Group == nil || Glob(*s.Group, group)) {
			s.Kinds = append(slices.Clone(s.Kinds), GroupKind{group, kind})
		}
	}
	return s, slices.ContainsFunc(kinds, func(kind string) bool { return s.MatchesKind(GroupKind{group, kind}) }), nil
}
