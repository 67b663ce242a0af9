package acceptance

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/provider"
)

// direct drives one resource through the plugin protocol as Terraform would, but in this process:
// thousands of runs of the CLI would take hours. Configurations are JSON.
type direct struct {
	provider, resourceType string
	state                  *tfprotov6.DynamicValue // nil if there is none
	tainted                bool
}

var nullValue = &tfprotov6.DynamicValue{JSON: []byte("null")}

func errorIn(diagnostics []*tfprotov6.Diagnostic, err error) error {
	for _, d := range diagnostics {
		if d.Severity == tfprotov6.DiagnosticSeverityError {
			err = errors.Join(err, fmt.Errorf("%s\n%s", d.Summary, d.Detail))
		}
	}
	return err
}

func orNil(value *tfprotov6.DynamicValue) *tfprotov6.DynamicValue {
	if null, err := value.IsNull(); null || err != nil {
		return nil
	}
	return value
}

// start gives a new provider, as each phase of a run has.
func (d *direct) start(ctx context.Context) (tfprotov6.ProviderServer, error) {
	server := providerserver.NewProtocol6(provider.New("test")())()
	if _, err := server.GetProviderSchema(ctx, &tfprotov6.GetProviderSchemaRequest{}); err != nil {
		return nil, err
	}
	configured, err := server.ConfigureProvider(ctx, &tfprotov6.ConfigureProviderRequest{Config: &tfprotov6.DynamicValue{JSON: []byte(d.provider)}})
	return server, errorIn(configured.Diagnostics, err)
}

// run refreshes, plans and applies; "null" destroys. It reports whether the plan had a change.
// Once the context has ended, the state takes nothing more, as after a kill.
func (d *direct) run(ctx context.Context, config string) (changes bool, err error) {
	server, err := d.start(ctx)
	if err != nil {
		return false, err
	}
	if d.state != nil {
		read, err := server.ReadResource(ctx, &tfprotov6.ReadResourceRequest{TypeName: d.resourceType, CurrentState: d.state})
		if err = cmp.Or(errorIn(read.Diagnostics, err), ctx.Err()); err != nil {
			return false, err
		}
		d.state = orNil(read.NewState)
	}
	if d.tainted && d.state != nil && config != "null" {
		if _, err := d.run(ctx, "null"); err != nil {
			return true, err
		}
		return d.run(ctx, config)
	}
	if d.state == nil && config == "null" {
		return false, nil
	}
	prior, configured := cmp.Or(d.state, nullValue), &tfprotov6.DynamicValue{JSON: []byte(config)}
	plan, err := server.PlanResourceChange(ctx, &tfprotov6.PlanResourceChangeRequest{TypeName: d.resourceType, PriorState: prior, ProposedNewState: configured, Config: configured})
	if err = errorIn(plan.Diagnostics, err); err != nil || d.equal(ctx, server, prior, plan.PlannedState) {
		return false, err
	}
	applied, err := server.ApplyResourceChange(ctx, &tfprotov6.ApplyResourceChangeRequest{TypeName: d.resourceType, PriorState: prior, PlannedState: plan.PlannedState, Config: configured})
	if err = errorIn(applied.Diagnostics, err); ctx.Err() != nil {
		return true, errors.Join(ctx.Err(), err)
	}
	d.state, d.tainted = orNil(applied.NewState), err != nil && (d.state == nil || d.tainted)
	return true, err
}

func (d *direct) equal(ctx context.Context, server tfprotov6.ProviderServer, a, b *tfprotov6.DynamicValue) bool {
	schemas, _ := server.GetProviderSchema(ctx, &tfprotov6.GetProviderSchemaRequest{}) // start has had them
	first, firstErr := a.Unmarshal(schemas.ResourceSchemas[d.resourceType].ValueType())
	second, secondErr := b.Unmarshal(schemas.ResourceSchemas[d.resourceType].ValueType())
	return firstErr == nil && secondErr == nil && first.Equal(second)
}

// jsonText writes any text as a JSON string.
func jsonText(documents ...string) string {
	quoted, _ := json.Marshal(joinAll(documents...))
	return string(quoted)
}

// dynamicTexts writes an object of strings as the value of a dynamic attribute.
func dynamicTexts(pairs ...string) (valueType, value string) {
	var types, values []string
	for pair := range slices.Chunk(pairs, 2) {
		types, values = append(types, fmt.Sprintf(`%q:"string"`, pair[0])), append(values, fmt.Sprintf("%q:%q", pair[0], pair[1]))
	}
	return `["object",{` + strings.Join(types, ",") + "}]", "{" + strings.Join(values, ",") + "}"
}

func pruneJSON(pairs ...string) string {
	valueType, value := dynamicTexts(pairs...)
	return fmt.Sprintf(`"prune":{"type":%s,"value":%s}`, valueType, value)
}
