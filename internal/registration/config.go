// Package registration is the driver of kubelifecycle_cluster_registration: a member cluster's
// registration with a Fleet, Argo CD or Flux hub, and all that it brings about on both.
package registration

import (
	"cmp"
	"crypto/x509"
	"slices"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/fleet"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// The hubs.
const (
	fleetHub = "fleet"
	argoHub  = "argocd"
	fluxHub  = "flux"
)

// Hubs are the allowed values, for validation and documentation alike.
var Hubs = []string{fleetHub, argoHub, fluxHub}

// The names of the results.
const (
	AgentValuesResult = "agent_values"
	SecretNameResult  = "secret_name"
)

// Config is a registration's arguments.
type Config struct {
	Name           string            `json:"name"`
	Hub            string            `json:"hub"`
	Namespace      string            `json:"namespace"`
	Labels         map[string]string `json:"labels"`
	Member         *kube.Connection  `json:"member"`
	MemberURL      string            `json:"member_url"`
	MemberCA       string            `json:"member_ca"`
	HubURL         string            `json:"hub_url"`
	HubCA          string            `json:"hub_ca"`
	AgentNamespace string            `json:"agent_namespace"`
	TokenTTL       string            `json:"token_ttl"`

	member *member // nil without a Member
}

// HomeNamespace is where a hub keeps its clusters by default.
func HomeNamespace(hub string) string {
	return map[string]string{fleetHub: "fleet-default", argoHub: "argocd", fluxHub: "flux-system"}[hub]
}

// SecretName returns the name of the hub's Secret for a member.
func SecretName(hub, name string) string {
	if hub == argoHub {
		return "cluster-" + name
	}
	return name + "-kubeconfig"
}

// ID implements driver.Config.
func (c *Config) ID() string { return "cluster_registration/" + c.namespace() + "/" + c.Name }

func (c *Config) namespace() string { return cmp.Or(c.Namespace, HomeNamespace(c.Hub)) }

func (c *Config) agentNamespace() string {
	return cmp.Or(c.AgentNamespace, fleet.DefaultAgentNamespace)
}

var secretKind = lifecycle.GroupKind{Kind: "Secret"}

func (c *Config) secretRef() lifecycle.Ref {
	return secretKind.At(c.namespace(), SecretName(c.Hub, c.Name))
}

func (c *Config) clusterRef() lifecycle.Ref { return fleet.ClusterKind.At(c.namespace(), c.Name) }

func (c *Config) tokenRef() lifecycle.Ref {
	return fleet.TokenKind.At(c.namespace(), c.Name+"-registration")
}

// anchor is the object by which the hub knows the member.
func (c *Config) anchor() lifecycle.Ref {
	if c.Hub == fleetHub {
		return c.clusterRef()
	}
	return c.secretRef()
}

// Validate implements driver.Config.
func (c *Config) Validate() driver.Problems {
	var p driver.Problems
	p.CheckOneOf("hub", c.Hub, Hubs)
	p.CheckLabels("labels", c.Labels)
	if _, set := c.Labels[argoTypeLabel]; set {
		p.Addf("labels", "%s is set by the provider", argoTypeLabel)
	}
	for attribute, address := range map[string]string{"hub_url": c.HubURL, "member_url": c.MemberURL} {
		if address != "" {
			p.CheckURL(attribute, address, "https")
		}
	}
	for attribute, text := range map[string]string{"hub_ca": c.HubCA, "member_ca": c.MemberCA} {
		if text != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(text)) {
			p.Addf(attribute, "must be a certificate in PEM, not in base64")
		}
	}
	for attribute, value := range map[string]string{"hub_url": c.HubURL, "hub_ca": c.HubCA, "agent_namespace": c.AgentNamespace, "token_ttl": c.TokenTTL} {
		if value != "" && c.Hub != "" && c.Hub != fleetHub {
			p.Addf(attribute, "is only for hub %q", fleetHub)
		}
	}
	if c.Member != nil && c.TokenTTL != "" {
		p.Addf("token_ttl", "is only for an agent that registers itself, without member")
	}
	slices.SortStableFunc(p, func(a, b driver.Problem) int { return cmp.Compare(a.Attribute, b.Attribute) })
	return p
}
