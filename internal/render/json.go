package render

import (
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// jsonParser reads JSON into YAML's node tree, so that both get the same checks and line numbers.
// The YAML parser itself rejects valid JSON: surrogate pairs, long keys, concatenated values.
type jsonParser struct {
	text    string
	decoder *json.Decoder
	offset  int
	line    int
}

var jsonStart = regexp.MustCompile(`^\s*(\[\s*)?(\{\s*["}]|\])`)

// parseJSON returns no documents and no error for a text that does not start as JSON does.
func parseJSON(text string) ([]*yaml.Node, error) {
	if !jsonStart.MatchString(text) {
		return nil, nil
	}
	p := jsonParser{text: text, decoder: json.NewDecoder(strings.NewReader(text)), line: 1}
	p.decoder.UseNumber()
	var roots []*yaml.Node
	for strings.TrimSpace(text[p.offset:]) != "" {
		root, err := p.value(0)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, &lineError{p.line, "the JSON ends too early"}
		}
		if err != nil {
			return nil, &lineError{p.line, "not valid JSON"}
		}
		roots = append(roots, root)
	}
	return roots, nil
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.decoder.Token()
	offset := int(p.decoder.InputOffset())
	p.line, p.offset = p.line+strings.Count(p.text[p.offset:offset], "\n"), offset
	return token, err
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errors.New("nested too deeply")
	}
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch value := token.(type) {
	case string:
		node.Value, node.Tag, node.Style = value, "!!str", yaml.DoubleQuotedStyle
	case json.Number:
		node.Value = value.String()
	case bool:
		node.Value = strconv.FormatBool(value)
	case json.Delim:
		if node.Kind = yaml.SequenceNode; value == '{' {
			node.Kind = yaml.MappingNode
		}
		for p.decoder.More() {
			child, err := p.value(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = p.token()
	default:
		node.Value = "null"
	}
	return node, err
}
