package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// Outcome is the result of an apply, also of one that failed.
type Outcome struct {
	// Record is nil if nothing was written.
	Record   *Record
	Warnings []Warning
	// Disposable is set if all that a Create touched is new, so that a destroy would undo exactly that.
	Disposable bool
}

// Resumable returns an error unless a Create may take over the record.
func (e *Engine) Resumable(record *Record) error {
	sameOwner := e.Owner != "" && record.Owner == e.Owner
	if sameOwner || (!record.Finished && (record.Owner == "" || e.Owner == "")) {
		return nil
	}
	detail := "The cluster holds its record"
	if record.Owner != "" {
		detail += fmt.Sprintf(", with owner %q", record.Owner)
	}
	return &Failure{
		Summary: record.ID + " exists already",
		Detail: detail + fmt.Sprintf(`, but this address has no state for it. Nothing was changed.

If the resource was renamed in the configuration, add a moved block.
If its state was lost, import it with id %q. (A record that was written with the provider's owner is resumed.)
If it belongs to another configuration, choose another name.`, record.ID),
	}
}

// Create applies a resource under a fresh claim, starting from a NewRecord or from one to resume.
func (e *Engine) Create(ctx context.Context, resource Resource, record *Record) (Outcome, error) {
	resumed := record.Exists()
	record.Claim, record.Finished = resource.Claim, false
	outcome, err := e.apply(ctx, resource, record)
	outcome.Disposable = outcome.Disposable && !resumed
	return outcome, err
}

// Update applies a resource to its record, which it renames if their ids differ.
func (e *Engine) Update(ctx context.Context, resource Resource, record *Record) (Outcome, error) {
	if err := e.CheckClaim(record, resource.Claim); err != nil {
		return Outcome{}, err
	}
	record.Claim = resource.Claim
	return e.apply(ctx, resource, record)
}

// CheckClaim returns an error unless the holder of the claim may update the record. It may take it
// back from a successor that never finished.
func (e *Engine) CheckClaim(record *Record, claim string) error {
	if record.Claim == claim || (!record.Finished && e.Resumable(record) == nil) {
		return nil
	}
	return &Failure{
		Summary: record.ID + " was taken over",
		Detail: fmt.Sprintf("Another Terraform state or address has created it since this state was written. Nothing was changed.\n"+
			"To manage it from here again, remove it from this state and import it with id %q.", record.ID),
	}
}

// CheckRename returns an error if the record cannot take the id.
func (e *Engine) CheckRename(ctx context.Context, record *Record, id string) error {
	if record.ID == id {
		return nil
	}
	other, err := e.Store.Load(ctx, id)
	if errors.Is(err, ErrNoRecord) || (err == nil && other.Stamp == record.Stamp) {
		return nil
	}
	if err != nil {
		return err
	}
	return &Failure{Summary: id + " exists already", Detail: record.ID + " cannot take its name. Nothing was changed."}
}

func (e *Engine) apply(ctx context.Context, resource Resource, record *Record) (Outcome, error) {
	began := time.Now()
	change, err := e.prepare(ctx, resource, record)
	if err != nil {
		return Outcome{}, err
	}
	if record.ID != resource.ID {
		if err := e.rename(ctx, record, resource.ID); err != nil {
			return Outcome{}, err
		}
	}
	record.Owner, record.Progress, record.MovedTo = e.Owner, Applying, ""
	record.Policy, record.Protected = resource.Recorded, resource.Protected
	record.Payload = resource.Payload(record.Digest)
	record.Requires, record.Done = resource.Driver.Requires, nil
	record.BeforeDelete, record.AfterDelete = resource.BeforeDelete, resource.AfterDelete
	record.remember(resource.RememberFirst)
	record.setEntries(change.entries)
	if err := e.save(ctx, record); err != nil {
		return Outcome{}, err
	}

	outcome := Outcome{Record: record, Disposable: len(change.adopted) == 0 && !change.reclaims &&
		len(resource.BeforeDelete)+len(resource.AfterDelete) == 0}
	a := applier{Engine: e, resource: resource, record: record, change: change, began: began}
	err = a.converge(ctx)
	record.setEntries(change.entries)
	for _, object := range change.live {
		outcome.Disposable = outcome.Disposable && !object.Pinned
	}
	if err == nil {
		outcome.Warnings, err = e.prune(ctx, resource, record)
	}
	if err == nil {
		err = e.runHooks(ctx, resource, record, resource.AfterApply, began)
	}
	if err == nil && resource.Finally != nil {
		err = resource.Finally(ctx)
	}
	if err == nil {
		err = e.dropForwards(ctx, record)
	}
	if err == nil {
		record.Finished, record.Progress = true, Applied
		record.remember(resource.Remember)
	}
	ctx, cancel := afterwards(ctx)
	defer cancel()
	return outcome, cmp.Or(err, e.save(ctx, record))
}

// prepare makes every check that can refuse an apply, before the first write.
func (e *Engine) prepare(ctx context.Context, resource Resource, record *Record) (*Change, error) {
	if err := e.pinSites(ctx, record); err != nil {
		return nil, err
	}
	if err := e.CheckRename(ctx, record, resource.ID); err != nil {
		return nil, err
	}
	change, err := e.inspectSettled(ctx, resource, record)
	if err != nil {
		return nil, err
	}
	if err := change.Conflict(); err != nil {
		return nil, err
	}
	if err := e.Rehearse(ctx, resource, change, false); err != nil {
		return nil, err
	}
	if err := e.Permit(ctx, change); err != nil {
		return nil, err
	}
	decision, err := e.PreviewUpdate(ctx, resource, change)
	if err != nil {
		return nil, err
	}
	return change, decision.Refusal(resource.ID)
}

// inspectSettled waits out desired objects that are terminating, since they cannot be brought back.
func (e *Engine) inspectSettled(ctx context.Context, resource Resource, record *Record) (*Change, error) {
	var rows []row
	for {
		pacer := e.pace()
		change, err := e.Inspect(ctx, resource, record, nil)
		if err == nil && len(change.leaving) == 0 {
			return change, nil
		}
		if err == nil {
			rows = nil
			for _, object := range change.leaving {
				rows = append(rows, row{object.Ref, object.Hold()})
			}
			err = pacer.wait(ctx)
		}
		if err != nil && (ctx.Err() == nil || rows == nil) {
			return nil, err
		}
		if err != nil {
			return nil, &Failure{
				Summary: fmt.Sprintf("%s cannot be applied: %s still being deleted", resource.ID, countIs(len(rows))),
				Detail:  table(rows) + "\nNothing was changed. Apply again once they are gone, and they will be created anew.",
			}
		}
	}
}
