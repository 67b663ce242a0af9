package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/sweep"
)

func sweepType() resourceType {
	return resourceType{
		name:        "sweep",
		description: "Creates nothing. On destroy, it deletes what its selectors match, in order, and waits until that is gone.",
		newConfig:   func() driver.Config { return &sweep.Config{} },
		attributes: map[string]schema.Attribute{
			"select": schema.DynamicAttribute{
				Required: true,
				MarkdownDescription: "A list of [selectors](../guides/prune.md#selectors). Each needs a `kind`, and for a namespaced kind a `namespace`, " +
					"which may be `\"*\"`. A change deletes nothing.",
			},
		},
	}
}
