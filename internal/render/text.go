// Package render turns text, Helm charts and kustomize overlays into Kubernetes objects.
package render

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Limits on the input of one resource.
const (
	MaxBytes   = 64 << 20
	MaxObjects = 20_000
)

// Object is one Kubernetes object and where it was written.
type Object struct {
	*unstructured.Unstructured
	// Source is as in "manifests[0], document 2, line 14".
	Source string
	// Sensitive objects never show in a plan or an error.
	Sensitive bool
	// Revision is set where the content may differ each time: see lifecycle.Desired.
	Revision string
}

// Reader collects objects from any number of texts, within the limits. Its errors never quote a
// value, since any value may be a secret.
type Reader struct {
	Objects []Object
	// Lenient lets the last of two equal keys win, as Helm does: nobody can mend a published chart.
	Lenient bool
	bytes   int
	aliased int // the size of all that aliases have expanded to
}

// lineError is a fault at a line of the current document.
type lineError struct {
	line    int
	message string
}

func (e *lineError) Error() string { return e.message }

func errorAt(node *yaml.Node, format string, args ...any) error {
	return &lineError{node.Line, fmt.Sprintf(format, args...)}
}

// Read adds the objects of a YAML or JSON text. The name starts each Source and error.
func (r *Reader) Read(name, text string, sensitive bool) error {
	if r.bytes += len(text); r.bytes > MaxBytes {
		return fmt.Errorf("%s: the manifests exceed the limit of %d MiB; split them over several resources", name, MaxBytes>>20)
	}
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s is not UTF-8 text; if it is UTF-16, save it as UTF-8", name)
	}
	number := 1
	for _, chunk := range split(text) {
		where := func(line int) string {
			return fmt.Sprintf("%s, document %d, line %d", name, number, chunk.line+line-1)
		}
		err := parse(chunk.text, func(root *yaml.Node) error {
			err := r.addDocument(root, where, sensitive)
			if err == nil {
				number++
			}
			return err
		})
		if err != nil {
			fault := explain(chunk.text, err)
			return fmt.Errorf("%s: %w", where(fault.line), fault)
		}
	}
	return nil
}

// chunk is the text between two document markers.
type chunk struct {
	line int
	text string
}

const byteOrderMark = "\ufeff"

// split cuts a stream at its markers. YAML forbids one at the start of a line anywhere else, even
// in a block scalar. Doing this first allows for what joined files contain and no YAML parser takes:
// a BOM or JSON in the middle, and a document after "...".
func split(text string) []chunk {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	var chunks []chunk
	var current strings.Builder
	start, number, hasContent := 1, 0, false
	flush := func() {
		if hasContent {
			chunks = append(chunks, chunk{start, current.String()})
		}
		current.Reset()
		start, hasContent = number, false
	}
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimLeft(line, byteOrderMark)
		if (strings.HasPrefix(line, "---") || strings.HasPrefix(line, "...")) && (len(line) == 3 || strings.ContainsAny(line[3:4], " \t\n")) {
			flush()
			line = strings.TrimLeft(line[3:], " \t")
		}
		if !hasContent {
			trimmed := strings.TrimSpace(line)
			if trimmed == "" || trimmed[0] == '#' || isPreamble(line) {
				line = "\n"
			} else {
				hasContent = true
			}
		}
		current.WriteString(line)
	}
	flush()
	return chunks
}

// isPreamble reports whether a line before a document's content says nothing about it.
func isPreamble(line string) bool {
	return strings.HasPrefix(line, "%YAML") || strings.HasPrefix(line, "%TAG") ||
		strings.HasPrefix(line, "enabling addon by local dir: ") // vela addon enable --dry-run
}

// parse calls visit with each document of a chunk: one in YAML, any number in JSON.
func parse(text string, visit func(*yaml.Node) error) error {
	roots, jsonErr := parseJSON(text)
	if jsonErr != nil || roots == nil {
		var err error
		if roots, err = parseYAML(text); err != nil {
			return cmp.Or(jsonErr, err)
		}
	}
	for _, root := range roots {
		if err := visit(root); err != nil {
			return err
		}
	}
	return nil
}

func parseYAML(text string) ([]*yaml.Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var roots []*yaml.Node
	for { // to the end, or what follows the first document would be dropped in silence
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content...)
	}
}

var (
	yamlErrorPattern = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)
	htmlPattern      = regexp.MustCompile(`(?i)^\s*<(!doctype|html|head|body|\?xml|!--)`)
)

// slips are the usual causes of a syntax error. They are legal in quotes and text, so they are
// looked for only near one.
var slips = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile(`^\s*(- +)?([\w./-]+: +)?\{[{%]`), unrendered},
	{regexp.MustCompile("^```"), "this is a Markdown fence; remove it"},
	{regexp.MustCompile(`^ *\t`), "not valid YAML: indent with spaces, not tabs"},
	{regexp.MustCompile(`^\s*\x{a0}|:\x{a0}`), "not valid YAML: it has a non-breaking space where a space belongs"},
}

const unrendered = "this is an unrendered template; render it first, or give the chart as helm"

// explain names the likely cause of an error, and its line.
func explain(text string, err error) *lineError {
	if htmlPattern.MatchString(text) {
		blank, _, _ := strings.Cut(text, "<")
		return &lineError{1 + strings.Count(blank, "\n"), "this is an HTML or XML page, not a manifest; a download may have failed"}
	}
	if fault, ok := errors.AsType[*lineError](err); ok {
		return fault
	}
	fault := &lineError{1, "not valid YAML"}
	if match := yamlErrorPattern.FindStringSubmatch(err.Error()); match != nil {
		fault.line, _ = strconv.Atoi(cmp.Or(match[1], "1"))
		fault.message += ": " + match[2]
	}
	anchor, isAlias := strings.CutPrefix(err.Error(), "yaml: unknown anchor '")
	for i, line := range strings.Split(text, "\n") {
		if isAlias && strings.Contains(line, "*"+strings.TrimSuffix(anchor, "' referenced")) {
			return &lineError{i + 1, "an alias has no anchor in this document; quote a value that starts with *"}
		}
		for _, slip := range slips {
			if !isAlias && i+1 >= fault.line-1 && i+1 <= fault.line+2 && slip.pattern.MatchString(line) {
				return &lineError{i + 1, slip.cause}
			}
		}
	}
	if isAlias {
		fault.message = "an alias has no anchor in this document"
	}
	return fault
}
