package acceptance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// trial takes one resource through apply, update and destroy, again and again, and compares each
// disturbed life with an undisturbed one.
type trial struct {
	*scene
	direct
	scenes  []*scene
	proxies proxies
	// configs are those of the apply and of the update.
	configs [2]string
	// awaitSimulators waits for the work that an apply sets off in simulated controllers, and does not wait for itself.
	awaitSimulators func()
	// use is what others do with the resource before its destroy, and left what they then still have.
	use  func()
	left []string
	// beside lists what exists outside the clusters.
	beside func() []string
	// victim is the end of a path that the destroy deletes, and that a stranger may make again.
	victim string

	points [3][]testcluster.Point
	ends   [3][]string
}

var operations = [3]string{"apply", "update", "destroy"}

func newTrial(s *scene, resourceType string, proxy *testcluster.Proxy) *trial {
	t := &trial{scene: s, scenes: []*scene{s}, proxies: proxies{proxy}, use: func() {}, awaitSimulators: func() {}, beside: func() []string { return nil }}
	path := filepath.Join(s.TempDir(), "kubeconfig")
	s.must(testcluster.WriteKubeconfig(path, proxy.Config))
	t.direct = direct{provider: fmt.Sprintf(`{"config_path":%q}`, path), resourceType: "kubelifecycle_" + resourceType}
	return t
}

// disturbance is a fault for one operation.
type disturbance struct {
	name string
	// inject sets the proxies up. It calls struck when the fault comes, and die to end the run there.
	inject func(t *trial, struck, die func())
	// absorbed is set if the run has to succeed all the same, with no second one.
	absorbed bool
}

// end describes all that exists, beside what was there at first and before this operation.
func (t *trial) end(previous []testcluster.Snapshot) (lines []string, snapshots []testcluster.Snapshot) {
	for i, s := range t.scenes {
		now := s.snapshot()
		for _, line := range s.before.Diff(now) {
			entry, was := now[line[2:]], previous[i][line[2:]]
			lines = append(lines, testcluster.Steady(fmt.Sprintf("%s on %d: marked %t, terminating %t, as before %t %s", line, i, entry.Marked, entry.Terminating, entry.UID == was.UID, entry.Subjects)))
		}
		snapshots = append(snapshots, now)
	}
	lines = append(lines, t.beside()...)
	slices.Sort(lines)
	return lines, snapshots
}

// operate runs one operation, and again without the fault if that makes it fail.
func (t *trial) operate(operation int, d *disturbance) (struck bool, err error) {
	config := append(t.configs[:], "null")[operation]
	ctx, die := context.WithTimeout(t.Context(), 4*time.Minute)
	defer die()
	var came atomic.Bool
	if d != nil {
		d.inject(t, func() { came.Store(true) }, die)
	}
	_, err = t.direct.run(ctx, config)
	timedOut := errors.Is(ctx.Err(), context.DeadlineExceeded)
	t.calm()
	if err != nil && came.Load() && !d.absorbed && !timedOut {
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
		defer cancel()
		_, err = t.direct.run(ctx, config)
		t.calm()
	}
	return came.Load(), err
}

func (t *trial) calm() {
	for _, proxy := range t.proxies {
		proxy.Disconnect()
		proxy.Intercept(nil)
		proxy.Rewrite(nil)
	}
}

// live runs one life. The first is the undisturbed one, which the others must equal. It returns how many faults came.
func (t *trial) live(faults [3]*disturbance) (struck int, err error) {
	t.direct.state, t.tainted = nil, false
	defer func() {
		for _, s := range t.scenes {
			err = cmp.Or(err, s.cluster.Restore(t.Context(), s.before))
		}
	}()
	previous := make([]testcluster.Snapshot, len(t.scenes))
	for operation, name := range operations {
		if operation == 2 {
			t.use()
		}
		for _, proxy := range t.proxies {
			proxy.Requests()
		}
		came, err := t.operate(operation, faults[operation])
		if came {
			struck++
		}
		if err == nil {
			previous, err = t.check(operation, previous)
		}
		if err != nil {
			return struck, fmt.Errorf("%s, %s: %w", name, cmp.Or(faults[operation], &disturbance{name: "undisturbed"}).name, err)
		}
	}
	return struck, nil
}

func (t *trial) check(operation int, previous []testcluster.Snapshot) (snapshots []testcluster.Snapshot, err error) {
	if t.points[operation] == nil {
		for _, proxy := range t.proxies {
			t.points[operation] = append(t.points[operation], testcluster.Points(proxy.Requests())...)
		}
		if operation < 2 { // the controllers' work is part of the end
			t.awaitSimulators()
			for _, s := range t.scenes {
				s.settle()
			}
		}
		t.ends[operation], _ = t.end(previous)
		if operation == 2 {
			t.differs(t.left...)
		}
	}
	patience := 20 * time.Second
	if operation == 2 {
		patience = 0 // the moment that it returns
	}
	err = testcluster.Eventually(t.Context(), patience, func() error {
		var lines []string
		lines, snapshots = t.end(previous)
		want := t.ends[operation]
		return unless(slices.Equal(lines, want), fmt.Sprintf("it ends with %q, and without %q", surplus(lines, want), surplus(want, lines)))
	})
	if err == nil && operation < 2 {
		var changes bool
		changes, err = t.direct.run(t.Context(), t.configs[operation])
		err = cmp.Or(err, unless(!changes, "the next plan is not empty"))
	}
	return snapshots, err
}

// strike is the fault at one point.
func strike(moment testcluster.Moment, point testcluster.Point) *disturbance {
	return &disturbance{name: fmt.Sprint(moment, " ", point), absorbed: moment == testcluster.LoseReply, inject: func(t *trial, struck, die func()) {
		t.proxies.Intercept(testcluster.Strike(moment, point, func() {
			if struck(); moment != testcluster.LoseReply {
				die()
			}
		}))
	}}
}

// strikesAt returns the nth point of each operation, so that one life serves three.
func (t *trial) strikesAt(moment testcluster.Moment, nth int) (faults [3]*disturbance) {
	for operation, points := range t.points {
		if nth < len(points) {
			faults[operation] = strike(moment, points[nth])
		}
	}
	return faults
}

// surplus returns the lines that a has more often than b.
func surplus(a, b []string) []string {
	a = slices.Clone(a)
	for _, line := range b {
		if i := slices.Index(a, line); i >= 0 {
			a = slices.Delete(a, i, i+1)
		}
	}
	return a
}
