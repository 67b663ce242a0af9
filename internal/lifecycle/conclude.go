package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// conclude turns the settled graph into verdicts and blockers.
func (d *decider) conclude() Decision {
	var decision Decision
	order := d.order()
	for _, n := range d.nodes {
		if n.ghost || (d.Retained[n.Ref] && n.applied()) {
			continue
		}
		if verdict, ok := d.verdict(n); ok {
			if verdict.Action == Delete {
				order.fill(&verdict, n)
			}
			decision.Verdicts = append(decision.Verdicts, verdict)
			decision.Blockers = append(decision.Blockers, d.blockers(n, &verdict)...)
		}
	}
	d.weighGaps(&decision)
	for _, n := range d.nodes {
		if n.goes && n.Caveat != "" {
			decision.Notes = append(decision.Notes, n.String()+" "+n.Caveat+".")
		}
	}
	return decision
}

func (d *decider) verdict(n *node) (Verdict, bool) {
	v := Verdict{Object: n.Object, Origin: n.origin, Reason: n.why, ours: n.applied(), listed: n.applied() && n.bequest == nil && n.entry.listed()}
	if n.entry != nil && n.bequest == nil && (v.Origin == "" || n.applied()) {
		v.Origin = n.entry.Origin
	}
	if n.dependent {
		v.Origin = Dependent
	}
	container := d.byRef[n.Container]
	gone := d.goneParts(n)
	switch {
	case n.Furniture && !n.applied() && n.stay == "" && (container == nil || !container.goes):
		return v, false
	case n.goes:
		v.Action, v.swept = Delete, n.swept
		v.OnContent = len(n.Parts) > 0 && !n.applied() && !d.cleared(container)
	case n.stay != "":
		judgeSurvivor(&v, n)
	case n.origin == Dependent:
		v.Action = Leave
	case len(gone) > 0:
		d.judgeReferrer(&v, n, gone)
	case n.swept && n.Peer != "":
		v.Action, v.Reason = Leave, "belongs to "+n.Peer
	case n.reached:
		v.Action, v.Reason = Leave, "what it would have gone with stays"
	default:
		return v, false
	}
	return v, true
}

// judgeSurvivor turns a way to stay into an action. Only what is ours can be handed on or held.
func judgeSurvivor(v *Verdict, n *node) {
	v.Action, v.Reason, v.Explicit, v.Heir = n.stay, n.stayWhy, n.explicit, n.heir
	switch {
	case n.stay == Postpone && n.IsContainer && n.applied():
		v.Reason = fmt.Sprintf("%s has objects in it, and will delete it if it is the last one out", n.heir.ID)
	case n.stay == Postpone, n.stay == Hold && !n.applied() && (!n.Data || !belongsToRecord(n)):
		v.Action = Leave
	case n.stay == Leave && n.applied():
		v.Action = Keep
	}
}

// judgeReferrer decides on an outside object that refers into a cleared container and is not deleted.
func (d *decider) judgeReferrer(v *Verdict, n *node, gone []Part) {
	names := make([]string, len(gone))
	for i, part := range gone {
		names[i] = part.Name
	}
	refers := strings.Join(names, ", ")
	switch manager := cmp.Or(n.Peer, n.Manager); {
	case manager != "":
		v.Action, v.Reason = Leave, fmt.Sprintf("refers to %s, but %s manages it", refers, manager)
	case n.Divisible:
		v.Action, v.Origin, v.Reason = Trim, Derived, "loses "+refers
		v.Gone, v.OnContent, v.Phase, v.Yields = gone, true, PhaseConfig, false
	default:
		v.Action, v.Reason = Leave, fmt.Sprintf("refers to %s, but to other things too", refers)
	}
}

func (d *decider) blockers(n *node, v *Verdict) []Blocker {
	blocker := Blocker{Ref: n.Ref, UID: n.UID, Terminating: n.Terminating()}
	_, refuseIf := d.selectorsFor(n)
	selector, refused := firstMatch(refuseIf, &n.Object)
	switch {
	case v.Action == Delete && refused && !n.Furniture:
		blocker.Refusal, blocker.Reason = true, "matches refuse_if "+selector.String()
		blocker.WayOut = "Remove these objects yourself, add them to prune.keep, or change prune.refuse_if."
	case v.Action == Delete && d.Protected && d.updating() && n.Phase.plain() == PhaseContainers:
		blocker.Refusal, blocker.Reason = true, "deletion_protection is on"
		blocker.WayOut = "Set deletion_protection = false to let this update delete it."
	case n.origin == Dependent && !n.goes && n.stay == "":
		blocker.Reason = n.why
		if n.Peer != "" {
			blocker.Reason += ", which belongs to " + n.Peer
		}
		blocker.WayOut = `Delete these objects first; if Terraform manages them, give their resource a depends_on on this one.
Or add them to prune.keep, or set prune.mode = "cascade" to have them deleted.`
	case n.Vital && v.Action != Delete && slices.ContainsFunc(d.goneParts(n), d.inDeletedContainer):
		blocker.Reason = v.Reason + "; without its backend no namespace in the cluster can finish terminating"
		blocker.WayOut = "Remove it with whatever manages it; if that is Terraform, give its resource a depends_on on this one."
	default:
		return nil
	}
	return []Blocker{blocker}
}

func (d *decider) inDeletedContainer(part Part) bool {
	container := d.byRef[part.Container]
	return container.goes && !container.ghost
}

// weighGaps blocks a teardown that would have to take what it cannot see for absent.
func (d *decider) weighGaps(decision *Decision) {
	clearing := slices.ContainsFunc(d.nodes, func(n *node) bool { return n.IsContainer && d.cleared(n) })
	gaps := slices.SortedFunc(slices.Values(d.Survey.Gaps), func(a, b Gap) int { return a.Ref.Compare(b.Ref) })
	var unseen []string
	for _, gap := range gaps {
		cause := d.byRef[gap.Ref]
		switch {
		case cause != nil && cause.goes && cause.Vital: // this teardown removes the cause
		case gap.Weight == OnlyNoted, gap.Weight == BlocksContainers && !clearing:
			unseen = append(unseen, gap.Ref.Name)
		default:
			blocker := Blocker{Ref: gap.Ref, Reason: gap.Reason}
			blocker.WayOut = "What cannot be read cannot be proved gone. Repair or remove the API, or grant the right, and run again.\n" +
				"If Terraform removes that API too, order the two with depends_on."
			decision.Blockers = append(decision.Blockers, blocker)
		}
	}
	if len(unseen) == 0 {
		return
	}
	for i := range decision.Verdicts {
		decision.Verdicts[i].Unseen = true
	}
	decision.Notes = append(decision.Notes, fmt.Sprintf(
		"%s could not be listed (%s). Any such objects that the resource owns are left to the garbage collector, unverified.",
		count(len(unseen), "kind"), abridge(unseen, 3)))
}
