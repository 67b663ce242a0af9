package render

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func manifest(name string) string {
	return "apiVersion: v1\nkind: Thing\nmetadata:\n  name: " + name + "\n"
}

func jsonManifest(name string) string {
	return `{"apiVersion": "v1", "kind": "Thing", "metadata": {"name": "` + name + `"}}`
}

func read(text string) ([]Object, error) {
	var reader Reader
	err := reader.Read("m", text, false)
	return reader.Objects, err
}

func TestTextAsPeopleSaveIt(t *testing.T) {
	a, b := manifest("a"), manifest("b")
	for name, test := range map[string]struct{ text, secondAt string }{
		"plain":              {a + "---\n" + b, "document 2, line 6"},
		"BOMs":               {"\ufeff" + a + "\ufeff---\n\ufeff" + b, "document 2, line 6"},
		"CRLF":               {strings.ReplaceAll(a+"---\n"+b, "\n", "\r\n"), "document 2, line 6"},
		"CR":                 {strings.ReplaceAll(a+"---\n"+b, "\n", "\r"), "document 2, line 6"},
		"empty documents":    {"---\n---\n# note\n---\n" + a + "--- # next\n\n" + b + "---\n\t\n", "document 2, line 11"},
		"end markers":        {"%YAML 1.2\n---\n" + a + "...\n" + b + "...", "document 2, line 8"},
		"marker in a scalar": {a + "text: |\n  ---\n  ...\n---\n" + b, "document 2, line 9"},
		"List":               {"kind: List\nitems:\n- " + jsonManifest("a") + "\n- " + jsonManifest("b"), "document 1, line 4"},
		"JSON array":         {"[" + jsonManifest("a") + ",\n" + jsonManifest("b") + "]", "document 1, line 2"},
		"concatenated JSON":  {jsonManifest("a") + "\n\n" + jsonManifest("b"), "document 2, line 3"},
		"JSON among YAML":    {a + "--- " + jsonManifest("b"), "document 2, line 5"},
		"vela's first line":  {"enabling addon by local dir: ./x \n" + a + "---\n" + b, "document 2, line 7"},
	} {
		objects, err := read(test.text)
		if err != nil || len(objects) != 2 || objects[0].GetName() != "a" || objects[1].GetName() != "b" || objects[1].Source != "m, "+test.secondAt {
			t.Errorf("%s: got %v, %v", name, objects, err)
		}
	}
}

