package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/tenant"
)

func tenantType() resourceType {
	namespaces := textList("The tenant's namespaces. One that leaves the list is deleted with its content. Default `[name]`.")
	namespaces.Computed = true
	return resourceType{
		name:        "tenant",
		description: "Namespaces for one team, with its members' access, quota, defaults and isolation.",
		newConfig:   func() driver.Config { return &tenant.Config{} },
		movable:     movableNamespace,
		fillDefaults: func(config, plan attributes) {
			if config["namespaces"].IsNull() {
				plan["namespaces"] = tftypes.NewValue(plan["namespaces"].Type(), []tftypes.Value{config["name"]})
			}
		},
		settleResults: func(plan attributes) {
			if plan["openstack"].IsNull() {
				plan[tenant.IDsResult] = tftypes.NewValue(objectsType, nil)
			}
		},
		attributes: withManifests("More objects, as YAML or JSON text. Each is stamped into every namespace, unless it names one of them.", map[string]schema.Attribute{
			"namespaces":        namespaces,
			"labels":            textMap("Labels of the namespaces."),
			"annotations":       textMap("Annotations of the namespaces."),
			"service_accounts":  textList("ServiceAccounts to create in each namespace."),
			"quota":             textMap("Hard limits for each namespace, such as `{ \"requests.cpu\" = \"8\" }`."),
			"default_requests":  textMap("Requests of containers that set none."),
			"default_limits":    textMap("Limits of containers that set none."),
			"pod_security":      optionalText("Pod Security level to enforce: " + oneOf(tenant.PodSecurityLevels) + ". Unset, the cluster's default applies."),
			"network_isolation": flag(false, "Admit ingress only from the tenant's own namespaces."),
			"openstack":         openstackAttribute(),
			tenant.IDsResult: schema.MapAttribute{
				Computed: true, ElementType: types.StringType,
				MarkdownDescription: "With `openstack`, the ids of its `project`, `network`, `subnet` and `router`, and of each `user:<name>`.",
			},
			"members": schema.ListNestedAttribute{
				Optional: true, MarkdownDescription: "Who gets which role.",
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"kind":      requiredText(oneOf(tenant.MemberKinds) + "."),
					"name":      requiredText("Name of the user, group or account."),
					"role":      requiredText("A Role in `manifests`, or else a ClusterRole."),
					"namespace": optionalText("Namespace of a ServiceAccount. Unset, it is the account of that name in each of the tenant's namespaces."),
					"scope":     optionalText("`namespace`, the default, binds the role in each namespace. `cluster` makes a ClusterRoleBinding."),
				}},
			},
		}),
	}
}
