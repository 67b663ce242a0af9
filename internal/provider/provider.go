// Package provider is the Terraform layer: schemas, planning and state. All else is the engine's.
package provider

import (
	"context"
	"os"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

const typePrefix = "kubelifecycle"

type lifecycleProvider struct{ version string }

// New returns the provider's factory.
func New(version string) func() provider.Provider {
	return func() provider.Provider { return &lifecycleProvider{version} }
}

func resourceTypes() []resourceType {
	return []resourceType{tenantType(), extensionType(), gitopsType(), registrationType(), nifiType(), sweepType()}
}

func (p *lifecycleProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName, resp.Version = typePrefix, p.version
}

func (p *lifecycleProvider) Schema(_ context.Context, _ provider.SchemaRequest, resp *provider.SchemaResponse) {
	attributes := connectionAttributes[schema.Attribute](true)
	attributes["record_namespace"] = schema.StringAttribute{
		Optional: true, Validators: dnsLabel,
		MarkdownDescription: "Namespace of the records, which must exist. Its UID identifies the cluster. Default `kube-system`.",
	}
	attributes["owner"] = schema.StringAttribute{
		Optional:            true,
		MarkdownDescription: "Names this Terraform state. A record with this owner is resumed even when state has lost it, so give each state its own.",
	}
	attributes["forget_when"] = schema.ListAttribute{
		Optional: true, ElementType: types.StringType,
		Validators: []validator.List{listvalidator.ValueStringsAre(stringvalidator.OneOf(forgetReplaced))},
		MarkdownDescription: "With `[\"replaced\"]`, a resource whose cluster has been replaced by another is planned as a fresh create. " +
			"`" + forgetVariable + "` takes `unreachable` too, for one run.",
	}
	attributes["prune_overrides"] = schema.DynamicAttribute{
		Optional: true,
		MarkdownDescription: "Fields that replace those of a resource's `prune`, by id: `{ \"tenant/acme\" = { mode = \"orphan\" } }`. " +
			"A destroy sees only the last applied `prune`, so this is how a stuck one gets a new policy.",
	}
	attributes["azure"], attributes["openstack"] = azureAttribute(), cloudAttribute()
	attributes["concurrency"] = schema.Int64Attribute{
		Optional: true, Validators: []validator.Int64{int64validator.Between(1, 128)},
		MarkdownDescription: "Most requests in flight to one cluster, for all resources together. Default `32`.",
	}
	attributes["read_only_plans"] = schema.BoolAttribute{
		Optional:            true,
		MarkdownDescription: "Set where plans run with a credential that cannot write. Rights are then checked only when applying, still before any change.",
	}
	resp.Schema = schema.Schema{Attributes: attributes, MarkdownDescription: "Creates and retires Kubernetes tenants, add-ons, GitOps installs and cluster registrations, with a `destroy` that can be trusted."}
}

func (p *lifecycleProvider) Configure(_ context.Context, req provider.ConfigureRequest, resp *provider.ConfigureResponse) {
	s, err := newSession(attributesOf(req.Config.Raw), os.Getenv, "terraform-provider-kubelifecycle/"+p.version)
	if err != nil {
		report(&resp.Diagnostics, "Invalid provider configuration", err)
		return
	}
	resp.ResourceData, resp.DataSourceData, resp.ListResourceData = s, s, s
}

func (p *lifecycleProvider) Resources(context.Context) []func() resource.Resource {
	var factories []func() resource.Resource
	for _, t := range resourceTypes() {
		factories = append(factories, func() resource.Resource { return &managed{resourceType: t} })
	}
	return factories
}

func (p *lifecycleProvider) ListResources(context.Context) []func() list.ListResource {
	var factories []func() list.ListResource
	for _, t := range resourceTypes() {
		factories = append(factories, func() list.ListResource { return &managed{resourceType: t} })
	}
	return factories
}

func (p *lifecycleProvider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{
		func() datasource.DataSource { return &teardownSource{} },
		func() datasource.DataSource { return &orphansSource{} },
	}
}
