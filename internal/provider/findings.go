package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// finding is one element of a data source's list.
type finding struct {
	Group     string `tfsdk:"group"`
	Kind      string `tfsdk:"kind"`
	Namespace string `tfsdk:"namespace"`
	Name      string `tfsdk:"name"`
	UID       string `tfsdk:"uid"`
	Reason    string `tfsdk:"reason"`
}

func newFinding(ref lifecycle.Ref, uid, reason string) finding {
	return finding{ref.Group, ref.Kind, ref.Namespace, ref.Name, uid, reason}
}

func findingsAttribute(description string) schema.Attribute {
	text := func(description string) schema.Attribute {
		return schema.StringAttribute{Computed: true, MarkdownDescription: description}
	}
	return schema.ListNestedAttribute{
		Computed: true, MarkdownDescription: description,
		NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
			"group": text("API group; empty for the core group."), "kind": text("Kind."),
			"namespace": text("Namespace; empty if cluster-scoped."), "name": text("Name."),
			"uid": text("UID."), "reason": text("Why it is in this list."),
		}},
	}
}

func sourceClusterAttribute() schema.Attribute {
	return schema.SingleNestedAttribute{Optional: true, Attributes: connectionAttributes[schema.Attribute](false), MarkdownDescription: clusterDescription}
}
