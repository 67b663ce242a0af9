package lifecycle

import (
	"fmt"
	"slices"
)

// spare finds more that must stay, and reports whether it found any.
func (d *decider) spare() bool {
	d.changed = false
	for _, n := range d.nodes {
		if n.ghost {
			continue
		}
		if n.origin != "" || len(d.goneParts(n)) > 0 {
			n.reached = true
			d.spareIfAsked(n)
		}
	}
	// What is asked for comes first, and may put the rest out of reach.
	if d.changed {
		return true
	}
	for _, n := range d.nodes {
		if !n.ghost {
			d.spareIfUnsafe(n)
		}
	}
	for _, n := range d.nodes {
		if !n.ghost && n.stay != "" {
			d.spareFor(n)
		}
	}
	return d.changed
}

// firmness ranks the ways to stay. A container that is both postponed and needed by a kept object
// must not be handed on for deletion, and one that the record still needs must stay in it.
var firmness = map[Action]int{Postpone: 1, Leave: 2, Keep: 3, Hold: 4, Release: 5}

func (d *decider) stay(n *node, action Action, why string) bool {
	if n.explicit || firmness[action] <= firmness[n.stay] {
		return false
	}
	n.stay, n.stayWhy, d.changed = action, why, true
	return true
}

func (d *decider) spareIfAsked(n *node) {
	if n.explicit || n.Furniture {
		return
	}
	var why string
	keep, _ := d.selectorsFor(n)
	switch selector, matches := firstMatch(keep, &n.Object); {
	case matches:
		why = "matches keep " + selector.String()
	case n.Pinned && n.applied():
		why = "annotated to be kept"
	case n.entry != nil && n.entry.Kept:
		why = "kept when this teardown began"
	default:
		return
	}
	n.stay, n.stayWhy, n.explicit, n.sheltered, d.changed = Keep, why, true, n.IsContainer, true
	for _, inside := range n.content {
		if !inside.Furniture && inside.Peer == "" {
			d.stay(inside, Keep, "in kept "+n.String())
		}
	}
}

// selectorsFor adds, inside an inherited namespace, the selectors of the resource that left it.
func (d *decider) selectorsFor(n *node) (keep, refuseIf []Selector) {
	keep, refuseIf = d.Policy.Keep, d.Policy.RefuseIf
	for _, bequest := range d.Record.Bequests {
		if bequest.Site == n.Site && bequest.Name == n.Namespace+n.HomeNamespace && !n.applied() {
			keep, refuseIf = slices.Concat(keep, bequest.Keep), slices.Concat(refuseIf, bequest.RefuseIf)
		}
	}
	return keep, refuseIf
}

func (d *decider) spareIfUnsafe(n *node) {
	container, definition := d.byRef[n.Container], d.byRef[n.Definition]
	if n.goes && d.spareIfExempt(n, container) {
		return
	}
	switch {
	case n.origin == Dependent && d.updating() && definition != nil && definition.goes && definition.applied():
		d.stay(definition, Hold, "in use by "+n.String())
	case n.origin == Dependent && !n.goes && d.Driver.LeavesDependents && n.Peer == "":
		n.dependent = true
		d.stay(n, Leave, n.why)
	case n.Peer != "" && n.origin == "" && d.cleared(container):
		d.stay(n, Postpone, "belongs to "+n.Peer)
		n.heir = n.Mark
	}
}

// spareIfExempt spares a doomed object that no policy deletes, and reports whether it did.
func (d *decider) spareIfExempt(n, container *node) bool {
	switch {
	case n.Protected != "" && (!n.NeverDirectly || container == nil || !container.goes):
		d.stay(n, Keep, n.Protected)
	case n.Outlives != "" && !n.applied():
		d.stay(n, Leave, n.Outlives)
	case n.origin == Dependent && n.OptsOut != "":
		d.stay(n, Keep, n.OptsOut)
	case d.updating() && n.Data && belongsToRecord(n):
		d.stay(n, Hold, "a claim stays until destroy")
	default:
		return false
	}
	return true
}

// belongsToRecord reports whether the resource applied n or what owns it, as opposed to n being
// content of one of its namespaces.
func belongsToRecord(n *node) bool {
	return n.applied() || slices.ContainsFunc(n.owners, (*node).applied)
}

// spareFor spares what a survivor needs and what it owns.
func (d *decider) spareFor(n *node) {
	action := n.stay
	if action == Release {
		action = Keep
	}
	for _, needed := range d.needs(n) {
		if needed.Ref == n.Container && d.cleared(needed) && d.leavesContainerWhole(n, needed) {
			needed.unclear, d.changed = true, true
		}
		if (needed.goes || needed.reached) && d.stay(needed, action, fmt.Sprintf("%s needs it", n)) {
			needed.heir = n.heir
			d.spareFor(needed)
		}
	}
	for _, ref := range n.Uses {
		if used := d.byRef[ref]; used != nil && !used.ghost && used.reached && !d.Retained[n.Ref] && d.stay(used, action, fmt.Sprintf("%s needs it", n)) {
			d.spareFor(used)
		}
	}
	for _, child := range n.children {
		// A cluster-wide owner often stamps a copy into every namespace; that must not pin them all.
		if child.Container == n.Container && !child.applied() && child.reached && d.stay(child, action, "belongs to "+n.String()) {
			child.heir = n.heir
			d.spareFor(child)
		}
	}
}

// leavesContainerWhole reports whether the survivor is something that goes on running in the
// container, and may use any of the loose configuration there.
func (d *decider) leavesContainerWhole(survivor, container *node) bool {
	if d.Retained[survivor.Ref] {
		return true
	}
	return !d.ownsContent(container) && (survivor.stay == Postpone || survivor.stay == Leave)
}
