// Package tenant is the driver of kubelifecycle_tenant: namespaces, and the access and limits in them.
package tenant

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/openstack"
)

// Config is a tenant's arguments.
type Config struct {
	driver.Manifests
	Name             string            `json:"name"`
	Namespaces       []string          `json:"namespaces"`
	Labels           map[string]string `json:"labels"`
	Annotations      map[string]string `json:"annotations"`
	ServiceAccounts  []string          `json:"service_accounts"`
	Members          []Member          `json:"members"`
	Quota            map[string]string `json:"quota"`
	DefaultRequests  map[string]string `json:"default_requests"`
	DefaultLimits    map[string]string `json:"default_limits"`
	PodSecurity      string            `json:"pod_security"`
	NetworkIsolation bool              `json:"network_isolation"`
	OpenStack        *openstack.Tenant `json:"openstack"`

	cloud *openstack.Site
}

// Member grants one role to one subject.
type Member struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Role      string `json:"role"`
	Scope     string `json:"scope"`
}

const clusterScope = "cluster"

// The allowed values, for validation and documentation alike.
var (
	MemberKinds       = []string{rbacv1.UserKind, rbacv1.GroupKind, rbacv1.ServiceAccountKind}
	MemberScopes      = []string{"namespace", clusterScope}
	PodSecurityLevels = []string{"privileged", "baseline", "restricted"}
)

// ID implements driver.Config.
func (c *Config) ID() string { return "tenant/" + c.Name }

// Driver implements driver.Config.
func (c *Config) Driver(driver.Env) (lifecycle.Driver, error) {
	d := lifecycle.Driver{OwnsContent: true}
	if c.cloud != nil {
		d.Check = c.cloud.Obstacles
	}
	return d, nil
}

// Validate implements driver.Config.
func (c *Config) Validate() driver.Problems {
	var p driver.Problems
	if c.Namespaces != nil && len(c.Namespaces) == 0 {
		p.Addf("namespaces", "must not be empty; leave it out for one namespace named after the tenant")
	}
	p.CheckNames("namespaces", c.Namespaces, validation.IsDNS1123Label)
	p.CheckNames("service_accounts", c.ServiceAccounts, validation.IsDNS1123Subdomain)
	p.CheckLabels("labels", c.Labels)
	p.CheckKeys("annotations", c.Annotations)
	p.CheckOneOf("pod_security", c.PodSecurity, PodSecurityLevels)
	if level, set := c.Labels[enforceLabel]; set && c.PodSecurity != "" && level != c.PodSecurity {
		p.Addf("labels", "%s contradicts pod_security", enforceLabel)
	}
	for i, member := range c.Members {
		member.validate(&p, fmt.Sprintf("members[%d]", i))
	}
	if c.OpenStack != nil {
		c.OpenStack.Validate(p.Addf)
	}
	checkQuantities(&p, "quota", c.Quota, quotaResource)
	requests := checkQuantities(&p, "default_requests", c.DefaultRequests, containerResource)
	for name, limit := range checkQuantities(&p, "default_limits", c.DefaultLimits, containerResource) {
		if request, set := requests[name]; set && request.Cmp(limit) > 0 {
			p.Addf(fmt.Sprintf("default_requests[%q]", name), "%s is more than the default limit of %s", &request, &limit)
		}
	}
	return p
}

func (m Member) validate(p *driver.Problems, at string) {
	p.CheckOneOf(at+".scope", m.Scope, MemberScopes)
	if !slices.Contains(MemberKinds, m.Kind) {
		p.Addf(at+".kind", "must be one of %q, not %q", MemberKinds, m.Kind)
	}
	if p.Check(at+".role", m.Role, content.IsPathSegmentName); m.Role == "" {
		p.Addf(at+".role", "must name a role")
	}
	switch {
	case m.Name == "":
		p.Addf(at+".name", "must not be empty")
	case m.Kind == rbacv1.ServiceAccountKind:
		p.Check(at+".name", m.Name, validation.IsDNS1123Subdomain)
	case m.Namespace != "":
		p.Addf(at+".namespace", "only a ServiceAccount has a namespace")
	}
	if m.Namespace != "" {
		p.Check(at+".namespace", m.Namespace, validation.IsDNS1123Label)
	}
}

// Without a slash, the API server takes only its own names.
var (
	containerResource = regexp.MustCompile(`/|^(cpu|memory|ephemeral-storage|hugepages-.+)$`)
	quotaResource     = regexp.MustCompile(`/|^((requests\.|limits\.)?(cpu|memory|ephemeral-storage)|(requests\.)?hugepages-.+|requests\.storage|` +
		`pods|services|services\.(nodeports|loadbalancers)|replicationcontrollers|resourcequotas|secrets|configmaps|persistentvolumeclaims)$`)
)

func checkQuantities(p *driver.Problems, attribute string, values map[string]string, names *regexp.Regexp) map[string]resource.Quantity {
	parsed := map[string]resource.Quantity{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		at := fmt.Sprintf("%s[%q]", attribute, name)
		if p.Check(at, name, validation.IsQualifiedName); !names.MatchString(name) {
			p.Addf(at, "Kubernetes has no such resource")
		}
		quantity, err := resource.ParseQuantity(strings.TrimSpace(values[name]))
		if err != nil || quantity.Sign() < 0 {
			p.Addf(at, `%q is not a quantity such as "8", "500m" or "16Gi"`, values[name])
			continue
		}
		parsed[name] = quantity
	}
	return parsed
}
