package lifecycle

import (
	"strings"
	"testing"
)

func TestParsePolicyRefusesWhatItWouldHaveToIgnore(t *testing.T) {
	for text, want := range map[string]string{
		`"owned"`:                                "prune must be an object",
		`{"Mode":"owned"}`:                       `prune has no argument "Mode"`,
		`{"adopted":"keep"}`:                     "prune.adopted must be one of",
		`{"keep":{"kind":"Secret"}}`:             "prune.keep must be a list",
		`{"keep":["Secret"]}`:                    "prune.keep[0] must be an object",
		`{"keep":[null]}`:                        "prune.keep[0] must be an object",
		`{"keep":[{"label":{}}]}`:                `prune.keep[0] has no argument "label"`,
		`{"keep":[{"kind":""}]}`:                 "can match nothing",
		`{"keep":[{"name":"data "}]}`:            "can match nothing",
		`{"keep":[{"name":"acme/data"}]}`:        "can match nothing",
		`{"keep":[{"name":"data-[0-9]"}]}`:       "can match nothing",
		`{"keep":[{"group":"apps/v1"}]}`:         "leave the version out",
		`{"keep":[{"labels":"app=db"}]}`:         "must be a map of strings",
		`{"keep":[{"labels":{"app":"db*"}}]}`:    "compared exactly",
		`{"refuse_if":[{"fields":{".spec":1}}]}`: "is not a field path",
		`{"remove_finalizers":"x"}`:              "must be a list",
		`{"finalizer_grace":30}`:                 "must be a duration",
	} {
		if _, err := ParsePolicy("prune", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestSelectors(t *testing.T) {
	object := &Object{
		Ref:    Ref{Kind: "Service", Namespace: "acme-dev", Name: "web"},
		Labels: map[string]string{"tier": "1"}, Fields: map[string]string{"spec.type": "LoadBalancer"}, Finalizers: []string{"service.k8s.aws/resources"},
	}
	for text, want := range map[string]bool{
		`{}`: true, `{"kind":"service"}`: true, `{"group":""}`: true, `{"group":"core"}`: true, `{"group":"apps"}`: false,
		`{"namespace":"acme-*"}`: true, `{"namespace":"acme"}`: false, `{"name":"W?b"}`: true, `{"name":"w.b"}`: false, `{"name":"*e*b*"}`: true,
		`{"labels":{"tier":1}}`: true, `{"labels":{"tier":"1","other":""}}`: false,
		`{"finalizer":"*.k8s.aws/*"}`: true, `{"finalizer":"*"}`: true, `{"finalizer":"*.k8s.io/*"}`: false,
		`{"fields":{"spec.type":"LoadBalancer"}}`: true, `{"kind":"Service","fields":{"spec.type":"NodePort"}}`: false,
	} {
		selectors, err := ParseSelectors("select", []byte("["+text+"]"))
		if err != nil || selectors[0].Matches(object) != want {
			t.Errorf("%s: want %t, error %v", text, want, err)
		}
	}
}

func TestTheOrphanFinalizerIsNeverStripped(t *testing.T) {
	got := Policy{RemoveFinalizers: []string{"*"}}.removable([]string{"orphan", "example.com/hold"})
	if len(got) != 1 || got[0] != "example.com/hold" {
		t.Errorf("got %q", got)
	}
}

func TestKeysParseBack(t *testing.T) {
	for _, ref := range []Ref{
		{Kind: "Namespace", Name: "a"},
		{Group: "rbac.authorization.k8s.io", Kind: "RoleBinding", Namespace: "a", Name: "system:x.y"},
		{Site: "member", Group: "apps", Kind: "Deployment", Namespace: "a", Name: "b"},
	} {
		if got, err := ParseKey(ref.Key()); err != nil || got != ref {
			t.Errorf("%s came back as %+v, %v", ref.Key(), got, err)
		}
	}
}
