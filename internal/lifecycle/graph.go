package lifecycle

import (
	"cmp"
	"slices"
)

// node is an object, or the ghost of a recorded one that is gone, with the state of its decision.
type node struct {
	Object
	entry   *Entry
	bequest *Bequest
	ghost   bool

	owners     []*node
	children   []*node
	content    []*node
	deliverers []*node
	cause      *node // see Entry.Cause
	// strangerOwned is set if it has an owner that is neither surveyed nor recorded.
	strangerOwned bool

	// These only ever grow, which is why the decision ends.
	stay      Action
	stayWhy   string
	explicit  bool
	reached   bool // would have gone in some round
	unclear   bool // a container whose strangers' content is to be left alone
	sheltered bool // a container that is kept for its own sake
	dependent bool // and left running
	heir      Mark

	// These are worked out anew in each round.
	aimed  bool // would go, were it not to stay
	goes   bool
	origin Origin
	why    string
	turn   int
	swept  bool
}

// graph joins a record and a survey.
type graph struct {
	nodes []*node // sorted by ref; ghosts last
	byRef map[Ref]*node
}

func newGraph(record *Record, survey Survey) graph {
	g := graph{byRef: make(map[Ref]*node, len(survey.Objects))}
	byUID := make(map[string]*node, len(survey.Objects))
	nodes := make([]node, len(survey.Objects))
	for i := range survey.Objects {
		n := &nodes[i]
		n.Object = survey.Objects[i]
		g.nodes = append(g.nodes, n)
		g.byRef[n.Ref], byUID[n.UID] = n, n
	}
	byName := func(a, b *node) int { return a.Compare(b.Ref) }
	slices.SortFunc(g.nodes, byName)

	live := len(g.nodes)
	join := func(entry *Entry) *node {
		n := g.byRef[entry.Ref]
		if n == nil || n.ghost || !record.is(*entry, &n.Object) {
			namesake := n != nil
			n = &node{Object: Object{Ref: entry.Ref, UID: entry.UID}, ghost: true}
			g.nodes = append(g.nodes, n)
			if entry.UID != "" {
				byUID[entry.UID] = n
			}
			// What refers to a name means the namesake. And a pending entry may never have existed.
			if !namesake && entry.UID != "" {
				g.byRef[entry.Ref] = n
			}
		}
		if n.entry == nil || !n.entry.applied() {
			n.entry = entry
		}
		return n
	}
	for i := range record.Entries {
		join(&record.Entries[i])
	}
	for i := range record.Bequests {
		bequest := &record.Bequests[i]
		if n := g.byRef[bequest.Ref]; n == nil || n.Peer == "" { // else its own resource is back
			join(&Entry{Ref: bequest.Ref, UID: bequest.UID, Origin: Created}).bequest = bequest
		}
	}
	slices.SortFunc(g.nodes[live:], byName)
	for _, n := range g.nodes[:live] {
		g.link(n, byUID)
	}
	return g
}

func (g graph) link(n *node, byUID map[string]*node) {
	if n.entry != nil && len(n.Owners) == 0 {
		n.Owners = n.entry.Owners // orphan propagation has stripped them
	}
	if n.entry != nil && n.entry.Found != "" {
		n.cause, n.OptsOut = byUID[n.entry.Cause], cmp.Or(n.OptsOut, n.entry.OptsOut)
		if n.entry.Origin == Dependent && n.cause != nil {
			n.DeliveredBy = []string{n.cause.UID}
		}
	}
	for _, uid := range n.Owners {
		if owner := byUID[uid]; owner != nil && owner != n {
			n.owners = append(n.owners, owner)
			owner.children = append(owner.children, n)
		} else {
			n.strangerOwned = true
		}
	}
	for _, uid := range n.DeliveredBy {
		if deliverer := byUID[uid]; deliverer != nil && deliverer != n {
			n.deliverers = append(n.deliverers, deliverer)
		}
	}
	if container := g.byRef[n.Container]; container != nil {
		container.content = append(container.content, n)
	}
}

// needs returns the live nodes that must outlive n.
func (g graph) needs(n *node) []*node {
	var needed []*node
	for _, refs := range [][]Ref{{n.Container, n.Definition}, n.Needs} {
		for _, ref := range refs {
			if other := g.byRef[ref]; other != nil && !other.ghost && other != n {
				needed = append(needed, other)
			}
		}
	}
	return needed
}

// applied reports whether the resource applied or inherited the object.
func (n *node) applied() bool { return n.entry != nil && n.entry.applied() }

// foundAs returns why the driver found the object to be of that origin, if that holds by now.
func (n *node) foundAs(origin Origin) string {
	if n.entry == nil || n.entry.Origin != origin || (n.cause != nil && !n.cause.goes) {
		return ""
	}
	return n.entry.Found
}
