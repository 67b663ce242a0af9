package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// judge is Desired.Unready.
type judge func(context.Context) (string, error)

// await returns when all the objects are ready, and otherwise names those that are not.
func (e *Engine) await(ctx context.Context, id string, waiting []Object, judges map[Ref]judge, began time.Time) error {
	var rows []row
	for {
		pacer := e.pace()
		unready, err := e.unready(ctx, waiting, judges)
		if err == nil {
			if len(unready) == 0 {
				return nil
			}
			if len(unready) != len(rows) {
				e.logf(ctx, "%s: waiting for %s to be ready", id, count(len(unready), "object"))
			}
			waiting = slices.DeleteFunc(waiting, func(o Object) bool { return unready[o.Ref] == "" })
			rows = rowsOf(unready)
			err = pacer.wait(ctx)
		}
		if err != nil && (ctx.Err() == nil || rows == nil) {
			return fmt.Errorf("wait for %s to be ready: %w", id, err)
		}
		if err != nil {
			return &Failure{
				Summary: fmt.Sprintf("%s is not ready %s: %s not ready", id, ending(ctx, began), countIs(len(rows))),
				Detail:  table(rows) + "\nWhat was applied is recorded. Remove the cause and run again, or raise timeouts. With wait = false, only hooks are waited for.",
			}
		}
	}
}

func (e *Engine) unready(ctx context.Context, objects []Object, judges map[Ref]judge) (map[Ref]string, error) {
	unready := map[Ref]string{}
	var rest []Object
	for _, object := range objects {
		if judges[object.Ref] == nil {
			rest = append(rest, object)
			continue
		}
		reason, err := judges[object.Ref](ctx)
		if err != nil {
			return nil, err
		}
		if reason != "" {
			unready[object.Ref] = reason
		}
	}
	return unready, perSite(e, rest, func(o Object) Ref { return o.Ref }, func(site Site, objects []Object) error {
		reasons, err := site.Unready(ctx, objects)
		maps.Copy(unready, reasons)
		return err
	})
}
