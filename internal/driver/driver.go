// Package driver is the contract between the Terraform layer and the packages that each implement
// one type of resource, and the little that those have in common.
package driver

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/azure"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Config is one resource's own arguments, decoded from JSON by their Terraform names.
type Config interface {
	// ID is the resource's id, such as "tenant/acme".
	ID() string
	// Validate checks what can be checked without a cluster. Unknown arguments are left unset.
	Validate() Problems
	// Render returns what the resource wants to exist. It changes nothing.
	Render(ctx context.Context, env Env) (Rendering, error)
	// Driver returns how it is torn down. Sensitive arguments are not available to it.
	Driver(env Env) (lifecycle.Driver, error)
}

// Sourced is a Config whose objects also depend on files or downloads.
type Sourced interface {
	// SourceDigest identifies those as they are now. Render then uses the same.
	SourceDigest(ctx context.Context) (string, error)
	// Pinned reports whether they cannot change while the arguments do not.
	Pinned() bool
}

// Sited is a Config with objects outside its cluster.
type Sited interface {
	// Sites returns those other sites by name. It is called before any method that takes an Env.
	Sites(connections Connections) (map[string]lifecycle.Site, error)
}

// Connections are the provider's ways to sites other than clusters.
type Connections struct {
	Azure azure.Connection `json:"azure"`
}

// Env is what a driver may use.
type Env struct {
	Cluster *kube.Cluster
	// Record is the resource's record, or a new one if it has none.
	Record *lifecycle.Record
	// Planning is set while another resource of the run may yet supply what is missing.
	Planning bool
	Adopt    bool
}

// Rendering is what a resource wants to exist.
type Rendering struct {
	lifecycle.Bundle
	// Open is set in a plan if only the apply can tell which objects there will be.
	Open     bool
	Warnings []lifecycle.Warning
}

// Problem is a fault in one argument.
type Problem struct {
	// Attribute is a path such as members[0].role.
	Attribute string
	Message   string
}

func (p Problem) Error() string { return p.Attribute + ": " + p.Message }

// Problems collects faults, so that one run reports them all.
type Problems []Problem

// Addf adds a problem.
func (p *Problems) Addf(attribute, format string, args ...any) {
	*p = append(*p, Problem{attribute, fmt.Sprintf(format, args...)})
}

// Check adds a problem if one of apimachinery's validators has complaints about the value.
func (p *Problems) Check(attribute, value string, validate func(string) []string) {
	if complaints := validate(value); len(complaints) > 0 {
		p.Addf(attribute, "%q is not valid: %s", value, strings.Join(complaints, "; "))
	}
}

// CheckOneOf adds a problem if a value is set and is not allowed.
func (p *Problems) CheckOneOf(attribute, value string, allowed []string) {
	if value != "" && !slices.Contains(allowed, value) {
		p.Addf(attribute, "must be one of %q, not %q", allowed, value)
	}
}

// CheckNames checks a list of names, which must also differ.
func (p *Problems) CheckNames(attribute string, names []string, validate func(string) []string) {
	for i, name := range names {
		at := fmt.Sprintf("%s[%d]", attribute, i)
		if p.Check(at, name, validate); slices.Index(names, name) < i {
			p.Addf(at, "%q is listed twice", name)
		}
	}
}

// CheckLabels checks a map of Kubernetes labels.
func (p *Problems) CheckLabels(attribute string, labels map[string]string) {
	p.CheckKeys(attribute, labels)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		p.Check(fmt.Sprintf("%s[%q]", attribute, key), labels[key], validation.IsValidLabelValue)
	}
}

// CheckKeys checks the keys of labels or annotations.
func (p *Problems) CheckKeys(attribute string, values map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		at := fmt.Sprintf("%s[%q]", attribute, key)
		if p.Check(at, key, validation.IsQualifiedName); kube.IsMark(key) {
			p.Addf(at, "this key is the provider's own")
		}
	}
}
