package lifecycle

import "math"

// Phase orders a teardown: a phase starts when the earlier ones are gone.
type Phase int

// The phases, in order.
const (
	PhaseAccess Phase = iota // members' rights and whatever else would refill what is being emptied
	// PhaseDependents is for other people's work, while everything that serves it runs. That work
	// has controllers and claims of its own, so it goes through the phases below in the gap up to them.
	PhaseDependents
	PhaseServed      Phase = iota + dependentsGap // custom resources and load balancers, while their controllers run
	PhaseAdmission                                // webhooks and API services, before their backends
	PhaseWorkloads                                // until their pods are gone: a mounted claim cannot go
	PhaseStorage                                  // claims and volumes
	PhaseDrivers                                  // workloads that may be what removes those volumes
	PhaseConfig                                   // configuration and RBAC, which all of the above may use
	PhaseContainers                               // CRDs and namespaces, whose deletion cannot be taken back
	PhaseCredentials                              // what the teardown itself may need, to reach another site
)

const (
	dependentsGap = 6
	// A teardown goes through all phases once in each turn. Most have only the first.
	turnLength = PhaseCredentials + 1
	phaseEnd   = Phase(math.MaxInt32)
)

// InTurn returns the phase as it comes that many turns later.
func (p Phase) InTurn(turn int) Phase { return p + Phase(turn)*turnLength }

func (p Phase) turn() int { return int(p / turnLength) }

// plain returns the phase without its turn.
func (p Phase) plain() Phase { return p % turnLength }

// amongDependents returns the phase that corresponds to p for a dependent.
func (p Phase) amongDependents() Phase {
	return (min(max(p.plain(), PhaseServed), PhaseContainers) - PhaseServed + PhaseDependents).InTurn(p.turn())
}

func (p Phase) String() string {
	switch plain := p.plain(); {
	case plain == PhaseAccess:
		return "access"
	case plain < PhaseServed:
		return "dependents"
	default:
		return [...]string{
			"custom resources", "admission", "workloads", "storage", "storage drivers", "configuration", "namespaces and CRDs", "credentials",
		}[plain-PhaseServed]
	}
}
