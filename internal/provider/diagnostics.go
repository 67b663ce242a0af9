package provider

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// report adds an error, if there is one. The summary is for errors that bring none of their own.
func report(diags *diag.Diagnostics, summary string, err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && strings.Contains(err.Error(), "\n") {
		for _, inner := range joined.Unwrap() {
			report(diags, summary, inner)
		}
		return
	}
	if failure, ok := errors.AsType[*lifecycle.Failure](err); ok {
		diags.AddError(failure.Summary, failure.Detail)
	} else if problem, ok := errors.AsType[driver.Problem](err); ok {
		root := strings.FieldsFunc(problem.Attribute, func(r rune) bool { return r == '.' || r == '[' })[0]
		diags.AddAttributeError(path.Root(root), "Invalid "+root, problem.Error())
	} else if err != nil {
		diags.AddError(summary, err.Error())
	}
}

func warn(diags *diag.Diagnostics, warnings ...lifecycle.Warning) {
	for _, warning := range warnings {
		diags.AddWarning(warning.Summary, warning.Detail)
	}
}

// asWarning is for an error that must not stop the run.
func asWarning(summary string, err error) lifecycle.Warning {
	if failure, ok := errors.AsType[*lifecycle.Failure](err); ok {
		return lifecycle.Warning{Summary: failure.Summary, Detail: failure.Detail}
	}
	return lifecycle.Warning{Summary: summary, Detail: err.Error()}
}

// textRule validates a string attribute.
type textRule struct {
	expected string
	valid    func(string) bool
}

var (
	dnsLabel = []validator.String{textRule{
		"at most 63 lower-case letters, digits and hyphens, with a letter or digit at each end",
		func(text string) bool { return len(validation.IsDNS1123Label(text)) == 0 },
	}}
	positiveDuration = []validator.String{textRule{
		`a duration such as "90s" or "10m"`,
		func(text string) bool {
			duration, err := time.ParseDuration(text)
			return err == nil && duration > 0
		},
	}}
)

func (r textRule) Description(context.Context) string         { return r.expected }
func (r textRule) MarkdownDescription(context.Context) string { return r.expected }

func (r textRule) ValidateString(_ context.Context, req validator.StringRequest, resp *validator.StringResponse) {
	if value := req.ConfigValue; !value.IsNull() && !value.IsUnknown() && !r.valid(value.ValueString()) {
		resp.Diagnostics.AddAttributeError(req.Path, "Invalid "+req.Path.String(), fmt.Sprintf("%s must be %s, not %s.", req.Path, r.expected, value))
	}
}

// oneOf lists allowed values in a description.
func oneOf(values []string) string { return "`" + strings.Join(values, "`, `") + "`" }
