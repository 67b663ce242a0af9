package render

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"
)

func (r *Reader) addDocument(root *yaml.Node, where func(line int) string, sensitive bool) error {
	value, err := r.value(root, 0, false)
	if err != nil || value == nil {
		return err
	}
	return r.add(value, root, where, sensitive)
}

// add checks one object, or each of a list. The node only serves to find lines.
func (r *Reader) add(value any, node *yaml.Node, where func(line int) string, sensitive bool) error {
	fields, isMap := value.(map[string]any)
	object := &unstructured.Unstructured{Object: fields}
	items, isList := value.([]any)
	if _, hasItems := fields["items"]; object.GetKind() == "List" || (hasItems && strings.HasSuffix(object.GetKind(), "List") && object.GetName() == "") {
		node = nodeAt(node, "items")
		if items, isList = fields["items"].([]any); fields["items"] == nil {
			return nil
		}
		isMap = false
	}
	if isList {
		for i, item := range items {
			itemNode := node
			if list := resolve(node); list.Kind == yaml.SequenceNode && i < len(list.Content) {
				itemNode = list.Content[i]
			}
			if err := r.add(item, itemNode, where, sensitive); err != nil {
				return err
			}
		}
		return nil
	}
	if !isMap {
		return errorAt(node, "this is not a Kubernetes object; a path needs file(), and a download may have failed")
	}
	if err := check(object, node); err != nil {
		return err
	}
	if len(r.Objects) == MaxObjects {
		return errorAt(node, "more than the limit of %d objects; split them over several resources", MaxObjects)
	}
	r.Objects = append(r.Objects, Object{Unstructured: object, Source: where(node.Line), Sensitive: sensitive})
	return nil
}

// nodeAt returns the node at a path, or the nearest one that exists.
func nodeAt(node *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		fields := resolve(node)
		found := false
		for i := 0; fields.Kind == yaml.MappingNode && i+1 < len(fields.Content) && !found; i += 2 {
			if found = fields.Content[i].Value == key; found {
				node = fields.Content[i+1]
			}
		}
		if !found {
			break
		}
	}
	return node
}

var (
	apiVersionPattern = regexp.MustCompile(`^([a-z0-9][-a-z0-9.]*/)?[a-z][-a-z0-9]*$`)
	kindPattern       = regexp.MustCompile(`^[A-Za-z][-A-Za-z0-9]*$`)
	// namePattern is the loosest rule of any kind, which RBAC's colons need.
	namePattern        = regexp.MustCompile(`^[^/%\x00-\x1f]{1,253}$`)
	placeholderPattern = regexp.MustCompile(`\{\{|\$[{(]`)
)

func check(object *unstructured.Unstructured, node *yaml.Node) error {
	for _, field := range []struct {
		path     []string
		valid    func(string) bool
		optional bool
	}{
		{path: []string{"kind"}, valid: kindPattern.MatchString},
		{path: []string{"apiVersion"}, valid: apiVersionPattern.MatchString},
		{path: []string{"metadata", "name"}, valid: func(s string) bool { return namePattern.MatchString(s) && s != "." && s != ".." }},
		{path: []string{"metadata", "namespace"}, valid: func(s string) bool { return len(validation.IsDNS1123Label(s)) == 0 }, optional: true},
	} {
		name, at := strings.Join(field.path, "."), nodeAt(node, field.path...)
		value, _, _ := unstructured.NestedFieldNoCopy(object.Object, field.path...)
		text, isText := value.(string)
		switch missing := value == nil || (isText && text == ""); {
		case missing && field.optional:
		case missing && name == "metadata.name" && object.GetGenerateName() != "":
			return errorAt(at, "metadata.name is missing; generateName cannot be applied twice to the same object")
		case missing:
			return errorAt(at, "%s is missing", name)
		case !isText:
			return errorAt(at, "%s must be a string; quote it", name)
		case placeholderPattern.MatchString(text):
			return errorAt(at, "%s: %s", name, unrendered)
		case !field.valid(text):
			return errorAt(at, "%s is not valid", name)
		}
	}
	return checkTextMaps(object, node)
}

// checkTextMaps refuses what YAML has made a number or boolean where Kubernetes wants text.
// Client libraries drop such a map whole, and the server's message would quote the value.
func checkTextMaps(object *unstructured.Unstructured, node *yaml.Node) error {
	paths := [][]string{{"metadata", "labels"}, {"metadata", "annotations"}}
	switch apiVersion, kind := object.GetAPIVersion(), object.GetKind(); {
	case apiVersion == "v1" && (kind == "Secret" || kind == "ConfigMap"):
		paths = append(paths, []string{"data"}, []string{"stringData"}, []string{"binaryData"})
	case apiVersion == "apps/v1" || apiVersion == "batch/v1":
		for _, template := range [][]string{{"spec", "template"}, {"spec", "jobTemplate", "spec", "template"}} {
			paths = append(paths, slices.Concat(template, paths[0]), slices.Concat(template, paths[1]))
		}
	}
	for _, path := range paths {
		value, found, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
		entries, isMap := value.(map[string]any)
		name := strings.Join(path, ".")
		if found && value == nil {
			unstructured.RemoveNestedField(object.Object, path...)
		} else if found && !isMap {
			return errorAt(nodeAt(node, path...), "%s must be a map", name)
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if entries[key] == nil {
				entries[key] = "" // as the server reads it
			}
			text, isText := entries[key].(string)
			if problem := textProblem(path[len(path)-1], key, text, isText); problem != "" {
				return errorAt(nodeAt(nodeAt(node, path...), key), "%s[%q] %s", name, key, problem)
			}
		}
	}
	return nil
}

func textProblem(field, key, text string, isText bool) string {
	switch {
	case !isText:
		return "must be a string; quote it"
	case field == "labels" && placeholderPattern.MatchString(text):
		return fmt.Sprintf("is not a label value: %s", unrendered)
	case field == "labels" && len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(text)) > 0:
		return "is not a valid label"
	default:
		return ""
	}
}

// FromTyped converts one of client-go's objects.
func FromTyped(typed runtime.Object, source string) (Object, error) {
	kinds, _, err := scheme.Scheme.ObjectKinds(typed)
	if err != nil {
		return Object{}, fmt.Errorf("%s: %w", source, err)
	}
	typed.GetObjectKind().SetGroupVersionKind(kinds[0])
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return Object{}, fmt.Errorf("%s: %w", source, err)
	}
	if spec, ok := fields["spec"].(map[string]any); ok && len(spec) == 0 {
		delete(fields, "spec")
	}
	return Object{Unstructured: &unstructured.Unstructured{Object: fields}, Source: source}, nil
}

// Copy returns an object that shares nothing with o.
func (o Object) Copy() Object {
	o.Unstructured = o.DeepCopy()
	return o
}
