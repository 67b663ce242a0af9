package render

import (
	"math"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 200
	// maxAliased bounds what aliases may expand to, counting each value as 16 bytes plus its text.
	maxAliased = 16 << 20
)

// value converts a node to decoded JSON as kubectl would, but refuses where kubectl guesses.
func (r *Reader) value(node *yaml.Node, depth int, inAlias bool) (any, error) {
	if depth > maxDepth {
		return nil, errorAt(node, "nested more than %d levels deep, or an alias contains itself", maxDepth)
	}
	if inAlias {
		if r.aliased += 16 + len(node.Value); r.aliased > maxAliased {
			return nil, errorAt(node, "aliases expand to more than the limit of %d MiB", maxAliased>>20)
		}
	}
	switch node.Kind {
	case yaml.AliasNode:
		return r.value(node.Alias, depth+1, true)
	case yaml.MappingNode:
		return r.mapping(node, depth, inAlias)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, child := range node.Content {
			var err error
			if items[i], err = r.value(child, depth+1, inAlias); err != nil {
				return nil, err
			}
		}
		return items, nil
	default:
		return scalar(node)
	}
}

func (r *Reader) mapping(node *yaml.Node, depth int, inAlias bool) (map[string]any, error) {
	fields := make(map[string]any, len(node.Content)/2)
	var merged []any
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := resolve(node.Content[i])
		if key.Kind != yaml.ScalarNode {
			return nil, errorAt(key, unrendered) // {{ x }} is a map whose key is a map
		}
		if inAlias {
			r.aliased += len(key.Value)
		}
		value, err := r.value(node.Content[i+1], depth+1, inAlias)
		if err != nil {
			return nil, err
		}
		if key.Tag == "!!merge" {
			if several, ok := value.([]any); ok {
				merged = append(merged, several...)
			} else {
				merged = append(merged, value)
			}
			continue
		}
		if _, taken := fields[key.Value]; taken && (!r.Lenient || key.Value == "apiVersion") {
			if key.Value == "apiVersion" && depth == 0 {
				return nil, errorAt(node.Content[i], `duplicate key "apiVersion": is a --- missing between two objects?`)
			}
			return nil, errorAt(node.Content[i], "duplicate key %q", key.Value)
		}
		fields[key.Value] = value
	}
	for _, source := range merged {
		inherited, ok := source.(map[string]any)
		if !ok {
			return nil, errorAt(node, "<< can merge only maps")
		}
		for key, value := range inherited {
			if _, set := fields[key]; !set {
				fields[key] = value
			}
		}
	}
	return fields, nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// oldBooleans are YAML 1.1's, which Kubernetes still reads.
var oldBooleans = map[string]bool{
	"y": true, "Y": true, "yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"n": false, "N": false, "no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

var decimalInteger = regexp.MustCompile(`^[-+]?[1-9][0-9]*$`)

func scalar(node *yaml.Node) (any, error) {
	switch tag := node.ShortTag(); tag {
	case "!!null":
		return nil, nil
	case "!!str", "!!timestamp", "!!merge":
		if value, ok := oldBooleans[node.Value]; ok && node.Style == 0 {
			return value, nil
		}
		return node.Value, nil
	case "!!binary":
		return strings.Join(strings.Fields(node.Value), ""), nil
	case "!!bool":
		var value bool
		if node.Decode(&value) != nil {
			return nil, errorAt(node, "this is not a boolean")
		}
		return value, nil
	case "!!int", "!!float":
		return number(node, tag == "!!int" || decimalInteger.MatchString(node.Value))
	default:
		return nil, errorAt(node, "a value has a YAML tag, which Kubernetes does not know; quote a value that starts with !")
	}
}

func number(node *yaml.Node, isInteger bool) (any, error) {
	if isInteger {
		var value int64
		if node.ShortTag() != "!!int" || node.Decode(&value) != nil {
			return nil, errorAt(node, "an integer does not fit in 64 bits, and would lose digits; quote it")
		}
		return value, nil
	}
	var value float64
	if node.Decode(&value) != nil || math.IsInf(value, 0) || math.IsNaN(value) {
		return nil, errorAt(node, "a number is not finite; quote it")
	}
	return value, nil
}
