package lifecycle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"
)

// Mode is how far a teardown goes.
type Mode string

// The modes, from the one that deletes least.
const (
	Orphan  Mode = "orphan"
	Owned   Mode = "owned"
	Cascade Mode = "cascade"
)

// Modes lists the modes, from the one that deletes least.
var Modes = []Mode{Orphan, Owned, Cascade}

// AdoptedPolicy is what becomes of adopted objects.
type AdoptedPolicy string

// The choices for adopted objects.
const (
	ReleaseAdopted AdoptedPolicy = "release"
	DeleteAdopted  AdoptedPolicy = "delete"
)

// LostPolicy is what becomes of a registration whose member cannot be reached.
type LostPolicy string

// The choices for a lost member. Unset, it is refused.
const (
	RefuseLost LostPolicy = "refuse"
	SkipLost   LostPolicy = "skip"
)

// OverridesVariable is the environment variable that narrows policies.
const OverridesVariable = "KUBELIFECYCLE_PRUNE_OVERRIDES"

// Policy is a resource's prune argument. In an override, a zero field is one that is not set.
type Policy struct {
	Mode             Mode           `json:"mode"`
	Adopted          AdoptedPolicy  `json:"adopted"`
	Keep             []Selector     `json:"keep,omitempty"`
	RefuseIf         []Selector     `json:"refuseIf,omitempty"`
	RemoveFinalizers []string       `json:"removeFinalizers,omitempty"`
	FinalizerGrace   *time.Duration `json:"finalizerGrace"`
	SkipHooks        *bool          `json:"skipHooks,omitempty"`
	LostMember       LostPolicy     `json:"lostMember,omitempty"`
}

// DefaultPolicy is the policy of a resource that sets none.
func DefaultPolicy() Policy {
	return Policy{Mode: Owned, Adopted: ReleaseAdopted, FinalizerGrace: new(30 * time.Second)}
}

// ParsePolicy reads the fields that a JSON prune object sets.
func ParsePolicy(where string, raw json.RawMessage) (Policy, error) {
	var p Policy
	if len(raw) == 0 || string(raw) == "null" {
		return p, nil
	}
	selectorsInto := func(target *[]Selector) fieldParser {
		return func(at string, raw json.RawMessage) (err error) {
			*target, err = ParseSelectors(at, raw)
			return err
		}
	}
	err := parseObject(where, raw, map[string]fieldParser{
		"mode":              oneOfInto(&p.Mode, Modes...),
		"adopted":           oneOfInto(&p.Adopted, ReleaseAdopted, DeleteAdopted),
		"lost_member":       oneOfInto(&p.LostMember, RefuseLost, SkipLost),
		"keep":              selectorsInto(&p.Keep),
		"refuse_if":         selectorsInto(&p.RefuseIf),
		"remove_finalizers": p.parseFinalizers,
		"finalizer_grace":   p.parseGrace,
		"skip_hooks": func(at string, raw json.RawMessage) error {
			if json.Unmarshal(raw, &p.SkipHooks) != nil {
				return fmt.Errorf("%s must be true or false", at)
			}
			return nil
		},
	})
	return p, err
}

func (p *Policy) parseFinalizers(at string, raw json.RawMessage) error {
	var items []json.RawMessage
	if err := json.Unmarshal(raw, &items); err != nil {
		return fmt.Errorf("%s must be a list of names", at)
	}
	p.RemoveFinalizers = make([]string, len(items))
	for i, item := range items {
		if err := patternInto(&p.RemoveFinalizers[i], "")(fmt.Sprintf("%s[%d]", at, i), item); err != nil {
			return err
		}
	}
	return nil
}

func (p *Policy) parseGrace(at string, raw json.RawMessage) error {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		if grace, err := time.ParseDuration(text); err == nil && grace >= 0 {
			p.FinalizerGrace = &grace
			return nil
		}
	}
	return fmt.Errorf(`%s must be a duration such as "30s", not %s`, at, raw)
}

