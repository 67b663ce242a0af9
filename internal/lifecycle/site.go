package lifecycle

import (
	"context"
	"errors"
)

// Errors by which sites and stores tell the engine what happened.
var (
	// ErrConflict means that the object or record changed since it was read.
	ErrConflict = errors.New("changed since it was read")
	// ErrNoRecord means that the store answered, and has no such record.
	ErrNoRecord = errors.New("no such record")
	// ErrUnreachable means that the site gave no answer at all. A refusal is an answer.
	ErrUnreachable = errors.New("unreachable")
	// ErrFinal marks a refusal that no retry will change.
	ErrFinal = errors.New("refused")
	// ErrUnderWay marks a delete that was accepted, and had not ended in time. Its text says how far it got.
	ErrUnderWay = errors.New("under way")
	// ErrGateDown means that an admission webhook could not be called.
	ErrGateDown = errors.New("an admission webhook does not answer")
)

// Verb is a kind of change that needs permission.
type Verb string

// The verbs that the engine asks about.
const (
	VerbCreate Verb = "create"
	VerbUpdate Verb = "update"
	VerbDelete Verb = "delete"
)

// Access is one change to one object.
type Access struct {
	Verb Verb
	Ref  Ref
}

// Scope tells a site what to survey.
type Scope struct {
	Roots []Entry // may be deleted: find everything that would go with them
	Known []Entry // only look these up
	// Selectors will be matched against the result, so their fields are needed.
	Selectors []Selector
	// Dependents are to be searched for everywhere.
	Dependents []Selector
	// Trace is the driver's. With Cascades, what it finds may be deleted, and is a root in its turn.
	Trace    func(context.Context, []Object) ([]Delivery, error)
	Cascades bool
	// Strangers is set if other people's work in a container matters to the decision.
	Strangers bool
	// Fresh forbids answers from a cache wherever they guard a container's deletion.
	Fresh bool
}

// Rehearsal is what an apply would involve.
type Rehearsal struct {
	// Recreate is set where the change cannot be made in place, and the object holds no data.
	Recreate bool
	// KeepsChildren is set where the new object will take over what the old one owns.
	KeepsChildren bool
	Note          string // for the plan
}

// Surveyor surveys one site repeatedly for one teardown, and may remember what cannot change.
type Surveyor interface {
	Survey(ctx context.Context, scope Scope) (Survey, error)
}

// Site is a place where objects live. Every write is idempotent and conditional on the UID given.
type Site interface {
	// Identity tells this site from any other that may come to answer at its address.
	Identity(ctx context.Context) (string, error)
	// Permit returns an error that names each access that the caller lacks.
	Permit(ctx context.Context, accesses []Access) error
	// Resolve returns the selector with its kind in the site's own spelling, and whether the site serves it.
	Resolve(ctx context.Context, selector Selector) (Selector, bool, error)

	// Observe reads objects from the source. Only those that are certainly absent are left out.
	Observe(ctx context.Context, refs []Ref) (map[Ref]Object, error)
	// Describe rewrites a Desired summary with the object's live values.
	Describe(ctx context.Context, ref Ref, summary string) (string, error)
	// Surveyor starts a series of surveys.
	Surveyor() Surveyor
	// Changed is closed at the next change that the site notices.
	Changed() <-chan struct{}

	// Rehearse says what applying would involve, or why it would fail. It changes nothing.
	Rehearse(ctx context.Context, desired Desired, mark Mark, current *Object) (Rehearsal, error)
	// Apply creates the object exclusively if current is nil, and otherwise updates that very object.
	Apply(ctx context.Context, desired Desired, mark Mark, current *Object) (Object, error)
	// Complete finishes an apply whose result was Provisional, once the rest is ready.
	Complete(ctx context.Context, desired Desired, mark Mark, current *Object) (Object, error)
	// Unready says, of each object that is not ready, why. It fails if one never will be.
	// An object without a UID is one that may not exist yet.
	Unready(ctx context.Context, objects []Object) (map[Ref]string, error)

	// Delete starts the object's deletion. An object that is gone or replaced is no error.
	Delete(ctx context.Context, verdict Verdict) error
	// Trim removes the verdict's parts from its object.
	Trim(ctx context.Context, verdict Verdict) error
	// Preserve makes a kept object outlive its owner's deletion.
	Preserve(ctx context.Context, object Object) error
	// Release takes our marks off.
	Release(ctx context.Context, object Object) error
	// RemoveFinalizers strips the named finalizers from a terminating object.
	RemoveFinalizers(ctx context.Context, object Object, names []string) error
}

// Store holds records.
type Store interface {
	// Location names the store in marks, and At opens the store that a mark names.
	Location() string
	At(location string) Store
	// Permit returns an error unless the caller may write records.
	Permit(ctx context.Context) error

	Load(ctx context.Context, id string) (*Record, error)
	List(ctx context.Context) ([]*Record, error)
	// Claimed returns the id of the record with that claim, or "".
	Claimed(ctx context.Context, claim string) (string, error)
	// Requiring returns the ids of the records that require the id.
	Requiring(ctx context.Context, id string) ([]string, error)
	// Save and Remove fail with ErrConflict unless the stored record is still at record.Version.
	Save(ctx context.Context, record *Record) error
	Remove(ctx context.Context, record *Record) error
}
