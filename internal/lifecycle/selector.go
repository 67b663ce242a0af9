package lifecycle

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Selector picks objects. Every part that is set must match.
type Selector struct {
	Group     *string           `json:"group,omitempty"` // nil is any group; "" is the core group
	Kind      string            `json:"kind,omitempty"`
	Namespace string            `json:"namespace,omitempty"`
	Name      string            `json:"name,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	Fields    map[string]string `json:"fields,omitempty"`
	Finalizer string            `json:"finalizer,omitempty"`

	// Kinds are what Kind resolved to on a site: a short name can stand for several.
	Kinds []GroupKind `json:"kinds,omitempty"`
}

// GroupKind names a kind.
type GroupKind struct {
	Group string `json:"group,omitempty"`
	Kind  string `json:"kind"`
}

// GroupKind returns the kind of the object that r names.
func (r Ref) GroupKind() GroupKind { return GroupKind{r.Group, r.Kind} }

// At names an object of the kind.
func (k GroupKind) At(namespace, name string) Ref {
	return Ref{Group: k.Group, Kind: k.Kind, Namespace: namespace, Name: name}
}

// MatchesKind reports whether objects of the kind can match.
func (s Selector) MatchesKind(kind GroupKind) bool {
	if len(s.Kinds) > 0 {
		return slices.Contains(s.Kinds, kind)
	}
	return (s.Group == nil || Glob(*s.Group, kind.Group)) && (s.Kind == "" || Glob(s.Kind, kind.Kind))
}

// MatchesMetadata is Matches without the fields, which cost a read.
func (s Selector) MatchesMetadata(o *Object) bool {
	if !s.MatchesKind(o.GroupKind()) || (s.Name != "" && !Glob(s.Name, o.Name)) {
		return false
	}
	if s.Namespace != "" && !Glob(s.Namespace, o.Namespace+o.HomeNamespace) {
		return false
	}
	if s.Finalizer != "" && !slices.ContainsFunc(o.Finalizers, func(f string) bool { return Glob(s.Finalizer, f) }) {
		return false
	}
	return contains(o.Labels, s.Labels)
}

// Matches reports whether the object is selected.
func (s Selector) Matches(o *Object) bool {
	return s.MatchesMetadata(o) && contains(o.Fields, s.Fields)
}

func (s Selector) String() string {
	s.Kinds = nil              // as the user wrote it
	text, _ := json.Marshal(s) // strings and maps of strings always encode
	return string(text)
}

func contains(have, want map[string]string) bool {
	for key, value := range want {
		if got, ok := have[key]; !ok || got != value {
			return false
		}
	}
	return true
}

func firstMatch(selectors []Selector, o *Object) (Selector, bool) {
	for _, selector := range selectors {
		if selector.Matches(o) {
			return selector, true
		}
	}
	return Selector{}, false
}

// Glob matches text against a pattern in which * is any run of characters and ? is any one.
// Unlike path.Match, * crosses the slash in a finalizer's name. Letter case is ignored, so that a
// capital cannot make a selector silently miss.
func Glob(pattern, text string) bool {
	want, have := []rune(strings.ToLower(pattern)), []rune(strings.ToLower(text))
	w, h, star, retry := 0, 0, -1, 0
	for h < len(have) {
		switch {
		case w < len(want) && want[w] == '*':
			star, retry = w, h
			w++
		case w < len(want) && (want[w] == '?' || want[w] == have[h]):
			w++
			h++
		case star >= 0:
			retry++
			w, h = star+1, retry
		default:
			return false
		}
	}
	return strings.Trim(string(want[w:]), "*") == ""
}

// ParseSelectors reads a JSON list of selectors, refusing whatever it would otherwise have to ignore.
func ParseSelectors(where string, raw json.RawMessage) ([]Selector, error) {
	var items []json.RawMessage
	if err := json.Unmarshal(raw, &items); err != nil {
		return nil, fmt.Errorf(`%s must be a list of selectors, such as [{ kind = "PersistentVolumeClaim" }]`, where)
	}
	selectors := make([]Selector, len(items))
	for i, item := range items {
		s := &selectors[i]
		at := fmt.Sprintf("%s[%d]", where, i)
		err := parseObject(at, item, map[string]fieldParser{
			"group":     func(at string, raw json.RawMessage) error { return parseGroup(at, raw, s) },
			"kind":      patternInto(&s.Kind, "/"),
			"namespace": patternInto(&s.Namespace, "/"),
			"name":      patternInto(&s.Name, "/"),
			"finalizer": patternInto(&s.Finalizer, ""),
			"labels":    textMapInto(&s.Labels),
			"fields":    textMapInto(&s.Fields),
		})
		if err != nil {
			return nil, err
		}
		for key, value := range s.Labels {
			if strings.ContainsAny(key+value, "*?=, ") {
				return nil, fmt.Errorf("%s.labels: %q = %q can match no label; labels are compared exactly", at, key, value)
			}
		}
		for path := range s.Fields {
			if _, err := SplitPath(path); err != nil {
				return nil, fmt.Errorf("%s.fields: %w", at, err)
			}
		}
	}
	return selectors, nil
}

func parseGroup(at string, raw json.RawMessage, s *Selector) error {
	var group string
	if err := json.Unmarshal(raw, &group); err != nil {
		return fmt.Errorf("%s must be a string", at)
	}
	if group == "v1" || strings.ContainsAny(group, "/ ") {
		return fmt.Errorf(`%s: %q is not an API group: leave the version out, and write "" for the core group`, at, group)
	}
	if strings.EqualFold(group, "core") {
		group = ""
	}
	s.Group = &group
	return nil
}

// SplitPath splits a field path at its dots. A backslash makes the dot after it part of a name.
func SplitPath(path string) ([]string, error) {
	const escapedDot = "\x00"
	steps := strings.Split(strings.ReplaceAll(path, `\.`, escapedDot), ".")
	for i, step := range steps {
		if step == "" || strings.ContainsAny(step, "[]{}*$ ") {
			return nil, fmt.Errorf(`%q is not a field path: write names and list indexes between dots, as in "spec.ports.0.port"`, path)
		}
		steps[i] = strings.ReplaceAll(step, escapedDot, ".")
	}
	return steps, nil
}
