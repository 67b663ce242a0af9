package lifecycle

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// fieldParser reads one JSON value; at is its path, for errors.
type fieldParser func(at string, raw json.RawMessage) error

// parseObject refuses unknown keys and compares known ones exactly. encoding/json does neither,
// and a misspelled key in a policy is data lost.
func parseObject(where string, raw json.RawMessage, fields map[string]fieldParser) error {
	known := strings.Join(slices.Sorted(maps.Keys(fields)), ", ")
	var values map[string]json.RawMessage
	if err := json.Unmarshal(raw, &values); err != nil || values == nil {
		return fmt.Errorf("%s must be an object with any of: %s", where, known)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		parse, ok := fields[key]
		if !ok {
			return fmt.Errorf("%s has no argument %q; it takes: %s", where, key, known)
		}
		if string(values[key]) == "null" {
			continue
		}
		if err := parse(where+"."+key, values[key]); err != nil {
			return err
		}
	}
	return nil
}

func oneOfInto[T ~string](target *T, allowed ...T) fieldParser {
	return func(at string, raw json.RawMessage) error {
		if json.Unmarshal(raw, target) != nil || !slices.Contains(allowed, *target) {
			return fmt.Errorf("%s must be one of %q, not %s", at, allowed, raw)
		}
		return nil
	}
}

func patternInto(target *string, alsoForbidden string) fieldParser {
	return func(at string, raw json.RawMessage) error {
		if err := json.Unmarshal(raw, target); err != nil {
			return fmt.Errorf("%s must be a string", at)
		}
		if *target == "" || strings.TrimSpace(*target) != *target || strings.ContainsAny(*target, "[]{}|^$,"+alsoForbidden) {
			return fmt.Errorf("%s: %q can match nothing: write one name, with * and ? as its only wildcards", at, *target)
		}
		return nil
	}
}

// textMapInto takes numbers and booleans as their text, as Terraform does for a map of strings.
func textMapInto(target *map[string]string) fieldParser {
	return func(at string, raw json.RawMessage) error {
		var values map[string]json.RawMessage
		if err := json.Unmarshal(raw, &values); err != nil {
			return fmt.Errorf("%s must be a map of strings", at)
		}
		*target = make(map[string]string, len(values))
		for key, value := range values {
			text := string(value)
			if strings.ContainsAny(text[:1], "{[n") {
				return fmt.Errorf("%s[%q] must be a string", at, key)
			}
			if text[0] == '"' {
				if err := json.Unmarshal(value, &text); err != nil {
					return fmt.Errorf("%s[%q]: %w", at, key, err)
				}
			}
			(*target)[key] = text
		}
		return nil
	}
}
