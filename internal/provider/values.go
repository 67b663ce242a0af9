package provider

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"

	"github.com/hashicorp/terraform-plugin-go/tftypes"
)

// attributes is a configuration, plan or state by attribute name. One generic resource serves all
// types, so it works on Terraform's own values and hands JSON to the drivers.
type attributes map[string]tftypes.Value

// attributesOf returns a copy of an object's attributes, or nil for a null or unknown object.
func attributesOf(object tftypes.Value) attributes {
	var values map[string]tftypes.Value
	if object.IsNull() || object.As(&values) != nil {
		return nil
	}
	return maps.Clone(values)
}

func (a attributes) object(like tftypes.Type) tftypes.Value {
	return tftypes.NewValue(like, map[string]tftypes.Value(a))
}

// text returns a string attribute, or "" if it is null or unknown.
func (a attributes) text(name string) string {
	var text string
	if value, ok := a[name]; ok && value.IsKnown() {
		_ = value.As(&text)
	}
	return text
}

func (a attributes) setText(name, text string) { a[name] = tftypes.NewValue(tftypes.String, text) }

func (a attributes) setUnknown(names ...string) {
	for _, name := range names {
		if value, has := a[name]; has {
			a[name] = tftypes.NewValue(value.Type(), tftypes.UnknownValue)
		}
	}
}

func (a attributes) without(names ...string) attributes {
	rest := maps.Clone(a)
	maps.DeleteFunc(rest, func(name string, _ tftypes.Value) bool { return slices.Contains(names, name) })
	return rest
}

// known returns the attributes that have no unknown part.
func (a attributes) known() attributes {
	known := maps.Clone(a)
	maps.DeleteFunc(known, func(_ string, value tftypes.Value) bool { return !value.IsFullyKnown() })
	return known
}

func (a attributes) allKnown() bool { return len(a.known()) == len(a) }

// decode fills a struct whose JSON names are the attributes'. Unknown attributes are left unset.
func (a attributes) decode(target any) error {
	return json.Unmarshal(a.known().json(), target)
}

// json leaves out null attributes, so that a later release may add some without changing the result.
func (a attributes) json() json.RawMessage {
	var buffer bytes.Buffer
	writeFields(&buffer, a, true)
	return buffer.Bytes()
}

func toJSON(value tftypes.Value) json.RawMessage {
	var buffer bytes.Buffer
	writeJSON(&buffer, value)
	return buffer.Bytes()
}

func writeJSON(buffer *bytes.Buffer, value tftypes.Value) {
	var (
		text   string
		number big.Float
		truth  bool
		items  []tftypes.Value
		fields map[string]tftypes.Value
	)
	switch {
	case value.IsNull(), !value.IsKnown():
		buffer.WriteString("null")
	case value.As(&text) == nil:
		writeString(buffer, text)
	case value.As(&truth) == nil:
		fmt.Fprint(buffer, truth)
	case value.As(&number) == nil:
		buffer.WriteString(number.Text('f', -1))
	case value.As(&fields) == nil:
		writeFields(buffer, fields, false)
	case value.As(&items) == nil:
		buffer.WriteByte('[')
		for i, item := range items {
			if i > 0 {
				buffer.WriteByte(',')
			}
			writeJSON(buffer, item)
		}
		buffer.WriteByte(']')
	}
}

func writeString(buffer *bytes.Buffer, text string) {
	quoted, _ := json.Marshal(text) // a string always encodes
	buffer.Write(quoted)
}

func writeFields(buffer *bytes.Buffer, fields map[string]tftypes.Value, skipNull bool) {
	separator := ""
	buffer.WriteByte('{')
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if skipNull && fields[name].IsNull() {
			continue
		}
		buffer.WriteString(separator)
		separator = ","
		writeString(buffer, name)
		buffer.WriteByte(':')
		writeJSON(buffer, fields[name])
	}
	buffer.WriteByte('}')
}

// fromJSON reverses attributes.json. A dynamic attribute gets the type that HCL gives a literal.
func fromJSON(raw json.RawMessage, object tftypes.Object) (attributes, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(raw, &fields); err != nil {
		return nil, err
	}
	values := attributes{}
	for name, attributeType := range object.AttributeTypes {
		field, set := fields[name]
		if !set {
			values[name] = tftypes.NewValue(attributeType, nil)
			continue
		}
		if attributeType.Is(tftypes.DynamicPseudoType) {
			attributeType = literalType(field)
		}
		value, err := tftypes.ValueFromJSONWithOpts(field, attributeType, tftypes.ValueFromJSONOpts{})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		values[name] = value
	}
	return values, nil
}

func literalType(raw json.RawMessage) tftypes.Type {
	switch raw[0] {
	case '{':
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(raw, &fields) // part of a document that has been parsed
		object := tftypes.Object{AttributeTypes: map[string]tftypes.Type{}}
		for name, field := range fields {
			object.AttributeTypes[name] = literalType(field)
		}
		return object
	case '[':
		var items []json.RawMessage
		_ = json.Unmarshal(raw, &items)
		tuple := tftypes.Tuple{ElementTypes: []tftypes.Type{}}
		for _, item := range items {
			tuple.ElementTypes = append(tuple.ElementTypes, literalType(item))
		}
		return tuple
	case 't', 'f':
		return tftypes.Bool
	case '"', 'n':
		return tftypes.String
	default:
		return tftypes.Number
	}
}

var objectsType = tftypes.Map{ElementType: tftypes.String}

// objectsValue builds the objects attribute. An empty text is one that only the apply can tell.
func objectsValue(objects map[string]string) tftypes.Value {
	values := make(map[string]tftypes.Value, len(objects))
	for key, text := range objects {
		if values[key] = tftypes.NewValue(tftypes.String, text); text == "" {
			values[key] = tftypes.NewValue(tftypes.String, tftypes.UnknownValue)
		}
	}
	return tftypes.NewValue(objectsType, values)
}

func (a attributes) objects() map[string]string {
	entries := attributesOf(a["objects"])
	objects := make(map[string]string, len(entries))
	for key := range entries {
		objects[key] = entries.text(key)
	}
	return objects
}