var idPattern = regexp.MustCompile(`^[a-z_]+(/[a-z0-9][-a-z0-9.]*){1,2}$`)

// CheckID refuses text that cannot be a resource's id.
func CheckID(id string) error {
	if !idPattern.MatchString(id) {
		return fmt.Errorf(`%q is not an id such as "tenant/acme"`, id)
	}
	return nil
}

// ParseOverrides reads a JSON object of policies by resource id.
func ParseOverrides(where string, raw json.RawMessage) (map[string]Policy, error) {
	var byID map[string]json.RawMessage
	if len(raw) > 0 {
		if err := json.Unmarshal(raw, &byID); err != nil {
			return nil, fmt.Errorf(`%s must be an object such as {"tenant/acme":{"mode":"orphan"}}: %w`, where, err)
		}
	}
	overrides := make(map[string]Policy, len(byID))
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if err := CheckID(id); err != nil {
			return nil, fmt.Errorf("%s: %w", where, err)
		}
		policy, err := ParsePolicy(fmt.Sprintf("%s[%q]", where, id), byID[id])
		if err != nil {
			return nil, err
		}
		overrides[id] = policy
	}
	return overrides, nil
}

// With returns p with the fields that the override sets replaced.
func (p Policy) With(override Policy) Policy {
	p.Mode = cmp.Or(override.Mode, p.Mode)
	p.Adopted = cmp.Or(override.Adopted, p.Adopted)
	p.FinalizerGrace = cmp.Or(override.FinalizerGrace, p.FinalizerGrace)
	p.SkipHooks = cmp.Or(override.SkipHooks, p.SkipHooks)
	p.LostMember = cmp.Or(override.LostMember, p.LostMember)
	if override.Keep != nil {
		p.Keep = override.Keep
	}
	if override.RefuseIf != nil {
		p.RefuseIf = override.RefuseIf
	}
	if override.RemoveFinalizers != nil {
		p.RemoveFinalizers = override.RemoveFinalizers
	}
	return p
}

// Narrowed is With for an override that nobody has reviewed: it can never delete more than p.
func (p Policy) Narrowed(override Policy) (Policy, error) {
	const advice = "it may only keep more, remove finalizers, or skip hooks or a lost member. Use the provider's prune_overrides, which a plan shows"
	if slices.Index(Modes, override.Mode) > slices.Index(Modes, p.Mode) {
		return p, fmt.Errorf("%s would widen mode from %q to %q: %s", OverridesVariable, p.Mode, override.Mode, advice)
	}
	if override.Adopted == DeleteAdopted && p.Adopted != DeleteAdopted {
		return p, fmt.Errorf("%s would delete adopted objects: %s", OverridesVariable, advice)
	}
	if p.skipsHooks() && override.SkipHooks != nil && !*override.SkipHooks {
		return p, fmt.Errorf("%s would run hooks that the policy skips: %s", OverridesVariable, advice)
	}
	override.Keep = slices.Concat(p.Keep, override.Keep)
	override.RefuseIf = slices.Concat(p.RefuseIf, override.RefuseIf)
	override.RemoveFinalizers = slices.Concat(p.RemoveFinalizers, override.RemoveFinalizers)
	return p.With(override), nil
}

func (p Policy) skipsHooks() bool { return p.SkipHooks != nil && *p.SkipHooks }

// deletes reports whether the policy table deletes an object of that origin.
func (p Policy) deletes(origin Origin) bool {
	switch {
	case p.Mode == Orphan:
		return false
	case origin == Adopted:
		return p.Adopted == DeleteAdopted
	case origin == Dependent:
		return p.Mode == Cascade
	default:
		return true
	}
}

// removable returns those of the finalizers that the policy lets a teardown strip.
func (p Policy) removable(finalizers []string) []string {
	var names []string
	for _, name := range finalizers {
		// Without "orphan", the garbage collector would take the very objects that are being kept.
		if name != orphanFinalizer && slices.ContainsFunc(p.RemoveFinalizers, func(glob string) bool { return Glob(glob, name) }) {
			names = append(names, name)
		}
	}
	return names
}
