package driver

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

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

// NewSet starts a set.
func NewSet(env Env) *Set {
	s := &Set{env: env, sources: map[lifecycle.Ref]string{}, scopes: map[lifecycle.GroupKind]Scope{}}
	s.Remember, s.RememberFirst = map[string]string{}, map[string]string{}
	return s
}

// Learn takes from the CRDs among the objects the scope of kinds that are yet to be served.
func (s *Set) Learn(objects []render.Object) {
	for _, object := range objects {
		if body := object.Unstructured; kube.RefTo(body).GroupKind() == kube.CRDKind {
			kind := lifecycle.GroupKind{Group: kube.Text(body, "spec", "group"), Kind: kube.Text(body, "spec", "names", "kind")}
			s.scopes[kind] = scopeOf(kube.Text(body, "spec", "scope") == "Namespaced")
		}
	}
}

// Serves reports whether the cluster serves the kind, or will with this set.
func (s *Set) Serves(ctx context.Context, kind lifecycle.GroupKind) (bool, error) {
	if s.scopes[kind] != UnknownScope {
		return true, nil
	}
	namespaced, served, err := s.env.Cluster.Namespaced(ctx, kind, false)
	if served {
		s.scopes[kind] = scopeOf(namespaced)
	}
	return served, err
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

// Place settles an object's namespace. One on a cluster-scoped object is dropped, or the same
// object would look like another as soon as somebody corrects it.
func (s *Set) Place(ctx context.Context, object render.Object, namespace string) error {
	scope, err := s.ScopeOf(ctx, object)
	s.Open = s.Open || scope == UnknownScope
	s.PlaceAsKnown(object, namespace)
	return err
}

// PlaceAsKnown is Place by the scopes that have been learned or looked up.
func (s *Set) PlaceAsKnown(object render.Object, namespace string) {
	if s.scopes[kube.RefTo(object.Unstructured).GroupKind()] == ClusterScope {
		object.SetNamespace("")
	} else if object.GetNamespace() == "" {
		object.SetNamespace(namespace)
	}
}

// Missing reports something that has to exist by the time of the apply.
func (s *Set) Missing(summary, detail string) error {
	if !s.env.Planning {
		return &lifecycle.Failure{Summary: summary, Detail: detail + "\nNothing was changed."}
	}
	s.Warn(summary, detail+"\nUnless this run creates it first, the apply will be refused.")
	return nil
}

// Warn adds a warning to the plan.
func (s *Set) Warn(summary, detail string) {
	s.Warnings = append(s.Warnings, lifecycle.Warning{Summary: summary, Detail: detail})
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

// AddOptionalNamespace adds a namespace that is created only if it is missing, unless the set has it.
func (s *Set) AddOptionalNamespace(source, name string) error {
	if s.Has(kube.NamespaceRef(name)) || kube.IsSystemNamespace(name) {
		return nil
	}
	if err := s.AddTyped(source, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
		return err
	}
	s.Last().Optional = true
	return nil
}

// Last returns the object that was added last.
func (s *Set) Last() *lifecycle.Desired { return &s.Desired[len(s.Desired)-1] }
