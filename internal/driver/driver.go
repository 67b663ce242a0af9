// Package driver is the contract between the Terraform layer and the packages that each implement
// one type of resource, and the little that those have in common.
package driver

import (
	"context"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/azure"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/openstack"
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
	// Sites returns those other sites by name. It is called before the other methods that take an Env.
	Sites(ctx context.Context, env Env) (map[string]lifecycle.Site, error)
}

// Reporter is a Config with computed attributes of its own.
type Reporter interface {
	// Results returns them by name, or by "<name>.<key>" for a map. In a plan, an empty text is
	// one that only the apply can tell.
	Results(ctx context.Context, env Env) (map[string]string, error)
}

// DigestPrefix starts what a record holds, and an import puts in state, in place of a sensitive text.
const DigestPrefix = "kubelifecycle-digest:"

// Connections are the provider's ways to sites other than clusters.
type Connections struct {
	Azure     azure.Connection     `json:"azure"`
	OpenStack openstack.Connection `json:"openstack"`
}

// Env is what a driver may use.
type Env struct {
	Cluster *kube.Cluster
	// Record is the resource's record, or a new one if it has none.
	Record *lifecycle.Record
	// Planning is set while another resource of the run may yet supply what is missing.
	Planning bool
	// Refreshing is set where only drift is looked for.
	Refreshing bool
	Adopt      bool
	Policy     lifecycle.Policy

	Connections Connections
	// Dial opens another cluster. It sends no request.
	Dial func(kube.Connection) (*kube.Cluster, error)
	// Remember saves values in the record's memory at once. It is not for plans.
	Remember func(context.Context, map[string]string) error
}

// Rendering is what a resource wants to exist.
type Rendering struct {
	lifecycle.Bundle
	// Open is set in a plan if only the apply can tell which objects there will be.
	Open     bool
	Warnings []lifecycle.Warning
}
