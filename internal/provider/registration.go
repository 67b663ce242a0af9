package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/registration"
)

// The results of a registration.
const (
	agentValues = registration.AgentValuesResult
	secretName  = registration.SecretNameResult
)

func registrationType() resourceType {
	return resourceType{
		name:               "cluster_registration",
		description:        "A member cluster's registration with a Fleet, Argo CD or Flux hub, which a destroy removes from both clusters.",
		newConfig:          func() driver.Config { return &registration.Config{} },
		namespacedID:       true,
		replacedBy:         []string{"name", "hub", "namespace", "agent_namespace"},
		replacedByPresence: []string{"member"},
		fillDefaults: func(config, plan attributes) {
			if config["namespace"].IsNull() && config["hub"].IsKnown() {
				plan.setText("namespace", registration.HomeNamespace(config.text("hub")))
			}
		},
		settleResults: func(plan attributes) {
			switch {
			case !plan["member"].IsKnown():
			case plan["member"].IsNull():
				plan[secretName] = tftypes.NewValue(tftypes.String, nil)
			default:
				plan[agentValues] = tftypes.NewValue(tftypes.String, nil)
				if plan["name"].IsKnown() && plan["hub"].IsKnown() {
					plan.setText(secretName, registration.SecretName(plan.text("hub"), plan.text("name")))
				}
			}
		},
		attributes: map[string]schema.Attribute{
			"name": schema.StringAttribute{
				Required: true, Validators: dnsLabel, MarkdownDescription: "The member's name on the hub. A change replaces the resource.",
			},
			"hub": requiredText(oneOf(registration.Hubs) + ". The provider's cluster is the hub. A change replaces the resource."),
			"namespace": schema.StringAttribute{
				Optional: true, Computed: true, Validators: dnsLabel,
				MarkdownDescription: "On the hub, where it must exist. Default `fleet-default`, `argocd` or `flux-system`. A change replaces the resource.",
			},
			"labels": textMap("Labels by which the hub selects the member."),
			"member": schema.SingleNestedAttribute{
				Optional: true, Sensitive: true, Attributes: connectionAttributes[schema.Attribute](false),
				MarkdownDescription: "How Terraform reaches the member. The hub never gets this credential, and `KUBE_*` variables do not apply. " +
					"Omitted with Fleet, the agent registers itself from `agent_values`.",
			},
			"member_url": optionalText("The member as the hub reaches it. Default: as in `member`."),
			"member_ca":  optionalText("CA certificate for `member_url`, in PEM. Default: as in `member`."),
			"hub_url":    optionalText("For Fleet, the hub as the member reaches it. Default: `apiServerURL` in Fleet's configuration."),
			"hub_ca":     optionalText("CA certificate for `hub_url`, in PEM."),
			"agent_namespace": schema.StringAttribute{
				Optional: true, Validators: dnsLabel,
				MarkdownDescription: "For Fleet, the agent's namespace on the member. Default `cattle-fleet-system`. A change replaces the resource.",
			},
			"token_ttl": schema.StringAttribute{
				Optional: true, Validators: positiveDuration,
				MarkdownDescription: "Without `member`, how long `agent_values` can register an agent. Change it to get a new token once the old has expired. Default `24h`.",
			},
			agentValues: schema.StringAttribute{
				Computed: true, Sensitive: true, MarkdownDescription: "Without `member`, the values for Fleet's `fleet-agent` chart, as YAML. It needs `wait`.",
			},
			secretName: computed("With `member`, the hub's Secret for it: what a Flux `kubeConfig.secretRef` names."),
		},
	}
}
