package provider

import (
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
)

// openstackAttribute is the tenant's argument of that name.
func openstackAttribute() schema.Attribute {
	roles := textList("Names of its roles in the project.")
	roles.Optional, roles.Required = false, true
	return schema.SingleNestedAttribute{
		Optional: true, MarkdownDescription: "A Keystone project with users, and a Neutron network.",
		Attributes: map[string]schema.Attribute{
			"project_id": schema.StringAttribute{
				Optional: true, Validators: []validator.String{stringvalidator.LengthAtLeast(1)},
				MarkdownDescription: "An existing project, which is adopted. Default: a new one, named after the tenant.",
			},
			"users": schema.MapNestedAttribute{
				Optional: true, MarkdownDescription: "Users by name. One that exists and has no `password_wo` only gets its roles.",
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"roles": roles,
					"password_wo": schema.StringAttribute{
						Optional: true, Sensitive: true, WriteOnly: true, MarkdownDescription: "Its password. Never stored in a plan or state. Needs `password_wo_version`.",
						Validators: []validator.String{stringvalidator.AlsoRequires(path.MatchRelative().AtParent().AtName("password_wo_version"))},
					},
					"password_wo_version": schema.Int64Attribute{Optional: true, MarkdownDescription: "Change this to apply a changed `password_wo`."},
				}},
			},
			"network": schema.SingleNestedAttribute{
				Optional: true, MarkdownDescription: "A network with one subnet and a router, all named after the tenant.",
				Attributes: map[string]schema.Attribute{
					"cidr":                requiredText("The subnet's addresses. A change deletes the subnet, and creates it again."),
					"gateway":             optionalText("The router's address in it. Default: the first."),
					"external_network_id": optionalText("The network behind the router."),
				},
			},
		},
	}
}

// cloudAttribute is the provider's argument openstack.
func cloudAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{
		Optional: true, MarkdownDescription: "How to reach OpenStack, as an administrator. With no `cloud`, the `OS_*` variables of an openrc apply.",
		Attributes: map[string]schema.Attribute{
			"cloud":                         optionalText("An entry of `clouds.yaml`. Or `OS_CLOUD`."),
			"clouds_file":                   optionalText("Path of that file. Or `OS_CLIENT_CONFIG_FILE`."),
			"auth_url":                      optionalText("Keystone's URL."),
			"application_credential_id":     optionalText("An application credential."),
			"application_credential_secret": schema.StringAttribute{Optional: true, Sensitive: true, MarkdownDescription: "Its secret."},
			"region":                        optionalText("Neutron's region. Or `OS_REGION_NAME`."),
			"domain_id":                     optionalText("Domain of the tenants' projects and users. Default `default`."),
		},
	}
}
