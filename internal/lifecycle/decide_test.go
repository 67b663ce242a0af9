package lifecycle

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line can still override.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "4000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// world is a random situation, with the lookups that the properties need.
type world struct {
	Situation
	objects map[Ref]*Object
	byUID   map[string]*Object
	origins map[Ref]Origin // of the objects that the record really holds
}

func drawWorld(t *rapid.T) world {
	chance := func(label string, percent int) bool { return rapid.IntRange(0, 99).Draw(t, label) >= 100-percent }
	w := world{objects: map[Ref]*Object{}, byUID: map[string]*Object{}, origins: map[Ref]Origin{}}
	w.Record = &Record{Stamp: "ours"}
	w.Policy = DefaultPolicy().With(Policy{
		Mode:    rapid.SampledFrom([]Mode{Owned, Cascade, Owned, Orphan}).Draw(t, "mode"),
		Adopted: rapid.SampledFrom([]AdoptedPolicy{ReleaseAdopted, DeleteAdopted}).Draw(t, "adopted"),
		Keep:    []Selector{{Labels: map[string]string{"keep": "yes"}}},
	})
	w.Driver = Driver{OwnsContent: chance("ownsContent", 50), LeavesDependents: chance("leavesDependents", 30), OwnsInstances: chance("ownsInstances", 30)}
	if chance("update", 30) {
		w.Retained = map[Ref]bool{}
	}

	const namespaces, definitions = 3, 1
	objects := make([]Object, namespaces+definitions+rapid.IntRange(0, 12).Draw(t, "objects"))
	for i := range objects {
		o := &objects[i]
		o.UID, o.Ref, o.Phase = fmt.Sprint("uid", i), Ref{Kind: "Top", Name: fmt.Sprint(i)}, PhaseContainers
		if o.IsContainer = i < namespaces; i >= namespaces+definitions {
			drawRelations(t, o, objects[:namespaces], &objects[namespaces], objects[namespaces+definitions:i], chance)
		}
		if chance("keep", 8) {
			o.Labels = map[string]string{"keep": "yes"}
		}
		if chance("protected", 4) {
			o.Protected = "protected"
		}
		entry := Entry{Ref: o.Ref, UID: o.UID, Origin: rapid.SampledFrom([]Origin{Created, Created, Adopted}).Draw(t, "origin")}
		switch {
		case chance("recorded", 35) || (o.Phase == PhaseContainers && chance("recordedTop", 50)):
			w.origins[o.Ref], w.Record.Entries = entry.Origin, append(w.Record.Entries, entry)
			if o.Pinned = chance("pinned", 5); w.Retained != nil && chance("retained", 30) {
				w.Retained[o.Ref] = true
			}
		case chance("namesake", 10):
			entry.UID, o.Mark.Stamp = "dead"+o.UID, "ours"
			w.Record.Entries = append(w.Record.Entries, entry)
		case chance("peer", 12):
			o.Peer = "tenant/other"
		}
		w.objects[o.Ref], w.byUID[o.UID] = o, o
	}
	w.Survey.Objects = objects
	return w
}

func drawRelations(t *rapid.T, o *Object, namespaces []Object, definition *Object, earlier []Object, chance func(string, int) bool) {
	o.Kind, o.Phase = "Thing", Phase(rapid.IntRange(int(PhaseServed), int(PhaseConfig)).Draw(t, "phase"))
	o.Work, o.Data = o.Phase != PhaseConfig, o.Phase == PhaseStorage
	namespace := namespaces[rapid.IntRange(0, len(namespaces)-1).Draw(t, "namespace")].Ref
	if chance("namespaced", 80) {
		o.Container, o.Namespace = namespace, namespace.Name
	} else if chance("refers", 60) {
		o.Parts, o.Divisible = []Part{{Container: namespace}}, true
	}
	if chance("instance", 15) {
		o.Definition = definition.Ref
	}
	// As in Kubernetes, an owner is in the same namespace or in none.
	related := slices.DeleteFunc(slices.Clone(earlier), func(e Object) bool { return e.Container != o.Container && !e.Container.IsZero() })
	for range 2 {
		if len(related) > 0 && chance("owned", 35) {
			o.Owners = append(o.Owners, rapid.SampledFrom(related).Draw(t, "owner").UID)
		}
	}
	if len(earlier) > 0 && chance("delivered", 25) {
		if o.DeliveredBy = []string{rapid.SampledFrom(earlier).Draw(t, "deliverer").UID}; chance("optsOut", 20) {
			o.OptsOut = "opts out"
		}
	}
	if len(related) > 0 && len(o.Owners) == 0 && chance("needs", 25) {
		o.Needs = []Ref{rapid.SampledFrom(related).Draw(t, "needed").Ref}
	}
}

