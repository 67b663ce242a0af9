package extension

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// sources is what the arguments point to, as it was when first read.
type sources struct {
	chart   *render.Chart
	overlay string
}

var _ driver.Sourced = (*Config)(nil)

func (c *Config) load(ctx context.Context) (_ *sources, err error) {
	if c.sources != nil {
		return c.sources, nil
	}
	s := &sources{}
	if c.Helm != nil {
		if s.chart, err = c.Helm.Load(ctx); err != nil {
			return nil, err
		}
	}
	if c.Kustomize != nil {
		if s.overlay, err = render.Kustomize(c.Kustomize.Path); err != nil {
			return nil, err
		}
	}
	c.sources = s
	return s, nil
}

// Pinned implements driver.Sourced.
func (c *Config) Pinned() bool { return c.Kustomize == nil && (c.Helm == nil || c.Helm.Pinned()) }

// SourceDigest implements driver.Sourced.
func (c *Config) SourceDigest(ctx context.Context) (string, error) {
	s, err := c.load(ctx)
	if err != nil {
		return "", err
	}
	var parts []string
	if s.chart != nil {
		parts = append(parts, fmt.Sprintf("chart %s %.16s", s.chart.Version, s.chart.Digest))
	}
	if c.Kustomize != nil {
		parts = append(parts, fmt.Sprintf("overlay %.8x", sha256.Sum256([]byte(s.overlay))))
	}
	return strings.Join(parts, ", "), nil
}
