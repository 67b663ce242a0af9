package lifecycle

import (
	"fmt"
	"slices"
)

// Situation is all that a decision rests on.
type Situation struct {
	Record *Record
	Survey Survey
	Policy Policy
	Driver Driver
	// Retained holds what is still desired. It is nil for a destroy.
	Retained map[Ref]bool
	// Protected is deletion_protection.
	Protected bool
}

// Decide says what a teardown does with each object. It is pure, and serves destroy, update, plan
// warnings and previews alike, so that none of them can disagree.
//
// It alternates two steps until nothing changes: spread deletion from the record's own objects to
// all that goes with them, then spare whatever of that must stay, and all that it needs.
func Decide(s Situation) Decision {
	d := decider{Situation: s, graph: newGraph(s.Record, s.Survey)}
	d.applyTable()
	for {
		d.spread()
		if !d.spare() {
			return d.conclude()
		}
	}
}

type decider struct {
	Situation
	graph
	changed bool
	dooms   int
	turn    int // of what is doomed next
}

func (d *decider) updating() bool { return d.Retained != nil }

// applyTable settles the objects that stay whatever else happens.
func (d *decider) applyTable() {
	for _, n := range d.nodes {
		switch {
		case !n.applied():
		case d.Retained[n.Ref]:
			n.stay, n.stayWhy = Hold, "still desired"
		case d.Policy.Mode == Orphan:
			n.stay, n.stayWhy = Release, `mode is "orphan"`
		case !d.Policy.deletes(n.entry.Origin):
			n.stay, n.stayWhy = Release, "adopted"
		case n.Protected != "" && !n.NeverDirectly:
			n.stay, n.stayWhy = Release, n.Protected
		}
	}
}

// cleared reports whether a container's content goes. The container itself may stay for a survivor.
func (d *decider) cleared(n *node) bool {
	if n == nil || n.unclear || n.sheltered || n.stay == Release {
		return false
	}
	if n.applied() {
		return !d.Retained[n.Ref]
	}
	return n.aimed && n.Protected == "" && n.OptsOut == "" && n.stay != Leave
}

func (d *decider) ownsContent(container *node) bool {
	if container.bequest != nil {
		return container.bequest.OwnsContent
	}
	return d.Driver.OwnsContent
}

// spread works out what goes, given what is known to stay.
func (d *decider) spread() {
	for _, n := range d.nodes {
		n.aimed, n.goes, n.origin, n.why = false, false, "", ""
	}
	d.turn = 0
	if d.Policy.Mode == Orphan {
		return
	}
	for _, n := range d.nodes {
		switch {
		case n.bequest != nil:
			d.doom(n, Derived, "left behind by "+n.bequest.From+" for the last resource out")
		case n.applied() && n.entry.Hook:
			d.doom(n, Derived, "made by a hook")
		case n.applied():
			d.doom(n, n.entry.Origin, string(n.entry.Origin))
		case n.ghost && d.Policy.deletes(n.entry.Origin) && !n.entry.Kept:
			d.doom(n, n.entry.Origin, "gone")
		}
	}
	d.follow()
	for i, selector := range d.Driver.Sweeps {
		d.turn = i
		for _, n := range d.nodes {
			if !n.ghost && selector.Matches(&n.Object) {
				n.swept = true
				d.doomStranger(n, Derived, fmt.Sprintf("matches select[%d]", i))
			}
		}
		d.follow()
	}
}

// follow dooms all that goes with what is doomed.
func (d *decider) follow() {
	// Dependents come after all that is derived, and before loose configuration, which they may own
	// or have been delivered. Each of these can bring more namespaces, CRDs and deliverers.
	for before := -1; before != d.dooms; {
		before = d.dooms
		for _, rule := range []func(*node){d.derive, d.depend, d.sweep} {
			for _, n := range d.nodes {
				rule(n)
			}
			if d.dooms != before {
				break
			}
		}
	}
}

