package provider

import (
	"cmp"
	"context"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/orphans"
)

// orphansSource finds what earlier teardowns, by any tool, have left behind.
type orphansSource struct{ session *session }

var _ datasource.DataSourceWithConfigure = (*orphansSource)(nil)

func (d *orphansSource) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = typePrefix + "_orphans"
}

func (d *orphansSource) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	d.session, _ = req.ProviderData.(*session)
}

func (d *orphansSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "What earlier teardowns, by any tool, have left behind in a cluster. Reading it changes nothing.",
		Attributes: map[string]schema.Attribute{
			"cluster": sourceClusterAttribute(),
			"stuck_after": schema.StringAttribute{
				Optional: true, Validators: positiveDuration, MarkdownDescription: "How long an object may be terminating before it is listed. Default `5m`.",
			},
			"orphans":   findingsAttribute("The leftovers, each with its reason."),
			"unchecked": findingsAttribute("The kinds and APIs that could not be read, and may hold more."),
		},
	}
}

func (d *orphansSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	config := attributesOf(req.Config.Raw)
	stuckAfter, _ := time.ParseDuration(config.text("stuck_after")) // validated, or unset
	var found orphans.Report
	l, err := d.session.connect(ctx, config["cluster"])
	if err == nil {
		found, err = orphans.Find(ctx, l.cluster, cmp.Or(stuckAfter, 5*time.Minute))
	}
	if err != nil {
		report(&resp.Diagnostics, "Cannot look for orphans", err)
		return
	}
	for name, list := range map[string][]orphans.Finding{"orphans": found.Orphans, "unchecked": found.Unchecked} {
		findings := make([]finding, len(list))
		for i, f := range list {
			findings[i] = newFinding(f.Ref, f.UID, f.Reason)
		}
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(name), findings)...)
	}
	if len(found.Unchecked) > 0 {
		reasons := map[lifecycle.Ref]string{}
		for _, f := range found.Unchecked {
			reasons[f.Ref] = f.Reason
		}
		resp.Diagnostics.AddWarning("The list of orphans may be incomplete", lifecycle.Table(reasons))
	}
}
