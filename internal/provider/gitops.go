package provider

import (
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/azure"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/gitops"
)

func gitopsType() resourceType {
	sync := map[string]schema.Attribute{
		"url":      requiredText("The Git repository: an `https`, `http` or `ssh` URL."),
		"branch":   optionalText("Default `main`, unless `tag` or `commit` is set."),
		"tag":      optionalText("A tag."),
		"commit":   optionalText("A whole commit hash."),
		"path":     optionalText("Directory to apply. Default: the top."),
		"prune":    schema.BoolAttribute{Optional: true, MarkdownDescription: "Whether the engine deletes what leaves Git. It has no bearing on a destroy. Default `true`."},
		"interval": schema.StringAttribute{Optional: true, Validators: positiveDuration, MarkdownDescription: "How often Flux fetches and applies. Default `1m`."},

		"target_namespace": optionalText("With Flux, the namespace for all objects; with Argo CD, for those that name none."),
		"secret_ref":       optionalText("An existing Secret in `namespace`, in the engine's own format. Argo CD finds it by its label and URL."),
		"auth_wo": schema.MapAttribute{
			Optional: true, Sensitive: true, WriteOnly: true, ElementType: types.StringType,
			Validators:          []validator.Map{mapvalidator.AlsoRequires(path.MatchRelative().AtParent().AtName("auth_wo_version"))},
			MarkdownDescription: "Credentials, with any of the keys " + oneOf(gitops.AuthKeys) + ". Never stored in a plan or state. Needs `auth_wo_version`.",
		},
		"auth_wo_version": schema.Int64Attribute{Optional: true, MarkdownDescription: "Change this to apply a changed `auth_wo`."},
	}
	return resourceType{
		name:        "gitops_install",
		description: "Flux, Azure's Flux or Argo CD, with its first syncs, and the same uninstall for all three.",
		newConfig:   func() driver.Config { return &gitops.Config{} },
		replacedBy:  []string{"engine", "namespace", "azure"},
		fillDefaults: func(config, plan attributes) {
			if config["namespace"].IsNull() && config["engine"].IsKnown() {
				plan.setText("namespace", gitops.HomeNamespace(config.text("engine")))
			}
		},
		attributes: withManifests("The engine's manifests, in place of `version`, or more objects beside it.", map[string]schema.Attribute{
			"engine":       requiredText(oneOf(gitops.Engines) + ". A change replaces the resource."),
			"version":      optionalText("Release to download. With `azure_flux`, the extension's version; unset, Azure upgrades it."),
			"download_url": optionalText("A mirror: the URL under which the `v<version>` folders are."),
			"sha256":       optionalText("Checksum that the download must have. Flux's is also checked against its release's own list; Argo CD has none."),
			"namespace": schema.StringAttribute{
				Optional: true, Computed: true, Validators: dnsLabel,
				MarkdownDescription: "Of the engine and its syncs; with `azure_flux`, of the syncs alone. Default `flux-system` or `argocd`. A change replaces the resource.",
			},
			"self_managed":      flag(false, "Install the engine once, and then leave its objects to Git. A destroy still removes them."),
			"accept_field_loss": flag(false, "Let the storage migration of a CRD drop fields from its instances."),
			"azure": schema.SingleNestedAttribute{
				Optional: true, MarkdownDescription: "For `azure_flux`. A change replaces the resource.",
				Attributes: map[string]schema.Attribute{"cluster_id": requiredText("Resource id of the AKS or Arc cluster that the connection reaches.")},
			},
			"syncs": schema.MapNestedAttribute{
				Optional: true, MarkdownDescription: "What to apply from Git, by name.", NestedObject: schema.NestedAttributeObject{Attributes: sync},
			},
		}),
	}
}

// azureAttribute is the provider's argument of that name.
func azureAttribute() schema.Attribute {
	attributes := map[string]schema.Attribute{}
	for name, description := range map[string]string{ //nolint:gosec // descriptions
		"environment": oneOf(azure.Environments) + ". Default `public`.", "endpoint": "Resource Manager's URL, for another cloud.",
		"authority_host": "The login URL, for another cloud.", "tenant_id": "Tenant.", "client_id": "Application or managed identity.",
		"client_certificate_path": "Its certificate and key.", "oidc_token_file_path": "File with an OIDC token.",
	} {
		attributes[name] = optionalText(description)
	}
	for name, description := range map[string]string{ //nolint:gosec // descriptions
		"client_secret": "The application's secret.", "client_certificate_password": "Password of the certificate.",
		"oidc_token": "An OIDC token.", "access_token": "A Resource Manager token, which is used as it is.",
	} {
		attributes[name] = schema.StringAttribute{Optional: true, Sensitive: true, MarkdownDescription: description}
	}
	for name, description := range map[string]string{
		"use_oidc": "Log in with an OIDC token, which in GitHub Actions is requested.", "use_msi": "Use the machine's managed identity.",
		"use_cli": "Use the Azure CLI's login if nothing else is set. Default `true`.",
	} {
		attributes[name] = schema.BoolAttribute{Optional: true, MarkdownDescription: description}
	}
	return schema.SingleNestedAttribute{
		Optional: true, Attributes: attributes,
		MarkdownDescription: "How to reach Azure, for `azure_flux`. As in azurerm, each argument can be set as `ARM_` and its name in capitals.",
	}
}
