package lifecycle

import (
	"sync"
	"time"
)

// Run is shared by the teardowns of one Terraform run, so that a blocked one can tell whether
// another may be about to unblock it.
type Run struct {
	mutex    sync.Mutex
	progress map[*teardown]time.Time // of those that are running and not blocked
	lastEnd  time.Time
}

const (
	// stallAfter exceeds a pod's default grace period, during which a teardown shows no progress.
	stallAfter = 45 * time.Second
	// settleFor is how long Terraform may take to start the next teardown.
	settleFor = 3 * time.Second
)

func (r *Run) progressed(t *teardown) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.progress == nil {
		r.progress = map[*teardown]time.Time{}
	}
	r.progress[t] = time.Now()
}

func (r *Run) stopped(t *teardown) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if _, running := r.progress[t]; running {
		delete(r.progress, t)
		r.lastEnd = time.Now()
	}
}

// worthWaiting reports whether a teardown that has been blocked since then may yet be freed by another.
func (r *Run) worthWaiting(blockedSince time.Time) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for _, at := range r.progress {
		if time.Since(at) < stallAfter {
			return true
		}
	}
	return time.Since(blockedSince) < settleFor || time.Since(r.lastEnd) < settleFor
}
