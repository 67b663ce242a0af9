package extension

import (
	"context"
	"fmt"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// builder renders one extension.
type builder struct {
	*Config
	env driver.Env
	set *driver.Set
	// ignoring has, for each rule of ignore_fields, whether it matched.
	ignoring []bool
}

// Render implements driver.Config.
func (c *Config) Render(ctx context.Context, env driver.Env) (driver.Rendering, error) {
	s, err := c.load(ctx)
	if err != nil {
		return driver.Rendering{}, err
	}
	var reader render.Reader
	if err := c.Read(&reader); err != nil {
		return driver.Rendering{}, err
	}
	if err := reader.Read("kustomize as built", s.overlay, false); err != nil {
		return driver.Rendering{}, err
	}
	b := &builder{Config: c, env: env, set: driver.NewSet(env), ignoring: make([]bool, len(c.IgnoreFields))}
	b.set.Learn(reader.Objects)
	objects, namespaces, err := b.unwrapVela(ctx, reader.Objects)
	if err != nil {
		return driver.Rendering{}, err
	}
	var chart *release
	if b.set.Learn(objects); s.chart != nil {
		if chart, err = b.renderChart(ctx, s.chart, &reader); err != nil {
			return driver.Rendering{}, err
		}
		objects = append(objects, chart.objects...)
	}
	if len(objects) == 0 && chart == nil {
		// An empty download would otherwise prune the whole add-on.
		return driver.Rendering{}, fmt.Errorf("%s has no objects: give it manifests, helm or kustomize, and check that no file is empty", c.ID())
	}
	for _, object := range objects {
		if err := b.add(ctx, object); err != nil {
			return driver.Rendering{}, err
		}
	}
	if chart != nil {
		if err := chart.finish(ctx); err != nil {
			return driver.Rendering{}, err
		}
	}
	err = b.addNamespaces(append(namespaces, c.namespace()))
	b.warnOfIdleRules()
	return b.set.Rendering, err
}

func (b *builder) add(ctx context.Context, object render.Object) error {
	if err := b.set.Place(ctx, object, b.namespace()); err != nil {
		return err
	}
	for i, rule := range b.IgnoreFields {
		selector := lifecycle.Selector{Kind: rule.Kind, Namespace: rule.Namespace, Name: rule.Name}
		if selector.Matches(&lifecycle.Object{Ref: kube.RefTo(object.Unstructured)}) {
			b.ignoring[i] = true
			kube.Ignore(object.Unstructured, rule.Paths)
		}
	}
	if err := b.set.Add(object); err != nil {
		return err
	}
	b.set.Desired[len(b.set.Desired)-1].AcceptsLoss = b.AcceptFieldLoss
	return nil
}

func (b *builder) addNamespaces(names []string) error {
	for _, name := range names {
		if b.CreateNamespace {
			if err := b.set.AddOptionalNamespace("create_namespace", name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *builder) warnOfIdleRules() {
	for i, matched := range b.ignoring {
		if !matched {
			b.set.Warn(fmt.Sprintf("ignore_fields[%d] of %s matches none of its objects", i, b.ID()), "Check its kind, namespace and name.")
		}
	}
}
