package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// common holds the arguments that every resource has.
type common struct {
	Adopt              bool              `json:"adopt"`
	Wait               bool              `json:"wait"`
	DeletionProtection bool              `json:"deletion_protection"`
	Timeouts           map[string]string `json:"timeouts"`
	Prune              json.RawMessage   `json:"prune"`
}

// arguments is one resource's arguments, decoded.
type arguments struct {
	common
	config driver.Config
	policy lifecycle.Policy
}

// parse decodes a configuration, plan or state. Unknown arguments are left unset.
func (t resourceType) parse(values attributes) (arguments, error) {
	raw, args := values.without(computedAttributes...).known().json(), arguments{config: t.newConfig()}
	if err := cmp.Or(json.Unmarshal(raw, &args.common), json.Unmarshal(raw, args.config)); err != nil {
		return args, err
	}
	set, err := lifecycle.ParsePolicy("prune", args.Prune)
	args.policy = lifecycle.DefaultPolicy().With(set)
	return args, err
}

// parseValid is parse for arguments that are about to be used. Values that were unknown when
// Terraform validated the configuration are checked only now.
func (t resourceType) parseValid(values attributes) (arguments, error) {
	args, err := t.parse(values)
	errs := []error{err}
	for _, problem := range args.config.Validate() {
		errs = append(errs, problem)
	}
	return args, errors.Join(errs...)
}

func (a arguments) deadline(ctx context.Context, operation string) (context.Context, context.CancelFunc) {
	timeout, _ := time.ParseDuration(a.Timeouts[operation]) // validated, or unset
	return context.WithTimeout(ctx, cmp.Or(timeout, 10*time.Minute))
}

// resource returns the arguments in the engine's terms, but for the desired objects.
func (l *link) resource(ctx context.Context, env driver.Env, args arguments, claim string) (lifecycle.Resource, error) {
	resource := lifecycle.Resource{
		ID: args.config.ID(), Claim: claim, Recorded: args.policy,
		Protected: args.DeletionProtection, Adopt: args.Adopt, Wait: args.Wait,
	}
	var err error
	if resource.Policy, err = l.session.policy(resource.ID, args.policy); err != nil {
		return resource, err
	}
	if err := l.addSites(ctx, env, args.config); err != nil {
		return resource, err
	}
	resource.Driver, err = args.config.Driver(env)
	return resource, err
}

// recordedResource is resource for a record whose state is not at hand.
func (l *link) recordedResource(ctx context.Context, record *lifecycle.Record) (lifecycle.Resource, error) {
	for _, t := range resourceTypes() {
		if t.owns(record.ID) {
			_, args, err := t.recordedArguments(ctx, record)
			if err != nil {
				return lifecycle.Resource{}, err
			}
			return l.resource(ctx, l.env(args, record, true), args, record.Claim)
		}
	}
	return lifecycle.Resource{}, fmt.Errorf("%s is of a type that this release does not have", record.ID)
}

// recordedArguments reads a record's payload, and conceals it once more. A connection that somebody
// has written into a record would otherwise run their program here.
func (t resourceType) recordedArguments(ctx context.Context, record *lifecycle.Record) (values attributes, args arguments, err error) {
	if values, err = fromJSON(record.Payload, t.objectType(ctx)); err == nil {
		values, err = fromJSON(t.payload(values, record.Digest), t.objectType(ctx))
	}
	if err == nil {
		args, err = t.parse(values)
	}
	if err != nil {
		return nil, args, fmt.Errorf("the arguments in the record of %s: %w", record.ID, err)
	}
	return values, args, nil
}

func (t resourceType) owns(id string) bool { return strings.HasPrefix(id, t.name+"/") }

// withWriteOnly returns a plan with the write-only values, which only the configuration has.
func (t resourceType) withWriteOnly(plan, config attributes) attributes {
	return mergeWriteOnly(t.schema().Attributes, plan, config)
}

func mergeWriteOnly(declared map[string]schema.Attribute, plan, config attributes) attributes {
	merged := plan.without()
	for name, attribute := range declared {
		own, configured := attributesOf(plan[name]), attributesOf(config[name])
		switch nested := attribute.(type) {
		case schema.SingleNestedAttribute:
			if own != nil {
				merged[name] = mergeWriteOnly(nested.Attributes, own, configured).object(plan[name].Type())
			}
		case schema.MapNestedAttribute:
			for key, element := range own {
				if attributesOf(element) != nil {
					own[key] = mergeWriteOnly(nested.NestedObject.Attributes, attributesOf(element), attributesOf(configured[key])).object(element.Type())
					merged[name] = own.object(plan[name].Type())
				}
			}
		default:
			if attribute.IsWriteOnly() {
				merged[name] = config[name]
			}
		}
	}
	return merged
}

// payload returns the arguments as a record stores them: no connection, and no sensitive text.
func (t resourceType) payload(values attributes, digest func([]byte) string) json.RawMessage {
	return conceal(t.schema().Attributes, values.without(computedAttributes...).without("cluster"), digest).json()
}

func conceal(declared map[string]schema.Attribute, values attributes, digest func([]byte) string) attributes {
	for name, value := range values {
		if declared[name].IsSensitive() {
			values[name], _ = tftypes.Transform(value, func(_ *tftypes.AttributePath, inner tftypes.Value) (tftypes.Value, error) {
				if text := (attributes{"": inner}).text(""); text != "" && !strings.HasPrefix(text, driver.DigestPrefix) {
					return tftypes.NewValue(tftypes.String, driver.DigestPrefix+digest([]byte(text))), nil
				}
				return inner, nil
			})
		} else if nested, ok := declared[name].(schema.SingleNestedAttribute); ok && attributesOf(value) != nil {
			values[name] = conceal(nested.Attributes, attributesOf(value), digest).object(value.Type())
		}
	}
	return values
}
