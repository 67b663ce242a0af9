// Package orphans finds what teardowns, by any tool, have left behind in a cluster. It changes nothing.
package orphans

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Finding is one object, and why it is listed.
type Finding struct {
	lifecycle.Ref
	UID    string
	Reason string
}

// Report is the result of a search, sorted by object.
type Report struct {
	Orphans []Finding
	// Unchecked has what could not be read. That is unknown, and never taken for absent.
	Unchecked []Finding
}

// search is one check's part of a report.
type search struct {
	Report
	cluster    *kube.Cluster
	stuckAfter time.Duration
}

func (s *search) add(o *lifecycle.Object, format string, args ...any) {
	s.Orphans = append(s.Orphans, Finding{o.Ref, o.UID, fmt.Sprintf(format, args...)})
}

var checks = map[string]func(*search, context.Context) error{
	"Fleet": (*search).fleet, "Argo CD": (*search).argo, "Flux": (*search).flux, "bindings": (*search).bindings,
	"webhooks": (*search).webhooks, "volumes": (*search).volumes, "terminating": (*search).terminating, "records": (*search).records,
}

// Find runs every check. One that fails is listed as unchecked, and reports nothing that it only suspects.
func Find(ctx context.Context, cluster *kube.Cluster, stuckAfter time.Duration) (Report, error) {
	var mutex sync.Mutex
	var report Report
	lifecycle.Each(slices.Collect(maps.Keys(checks)), func(name string) error {
		s := &search{cluster: cluster, stuckAfter: stuckAfter}
		if err := checks[name](s, ctx); err != nil {
			s.Unchecked = append(s.Unchecked, Finding{Ref: lifecycle.Ref{Kind: "Check", Name: name}, Reason: err.Error()})
		}
		mutex.Lock()
		defer mutex.Unlock()
		report.Orphans, report.Unchecked = append(report.Orphans, s.Orphans...), append(report.Unchecked, s.Unchecked...)
		return nil
	})
	return Report{merged(report.Orphans), merged(report.Unchecked)}, ctx.Err()
}

// merged lists each object once, with all of its reasons.
func merged(findings []Finding) []Finding {
	slices.SortFunc(findings, func(a, b Finding) int { return cmp.Or(a.Compare(b.Ref), cmp.Compare(a.Reason, b.Reason)) })
	var unique []Finding
	for _, f := range findings {
		if last := len(unique) - 1; last >= 0 && unique[last].Ref == f.Ref {
			unique[last].Reason += "; " + f.Reason
		} else {
			unique = append(unique, f)
		}
	}
	return unique
}

// dangling adds each object that refers to something absent. The objects were listed first, so
// what was created together with one of them is seen.
func (s *search) dangling(ctx context.Context, objects []lifecycle.Object, refersTo func(*lifecycle.Object) []lifecycle.Ref, reason string) error {
	var targets []lifecycle.Ref
	for i := range objects {
		targets = append(targets, refersTo(&objects[i])...)
	}
	live, err := s.cluster.Observe(ctx, slices.DeleteFunc(targets, lifecycle.Ref.IsZero))
	if err != nil {
		return err
	}
	for i := range objects {
		var absent []string
		for _, ref := range refersTo(&objects[i]) {
			if _, exists := live[ref]; !exists && !ref.IsZero() && !slices.Contains(absent, ref.String()) {
				absent = append(absent, ref.String())
			}
		}
		if len(absent) > 0 {
			s.add(&objects[i], "%s %s, which does not exist", reason, strings.Join(absent, " and "))
		}
	}
	return nil
}
