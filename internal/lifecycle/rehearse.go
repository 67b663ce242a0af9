package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// rehearsalLimit is the most new objects that are tried out first. For more it would double the
// time of an install, which has nothing to lose by failing halfway.
const rehearsalLimit = 100

// Rehearse has the sites try the change out, so that what they would refuse is refused before
// anything is changed, and finds the objects that have to be recreated.
func (e *Engine) Rehearse(ctx context.Context, resource Resource, c *Change, planning bool) error {
	// A custom resource can be judged only by the definition that it will meet.
	definitionsChange := planning || slices.ContainsFunc(c.pending, func(d Desired) bool { return d.Stage == StageContainers })
	batch := slices.DeleteFunc(slices.Clone(c.pending), func(d Desired) bool {
		_, exists := c.live[d.Ref]
		_, containerExists := c.live[d.Container]
		_, containerIsOurs := c.entries[d.Container]
		// A new namespace or CRD is the first change, and so its own test. A CRD is also costly to try.
		untried := len(c.pending) > rehearsalLimit || (containerIsOurs && !containerExists) || d.Stage == StageContainers
		return (d.Stage == StageServed && definitionsChange) || (!exists && untried)
	})
	var mutex sync.Mutex
	var failed []row
	Each(batch, func(desired Desired) error {
		var current *Object
		if object, exists := c.live[desired.Ref]; exists {
			current = &object
		}
		rehearsal, err := e.Sites[desired.Site].Rehearse(ctx, desired, e.mark(resource.ID, c.record), current)
		mutex.Lock()
		defer mutex.Unlock()
		if err != nil {
			failed = append(failed, row{desired.Ref, desired.Source + ": " + err.Error()})
		} else if rehearsal.Note != "" {
			c.notes = append(c.notes, row{desired.Ref, rehearsal.Note})
		}
		if rehearsal.Recreate {
			c.recreated[desired.Ref] = rehearsal
		}
		return nil
	})
	spared, err := e.sparedFromRecreation(ctx, resource, c)
	if failed = append(failed, spared...); err != nil || len(failed) == 0 {
		slices.SortFunc(c.notes, row.compare)
		return err
	}
	slices.SortFunc(failed, row.compare)
	return &Failure{
		Summary: fmt.Sprintf("%s: %s cannot be applied", resource.ID, count(len(failed), "object")),
		Detail:  table(failed) + "\nNothing was changed.",
	}
}

// sparedFromRecreation returns the objects that would have to be recreated, and that the policy does not let go.
func (e *Engine) sparedFromRecreation(ctx context.Context, resource Resource, c *Change) ([]row, error) {
	if len(c.recreated) == 0 {
		return nil, nil
	}
	ahead := c.ahead()
	decision, err := e.preview(ctx, resource, ahead, ahead.allBut(c.recreated))
	var spared []row
	for _, v := range decision.Survivors() {
		if _, recreated := c.recreated[v.Ref]; recreated {
			spared = append(spared, row{v.Ref, "an immutable field changes, and prune does not let it be deleted and recreated: " + v.Reason})
		}
	}
	for _, refusal := range decision.Refusals() {
		spared = append(spared, row{refusal.Ref, "would be deleted to change an immutable field, but " + refusal.Reason})
	}
	return spared, err
}
