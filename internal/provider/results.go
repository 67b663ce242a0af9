package provider

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
)

// fillResults sets the computed attributes of a driver.Reporter. A plan's known values stand. What
// the driver cannot tell stays unknown in a plan, and is null in state.
func (t resourceType) fillResults(ctx context.Context, env driver.Env, config driver.Config, values attributes) error {
	reporter, ok := config.(driver.Reporter)
	if !ok {
		return nil
	}
	results, err := reporter.Results(ctx, env)
	value := func(text string) tftypes.Value {
		switch {
		case text != "":
			return tftypes.NewValue(tftypes.String, text)
		case env.Planning:
			return tftypes.NewValue(tftypes.String, tftypes.UnknownValue)
		default:
			return tftypes.NewValue(tftypes.String, nil)
		}
	}
	elements := map[string]attributes{}
	for path, text := range results {
		if name, key, inMap := strings.Cut(path, "."); inMap {
			if elements[name] == nil {
				elements[name] = attributes{}
			}
			elements[name][key] = value(text)
		} else if !values[name].IsKnown() || values[name].IsNull() {
			values[name] = value(text)
		}
	}
	for name, inner := range elements {
		values[name] = inner.object(values[name].Type())
	}
	for name, unsettled := range values {
		if !env.Planning && !unsettled.IsFullyKnown() && t.schema().Attributes[name].IsComputed() {
			values[name] = tftypes.NewValue(unsettled.Type(), nil)
		}
	}
	return err
}
