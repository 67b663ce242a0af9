package nifi

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// patience is how long a node must look stuck, in one and the same way, before it is taken to be.
const patience = 2 * time.Second

// suspicion is a node that has looked stuck since some time.
type suspicion struct {
	how   string
	since time.Time
}

// underWay is what a loop was waiting for when its time ran out.
type underWay string

func (u underWay) Error() string { return string(u) }

func (underWay) Unwrap() error { return lifecycle.ErrUnderWay }

// drive reads the cluster, repairs what is stuck and calls step, until that has nothing to wait for.
// The state is nil if the cluster is gone.
func (site *site) drive(ctx context.Context, step func(*state) (waitingFor string, err error)) error {
	select {
	case site.turn <- struct{}{}:
		defer func() { <-site.turn }()
	case <-ctx.Done():
		return underWay("waiting for another node")
	}
	var last string
	for rest := 50 * time.Millisecond; ; rest = min(rest*5/4, time.Second) {
		s, err := site.read(ctx)
		waitingFor := ""
		if err == nil && s != nil && s.unfit() == nil {
			err = site.repair(ctx, s)
		}
		if err == nil {
			waitingFor, err = step(s)
		}
		if err != nil && ctx.Err() != nil && last != "" {
			return underWay(last)
		}
		if err != nil || waitingFor == "" {
			return err
		}
		if waitingFor != last {
			last, rest = waitingFor, 50*time.Millisecond
		}
		select {
		case <-ctx.Done():
			return underWay(last)
		case <-time.After(rest):
		}
	}
}

// repair makes at most one repair. Any other move that is based on the same state then fails its condition.
func (site *site) repair(ctx context.Context, s *state) error {
	earlier := site.suspects
	site.suspects = map[string]suspicion{}
	for _, id := range slices.AppendSeq(s.ids(), maps.Keys(s.claims)) {
		m := s.repair(id, site.env.Record.Stamp)
		if m == nil {
			continue
		}
		if site.suspects[id] = earlier[id]; earlier[id].how != s.describe(id) {
			site.suspects[id] = suspicion{s.describe(id), time.Now()}
		}
		if !m.doubtful || time.Since(site.suspects[id].since) >= patience {
			_, err := site.play(ctx, s, m)
			return err
		}
	}
	return nil
}

// play reports whether there was a move, and the cluster was still as it was read.
func (site *site) play(ctx context.Context, s *state, m *move) (bool, error) {
	if m == nil {
		return false, nil
	}
	if err := s.unfit(); err != nil {
		return false, fmt.Errorf("%s: %w", site.ref, err)
	}
	if m.status {
		return site.env.Cluster.Swap(ctx, s.body, m.patch, "status")
	}
	return site.env.Cluster.Swap(ctx, s.body, m.patch)
}
