package acceptance

import (
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// faultsVariable is "all" for every fault, or else the seed of the sample.
const faultsVariable = "KUBELIFECYCLE_TEST_FAULTS"

func faultSeed() uint64 {
	seed, _ := strconv.ParseUint(os.Getenv(faultsVariable), 10, 64) // then it is 0
	return seed
}

// started returns a trial that has had its undisturbed life.
func started(t *testing.T, subject string) *trial {
	t.Helper()
	tr := subjects[subject](t)
	_, err := tr.live([3]*disturbance{})
	tr.must(err)
	return tr
}

func TestASampleOfFaultsEndsAsAnUndisturbedRunDoes(t *testing.T) {
	t.Parallel()
	for i, subject := range slices.Sorted(maps.Keys(subjects)) {
		if subject == "openstack" || subject == "fleet" { // slow, and their own tests have kills
			continue
		}
		t.Run(subject, func(t *testing.T) {
			tr, random := started(t, subject), rand.New(rand.NewPCG(faultSeed(), uint64(i))) //nolint:gosec // it has to repeat
			var faults [3]*disturbance
			for operation, points := range tr.points {
				faults[operation] = strike(testcluster.Moments[random.IntN(len(testcluster.Moments))], points[random.IntN(len(points))])
			}
			_, err := tr.live(faults)
			tr.must(err)
			_, err = tr.live([3]*disturbance{2: weather[random.IntN(len(weather))]})
			tr.must(err)
		})
	}
}

func TestEveryFaultEndsAsAnUndisturbedRunDoes(t *testing.T) {
	if os.Getenv(faultsVariable) != "all" {
		t.Skip("make faults runs it")
	}
	var points, others atomic.Int64
	t.Cleanup(func() { t.Logf("survived: %d faults at a request, and %d others", points.Load(), others.Load()) })
	survive := func(tr *trial, count *atomic.Int64, faults [3]*disturbance) {
		if struck, err := tr.live(faults); err != nil {
			tr.Error(err)
		} else {
			count.Add(int64(struck))
		}
	}
	for subject := range subjects {
		for _, moment := range testcluster.Moments {
			t.Run(subject+"/"+string(moment), func(t *testing.T) {
				tr := started(t, subject)
				for nth := range max(len(tr.points[0]), len(tr.points[1]), len(tr.points[2])) {
					survive(tr, &points, tr.strikesAt(moment, nth))
				}
			})
		}
		t.Run(subject+"/others", func(t *testing.T) {
			tr := started(t, subject)
			for _, d := range weather {
				survive(tr, &others, [3]*disturbance{d, d, d})
			}
			if tr.victim != "" {
				tr.must(tr.meetsANamesake(nil))
				others.Add(1)
			}
		})
	}
}

// Each safeguard is dropped on the wire, which to the cluster is the same as a provider without it.
func TestTheHarnessCatchesEachDroppedSafeguard(t *testing.T) {
	tr := started(t, "extension")
	caught := func(safeguard string, intact, dropped error, want string) {
		t.Helper()
		if intact != nil || dropped == nil || !strings.Contains(dropped.Error(), want) {
			t.Errorf("with %s: %v\nwithout: %v", safeguard, intact, dropped)
		}
	}
	caught("the UID precondition", tr.meetsANamesake(nil), tr.meetsANamesake(func(r *http.Request) {
		if r.Method == http.MethodDelete {
			r.Body, r.ContentLength = http.NoBody, 0
		}
	}), "the namesake was deleted")

	caught("the last survey", tr.meetsAnInstance(nil), tr.meetsAnInstance(func(r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/widgets") {
			r.URL.RawQuery += "&labelSelector=nothing"
		}
	}), "the instance was deleted")

	death := strike(testcluster.DieAfter, tr.points[0][1])
	_, intact := tr.live([3]*disturbance{death})
	_, dropped := tr.live([3]*disturbance{{name: death.name, inject: func(t *trial, struck, die func()) {
		death.inject(t, struck, die)
		t.proxies[0].Rewrite(func(r *http.Request) {
			if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/secrets") {
				r.URL.RawQuery += "&dryRun=All"
			}
		})
	}}})
	caught("the write-ahead", intact, dropped, "would take over 1 existing object")
}

func TestARenameThatIsKilledAfterItsLastWriteIsFound(t *testing.T) {
	tr := started(t, "sweep")
	_, err := tr.live([3]*disturbance{1: strike(testcluster.DieAfter, tr.points[1][len(tr.points[1])-1])})
	tr.must(err)
}

func TestAKindThatDiscoveryHasMissedIsNotTakenForAbsent(t *testing.T) {
	stale := discovery("stale discovery", false, math.MaxInt64)
	tr := started(t, "instance")
	_, err := tr.live([3]*disturbance{1: stale, 2: stale})
	tr.must(err)
}
