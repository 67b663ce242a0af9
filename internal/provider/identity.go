package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/identityschema"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
)

var _ resource.ResourceWithIdentity = (*managed)(nil)

func (r *managed) IdentitySchema(_ context.Context, _ resource.IdentitySchemaRequest, resp *resource.IdentitySchemaResponse) {
	resp.IdentitySchema = identityschema.Schema{Attributes: map[string]identityschema.Attribute{
		"id":         identityschema.StringAttribute{RequiredForImport: true, Description: "`" + r.idForm() + "`."},
		"cluster_id": identityschema.StringAttribute{OptionalForImport: true, Description: "If given, the import is refused from any other cluster."},
	}}
}

// setIdentity must precede every return, even with an error or with the resource gone: a CLI that
// stores no identity sends none, and the framework then fails a call that has not set one.
func setIdentity(ctx context.Context, identity *tfsdk.ResourceIdentity, state attributes) {
	values := attributes{}
	values.setText("id", state.text("id"))
	values.setText("cluster_id", state.text("cluster_id"))
	identity.Raw = values.object(identity.Schema.Type().TerraformType(ctx))
}
