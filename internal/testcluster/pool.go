package testcluster

import (
	"context"
	"sync"
	"testing"
)

// Pool lends clusters to tests, each to one test at a time, so that a test can compare the whole
// cluster. It starts as many as run at once.
type Pool struct {
	mutex sync.Mutex
	idle  []lent
}

type lent struct {
	cluster  *Cluster
	baseline Snapshot
}

// Lease returns a cluster as it was when new, until the test ends.
func (p *Pool) Lease(tb testing.TB) *Cluster {
	tb.Helper()
	ctx := context.WithoutCancel(tb.Context())
	l, err := p.take(ctx)
	if err != nil {
		tb.Fatalf("start a cluster: %v", err)
	}
	tb.Cleanup(func() {
		if err := l.cluster.Restore(ctx, l.baseline); err != nil {
			tb.Logf("discarding the cluster: %v", err)
			l.cluster.Stop()
			return
		}
		p.mutex.Lock()
		defer p.mutex.Unlock()
		p.idle = append(p.idle, l)
	})
	return l.cluster
}

func (p *Pool) take(ctx context.Context) (lent, error) {
	p.mutex.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mutex.Unlock()
		l := p.idle[last]
		p.idle = p.idle[:last]
		return l, nil
	}
	p.mutex.Unlock()
	cluster, err := Start(ctx)
	if err != nil {
		return lent{}, err
	}
	baseline, err := cluster.Snapshot(ctx)
	if err != nil {
		cluster.Stop()
	}
	return lent{cluster, baseline}, err
}

// Close stops all clusters.
func (p *Pool) Close() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, l := range p.idle {
		l.cluster.Stop()
	}
	p.idle = nil
}
