package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// driftKey is the field that Status adds to the summary of a drifted object.
const driftKey = `"(drift)"`

// Drifted reports whether a value from Status shows drift.
func Drifted(value string) bool { return strings.HasPrefix(value, "{"+driftKey) }

func drift(what, summary string) string {
	if len(summary) <= len("{}") {
		return fmt.Sprintf("{%s:%q}", driftKey, what)
	}
	return fmt.Sprintf("{%s:%q,%s", driftKey, what, summary[1:])
}

// Objects returns what the resource has applied, as a plan shows it, by key.
func (r *Record) Objects() map[string]string {
	objects := make(map[string]string, len(r.Entries))
	for _, entry := range r.Entries {
		if entry.listed() {
			objects[entry.Key()] = entry.Shown()
		}
	}
	return objects
}

// Status is Objects with each object that has drifted shown as it is now. It takes those on a site
// that the engine was not given to be as they were.
func (e *Engine) Status(ctx context.Context, record *Record) (map[string]string, error) {
	var entries []Entry
	var refs []Ref
	for _, entry := range record.Entries {
		if entry.listed() && e.Sites[entry.Site] != nil {
			entries, refs = append(entries, entry), append(refs, entry.Ref)
		}
	}
	live, err := e.observe(ctx, refs)
	if err != nil {
		return nil, err
	}
	objects := record.Objects()
	var changed []Entry
	for _, entry := range entries {
		switch object, exists := live[entry.Ref]; {
		case !exists && entry.Transient:
		case !exists:
			objects[entry.Key()] = drift("missing", entry.Summary)
		case !record.is(entry, &object):
			objects[entry.Key()] = drift("replaced by a namesake", entry.Summary)
		case object.Terminating():
			objects[entry.Key()] = drift("terminating", entry.Summary)
		case !object.unchangedSince(entry.Fingerprint):
			changed = append(changed, entry)
		}
	}
	var mutex sync.Mutex
	return objects, errors.Join(Each(changed, func(entry Entry) (err error) {
		summary := entry.Summary
		if summary != "" {
			summary, err = e.Sites[entry.Site].Describe(ctx, entry.Ref, summary)
		}
		mutex.Lock()
		defer mutex.Unlock()
		objects[entry.Key()] = drift("changed", summary)
		return err
	})...)
}

// CheckAbandoned returns an error if objects of a resource remain although its record is gone.
// Without this check, deleting the record by hand would make a destroy report success.
func (e *Engine) CheckAbandoned(ctx context.Context, id string, keys []string) error {
	var refs []Ref
	for _, key := range keys {
		if ref, err := ParseKey(key); err == nil && e.Sites[ref.Site] != nil {
			refs = append(refs, ref)
		}
	}
	live, err := e.observe(ctx, refs)
	if err != nil {
		return err
	}
	marked := map[Ref]string{}
	for ref, object := range live {
		if object.Mark.ID != id || object.Mark.Location != e.Store.Location() {
			continue
		}
		if object.IsContainer {
			bequeathed, err := e.wasBequeathed(ctx, id, &object)
			if err != nil {
				return err
			}
			if bequeathed {
				continue
			}
		}
		marked[ref] = "is still marked as its own"
	}
	if len(marked) == 0 {
		return nil
	}
	return &Failure{
		Summary: "The record of " + id + " is missing, but its objects are not",
		Detail: Table(marked) + "\nNothing was changed. Restore the record's Secret from a backup. Or remove the resource from the state\n" +
			`and apply it with adopt = true; prune.adopted = "delete" then lets a destroy remove these objects.`,
	}
}
