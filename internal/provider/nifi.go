package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/nifi"
)

func nifiType() resourceType {
	return resourceType{
		name:        "nifi_nodes",
		description: "Some of the nodes of a NiFiKop NifiCluster, each removed only when that is safe, and until it is gone.",
		newConfig:   func() driver.Config { return &nifi.Config{} },
		replacedBy:  []string{"nifi_cluster", "namespace"},
		attributes: map[string]schema.Attribute{
			"nifi_cluster": requiredText("Name of the NifiCluster. A change replaces the resource."),
			"namespace":    schema.StringAttribute{Required: true, Validators: dnsLabel, MarkdownDescription: "Its namespace. A change replaces the resource."},
			"nodes": schema.MapNestedAttribute{
				Required: true, MarkdownDescription: "The nodes by id. One that leaves the map is offloaded and removed.",
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"node_config_group": optionalText("One of the cluster's `nodeConfigGroups`."),
					"node_config":       optionalText("Its `nodeConfig`, as JSON."),
					"read_only_config":  optionalText("Its `readOnlyConfig`, as JSON. A plan shows it, so refer to Secrets for passwords."),
					"labels":            textMap("Labels of its pod."),
				}},
			},
		},
	}
}
