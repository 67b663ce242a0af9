package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// teardownSource previews a destroy with the decision that the destroy itself would use.
type teardownSource struct{ session *session }

var _ datasource.DataSourceWithConfigure = (*teardownSource)(nil)

func (d *teardownSource) Metadata(_ context.Context, _ datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = typePrefix + "_teardown"
}

func (d *teardownSource) Configure(_ context.Context, req datasource.ConfigureRequest, _ *datasource.ConfigureResponse) {
	d.session, _ = req.ProviderData.(*session)
}

func (d *teardownSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "What destroying a resource would do now, under its last applied `prune` and any overrides. Reading it changes nothing.",
		Attributes: map[string]schema.Attribute{
			"id":       schema.StringAttribute{Required: true, MarkdownDescription: "Id of the resource, such as `tenant/acme`."},
			"cluster":  sourceClusterAttribute(),
			"deletes":  findingsAttribute("Objects that would be gone."),
			"keeps":    findingsAttribute("Related objects that would stay, among them bindings that only lose a subject."),
			"blockers": findingsAttribute("What would stop the teardown from starting."),
		},
	}
}

func (d *teardownSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	config := attributesOf(req.Config.Raw)
	lists, err := d.preview(ctx, config)
	if err != nil {
		report(&resp.Diagnostics, "Cannot preview the teardown of "+config.text("id"), err)
		return
	}
	for name, findings := range lists {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(name), findings)...)
	}
}

func (d *teardownSource) preview(ctx context.Context, config attributes) (map[string][]finding, error) {
	id := config.text("id")
	if err := lifecycle.CheckID(id); err != nil {
		return nil, fmt.Errorf("id: %w", err)
	}
	l, err := d.session.connect(ctx, config["cluster"])
	if errors.Is(err, errUnknownConnection) {
		return nil, fmt.Errorf("%w. Give the data source a depends_on on the resource", err)
	}
	if err != nil {
		return nil, err
	}
	record, err := l.Open(ctx, id)
	if errors.Is(err, lifecycle.ErrNoRecord) {
		return nil, fmt.Errorf("namespace %s has no record of it. If this run creates it, give the data source a depends_on on the resource", l.Store.Location())
	}
	if err != nil {
		return nil, err
	}
	target, err := l.recordedResource(ctx, record)
	if err != nil {
		return nil, err
	}
	decision, err := l.PreviewDestroy(ctx, target, record)
	lists := map[string][]finding{"deletes": {}, "keeps": {}, "blockers": {}}
	for _, v := range decision.Verdicts {
		list := "keeps"
		if v.Action == lifecycle.Delete {
			list = "deletes"
		}
		lists[list] = append(lists[list], newFinding(v.Ref, v.UID, v.Reason))
	}
	for _, blocker := range decision.Blockers {
		lists["blockers"] = append(lists["blockers"], newFinding(blocker.Ref, blocker.UID, blocker.Reason))
	}
	if target.Protected {
		lists["blockers"] = append(lists["blockers"], finding{Kind: "Resource", Name: id, Reason: "deletion_protection is on"})
	}
	return lists, err
}
