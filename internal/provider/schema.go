package provider

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/tenant"
)

// resourceType is all that one type of resource adds to the generic one.
type resourceType struct {
	name        string
	description string
	attributes  map[string]schema.Attribute
	newConfig   func() driver.Config
	// replacedBy names the arguments that cannot change in place.
	replacedBy []string
	// replacedByPresence names those that can, but can be neither added nor removed.
	replacedByPresence []string
	// movable is nil unless a moved block may lead to this type from another provider's.
	movable *movable
	// namespacedID is set if the namespace is part of the id.
	namespacedID bool
	// settleResults sets, in a plan, those of a driver.Reporter's results that need no cluster. It is optional.
	settleResults func(plan attributes)
	// fillDefaults sets, in a plan, the defaults that depend on other arguments. It is optional.
	fillDefaults func(config, plan attributes)
}

// computedAttributes are the engine's results, as opposed to arguments.
var computedAttributes = []string{"id", "cluster_id", "record_namespace", "claim", "objects", sourceDigest, agentValues, secretName, tenant.IDsResult}

// sourceDigest is an attribute of the types that are driver.Sourced, and its key in their records' memory.
const sourceDigest = "source_digest"

func (t resourceType) idForm() string {
	if t.namespacedID {
		return t.name + "/<namespace>/<name>"
	}
	return t.name + "/<name>"
}

// schemas holds each type's by name, since a plan consults it many times for each resource.
var schemas sync.Map

func (t resourceType) schema() schema.Schema {
	cached, ok := schemas.Load(t.name)
	if !ok {
		cached, _ = schemas.LoadOrStore(t.name, t.buildSchema())
	}
	built, _ := cached.(schema.Schema)
	return built
}

func (t resourceType) buildSchema() schema.Schema {
	timeout := func(verb string) schema.Attribute {
		return schema.StringAttribute{Optional: true, Validators: positiveDuration, MarkdownDescription: "How long " + verb + " may take. Default `10m`."}
	}
	all := map[string]schema.Attribute{
		"name": schema.StringAttribute{
			Required: true, Validators: dnsLabel,
			MarkdownDescription: "Unique among the resources of this type in the cluster. It changes in place.",
		},
		"cluster": schema.SingleNestedAttribute{
			Optional: true, Attributes: connectionAttributes[schema.Attribute](false),
			MarkdownDescription: clusterDescription + " A destroy uses the values in state, so prefer `exec` to a token that expires.",
		},
		"adopt":               flag(false, "Take over objects that exist already. Otherwise they are refused by name."),
		"wait":                flag(true, "Wait until the objects are ready."),
		"deletion_protection": flag(false, "Refuse to destroy or replace the resource, and refuse updates that delete a namespace or CRD."),
		"timeouts": schema.SingleNestedAttribute{
			Optional: true, MarkdownDescription: "Time limits.",
			Attributes: map[string]schema.Attribute{"create": timeout("a create"), "update": timeout("an update"), "delete": timeout("a destroy")},
		},
		// Terraform silently drops a misspelled key of a typed object. Here that would be data lost.
		"prune": schema.DynamicAttribute{
			Optional: true,
			MarkdownDescription: "What a destroy or an update removes: an object with any of `mode`, `adopted`, `keep`, `refuse_if`, " +
				"`remove_finalizers`, `finalizer_grace`, `skip_hooks` and `lost_member`. See [prune semantics](../guides/prune.md).",
		},
		"id":               computed("`" + t.idForm() + "`: the key of overrides, and the import id."),
		"cluster_id":       computed("UID of the record namespace. No other cluster is ever touched for this resource."),
		"record_namespace": computed("Namespace that holds the record."),
		"claim":            computed("Ties this state to the record. A destroy from a state with an older claim deletes nothing."),
		"objects": schema.MapAttribute{
			Computed: true, ElementType: types.StringType,
			MarkdownDescription: "The applied objects by `Kind.group/namespace/name`: small ones as JSON, large ones and secrets as a digest. " +
				"A plan shows here what changes or has drifted.",
		},
	}
	if _, sourced := t.newConfig().(driver.Sourced); sourced {
		all[sourceDigest] = computed("Identifies the files and downloads that the objects come from. An apply is refused if this has changed since its plan.")
	}
	maps.Copy(all, t.attributes)
	return schema.Schema{MarkdownDescription: t.description, Attributes: all}
}

func (r *managed) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = r.schema()
}

func flag(byDefault bool, description string) schema.Attribute {
	return schema.BoolAttribute{
		Optional: true, Computed: true, Default: booldefault.StaticBool(byDefault),
		MarkdownDescription: fmt.Sprintf("%s Default `%t`.", description, byDefault),
	}
}

func computed(description string) schema.Attribute {
	return schema.StringAttribute{Computed: true, MarkdownDescription: description}
}

func optionalText(description string) schema.Attribute {
	return schema.StringAttribute{Optional: true, MarkdownDescription: description}
}

func requiredText(description string) schema.Attribute {
	return schema.StringAttribute{Required: true, MarkdownDescription: description}
}

func textList(description string) schema.ListAttribute {
	return schema.ListAttribute{
		Optional: true, ElementType: types.StringType, MarkdownDescription: description,
		Validators: []validator.List{listvalidator.NoNullValues()},
	}
}

func textMap(description string) schema.Attribute {
	return schema.MapAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: description}
}

// secretTexts is a list of documents that may hold secrets. Hiding it also spares Terraform from
// rendering the difference between two long texts, which takes quadratic time.
func secretTexts(description string) schema.ListAttribute {
	attribute := textList(description + " A plan hides this text, and shows the changes in `objects`.")
	attribute.Sensitive = true
	return attribute
}

// addWriteOnlyTexts adds a write-only list and the version that says when it has changed.
func addWriteOnlyTexts(attributes map[string]schema.Attribute, name, description string) {
	attribute := textList(description + " Never stored in a plan or state. Needs `" + name + "_version`.")
	attribute.Sensitive, attribute.WriteOnly = true, true
	attribute.Validators = append(attribute.Validators, listvalidator.AlsoRequires(path.MatchRelative().AtParent().AtName(name+"_version")))
	attributes[name] = attribute
	attributes[name+"_version"] = schema.Int64Attribute{Optional: true, MarkdownDescription: "Change this to apply a changed `" + name + "`."}
}

// withManifests adds the arguments of driver.Manifests.
func withManifests(description string, attributes map[string]schema.Attribute) map[string]schema.Attribute {
	attributes["manifests"] = secretTexts(description)
	addWriteOnlyTexts(attributes, "manifests_wo", "More manifests, for secrets.")
	return attributes
}
