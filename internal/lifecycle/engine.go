package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Engine applies and tears down resources on a set of sites.
type Engine struct {
	Store Store
	Sites map[string]Site
	// Owner lets Create resume a finished record that has the same owner.
	Owner string
	Run   *Run
	Log   func(ctx context.Context, message string)
}

// Failure is an error with a one-line summary, and a detail that ends with the way out.
type Failure struct {
	Summary string
	Detail  string
	Cause   error // optional
}

func (f *Failure) Error() string { return f.Summary + "\n\n" + f.Detail }

func (f *Failure) Unwrap() error { return f.Cause }

func isFailure(err error) bool {
	_, ok := errors.AsType[*Failure](err)
	return ok
}

// Warning is something that the user should read although all went well.
type Warning struct {
	Summary string
	Detail  string
}

func (e *Engine) logf(ctx context.Context, format string, args ...any) {
	if e.Log != nil {
		e.Log(ctx, fmt.Sprintf(format, args...))
	}
}

func (e *Engine) site(name string) (Site, error) {
	site, ok := e.Sites[name]
	if !ok {
		return nil, fmt.Errorf("the record has objects on %s, but no connection to it is configured", name)
	}
	return site, nil
}

// perSite calls visit once for each site that some of the items are on.
func perSite[T any](e *Engine, items []T, ref func(T) Ref, visit func(Site, []T) error) error {
	groups := map[string][]T{}
	for _, item := range items {
		groups[ref(item).Site] = append(groups[ref(item).Site], item)
	}
	for name, group := range groups {
		site, err := e.site(name)
		if err != nil {
			return err
		}
		if err := visit(site, group); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) observe(ctx context.Context, refs []Ref) (map[Ref]Object, error) {
	live := make(map[Ref]Object, len(refs))
	err := perSite(e, refs, func(ref Ref) Ref { return ref }, func(site Site, refs []Ref) error {
		found, err := site.Observe(ctx, refs)
		maps.Copy(live, found)
		return err
	})
	return live, err
}

func (e *Engine) permit(ctx context.Context, accesses []Access) error {
	return perSite(e, accesses, func(a Access) Ref { return a.Ref }, func(site Site, accesses []Access) error {
		return site.Permit(ctx, accesses)
	})
}

// goroutineLimit only bounds memory: each site bounds its own requests more tightly.
const goroutineLimit = 128

// Each calls do for all items concurrently, and returns each one's error in its place.
func Each[T any](items []T, do func(T) error) []error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(goroutineLimit)
	for i, item := range items {
		group.Go(func() error {
			errs[i] = do(item)
			return nil
		})
	}
	_ = group.Wait() // the functions return nil
	return errs
}

// pacer waits between the rounds of a loop: until a site changes, and for long enough that the
// loop's own work takes a bounded share of the processor.
type pacer struct {
	began   time.Time
	changes []<-chan struct{}
}

// pace must be called before a round reads anything, or a change during the round would be missed.
func (e *Engine) pace() pacer {
	p := pacer{began: time.Now()}
	for _, site := range e.Sites {
		p.changes = append(p.changes, site.Changed())
	}
	return p
}

func (p pacer) wait(ctx context.Context) error {
	const (
		shortest = 15 * time.Millisecond
		// Grace periods and retries run out with no change to announce it.
		longest = 500 * time.Millisecond
	)
	rest := time.NewTimer(min(max(time.Since(p.began), shortest), longest))
	defer rest.Stop()
	waiting, wake := context.WithTimeout(ctx, longest)
	var watchers sync.WaitGroup
	for _, changed := range p.changes {
		watchers.Go(func() {
			select {
			case <-changed:
				wake()
			case <-waiting.Done():
			}
		})
	}
	<-waiting.Done()
	wake()
	watchers.Wait()
	select {
	case <-rest.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// afterwards returns a short-lived context for the bookkeeping that must follow even a cancelled operation.
func afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
}
