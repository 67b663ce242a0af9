// Package extension is the driver of kubelifecycle_extension: any add-on, from text, a chart or an overlay.
package extension

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// Config is an extension's arguments.
type Config struct {
	driver.Manifests
	Name            string          `json:"name"`
	Namespace       string          `json:"namespace"`
	CreateNamespace bool            `json:"create_namespace"`
	Helm            *Helm           `json:"helm"`
	Kustomize       *Kustomize      `json:"kustomize"`
	Requires        []string        `json:"requires"`
	Dependents      json.RawMessage `json:"dependents"`
	IgnoreFields    []IgnoreRule    `json:"ignore_fields"`
	AcceptFieldLoss bool            `json:"accept_field_loss"`

	sources *sources
}

// Helm is a chart and its values.
type Helm struct {
	render.ChartSource
	ReleaseName     string   `json:"release_name"`
	Values          []string `json:"values"`
	ValuesWO        []string `json:"values_wo"`
	ValuesWOVersion int64    `json:"values_wo_version"`
}

// Kustomize is an overlay.
type Kustomize struct {
	Path string `json:"path"`
}

// IgnoreRule names fields that are set once, and then left alone.
type IgnoreRule struct {
	Kind      string   `json:"kind"`
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Paths     []string `json:"paths"`
}

const idPrefix = "extension/"

// ID implements driver.Config.
func (c *Config) ID() string { return idPrefix + c.Name }

// Renders reports whether its chart is rendered as that Helm release, which it would then take over.
func (c *Config) Renders(namespace, release string) bool {
	return c.Helm != nil && c.namespace() == namespace && cmp.Or(c.Helm.ReleaseName, c.Name) == release
}

func (c *Config) namespace() string { return cmp.Or(c.Namespace, "default") }

// Driver implements driver.Config.
func (c *Config) Driver(driver.Env) (lifecycle.Driver, error) {
	d := lifecycle.Driver{Requirable: true}
	for _, name := range c.Requires {
		d.Requires = append(d.Requires, idPrefix+name)
	}
	var err error
	d.Dependents, err = c.dependents()
	return d, err
}

func (c *Config) dependents() ([]lifecycle.Selector, error) {
	if c.Dependents == nil {
		return nil, nil
	}
	selectors, err := lifecycle.ParseSelectors("dependents", c.Dependents)
	for i, selector := range selectors {
		// Under cascade, anything broader would empty the cluster.
		if strings.Trim(selector.Kind+selector.Finalizer, "*") == "" && (selector.Group == nil || *selector.Group == "*") && len(selector.Labels) == 0 {
			return nil, fmt.Errorf("dependents[%d] needs a kind, a group, labels or a finalizer", i)
		}
	}
	return selectors, err
}

// Validate implements driver.Config.
func (c *Config) Validate() driver.Problems {
	var p driver.Problems
	p.CheckNames("requires", c.Requires, validation.IsDNS1123Label)
	if c.Name != "" && slices.Contains(c.Requires, c.Name) {
		p.Addf("requires", "an extension cannot require itself")
	}
	if _, err := c.dependents(); err != nil {
		p.Addf("dependents", "%v", err)
	}
	for i, rule := range c.IgnoreFields {
		for j, path := range rule.Paths {
			at := fmt.Sprintf("ignore_fields[%d].paths[%d]", i, j)
			if _, err := lifecycle.SplitPath(path); err != nil {
				p.Addf(at, "%v", err)
			} else if !isIgnorable(path) {
				p.Addf(at, "%q identifies the object, or holds its marks", path)
			}
		}
	}
	if c.Helm != nil {
		c.Helm.validate(&p)
	}
	return p
}

func isIgnorable(path string) bool {
	if strings.HasPrefix(path, "metadata") {
		return (strings.HasPrefix(path, "metadata.labels.") || strings.HasPrefix(path, "metadata.annotations.")) && !strings.Contains(path, "kubelifecycle")
	}
	return path != "kind" && path != "apiVersion"
}

func (h *Helm) validate(p *driver.Problems) {
	for attribute, text := range map[string]string{"helm.repository": h.Repository, "helm.chart": h.Chart} {
		if text == "" || (attribute == "helm.chart" && !strings.Contains(text, "://")) {
			continue
		}
		address, err := url.Parse(text)
		switch {
		case err != nil || address.Host == "" || !slices.Contains([]string{"http", "https", "oci"}, address.Scheme):
			p.Addf(attribute, "must be an http, https or oci URL")
		case address.User != nil:
			p.Addf(attribute, "must not hold credentials, which every plan would show; use username and password_wo")
		}
	}
	if h.ReleaseName != "" {
		p.Check("helm.release_name", h.ReleaseName, validation.IsDNS1123Subdomain)
	}
}