func (d *decider) derive(n *node) {
	// What a sweep has recorded keeps its selector's turn until its deletion has begun.
	if why := n.foundAs(Derived); why != "" && !d.updating() && !n.ghost && (d.Driver.Sweeps == nil || n.Terminating()) {
		d.doomStranger(n, Derived, why)
	}
	if container := d.byRef[n.Container]; d.cleared(container) && container.applied() && d.ownsContent(container) && n.InUse == "" {
		d.doomStranger(n, Derived, "in "+container.String())
	}
	if definition := d.byRef[n.Definition]; d.Driver.OwnsInstances && !d.updating() && definition != nil && definition.applied() && definition.reachable() {
		d.doomStranger(n, Derived, "of a kind that "+definition.String()+" defines")
	}
	for _, deliverer := range n.deliverers {
		if definition := d.byRef[deliverer.Definition]; n.Component && deliverer.goes && definition != nil && definition.reachable() {
			d.doomStranger(n, Derived, "part of the engine, which "+deliverer.String()+" manages")
		}
	}
}

// reachable reports whether a definition goes, or stays only because a survivor needs it.
func (n *node) reachable() bool { return n.goes || (n.stay == Keep && !n.explicit) }

func (d *decider) depend(n *node) {
	why := d.dependence(n)
	switch {
	case why == "" || n.origin != "":
	case d.Policy.Mode == Cascade:
		d.doom(n, Dependent, why)
	case n.stay == "":
		n.origin, n.why = Dependent, why
	}
}

func (d *decider) sweep(n *node) {
	originIn := func(container *node) Origin {
		if container.origin == Dependent {
			return Dependent
		}
		return Derived
	}
	if container := d.byRef[n.Container]; d.cleared(container) {
		d.doomStranger(n, originIn(container), "loose in "+container.String())
	}
	if gone := d.goneParts(n); len(gone) > 0 && len(gone) == len(n.Parts) && n.Manager == "" {
		d.doomStranger(n, originIn(d.byRef[gone[0].Container]), "refers only to "+gone[0].Container.String())
	}
}

func (d *decider) doomStranger(n *node, origin Origin, why string) {
	if n.Peer == "" {
		d.doom(n, origin, why)
	}
}

func (d *decider) doom(n *node, origin Origin, why string) {
	if !n.aimed && n.origin == "" {
		n.aimed = true
		d.dooms++
	}
	if n.origin != "" || n.stay != "" {
		return
	}
	n.goes, n.origin, n.why, n.turn = true, origin, why, d.turn
	if origin != Dependent {
		origin = Derived
	}
	for _, child := range n.children {
		if !child.applied() && !child.strangerOwned && !slices.ContainsFunc(child.owners, func(o *node) bool { return !o.goes }) {
			d.doomStranger(child, origin, "belongs to "+n.String())
		}
	}
}

// dependence says why an object is somebody's work that runs through the resource, if it is.
func (d *decider) dependence(n *node) string {
	if n.applied() || n.ghost {
		return ""
	}
	if n.entry != nil && n.entry.Found != "" {
		return n.foundAs(Dependent)
	}
	if n.InUse != "" && slices.ContainsFunc(d.needs(n), func(needed *node) bool { return needed.goes }) {
		return n.InUse
	}
	return d.dependenceInCluster(n)
}

func (d *decider) dependenceInCluster(n *node) string {
	for _, deliverer := range n.deliverers {
		if deliverer.goes && n.Peer == "" {
			return "delivered by " + deliverer.String()
		}
	}
	if definition := d.byRef[n.Definition]; definition != nil && definition.goes && !definition.ghost {
		return "an instance of " + definition.String()
	}
	if n.Selected && len(d.Driver.Sweeps) == 0 {
		return "matches dependents"
	}
	if container := d.byRef[n.Container]; d.countsAsWork(n) && n.Peer == "" && d.cleared(container) {
		return "somebody's work in " + container.String()
	}
	// Its deliverer is gone, or its finalizer has made it match no longer.
	if n.entry != nil && n.entry.Origin == Dependent && !d.Retained[n.Ref] && (d.Policy.Mode == Cascade || d.Driver.LeavesDependents) {
		return "a dependent when this teardown began"
	}
	return ""
}

// countsAsWork leaves out what is going by itself, where work is left running: its container would
// stay for good, for the sake of something that is gone in a moment. Elsewhere it blocks until then.
func (d *decider) countsAsWork(n *node) bool {
	return n.Work && (!d.Driver.LeavesDependents || !n.leavingByItself())
}

func (d *decider) goneParts(n *node) []Part {
	var gone []Part
	for _, part := range n.Parts {
		if target := d.byRef[part.Target]; d.cleared(d.byRef[part.Container]) && (target == nil || target.stay == "") {
			gone = append(gone, part)
		}
	}
	return gone
}
