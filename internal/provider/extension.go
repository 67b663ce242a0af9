package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/extension"
)

func extensionType() resourceType {
	helm := map[string]schema.Attribute{
		"chart":          requiredText("Name of a chart in `repository`. Without one: a directory, an archive, or an `http`, `https` or `oci` URL."),
		"repository":     optionalText("An `http`, `https` or `oci` URL."),
		"version":        optionalText("A version, which is downloaded only when something changes. Or a range, which each plan resolves anew. Default: the latest."),
		"release_name":   optionalText("`.Release.Name`, and the Helm release to take over. Default: `name`."),
		"values":         secretTexts("Values as YAML texts; later ones win."),
		"username":       optionalText("For the repository or registry. Without one, a registry's login is taken from Helm's or Docker's configuration."),
		"password_wo":    schema.StringAttribute{Optional: true, Sensitive: true, WriteOnly: true, MarkdownDescription: "Its password. Never stored in a plan or state."},
		"ca_certificate": optionalText("CA certificate of the repository or registry, in PEM."),
		"plain_http":     schema.BoolAttribute{Optional: true, MarkdownDescription: "Reach an `oci` registry without TLS."},
	}
	addWriteOnlyTexts(helm, "values_wo", "More values, for secrets. With these, all of the chart's templates show in `objects` only as digests.")
	paths := textList("Field paths, such as `spec.nodes` or `spec.template.spec.containers.0.image`.")
	paths.Optional, paths.Required = false, true

	return resourceType{
		name:        "extension",
		description: "An add-on, from manifests, a Helm chart or a kustomize overlay. The three add up.",
		newConfig:   func() driver.Config { return &extension.Config{} },
		movable:     movableRelease,
		attributes: withManifests("Objects as YAML or JSON text.", map[string]schema.Attribute{
			"namespace": schema.StringAttribute{
				Optional: true, Validators: dnsLabel, MarkdownDescription: "Namespace of the objects that name none, and of the chart. Default `default`.",
			},
			"create_namespace": flag(true, "Create `namespace` if it is missing, and then delete it on destroy. One that exists is only used, unless `adopt` is set."),
			"helm":             schema.SingleNestedAttribute{Optional: true, Attributes: helm, MarkdownDescription: "A chart to render. No Helm release is made."},
			"kustomize": schema.SingleNestedAttribute{
				Optional: true, MarkdownDescription: "An overlay to build.",
				Attributes: map[string]schema.Attribute{"path": requiredText("Its directory. All of its bases must be local.")},
			},
			"requires": textList("Names of the extensions that cannot be destroyed before this one."),
			"dependents": schema.DynamicAttribute{
				Optional: true,
				MarkdownDescription: "A list of [selectors](../guides/prune.md#selectors) for what its controller serves, beyond the instances of its CRDs: " +
					"`[{ finalizer = \"*.k8s.aws/*\" }]`.",
			},
			"ignore_fields": schema.ListNestedAttribute{
				Optional: true, MarkdownDescription: "Fields that are set when their object is created, and then left alone.",
				NestedObject: schema.NestedAttributeObject{Attributes: map[string]schema.Attribute{
					"kind": requiredText("Kind of the objects."), "namespace": optionalText("Their namespace, or a glob."),
					"name": optionalText("Their name, or a glob."), "paths": paths,
				}},
			},
			"accept_field_loss": flag(false, "Let the storage migration of a CRD drop fields from its instances."),
		}),
	}
}