func deletions(decision Decision) map[Ref]Verdict {
	deleted := map[Ref]Verdict{}
	for _, v := range decision.With(Delete) {
		deleted[v.Ref] = v
	}
	return deleted
}

// mayClear reports whether the policy table lets the resource delete the container.
func (w world) mayClear(container Ref) bool {
	origin, recorded := w.origins[container]
	return recorded && w.Policy.deletes(origin) && !w.Retained[container] && w.objects[container].Protected == "" && w.objects[container].Labels == nil
}

func (w world) goesWithSomething(o *Object, deleted map[Ref]Verdict) bool {
	stays := func(uid string) bool { return deleted[w.byUID[uid].Ref].Action != Delete }
	owned := len(o.Owners) > 0 && !slices.ContainsFunc(o.Owners, stays)
	instance := w.Driver.OwnsInstances && w.Retained == nil && w.mayClear(o.Definition)
	delivered := w.Policy.Mode == Cascade && len(o.DeliveredBy) > 0 && !stays(o.DeliveredBy[0])
	return owned || instance || delivered || w.mayClear(o.Container) || (len(o.Parts) > 0 && w.mayClear(o.Parts[0].Container))
}

func TestNothingKeptReleasedOrForeignIsDeleted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		deleted := deletions(Decide(w.Situation))
		for ref, v := range deleted {
			o := w.objects[ref]
			origin, recorded := w.origins[ref]
			cascades := w.Policy.Mode == Cascade && w.mayClear(o.Definition)
			switch {
			case v.Origin == Dependent && o.OptsOut != "":
				t.Fatalf("%s is deleted, though it opts out", ref)
			case o.Labels != nil, o.Pinned, o.Protected != "", w.Retained[ref]:
				t.Fatalf("%s is deleted, though it must be kept", ref)
			case recorded && !w.Policy.deletes(origin):
				t.Fatalf("%s is deleted, though it must be released", ref)
			case o.Peer != "" && !cascades:
				t.Fatalf("%s is deleted, though another record has it", ref)
			case v.Origin == Dependent && w.Policy.Mode != Cascade:
				t.Fatalf("%s is a dependent, and is deleted in mode %s", ref, w.Policy.Mode)
			case !recorded && !cascades && !w.goesWithSomething(o, deleted):
				t.Fatalf("%s is deleted, though nothing ties it to the resource", ref)
			}
		}
	})
}

func TestAllThatNothingSparesIsDeleted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		w.Policy.Mode, w.Policy.Adopted, w.Policy.Keep, w.Retained = Cascade, DeleteAdopted, nil, nil
		for _, o := range w.objects {
			o.Protected, o.Pinned, o.Peer, o.OptsOut = "", false, "", ""
		}
		deleted := deletions(Decide(w.Situation))
		for ref, o := range w.objects {
			_, goes := deleted[ref]
			if (w.origins[ref] != "" || w.origins[o.Container] != "" || w.origins[o.Definition] != "") && !goes {
				t.Fatalf("%s is left", ref)
			}
		}
	})
}

// This plays the teardown on a model of the API server, with its garbage collector, and checks that
// no survivor is lost on the way and that nothing goes before what needs it.
func TestEveryNeedIsRespectedToTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		decision := Decide(w.Situation)
		if len(decision.Blockers) > 0 {
			return
		}
		doomed := deletions(decision)
		for _, v := range decision.Survivors() {
			if v.Action == Leave && v.Peer == "" && v.Origin != Dependent {
				continue // only reported
			}
			for _, needed := range slices.Concat(v.Needs, []Ref{v.Container, v.Definition}) {
				if _, lost := doomed[needed]; lost {
					t.Fatalf("%s stays, but %s, which it needs, is deleted", v.Ref, needed)
				}
			}
		}
		for ref, o := range w.objects {
			if _, goes := doomed[ref]; !goes && (doomed[o.Container].Action == Delete || doomed[o.Definition].Action == Delete) {
				t.Fatalf("%s has no verdict to go, but would go with its namespace or CRD", ref)
			}
			collected := len(o.Owners) > 0 && !slices.ContainsFunc(o.Owners, func(uid string) bool {
				owner, goes := doomed[w.byUID[uid].Ref]
				return !goes || owner.Orphans
			})
			if _, goes := doomed[ref]; !goes && collected {
				t.Fatalf("%s has no verdict to go, but would be garbage collected", ref)
			}
		}
		playWaves(t, decision)
	})
}

