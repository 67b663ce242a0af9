package lifecycle

import (
	"slices"
	"strings"
	"time"
)

// Origin says how an object relates to a resource. Records store these words.
type Origin string

// The origins of the policy table. The zero value is a stranger.
const (
	Created   Origin = "created"
	Adopted   Origin = "adopted"
	Derived   Origin = "derived"
	Dependent Origin = "dependent"
)

// Mark is what an applied object carries to say whose it is.
type Mark struct {
	Location string // of the record's store
	ID       string
	Stamp    string // the record's nonce: it identifies an object whose UID was never written down
}

// Object is a live object and the facts about it that a decision needs. Its site fills it in.
type Object struct {
	Ref
	UID     string
	Version string // changes with every write
	Mark    Mark

	// Fingerprint changes when somebody else changes or removes a field that we applied.
	Fingerprint string
	// Ceded names the fields that a controller has rightly taken over, and that an apply leaves alone.
	// Unceded is the Fingerprint that the object had before that.
	Ceded   []string
	Unceded string

	// Provisional is set by an apply that has to be completed later.
	Provisional bool

	// Annotations holds only those by which delivery tools track and spare objects.
	Annotations map[string]string
	Labels      map[string]string
	Fields      map[string]string // the paths that selectors ask for
	// HomeNamespace is what a selector's namespace matches on an object that is in none.
	HomeNamespace string

	Finalizers       []string
	TerminatingSince time.Time
	Status           string // why it lingers, where the site knows more than its finalizers

	Phase Phase
	// Yields marks an object that is deleted in its phase for its controller's sake, but may be
	// held until a later phase is over.
	Yields bool

	Container   Ref      // its namespace: deleting that deletes this
	Definition  Ref      // its CRD: deleting that deletes this
	Owners      []string // UIDs: it goes when all of them do
	DeliveredBy []string // UIDs: it is their dependent
	Needs       []Ref    // must outlive this, and stay if this does; Container and Definition are implied
	Uses        []Ref    // stay if this does, and may otherwise go in any order
	Parts       []Part   // what it refers to inside containers

	IsContainer bool
	Work        bool // a workload, claim or custom resource, as opposed to loose configuration
	Data        bool // a claim: no update removes it
	Furniture   bool // every container has one, and it grows back
	Passive     bool // goes by itself after its owner; a delete from us would strand what it stands for
	Divisible   bool // can lose some of its Parts and stay
	Vital       bool // while it is broken, no container can finish terminating
	Pinned      bool // annotated to be kept
	Selected    bool // matched by the driver's Dependents
	Unmarkable  bool // its site has no place for a Mark, so a pending entry means it by name
	First       bool // as in Desired; what it owns follows it
	Component   bool // part of the engine that delivered it, and so no dependent

	Caveat    string // what its deletion leaves behind, out of sight
	InUse     string // why it is somebody's work, should anything that it Needs go
	OptsOut   string // why it stays when its deliverer is deleted with its dependents
	Outlives  string // why it stays when its owner goes
	Protected string // why it is never deleted
	// NeverDirectly marks what may go with its container, but is otherwise Protected.
	NeverDirectly bool
	Manager       string // the tool that manages it, such as Helm
	Peer          string // the id of the other record that holds it; set by the engine
}

// Terminating reports whether the object's deletion has begun.
func (o *Object) Terminating() bool { return !o.TerminatingSince.IsZero() }

// leavingByItself reports whether the object's deletion has begun, needs no operator, and leaves no survivors.
func (o *Object) leavingByItself() bool {
	return o.Terminating() && !slices.ContainsFunc(o.Finalizers, func(name string) bool { return name == orphanFinalizer || !isClustersOwn(name) })
}

const orphanFinalizer = "orphan"

// isClustersOwn reports whether Kubernetes itself removes the finalizer, once its cause is gone.
func isClustersOwn(finalizer string) bool {
	return finalizer == orphanFinalizer || finalizer == "foregroundDeletion" || strings.HasPrefix(finalizer, "kubernetes.io/")
}

// unchangedSince reports whether what we applied still stands.
func (o *Object) unchangedSince(fingerprint string) bool {
	return fingerprint != "" && (fingerprint == o.Fingerprint || fingerprint == o.Unceded)
}

// Part is one reference from an object into a container: a binding's subject, a webhook's Service.
// It goes when the container is cleared and the target does not survive.
type Part struct {
	Name      string
	Container Ref // zero if it refers to no container, and so never goes
	Target    Ref
}

// Gap is something that a survey could not see. It is unknown, never absent.
type Gap struct {
	Ref    Ref // the broken API service, or the kind that could not be listed
	Reason string
	Weight Weight
}

// Weight is how much a gap matters.
type Weight int

// The weights of a gap.
const (
	BlocksAlways     Weight = iota
	BlocksContainers        // where a container is cleared; otherwise it is only noted
	OnlyNoted
)

// Survey is what exists around a record at one moment.
type Survey struct {
	Objects []Object
	Gaps    []Gap
}
