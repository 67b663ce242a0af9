// Package lifecycle is the engine behind every resource: the write-ahead record, staged apply, the
// teardown decision and its execution. It knows neither Terraform nor Kubernetes; objects live in a Site.
package lifecycle

import (
	"cmp"
	"fmt"
	"strings"
)

// Home is the site that holds the record.
const Home = ""

// Ref names an object. It has no API version, and no namespace on a cluster-scoped kind, so that
// neither can make one object look like two.
type Ref struct {
	Site      string `json:"site,omitempty"`
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// IsZero reports whether r names nothing.
func (r Ref) IsZero() bool { return r == Ref{} }

// String is the spelling in messages: "ConfigMap acme/held".
func (r Ref) String() string {
	text := r.Kind + " " + r.path()
	if r.Site != Home {
		text += " on " + r.Site
	}
	return text
}

// Key is the unambiguous spelling, as in "Deployment.apps/acme/web". ParseKey reverses it.
func (r Ref) Key() string {
	kind := r.Kind
	if r.Group != "" {
		kind += "." + r.Group
	}
	if r.Site != Home {
		kind = r.Site + ":" + kind
	}
	return kind + "/" + r.path()
}

func (r Ref) path() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Namespace + "/" + r.Name
}

// ParseKey reads what Key wrote.
func ParseKey(key string) (Ref, error) {
	parts := strings.Split(key, "/")
	if len(parts) != 2 && len(parts) != 3 {
		return Ref{}, fmt.Errorf("%q is not an object key", key)
	}
	ref := Ref{Name: parts[len(parts)-1]}
	if len(parts) == 3 {
		ref.Namespace = parts[1]
	}
	kind := parts[0]
	if site, rest, found := strings.Cut(kind, ":"); found {
		ref.Site, kind = site, rest
	}
	ref.Kind, ref.Group, _ = strings.Cut(kind, ".")
	return ref, nil
}

// Compare orders refs, so that input order never shows in a result.
func (r Ref) Compare(other Ref) int {
	if r.Site != other.Site || r.Kind != other.Kind || r.Group != other.Group {
		return cmp.Or(cmp.Compare(r.Site, other.Site), cmp.Compare(r.Kind, other.Kind), cmp.Compare(r.Group, other.Group))
	}
	return cmp.Or(cmp.Compare(r.Namespace, other.Namespace), cmp.Compare(r.Name, other.Name))
}
