package lifecycle

import (
	"context"
	"encoding/json"
	"slices"
)

// Resource is what the engine needs to know of one Terraform resource.
type Resource struct {
	ID    string
	Claim string
	// Policy is in force now. Recorded is the same without overrides, which are never stored.
	Policy, Recorded Policy
	Protected        bool
	Driver           Driver

	Bundle
	Adopt bool
	Wait  bool
	// Payload returns the arguments to store, with the record's digest in place of each secret.
	Payload func(digest func([]byte) string) json.RawMessage
}

// Driver is what sets one type of resource apart in a teardown.
type Driver struct {
	// OwnsContent makes everything in its namespaces derived, whoever put it there.
	OwnsContent bool
	// LeavesDependents makes mode owned leave dependents running, where it would otherwise be blocked.
	LeavesDependents bool
	// Dependents select other people's work that runs through the resource.
	Dependents []Selector
	// Requires lists the ids of resources that cannot go before this one. They must be Requirable.
	Requires   []string
	Requirable bool

	// OwnsInstances makes the instances of its CRDs derived, whoever made them.
	OwnsInstances bool
	// Finalizers are its own controllers', as globs. They are stripped from what goes, without grace.
	Finalizers []string
	// PatientFinalizers are stripped too, but only once their controllers have had the policy's grace.
	PatientFinalizers []string
	// Sweeps select what a destroy deletes although the resource never made it, each in a turn of its own.
	Sweeps []Selector
	// Refinds has Find called again at each phase, and at the end.
	Refinds bool

	// The functions are optional.

	// Find returns objects that another site has made for the resource, to be treated as recorded.
	Find func(context.Context, *Record) ([]Entry, error)
	// Trace returns what the objects have delivered, which makes that their dependent.
	Trace func(context.Context, []Object) ([]Delivery, error)
	// Adjust corrects what a site has said of an object.
	Adjust func(*Object)
	// Check returns what else keeps a teardown from starting.
	Check func(context.Context, Decision) ([]Blocker, error)
	// Disarm keeps doomed objects from deleting or recreating anything, and returns why some still
	// could. It runs before every wave, and no delete is sent until it returns none.
	Disarm func(context.Context, Decision) (map[Ref]string, error)
}

// Delivery is one line of an inventory.
type Delivery struct {
	Ref
	By string // UID of the deliverer
	// Confirms reports whether the live object of that name is the one that was delivered.
	Confirms func(*Object) bool
}

// Bundle is what one apply is to bring about.
type Bundle struct {
	Desired []Desired
	// The hooks, each list in its order. Those of a delete are stored until then.
	BeforeApply, AfterApply, BeforeDelete, AfterDelete []Hook
	// Inherited are objects of a tool that is being taken over. They are adopted if they exist,
	// and, unless they are desired or hooks, pruned.
	Inherited []Entry
	// Awaited are objects that something else makes for the resource, and that must be ready too.
	Awaited []Ref
	// Finally runs when all else has succeeded. It must be idempotent.
	Finally func(context.Context) error
	// RememberFirst is added to the record's Memory before any change, and Remember on success.
	RememberFirst, Remember map[string]string
}

// Stage orders an apply: a stage starts when the earlier ones are applied.
type Stage int

// The stages, in order.
const (
	StageContainers Stage = iota
	StageConfig
	StageWorkloads
	StageAdmission
	StageServed
)

// Desired is an object that a resource wants to exist. A record stores it only for a delete hook.
type Desired struct {
	Ref
	Body      []byte `json:"body"` // in the site's own format
	Container Ref    `json:"container,omitzero"`
	Source    string `json:"source"` // where the user wrote it, for errors
	Sensitive bool   `json:"sensitive,omitempty"`

	Stage Stage `json:"-"`
	// Summary shows the object in a plan. It is empty for objects that are large or Sensitive.
	Summary string `json:"-"`
	// Compared, if set, stands for the Body in deciding whether the object has changed.
	Compared []byte `json:"-"`
	// Revision does the same for content that may differ each time it is produced.
	Revision string `json:"-"`

	// First marks what would refill or recreate the rest, so that a teardown removes it before that:
	// members' access, a GitOps engine's controllers.
	First bool `json:"-"`
	// Optional marks a namespace that is created if it is missing, and otherwise only used. Since
	// another resource of the run may settle which, it does not show in a plan.
	Optional bool `json:"-"`
	// Transient marks an object that deletes itself when it is done, and is then not missing.
	Transient bool `json:"-"`
	// Once marks an object that is left to somebody else as soon as it is applied. It stays in the
	// record until destroy, and does not show in a plan.
	Once bool `json:"-"`
	// AcceptsLoss lets an upgrade drop fields from other people's objects.
	AcceptsLoss bool `json:"-"`
	// Adopts takes the object over if it exists, since the configuration has said just that.
	Adopts bool `json:"-"`
	// Late, if set, returns the Body once the earlier stages are applied. Every apply then sends it.
	Late func(context.Context) ([]byte, error) `json:"-"`
	// Unready, if set, says why the object is not ready, in place of its site.
	Unready func(context.Context) (string, error) `json:"-"`
	// Supersedes names the tools whose fields on the object become ours.
	Supersedes []string `json:"-"`
}

// Hook is an object that is applied, and awaited, at one moment of an apply or a teardown.
type Hook struct {
	Desired
	// InPlace is for a hook that is never deleted to be run again.
	InPlace         bool `json:"inPlace,omitempty"`
	DeleteOnSuccess bool `json:"deleteOnSuccess,omitempty"`
	DeleteOnFailure bool `json:"deleteOnFailure,omitempty"`
}

func (b Bundle) desiredRefs() map[Ref]bool {
	refs := make(map[Ref]bool, len(b.Desired))
	for _, desired := range b.Desired {
		refs[desired.Ref] = true
	}
	return refs
}

// undesired returns the other objects that an apply would touch if they exist.
func (b Bundle) undesired() []Entry {
	entries := slices.Clone(b.Inherited)
	for _, hook := range slices.Concat(b.BeforeApply, b.AfterApply) {
		entries = append(entries, Entry{Ref: hook.Ref, Hook: true})
	}
	return entries
}

// retained returns what an update must not prune. What a hook has made may be in use, so it stays.
func (b Bundle) retained(record *Record) map[Ref]bool {
	retained := b.desiredRefs()
	for _, entry := range record.Entries {
		if entry.Hook || entry.Once {
			retained[entry.Ref] = true
		}
	}
	return retained
}
