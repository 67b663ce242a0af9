package render

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Values are a chart's values, merged.
type Values = map[string]any

// Release is what a chart is rendered for.
type Release struct {
	Name, Namespace string
	Revision        int
	// Values and SecretValues are YAML texts; later ones win.
	Values, SecretValues []string

	KubeVersion string
	APIVersions []string
	// Lookup answers the template function of that name.
	Lookup func(apiVersion, kind, namespace, name string) (Values, error)
	// Now is the time that templates see.
	Now time.Time
}

// MergedValues returns the values that the user gave.
func (r Release) MergedValues() (Values, error) {
	merged := Values{}
	for _, list := range []struct {
		name  string
		texts []string
	}{{"helm.values", r.Values}, {"helm.values_wo", r.SecretValues}} {
		for i, text := range list.texts {
			values, err := loader.LoadValues(strings.NewReader(strings.TrimPrefix(text, byteOrderMark)))
			if err != nil { // the parser's message may quote a secret
				return nil, fmt.Errorf("%s[%d] is not a YAML map%s", list.name, i, lineOf.FindString(err.Error()))
			}
			merged = loader.MergeMaps(merged, values)
		}
	}
	return merged, nil
}

var lineOf = regexp.MustCompile(`: line \d+`)

// Render adds the chart's objects to the reader: those of crds/, and the templates with their hooks.
func (c *Chart) Render(ctx context.Context, release Release, reader *Reader) error {
	err := c.render(ctx, release, reader)
	if err == nil || len(release.SecretValues) == 0 {
		return err
	}
	// Schemas and templates quote the values that they refuse.
	secrets, _ := Release{SecretValues: release.SecretValues}.MergedValues()
	text := err.Error()
	eachLeaf(secrets, func(secret string) {
		if len(secret) > 3 {
			text = strings.ReplaceAll(text, secret, "(sensitive)")
		}
	})
	return errors.New(text)
}

func eachLeaf(value any, visit func(string)) {
	switch node := value.(type) {
	case Values:
		for _, inner := range node {
			eachLeaf(inner, visit)
		}
	case []any:
		for _, inner := range node {
			eachLeaf(inner, visit)
		}
	case string:
		visit(node)
		visit(strings.Trim(fmt.Sprintf("%q", node), `"`))
	case float64:
		visit(strconv.FormatFloat(node, 'f', -1, 64))
	}
}

func (c *Chart) render(ctx context.Context, release Release, reader *Reader) error {
	values, err := release.MergedValues()
	if err != nil {
		return err
	}
	loaded, err := loader.LoadFiles(c.files)
	if err == nil {
		err = chartutil.ProcessDependencies(loaded, values)
	}
	if err != nil {
		return wrapChartError(err)
	}
	version, err := common.ParseKubeVersion(release.KubeVersion)
	if err != nil {
		return fmt.Errorf("the cluster's version: %w", err)
	}
	if needs := loaded.Metadata.KubeVersion; needs != "" && !chartutil.IsCompatibleRange(needs, version.String()) {
		return wrapChartError(fmt.Errorf("it needs Kubernetes %s, and the cluster runs %s", needs, release.KubeVersion))
	}

	reader.Lenient = true
	defer func() { reader.Lenient = false }()
	first, sensitive := len(reader.Objects), len(release.SecretValues) > 0
	for _, crd := range loaded.CRDObjects() {
		if err := reader.Read("helm "+filepath.ToSlash(crd.Filename), string(crd.File.Data), false); err != nil {
			return err
		}
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	capabilities.APIVersions = slices.Concat(release.APIVersions, reader.settleCRDs(first))

	scope, err := commonutil.ToRenderValues(loaded, values, common.ReleaseOptions{
		Name: release.Name, Namespace: release.Namespace, Revision: release.Revision, IsInstall: release.Revision == 1, IsUpgrade: release.Revision > 1,
	}, capabilities)
	if err != nil {
		return fmt.Errorf("helm.values: %w", err)
	}
	functions := template.FuncMap{"lookup": release.Lookup, "now": func() time.Time { return release.Now }}
	files, err := engine.Engine{CustomTemplateFuncs: functions}.RenderWithContext(ctx, loaded, scope)
	if err != nil {
		return fmt.Errorf("helm: %w", err)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, "NOTES.txt") || strings.HasPrefix(path.Base(name), "_") {
			continue
		}
		if err := reader.Read("helm "+name+" as rendered", files[name], sensitive); err != nil {
			return err
		}
	}
	return nil
}

// settleCRDs drops the later copies of a CRD that several subcharts ship, as Helm does, and returns
// the APIs that Helm would have installed before rendering.
func (r *Reader) settleCRDs(first int) []string {
	var apis []string
	seen := map[string]bool{}
	r.Objects = append(r.Objects[:first], slices.DeleteFunc(r.Objects[first:], func(object Object) bool {
		key := object.GetKind() + "/" + object.GetNamespace() + "/" + object.GetName()
		group, _, _ := unstructured.NestedString(object.Object, "spec", "group")
		kind, _, _ := unstructured.NestedString(object.Object, "spec", "names", "kind")
		versions, _, _ := unstructured.NestedSlice(object.Object, "spec", "versions")
		for _, version := range versions {
			if fields, ok := version.(Values); ok {
				apiVersion := fmt.Sprintf("%s/%v", group, fields["name"])
				apis = append(apis, apiVersion, apiVersion+"/"+kind)
			}
		}
		duplicate := seen[key]
		seen[key] = true
		return duplicate
	})...)
	return apis
}

var probePattern = regexp.MustCompile(`APIVersions\.Has\s+"([^"]+)"`)

// ProbedAPIs returns the APIs that the templates of the chart and its subcharts ask about by name.
func (c *Chart) ProbedAPIs() []string {
	loaded, err := loader.LoadFiles(c.files)
	if err != nil {
		return nil // Render reports it
	}
	var apis []string
	for charts := []*chart.Chart{loaded}; len(charts) > 0; charts = append(charts[1:], charts[0].Dependencies()...) {
		for _, file := range charts[0].Templates {
			for _, match := range probePattern.FindAllSubmatch(file.Data, -1) {
				apis = append(apis, string(match[1]))
			}
		}
	}
	return apis
}