func playWaves(t *rapid.T, decision Decision) {
	for len(decision.With(Delete, Trim)) > 0 {
		wave := decision.Wave(func(v *Verdict) Phase { return v.Phase })
		if len(wave) == 0 {
			t.Fatalf("the teardown is stuck with %v", decision.With(Delete))
		}
		gone := map[string]bool{}
		for _, v := range wave {
			gone[v.UID] = true
			for _, other := range decision.With(Delete) {
				needs := slices.Contains(other.Needs, v.Ref) || other.Definition == v.Ref || (other.Container == v.Ref && !other.WithContainer)
				if needs && v.Action == Delete && len(v.After) == 0 {
					t.Fatalf("%s goes before %s, which needs it", v.Ref, other.Ref)
				}
				gone[other.UID] = gone[other.UID] || other.Container == v.Ref
			}
		}
		decision.Verdicts = slices.DeleteFunc(decision.Verdicts, func(v Verdict) bool { return gone[v.UID] })
		for i := range decision.Verdicts {
			decision.Verdicts[i].After = slices.DeleteFunc(decision.Verdicts[i].After, func(uid string) bool { return gone[uid] })
		}
	}
}

func TestAnUpdateHoldsOnlyWhatIsItsOwn(t *testing.T) {
	namespace := Object{Ref: Ref{Kind: "Namespace", Name: "a"}, UID: "namespace", IsContainer: true, Phase: PhaseContainers}
	claim := Object{Ref: Ref{Kind: "Claim", Namespace: "a", Name: "theirs"}, UID: "claim", Container: namespace.Ref, Work: true, Data: true}
	pod := Object{Ref: Ref{Kind: "Pod", Namespace: "a", Name: "ours"}, UID: "pod", Container: namespace.Ref, Needs: []Ref{claim.Ref}}
	definition := Object{Ref: Ref{Kind: "CRD", Name: "things"}, UID: "definition", Phase: PhaseContainers}
	instance := Object{Ref: Ref{Kind: "Thing", Name: "theirs"}, UID: "instance", Definition: definition.Ref}
	record := &Record{Stamp: "ours"}
	for _, o := range []Object{namespace, pod, definition} {
		record.Entries = append(record.Entries, Entry{Ref: o.Ref, UID: o.UID, Origin: Created})
	}
	got := map[string]Action{}
	for _, v := range Decide(Situation{
		Record: record, Survey: Survey{Objects: []Object{namespace, claim, pod, definition, instance}},
		Policy: DefaultPolicy(), Driver: Driver{OwnsInstances: true}, Retained: map[Ref]bool{pod.Ref: true},
	}).Verdicts {
		got[v.UID] = v.Action
	}
	if want := map[string]Action{"namespace": Hold, "definition": Hold, "claim": Leave, "instance": Leave}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestInputOrderNeverShows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t)
		want := Decide(w.Situation)
		w.Survey.Objects = rapid.Permutation(w.Survey.Objects).Draw(t, "survey")
		w.Record.Entries = rapid.Permutation(w.Record.Entries).Draw(t, "record")
		if got := Decide(w.Situation); !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
	})
}

func TestWorkThatIsLeavingByItselfKeepsNoNamespace(t *testing.T) {
	namespace := Object{Ref: Ref{Kind: "Namespace", Name: "a"}, UID: "namespace", IsContainer: true, Phase: PhaseContainers}
	record := &Record{Stamp: "ours", Entries: []Entry{{Ref: namespace.Ref, UID: namespace.UID, Origin: Created}}}
	deleted := time.Unix(1, 0)
	for name, c := range map[string]struct {
		since      time.Time
		finalizers []string
		want       Action
	}{
		"running":                  {want: Keep},
		"in its grace period":      {deleted, nil, Delete},
		"waiting for its pods":     {deleted, []string{"foregroundDeletion", "kubernetes.io/pvc-protection"}, Delete},
		"orphaning its pods":       {deleted, []string{"orphan"}, Keep},
		"waiting for its operator": {deleted, []string{"foregroundDeletion", "example.com/backup"}, Keep},
	} {
		work := Object{Ref: Ref{Kind: "Work", Namespace: "a", Name: "theirs"}, UID: "work", Container: namespace.Ref, Work: true, TerminatingSince: c.since, Finalizers: c.finalizers}
		decision := Decide(Situation{Record: record, Survey: Survey{Objects: []Object{namespace, work}}, Policy: DefaultPolicy(), Driver: Driver{LeavesDependents: true}})
		if !slices.ContainsFunc(decision.With(c.want), func(v Verdict) bool { return v.Ref == namespace.Ref }) || len(decision.Blockers) > 0 {
			t.Errorf("%s: want %v for the namespace, got %+v", name, c.want, decision)
		}
	}
}
