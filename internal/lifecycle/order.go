package lifecycle

import "slices"

// ordering is when and how each doomed object is deleted.
type ordering struct {
	phase         map[*node]Phase
	after         map[*node][]*node
	orphans       map[*node]bool
	withContainer map[*node]bool
}

// order sequences deletes by need, then by phase.
func (d *decider) order() ordering {
	o := ordering{map[*node]Phase{}, map[*node][]*node{}, map[*node]bool{}, map[*node]bool{}}
	var doomed []*node
	for _, n := range d.nodes {
		switch {
		case n.ghost:
		case n.goes:
			doomed = append(doomed, n)
			o.phase[n] = basePhase(n).InTurn(n.turn)
		case !n.strangerOwned && n.Outlives == "" && !n.Passive:
			o.orphanOwnersOf(n)
		}
	}
	for _, n := range doomed {
		container := d.byRef[n.Container]
		inert := n.Phase == PhaseConfig && o.phase[n] != PhaseAccess && len(n.Finalizers)+len(n.Needs) == 0 && n.Definition.IsZero() && !o.orphans[n]
		o.withContainer[n] = container != nil && container.goes && !container.ghost && (inert || n.NeverDirectly || n.Furniture)
		for _, owner := range n.owners {
			// A controller would recreate it, or need it to finalize the owner. Configuration does neither.
			if owner.goes && !owner.ghost && (owner.Phase < PhaseConfig || o.orphans[owner]) {
				o.after[n] = append(o.after[n], owner)
			}
		}
		for _, needed := range d.needs(n) {
			if needed.goes && !o.withContainer[n] {
				o.after[needed] = append(o.after[needed], n)
			}
		}
	}
	o.raisePhases(doomed)
	return o
}

// raisePhases moves each object to the latest phase of those that go before it.
func (o ordering) raisePhases(doomed []*node) {
	for raised := true; raised; {
		raised = false
		for _, n := range doomed {
			for _, earlier := range o.after[n] {
				if o.phase[earlier] > o.phase[n] {
					o.phase[n], raised = o.phase[earlier], true
				}
			}
		}
	}
}

func basePhase(n *node) Phase {
	switch {
	case n.origin == Dependent:
		return n.Phase.amongDependents()
	case goesFirst(n, 0):
		return PhaseAccess
	default:
		return n.Phase
	}
}

// goesFirst reports whether n or an ancestor is First: a controller has stopped only when its pods have.
func goesFirst(n *node, depth int) bool {
	const deepest = 4 // owners can form a ring
	return n.First || (n.entry != nil && n.entry.First) ||
		(depth < deepest && !n.Data && slices.ContainsFunc(n.owners, func(owner *node) bool { return goesFirst(owner, depth+1) }))
}

// orphanOwnersOf protects a survivor from the garbage collector. Every doomed ancestor counts: the
// collector would delete the ones in between without orphaning.
func (o ordering) orphanOwnersOf(n *node) {
	for _, owner := range n.owners {
		if owner.goes && !o.orphans[owner] {
			o.orphans[owner] = true
			o.orphanOwnersOf(owner)
		}
	}
}

func (o ordering) fill(v *Verdict, n *node) {
	v.Phase, v.Orphans, v.WithContainer = o.phase[n], o.orphans[n], o.withContainer[n]
	v.irreversible = n.Phase.plain() == PhaseContainers
	for _, earlier := range o.after[n] {
		if !o.withContainer[earlier] {
			v.After = append(v.After, earlier.UID)
		}
	}
	slices.Sort(v.After)
}

// front returns the phase that a teardown has reached.
func (d Decision) front(stepsAside func(*Verdict) Phase) Phase {
	front := phaseEnd
	for i := range d.Verdicts {
		if v := &d.Verdicts[i]; v.isTask() {
			front = min(front, max(v.Phase, stepsAside(v)))
		}
	}
	return front
}

func (v *Verdict) isTask() bool { return (v.Action == Delete && !v.WithContainer) || v.Action == Trim }

// Wave returns the deletes and trims whose turn it is. stepsAside says how far an object
// lets later phases go ahead while it remains; by default not at all.
func (d Decision) Wave(stepsAside func(*Verdict) Phase) []Verdict {
	front := d.front(stepsAside)
	var wave, tangled []Verdict
	for i := range d.Verdicts {
		switch v := &d.Verdicts[i]; {
		case !v.isTask(), v.Phase > front:
		case len(v.After) == 0:
			wave = append(wave, *v)
		case !v.irreversible:
			tangled = append(tangled, *v)
		}
	}
	if len(wave) == 0 {
		return tangled // they own or need each other in a ring, so no order is better than another
	}
	return wave
}
