package lifecycle

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// row is one line of a report.
type row struct {
	ref  Ref
	text string
}

func (r row) compare(other row) int { return r.ref.Compare(other.ref) }

// maxRows keeps a report readable; the teardown data source lists everything.
const maxRows = 40

func rowsOf(texts map[Ref]string) []row {
	rows := make([]row, 0, len(texts))
	for _, ref := range slices.SortedFunc(maps.Keys(texts), Ref.Compare) {
		rows = append(rows, row{ref, texts[ref]})
	}
	return rows
}

// table indents its rows, which also stops Terraform from wrapping them.
func table(rows []row) string { return tableUpTo(rows, maxRows) }

func tableUpTo(rows []row, most int) string {
	const widest = 60
	listed := rows[:min(len(rows), most)]
	width := 0
	for _, r := range listed {
		width = max(width, min(len(r.ref.String()), widest))
	}
	var text strings.Builder
	for _, r := range listed {
		fmt.Fprintf(&text, "  %-*s    %s\n", width, r.ref, strings.Join(strings.Fields(r.text), " "))
	}
	kinds := map[string]int{}
	for _, r := range rows[len(listed):] {
		kinds[r.ref.Kind]++
	}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		fmt.Fprintf(&text, "  and %d more of kind %s\n", kinds[kind], kind)
	}
	return text.String()
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func countIs(n int) string {
	if n == 1 {
		return "1 object is"
	}
	return count(n, "object") + " are"
}

func abridge(names []string, most int) string {
	if len(names) > most {
		return strings.Join(names[:most], ", ") + ", …"
	}
	return strings.Join(names, ", ")
}

func brief(d time.Duration) string {
	text := max(d, 0).Round(time.Second).String()
	if strings.HasSuffix(text, "m0s") {
		return strings.TrimSuffix(text, "0s")
	}
	return text
}

// Table lays out objects and what is to be said of each, as all reports do.
func Table(texts map[Ref]string) string { return table(rowsOf(texts)) }

// ending says how a wait ended.
func ending(ctx context.Context, began time.Time) string {
	if errors.Is(ctx.Err(), context.Canceled) {
		return "when interrupted after " + brief(time.Since(began))
	}
	return "after " + brief(time.Since(began))
}

// Hold says what keeps a terminating object from going.
func (o *Object) Hold() string { return describeHold(o, o.TerminatingSince) }

func describeHold(object *Object, since time.Time) string {
	var parts []string
	if len(object.Finalizers) > 0 {
		parts = append(parts, "finalizer "+strings.Join(object.Finalizers, " and "))
	}
	if object.Terminating() {
		parts = append(parts, "terminating for "+brief(time.Since(since)))
	}
	if object.Status != "" {
		parts = append(parts, object.Status)
	}
	return cmp.Or(strings.Join(parts, ", "), "not gone yet")
}

// Refusal returns an error if the configuration itself forbids the teardown.
func (d Decision) Refusal(id string) error {
	if len(d.Refusals()) == 0 {
		return nil
	}
	return blockedFailure(id, "is refused", d.Refusals(), false)
}

func blockedFailure(id, how string, blockers []Blocker, touched bool) error {
	state := "Nothing was deleted."
	if touched {
		state = "The teardown had begun, and stopped here. Run it again to resume."
	}
	return &Failure{
		Summary: fmt.Sprintf("The teardown of %s %s: %s in the way", id, how, countIs(len(blockers))),
		Detail: blockerTable(blockers) + "\n" + state + "\n" + waysOut(blockers) +
			"\nA destroy uses the last applied prune; the provider's prune_overrides replaces it without an apply.",
	}
}

func blockerTable(blockers []Blocker) string {
	rows := make([]row, len(blockers))
	for i, blocker := range blockers {
		rows[i] = row{blocker.Ref, blocker.Reason}
		if blocker.Terminating {
			rows[i].text += ", terminating"
		}
	}
	return table(rows)
}

func waysOut(blockers []Blocker) string {
	var ways []string
	for _, blocker := range blockers {
		if !slices.Contains(ways, blocker.WayOut) {
			ways = append(ways, blocker.WayOut)
		}
	}
	return strings.Join(ways, "\n")
}

// unfinished explains a teardown that ran out of time or was interrupted.
func (t *teardown) unfinished(ctx context.Context, last Decision, cause error) error {
	id := t.resource.ID
	if len(last.Blockers) > 0 {
		return blockedFailure(id, "is still blocked "+ending(ctx, t.began), last.Blockers, t.touched())
	}
	if len(t.armed) > 0 {
		return &Failure{
			Summary: fmt.Sprintf("%s is not gone %s: %s not safe to delete", id, ending(ctx, t.began), countIs(len(t.armed))),
			Detail:  Table(t.armed) + "\nDeleting them now could take workloads along, so the teardown waits. " + t.wayOut(nil),
		}
	}
	holders := last.Wave(t.stepsAside)
	// A terminating namespace is only the symptom when something in it is held.
	inner := slices.DeleteFunc(slices.Clone(holders), func(v Verdict) bool { return v.IsContainer && v.Terminating() })
	if len(inner) > 0 {
		holders = inner
	}
	if len(holders) == 0 {
		return fmt.Errorf("%s is not known to be gone %s: %w", id, ending(ctx, t.began), cause)
	}
	var rows []row
	var finalizers []string
	for i := range holders {
		v := &holders[i]
		text := describeHold(&v.Object, t.terminatingSince(v))
		if a := t.attempts[v.UID]; a != nil && errors.Is(a.err, ErrUnderWay) {
			text = a.err.Error()
		} else if a != nil && a.err != nil {
			text = "refused: " + a.err.Error()
		}
		if v.Terminating() {
			finalizers = append(finalizers, v.Finalizers...)
		}
		rows = append(rows, row{v.Ref, text})
	}
	detail := table(rows) + "\n"
	if behind := len(last.With(Delete, Trim)) - len(rows); behind > 0 {
		detail += fmt.Sprintf("Waiting behind: %s.\n", count(behind, "object"))
	}
	verb := "remain"
	if len(rows) == 1 {
		verb = "remains"
	}
	return &Failure{
		Summary: fmt.Sprintf("%s is not gone %s: %s %s", id, ending(ctx, t.began), count(len(rows), "object"), verb),
		Detail:  detail + t.wayOut(finalizers),
	}
}

func (t *teardown) wayOut(finalizers []string) string {
	command := "destroy"
	if t.retained != nil {
		command = "apply"
	}
	// The cluster's own finalizers guard data and survivors, and go when their cause does.
	finalizers = slices.DeleteFunc(finalizers, isClustersOwn)
	slices.Sort(finalizers)
	if len(finalizers) == 0 {
		return fmt.Sprintf("Run %s again once the cause is removed, or let go of what remains:\n%s", command, t.override(`"mode":"orphan"`))
	}
	names, _ := json.Marshal(slices.Compact(finalizers)) // strings always encode
	return fmt.Sprintf("Run %s again once its controller is back, or drop that finalizer:\n%s", command, t.override(`"remove_finalizers":`+string(names)))
}

// override returns a line that sets policy fields, given as JSON, when pasted into a shell.
func (t *teardown) override(fields string) string { return Override(t.resource.ID, fields) }

// Override is that line for any resource.
func Override(id, fields string) string {
	quoted := strings.ReplaceAll(fmt.Sprintf("{%q:{%s}}", id, fields), "'", `'\''`)
	return fmt.Sprintf("  %s='%s'", OverridesVariable, quoted)
}
