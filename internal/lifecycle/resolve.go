package lifecycle

import (
	"context"
	"fmt"
	"slices"
)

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
		{"select", &resource.Driver.Sweeps},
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
