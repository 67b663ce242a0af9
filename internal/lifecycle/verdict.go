package lifecycle

// Action is what a teardown does with one object.
type Action string

// The actions.
const (
	Delete   Action = "delete"
	Trim     Action = "trim"     // loses some of its parts
	Keep     Action = "keep"     // survives by a selector, an annotation or another survivor's need
	Release  Action = "release"  // ours, and survives by the policy table
	Leave    Action = "leave"    // not ours to delete: only reported
	Hold     Action = "hold"     // stays in the record until destroy
	Postpone Action = "postpone" // a namespace that the last record out will delete
)

// Verdict is the decision on one object.
type Verdict struct {
	Object
	Origin Origin
	Action Action
	Reason string

	// After lists the UIDs that must be gone before this is deleted.
	After []string
	// Orphans is set where the garbage collector would otherwise take a survivor with it.
	Orphans bool
	// WithContainer is set where deleting the container is enough.
	WithContainer bool
	// OnContent is set where the decision rests on what the object says, and must fail if that changed.
	OnContent bool
	// Unseen is set where it may own objects that could not be listed.
	Unseen bool
	// Explicit is set on Keep where the object itself was asked for.
	Explicit bool
	// Gone are the parts that Trim removes.
	Gone []Part
	// Heir is the mark of a record that has objects in a postponed namespace.
	Heir Mark

	ours         bool // applied or inherited
	irreversible bool // a namespace or CRD
	listed       bool // in a plan's objects
	swept        bool // matched by one of the driver's Sweeps
}

// Blocker is a reason why a teardown cannot start or go on.
type Blocker struct {
	Ref
	UID    string
	Reason string
	WayOut string
	// Terminating blockers are about to clear by themselves.
	Terminating bool
	// Refusal is set where the configuration itself says no, so that waiting is pointless.
	Refusal bool
}

// Decision is everything that a teardown would do, sorted by ref.
type Decision struct {
	Verdicts []Verdict
	Blockers []Blocker
	Notes    []string // what the user should know, and no one verdict says
}

// With returns the verdicts that have one of the actions.
func (d Decision) With(actions ...Action) []Verdict {
	var verdicts []Verdict
	for i := range d.Verdicts {
		for _, action := range actions {
			if d.Verdicts[i].Action == action {
				verdicts = append(verdicts, d.Verdicts[i])
			}
		}
	}
	return verdicts
}

// Survivors returns the verdicts on objects that stay.
func (d Decision) Survivors() []Verdict { return d.With(Keep, Release, Leave, Hold, Postpone) }

// Refusals returns the blockers that no waiting can clear.
func (d Decision) Refusals() []Blocker {
	var refusals []Blocker
	for _, blocker := range d.Blockers {
		if blocker.Refusal {
			refusals = append(refusals, blocker)
		}
	}
	return refusals
}

// releases reports whether the object survives and has marks that must come off.
func (v *Verdict) releases() bool {
	return (v.Action == Keep || v.Action == Release) && v.Mark != Mark{} && v.ours
}

// preserves reports whether the object would follow its owner unless it is changed first.
func (v *Verdict) preserves() bool {
	return v.Action == Keep && v.Explicit && v.Passive && v.Outlives == ""
}

// level returns a phase as it applies to this object, which may be among the dependents.
func (v *Verdict) level(phase Phase) Phase {
	if plain := v.Phase.plain(); plain >= PhaseDependents && plain < PhaseServed {
		phase = phase.amongDependents()
	}
	return phase.InTurn(v.Phase.turn())
}

// awaited reports whether the object is only waited for, and not deleted by us.
func (v *Verdict) awaited() bool { return v.Passive && !v.ours }
