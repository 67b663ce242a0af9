package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Warnings tells what a teardown takes or leaves beyond deleting the objects that a plan shows.
// The subject is a phrase such as "Destroying tenant/acme".
func (d Decision) Warnings(subject string) []Warning {
	var warnings []Warning
	if len(d.Blockers) > 0 {
		warnings = append(warnings, Warning{
			Summary: fmt.Sprintf("%s is blocked, unless this run clears the way: %s in the way", subject, countIs(len(d.Blockers))),
			Detail:  blockerTable(d.Blockers) + "\n" + waysOut(d.Blockers),
		})
	}
	extra := slices.DeleteFunc(d.With(Delete, Trim), func(v Verdict) bool {
		return (v.Origin == Created && v.listed && !v.Data) || v.Furniture
	})
	if len(extra) > 0 {
		warnings = append(warnings, Warning{
			Summary: fmt.Sprintf("%s also deletes or trims %s", subject, countWithDelivered(extra)),
			Detail:  verdictTable(extra) + "\nprune.keep spares objects, and prune.refuse_if stops the teardown.",
		})
	}
	return append(warnings, d.leftovers(subject+" leaves", subject)...)
}

func (d Decision) leftovers(leaves, subject string) []Warning {
	var warnings []Warning
	if survivors := d.Survivors(); len(survivors) > 0 {
		warnings = append(warnings, Warning{
			Summary: fmt.Sprintf("%s %s", leaves, countWithDelivered(survivors)),
			Detail:  verdictTable(survivors),
		})
	}
	if len(d.Notes) > 0 {
		warnings = append(warnings, Warning{Summary: subject + ": also note", Detail: strings.Join(d.Notes, "\n")})
	}
	return warnings
}

func countWithDelivered(verdicts []Verdict) string {
	text, delivered := count(len(verdicts), "object"), 0
	for i := range verdicts {
		if v := &verdicts[i]; len(v.DeliveredBy) > 0 && v.Origin != Derived && !v.ours {
			delivered++
		}
	}
	if delivered > 0 {
		text += ", among them " + count(delivered, "delivered workload")
	}
	return text
}

// farewell repeats what stayed although nobody asked for it: a saved plan or a replacement may
// never have shown that.
func (t *teardown) farewell(last Decision) []Warning {
	last.Verdicts = slices.DeleteFunc(slices.Clone(last.Verdicts), func(v Verdict) bool {
		return v.Protected == "" && (v.Action == Keep || v.Action == Release || v.Origin == Dependent)
	})
	return last.leftovers(t.resource.ID+" left", t.resource.ID)
}

// verdictTable lists first what is dearest or least expected, since a long table is cut. What a
// sweep has matched is never cut: the plan shows it nowhere else.
func verdictTable(verdicts []Verdict) string {
	rank := func(v Verdict) int {
		switch {
		case v.swept:
			return -1
		case v.Data, v.Passive, v.IsContainer:
			return 0
		case v.Container.IsZero(), v.OnContent:
			return 1
		case len(v.Owners) == 0:
			return 2
		default:
			return 3
		}
	}
	slices.SortStableFunc(verdicts, func(a, b Verdict) int { return cmp.Compare(rank(a), rank(b)) })
	rows, most := make([]row, len(verdicts)), maxRows
	for i := range verdicts {
		if rows[i] = (row{verdicts[i].Ref, verdicts[i].Reason}); verdicts[i].swept {
			most++
		}
	}
	return tableUpTo(rows, most)
}
