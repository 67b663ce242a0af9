package provider

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/list/schema"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

var _ list.ListResourceWithConfigure = (*managed)(nil)

func (r *managed) ListResourceConfigSchema(_ context.Context, _ list.ListResourceSchemaRequest, resp *list.ListResourceSchemaResponse) {
	resp.Schema = schema.Schema{MarkdownDescription: "Every `" + typePrefix + "_" + r.name + "` that has a record in the provider's cluster, whichever state holds it."}
}

// List answers terraform query.
func (r *managed) List(ctx context.Context, req list.ListRequest, stream *list.ListResultsStream) {
	reading, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var records []*lifecycle.Record
	l, err := r.session.connect(reading, noCluster)
	if err == nil {
		records, err = l.Store.List(reading)
	}
	if err != nil {
		var diags diag.Diagnostics
		report(&diags, "Cannot list the records", err)
		stream.Results = list.ListResultsStreamDiagnostics(diags)
		return
	}
	var results []list.ListResult
	for _, record := range records {
		if !r.owns(record.ID) || record.MovedTo != "" || (req.Limit > 0 && int64(len(results)) == req.Limit) {
			continue
		}
		result, state := req.NewListResult(reading), attributes{}
		if setResults(state, l, record); req.IncludeResource {
			if whole, err := r.stateOf(reading, l, record); err != nil {
				report(&result.Diagnostics, "Cannot read "+record.ID, err)
			} else {
				result.Resource.Raw = whole.object(r.objectType(reading))
			}
		}
		result.DisplayName = record.ID
		setIdentity(reading, result.Identity, state)
		results = append(results, result)
	}
	stream.Results = slices.Values(results)
}
