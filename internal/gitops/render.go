package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// handedOverMemory is set once a self-managed engine has been installed.
const handedOverMemory = "gitops.handed-over"

// builder renders one install.
type builder struct {
	*Config
	env driver.Env
	set *driver.Set
	// versions has the storage version of each kind that the manifests define.
	versions map[lifecycle.GroupKind]string
}

// Render implements driver.Config.
func (c *Config) Render(ctx context.Context, env driver.Env) (driver.Rendering, error) {
	b := &builder{Config: c, env: env, set: driver.NewSet(env), versions: map[lifecycle.GroupKind]string{}}
	addEngine, addSync := b.addEngine, b.addFluxSync
	switch c.Engine {
	case azureFlux:
		addEngine, addSync = b.addExtension, b.addConfiguration
	case argoCD:
		addSync = b.addApplication
	}
	if err := addEngine(ctx); err != nil {
		return driver.Rendering{}, err
	}
	for _, name := range slices.Sorted(maps.Keys(c.Syncs)) {
		if err := addSync(ctx, name, c.Syncs[name]); err != nil {
			return driver.Rendering{}, err
		}
	}
	return b.set.Rendering, nil
}

func (b *builder) addEngine(ctx context.Context) error {
	b.set.Remember[handedOverMemory] = ""
	if b.SelfManaged {
		if b.set.Remember[handedOverMemory] = "yes"; b.env.Record.Memory[handedOverMemory] != "" {
			return nil
		}
	}
	text, err := b.release(ctx)
	if err != nil {
		return err
	}
	var reader render.Reader
	if err := cmp.Or(reader.Read("version "+b.Version, text, false), b.Read(&reader)); err != nil {
		return err
	}
	if !slices.ContainsFunc(reader.Objects, func(o render.Object) bool { return kube.IsWorkload(kube.RefTo(o.Unstructured).GroupKind()) }) {
		return errors.New("there is no controller to install: set version, or give the engine's manifests")
	}
	if err := b.addManifests(ctx, reader.Objects); err != nil {
		return err
	}
	if err := b.set.AddOptionalNamespace("namespace", b.namespace()); err != nil {
		return err
	}
	for i := range b.set.Desired {
		desired := &b.set.Desired[i]
		desired.Once, desired.AcceptsLoss, desired.First = b.SelfManaged, b.AcceptFieldLoss, kube.IsWorkload(desired.GroupKind())
	}
	return nil
}

func (b *builder) addManifests(ctx context.Context, objects []render.Object) error {
	b.set.Learn(objects)
	for _, object := range objects {
		b.move(object.Unstructured)
		if kube.RefTo(object.Unstructured).GroupKind() == kube.CRDKind {
			spec := kube.As[kube.Definition](object.Unstructured).Spec
			if i := slices.IndexFunc(spec.Versions, func(v kube.DefinitionVersion) bool { return v.Storage }); i >= 0 {
				b.versions[lifecycle.GroupKind{Group: spec.Group, Kind: spec.Names.Kind}] = spec.Versions[i].Name
			}
		}
		if err := b.set.Place(ctx, object, b.namespace()); err != nil {
			return err
		}
		if err := b.set.Add(object); err != nil {
			return err
		}
	}
	return nil
}

// move takes an object of the published manifests from their fixed namespace to ours.
func (b *builder) move(object *unstructured.Unstructured) {
	from, to := b.homeNamespace(), b.namespace()
	if from == to {
		return
	}
	if kube.RefTo(object) == kube.NamespaceRef(from) {
		object.SetName(to)
	}
	if object.GetKind() == kube.CRDKind.Kind { // whose schema has fields named namespace
		moveValues(object.Object["metadata"], from, to)
		return
	}
	moveValues(object.Object, from, to)
}

func moveValues(value any, from, to string) {
	inAddress := func(text string) string { return strings.ReplaceAll(text, "."+from+".svc", "."+to+".svc") }
	switch node := value.(type) {
	case map[string]any:
		for key, inner := range node {
			if text, isText := inner.(string); !isText {
				moveValues(inner, from, to)
			} else if text == from && (key == "namespace" || (key == instanceLabel && from == "flux-system")) {
				node[key] = to
			} else {
				node[key] = inAddress(text)
			}
		}
	case []any:
		for i, inner := range node {
			if text, isText := inner.(string); isText {
				node[i] = inAddress(text)
			}
			moveValues(inner, from, to)
		}
	}
}

// apiVersion returns the version of a kind that the engine's manifests, or else the cluster, prefer.
func (b *builder) apiVersion(ctx context.Context, kind lifecycle.GroupKind) (string, error) {
	version, err := b.versions[kind], error(nil)
	if version == "" {
		if version, err = b.env.Cluster.PreferredVersion(ctx, kind); err != nil {
			return "", fmt.Errorf("syncs need %s, which the engine's manifests do not define: %w", kind.Kind, err)
		}
	}
	return kind.Group + "/" + version, nil
}
