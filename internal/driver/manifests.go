package driver

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// Manifests are the arguments that give objects as text.
type Manifests struct {
	Manifests          []string `json:"manifests"`
	ManifestsWO        []string `json:"manifests_wo"`
	ManifestsWOVersion int64    `json:"manifests_wo_version"`
}

// Read adds the objects of both arguments to the reader.
func (m Manifests) Read(reader *render.Reader) error {
	for i, text := range m.Manifests {
		if err := reader.Read(fmt.Sprintf("manifests[%d]", i), text, false); err != nil {
			return err
		}
	}
	first := len(reader.Objects)
	for i, text := range m.ManifestsWO {
		if err := reader.Read(fmt.Sprintf("manifests_wo[%d]", i), text, true); err != nil {
			return err
		}
	}
	// A write-only value may be new in every run, so only its version says that it has changed.
	for i := first; i < len(reader.Objects); i++ {
		reader.Objects[i].Revision = fmt.Sprintf("manifests_wo %d", m.ManifestsWOVersion)
	}
	return nil
}

// Set gathers a resource's objects, each of them once.
type Set struct {
	Rendering
	env     Env
	sources map[lifecycle.Ref]string
	scopes  map[lifecycle.GroupKind]Scope
}

// Scope says where a kind's objects live.
type Scope int

// The scopes.
const (
	// UnknownScope is for a plan in which the kind is not served yet.
	UnknownScope Scope = iota
	ClusterScope
	NamespaceScope
)

// NewSet starts a set. The CRDs among the objects tell the scope of kinds that are yet to be served.
func NewSet(env Env, objects []render.Object) *Set {
	s := &Set{env: env, sources: map[lifecycle.Ref]string{}, scopes: map[lifecycle.GroupKind]Scope{}}
	for _, object := range objects {
		if kube.RefTo(object.Unstructured).GroupKind() == kube.CRDKind {
			spec := kube.As[kube.Definition](object.Unstructured).Spec
			s.scopes[lifecycle.GroupKind{Group: spec.Group, Kind: spec.Names.Kind}] = scopeOf(spec.Scope == "Namespaced")
		}
	}
	return s
}

func scopeOf(namespaced bool) Scope {
	if namespaced {
		return NamespaceScope
	}
	return ClusterScope
}

// ScopeOf looks up an object's scope. A kind that is not served is a warning in a plan, since another
// resource may install it first, and an error in an apply, before anything is changed.
func (s *Set) ScopeOf(ctx context.Context, object render.Object) (Scope, error) {
	kind := kube.RefTo(object.Unstructured).GroupKind()
	if scope, known := s.scopes[kind]; known {
		return scope, nil
	}
	namespaced, served, err := s.env.Cluster.Namespaced(ctx, kind, !s.env.Planning)
	if err != nil {
		return UnknownScope, fmt.Errorf("%s: %w", object.Source, err)
	}
	s.scopes[kind] = scopeOf(namespaced)
	if !served {
		s.scopes[kind] = UnknownScope
		err = s.Missing(fmt.Sprintf("The cluster does not serve %s in %s", kind.Kind, object.GetAPIVersion()),
			object.Source+" needs it. Check the spelling, or install its CRD first; if Terraform does that, add a depends_on.")
	}
	return s.scopes[kind], err
}

// Missing reports something that has to exist by the time of the apply.
func (s *Set) Missing(summary, detail string) error {
	if !s.env.Planning {
		return &lifecycle.Failure{Summary: summary, Detail: detail + "\nNothing was changed."}
	}
	s.Warnings = append(s.Warnings, lifecycle.Warning{Summary: summary, Detail: detail + "\nUnless this run creates it first, the apply will be refused."})
	return nil
}

// Add adds an object whose namespace is settled.
func (s *Set) Add(object render.Object) error {
	desired, err := kube.Desire(object.Unstructured, object.Source, object.Sensitive)
	if err != nil {
		return err
	}
	if first, taken := s.sources[desired.Ref]; taken {
		return fmt.Errorf("%s: duplicate object: %s is also in %s", object.Source, desired.Ref, first)
	}
	if len(s.Desired) == render.MaxObjects {
		return fmt.Errorf("%s: more than the limit of %d objects in one resource", object.Source, render.MaxObjects)
	}
	if desired.Revision = object.Revision; desired.Revision != "" {
		desired.Summary = ""
	}
	s.sources[desired.Ref], s.Desired = object.Source, append(s.Desired, desired)
	return nil
}

// AddTyped adds one of client-go's objects.
func (s *Set) AddTyped(source string, typed runtime.Object) error {
	object, err := render.FromTyped(typed, source)
	if err != nil {
		return err
	}
	return s.Add(object)
}

// Has reports whether the object has been added.
func (s *Set) Has(ref lifecycle.Ref) bool {
	_, has := s.sources[ref]
	return has
}
