package provider

import (
	"fmt"
	"sync"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// ledger holds what the resources of one plan have said, to catch two of them that mean the same
// record or object. Terraform plans them in any order, so whichever comes second is refused.
type ledger struct {
	mutex     sync.Mutex
	refreshed map[string]*lifecycle.Record // by claim: records that this state holds
	planned   map[string]bool              // claims that an address plans to keep or destroy
	succeeded map[string]bool              // claims that an address plans to create over
	vanished  map[string]bool              // ids that a refresh has taken out of the state
	claimants map[claimed]string
}

type claimed struct {
	cluster string
	// Outside a cluster, a name may be unique only in its container.
	ref, container lifecycle.Ref
}

func (l *ledger) lock() func() {
	l.mutex.Lock()
	if l.planned == nil {
		l.refreshed, l.claimants = map[string]*lifecycle.Record{}, map[claimed]string{}
		l.planned, l.succeeded, l.vanished = map[string]bool{}, map[string]bool{}, map[string]bool{}
	}
	return l.mutex.Unlock
}

func (l *ledger) refresh(claim string, record *lifecycle.Record) {
	defer l.lock()()
	l.refreshed[claim] = record
}

// record returns the record that a refresh in this run read for the claim, if any did.
func (l *ledger) record(claim string) *lifecycle.Record {
	defer l.lock()()
	return l.refreshed[claim]
}

func (l *ledger) vanish(id string) {
	defer l.lock()()
	l.vanished[id] = true
}

func (l *ledger) hasVanished(id string) bool {
	defer l.lock()()
	return l.vanished[id]
}

// plan notes that an address with state has planned for its claim.
func (l *ledger) plan(id, claim string) error {
	defer l.lock()()
	if l.planned[claim] = true; l.succeeded[claim] {
		return twoAddresses(id)
	}
	return nil
}

// succeed notes that an address without state would create over the claim.
func (l *ledger) succeed(id, claim string) error {
	defer l.lock()()
	if l.succeeded[claim] = true; l.planned[claim] {
		return twoAddresses(id)
	}
	return nil
}

func twoAddresses(id string) error {
	return &lifecycle.Failure{
		Summary: id + " exists already, under another address",
		Detail: fmt.Sprintf(`One address would create it while another has it in state, and a destroy of the old one would take its data. Nothing was changed.

If the resource was renamed, add a moved block:
  moved {
    from = <old address>
    to   = <new address>
  }
Or remove the old address from the state, and import the new one with id %q.
If these are two resources, give them different names.`, id),
	}
}

// claim notes the id that a resource is about to take, if it is new, and the objects.
func (l *ledger) claim(cluster, id string, newID bool, desired []lifecycle.Desired) error {
	defer l.lock()()
	if newID {
		key := claimed{cluster: cluster, ref: lifecycle.Ref{Name: id}}
		if l.claimants[key] != "" {
			return &lifecycle.Failure{Summary: "Two resources are both " + id, Detail: "Nothing was changed. Give them different names."}
		}
		l.claimants[key] = id
	}
	taken := map[lifecycle.Ref]string{}
	for _, object := range desired {
		key := claimed{cluster, object.Ref, object.Container}
		if object.Optional {
			continue
		}
		if other := l.claimants[key]; other != "" && other != id {
			taken[object.Ref] = "is also in " + other
		}
		l.claimants[key] = id
	}
	if len(taken) == 0 {
		return nil
	}
	return &lifecycle.Failure{
		Summary: id + " claims objects that another resource claims",
		Detail:  lifecycle.Table(taken) + "\nNothing was changed. An object belongs to one resource: remove it from the other.",
	}
}