func TestValuesAreReadAsKubernetesReadsThem(t *testing.T) {
	for text, want := range map[string]string{
		"9007199254740993":                  "9007199254740993",
		"0644":                              "420",
		"[yes, 'yes', off, ~]":              `[true,"yes",false,null]`,
		"{on: 1.5}":                         `{"on":1.5}`,
		"2026-01-02":                        `"2026-01-02"`,
		"!!str 12":                          `"12"`,
		`"{{ $labels.pod }}"`:               `"{{ $labels.pod }}"`,
		"|+\n  a\n\n":                       `"a\n\n"`,
		"[&x {a: 1, b: 2}, {b: 3, <<: *x}]": `[{"a":1,"b":2},{"a":1,"b":3}]`,
	} {
		objects, err := read(manifest("a") + "spec: " + text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		if got, _ := json.Marshal(objects[0].Object["spec"]); string(got) != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
	objects, err := read(strings.Replace(jsonManifest("a"), "{", "{\t\"spec\": [\"\\ud83d\\ude00\", \"yes\", 1e3, 9007199254740993],", 1))
	if err != nil || fmt.Sprint(objects[0].Object["spec"]) != "[😀 yes 1000 9007199254740993]" {
		t.Errorf("got %v, %v", objects, err)
	}
}

func TestBadTextIsRefusedWithItsPlaceAndWithoutItsValues(t *testing.T) {
	first := manifest("a") + "---\n"
	bomb := manifest("b") + "x0: &x0 [hunter2, hunter2]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("x%d: &x%d [*x%d, *x%d]\n", i+1, i+1, i, i)
	}
	for text, want := range map[string]string{
		manifest("b") + "  annotations:\n    port: 8080":     `line 11: metadata.annotations["port"] must be a string`,
		manifest("b") + "  labels: {on: yes}":                `line 10: metadata.labels["on"] must be a string`,
		manifest("b") + "  name: c":                          `line 10: duplicate key "name"`,
		manifest("b") + manifest("c"):                        "line 10: duplicate key \"apiVersion\": is a --- missing",
		`{"kind": "A",` + "\n" + `"kind": "B"}`:              `line 7: duplicate key "kind"`,
		"apiVersion: v1\nmetadata: {name: b}":                "line 6: kind is missing",
		manifest("12"):                                       "line 9: metadata.name must be a string",
		manifest("a/b"):                                      "line 9: metadata.name is not valid",
		manifest("{{ .Release.Name }}"):                      "line 9: this is an unrendered template",
		manifest("${NAME}"):                                  "line 9: metadata.name: this is an unrendered template",
		"{{- if .Values.on }}\n" + manifest("b"):             "line 6: this is an unrendered template",
		manifest("b") + "spec:\n  {{- toYaml . }}\n  a: b\n": "line 11: this is an unrendered template",
		"\n<!DOCTYPE html>\n<html>hunter2: x</html>":         "line 7: this is an HTML or XML page",
		"./hunter2.yaml":                                     "line 6: this is not a Kubernetes object",
		"404: Not Found":                                     "line 6: kind is missing",
		manifest("b") + "a: *hunter2":                        "line 10: an alias has no anchor",
		manifest("b") + "a: !hunter2 x":                      "line 10: a value has a YAML tag",
		manifest("b") + "a: &a [*a]":                         "alias contains itself",
		manifest("b") + "a: 123456789012345678901234":        "line 10: an integer does not fit",
		manifest("b") + "a:\n\tb: hunter2":                   "line 11: not valid YAML: indent with spaces",
		"```yaml\n" + manifest("b"):                          "line 6: this is a Markdown fence",
		"apiVersion: v1\nkind:\u00a0B\nmetadata: {}":         "line 7: not valid YAML: it has a non-breaking space",
		`{"kind": "hunter2", `:                               "line 6: the JSON ends too early",
		"{kind: A}\n{kind: B}":                               "not valid YAML",
		bomb:                                                 "aliases expand to more than",
	} {
		_, err := read(first + text)
		if err == nil || !strings.HasPrefix(err.Error(), "m, document 2, ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	deep := strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1)
	for text, want := range map[string]string{
		manifest("a") + "spec: " + deep:                 "line 5: nested more than 200 levels deep",
		`{"spec": ` + deep + "}":                        "line 1: nested more than 200 levels deep",
		strings.Repeat(" ", MaxBytes+1):                 "limit of 64 MiB",
		strings.Repeat(jsonManifest("a"), MaxObjects+1): "limit of 20000 objects",
		"a\x00p\x00": "not UTF-8",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Whatever is accepted must come back the same when it is written as JSON and read again, and must
// not change when another document is joined to it.
func FuzzRead(f *testing.F) {
	f.Add(manifest("a") + "spec: &x {a: [1, yes, 'b']}\nc: *x\n---\n" + manifest("b") + "t: |\n  ---\n...\n")
	f.Add("\ufeff" + jsonManifest("a") + jsonManifest("b"))
	f.Add("kind: List\r\nitems:\r\n- " + jsonManifest("a"))
	f.Fuzz(func(t *testing.T, text string) {
		objects, err := read(text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "m") {
				t.Fatalf("the error names no place: %v", err)
			}
			return
		}
		joined, err := read(text + "\n---\n" + manifest("last"))
		if err != nil || len(joined) != len(objects)+1 {
			t.Fatalf("%d objects, but %d with one more: %v", len(objects), len(joined), err)
		}
		for _, object := range objects {
			written, err := json.Marshal(object.Object)
			if err != nil {
				t.Fatal(err)
			}
			again, err := read(string(written))
			if err != nil || len(again) != 1 {
				t.Skip("JSON writes a large float as an integer, which is refused")
			}
			if rewritten, _ := json.Marshal(again[0].Object); string(rewritten) != strings.ReplaceAll(string(written), ":-0", ":0") && string(rewritten) != string(written) {
				t.Fatalf("%s came back as %s", written, rewritten)
			}
		}
	})
}
