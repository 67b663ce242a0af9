package driver

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
)

// Problem is a fault in one argument.
type Problem struct {
	// Attribute is a path such as members[0].role.
	Attribute string
	Message   string
}

func (p Problem) Error() string { return p.Attribute + ": " + p.Message }

// Problems collects faults, so that one run reports them all.
type Problems []Problem

// Addf adds a problem.
func (p *Problems) Addf(attribute, format string, args ...any) {
	*p = append(*p, Problem{attribute, fmt.Sprintf(format, args...)})
}

// Check adds a problem if one of apimachinery's validators has complaints about the value.
func (p *Problems) Check(attribute, value string, validate func(string) []string) {
	if complaints := validate(value); len(complaints) > 0 {
		p.Addf(attribute, "%q is not valid: %s", value, strings.Join(complaints, "; "))
	}
}

// CheckOneOf adds a problem if a value is set and is not allowed.
func (p *Problems) CheckOneOf(attribute, value string, allowed []string) {
	if value != "" && !slices.Contains(allowed, value) {
		p.Addf(attribute, "must be one of %q, not %q", allowed, value)
	}
}

// CheckNames checks a list of names, which must also differ.
func (p *Problems) CheckNames(attribute string, names []string, validate func(string) []string) {
	for i, name := range names {
		at := fmt.Sprintf("%s[%d]", attribute, i)
		if p.Check(at, name, validate); slices.Index(names, name) < i {
			p.Addf(at, "%q is listed twice", name)
		}
	}
}

// CheckLabels checks a map of Kubernetes labels.
func (p *Problems) CheckLabels(attribute string, labels map[string]string) {
	p.CheckKeys(attribute, labels)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		p.Check(fmt.Sprintf("%s[%q]", attribute, key), labels[key], validation.IsValidLabelValue)
	}
}

// CheckKeys checks the keys of labels or annotations.
func (p *Problems) CheckKeys(attribute string, values map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		at := fmt.Sprintf("%s[%q]", attribute, key)
		if p.Check(at, key, validation.IsQualifiedName); kube.IsMark(key) {
			p.Addf(at, "this key is the provider's own")
		}
	}
}

// CheckURL checks a URL, which must hold no credentials.
func (p *Problems) CheckURL(at, text string, schemes ...string) {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || !slices.Contains(schemes, address.Scheme) {
		p.Addf(at, "must be a URL that starts with %s://", strings.Join(schemes, ":// or "))
		return
	}
	if _, hasPassword := address.User.Password(); hasPassword || (address.User != nil && address.Scheme != "ssh") {
		p.Addf(at, "must not hold credentials, which every plan would show")
	}
}
