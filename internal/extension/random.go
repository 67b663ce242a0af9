package extension

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
)

// keepRandomValues gives an object the random values that the live one has. They are the ones in
// which it differs from its twin, a second rendering from the same inputs.
//
// An upgrade, unlike a repair, takes new certificates and annotations, as it would with Helm:
// the ones expire, and the others exist to restart pods.
func keepRandomValues(object, twin, live *unstructured.Unstructured, upgrading bool) {
	kube.Normalize(object)
	kube.Normalize(twin)
	type difference struct {
		path         []string
		ours, theirs string
	}
	var differences []difference
	hasCertificate := false
	eachText(object.Object, nil, func(path []string) {
		theirs, isText := textAt(twin, path)
		if ours, _ := textAt(object, path); isText && ours != theirs {
			differences = append(differences, difference{slices.Clone(path), ours, theirs})
			hasCertificate = hasCertificate || strings.Contains(ours, "-----BEGIN CERTIFICATE")
		}
	})
	for _, d := range differences {
		renewed := slices.Contains(d.path, "metadata") || d.path[len(d.path)-1] == "caBundle" || (hasCertificate && strings.Contains(d.ours, "-----BEGIN"))
		current, exists := textAt(live, d.path)
		if !exists || (upgrading && renewed) {
			continue
		}
		if upgrading {
			current = mergeRandom(d.ours, d.theirs, current)
		}
		if isEncoded(object, d.path) {
			current = base64.StdEncoding.EncodeToString([]byte(current))
		}
		kube.Put(object.Object, d.path, current)
	}
}

func isEncoded(object *unstructured.Unstructured, path []string) bool {
	return object.GetKind() == "Secret" && path[0] == "data"
}

func textAt(object *unstructured.Unstructured, path []string) (string, bool) {
	value, _ := kube.Dig(object.Object, path)
	text, ok := value.(string)
	if ok && isEncoded(object, path) {
		decoded, err := base64.StdEncoding.DecodeString(text)
		return string(decoded), err == nil
	}
	return text, ok
}

func eachText(value any, path []string, visit func(path []string)) {
	switch node := value.(type) {
	case map[string]any:
		for name, inner := range node {
			eachText(inner, append(path, name), visit)
		}
	case []any:
		for i, inner := range node {
			eachText(inner, append(path, strconv.Itoa(i)), visit)
		}
	case string:
		visit(path)
	}
}

// mergeRandom returns ours with the live text's random parts. A password inside a URL or a file is
// kept, and a change to the text around it is still made.
func mergeRandom(ours, theirs, live string) string {
	ourLines, theirLines, liveLines := strings.Split(ours, "\n"), strings.Split(theirs, "\n"), strings.Split(live, "\n")
	if strings.HasPrefix(ours, "-----BEGIN") || len(ourLines) != len(theirLines) || !utf8.ValidString(ours) {
		return live
	}
	if len(ourLines) == 1 {
		return mergeLine(ours, theirs, live)
	}
	for i, line := range ourLines {
		if line == theirLines[i] {
			continue
		}
		// Lines may have come or gone, so take the next live one that starts alike.
		start := fixedStart(line, theirLines[i])
		if at := slices.IndexFunc(liveLines, func(l string) bool { return strings.HasPrefix(l, start) }); start != "" && at >= 0 {
			ourLines[i], liveLines = mergeLine(line, theirLines[i], liveLines[at]), liveLines[at+1:]
		} else if len(ourLines) == strings.Count(live, "\n")+1 {
			ourLines[i] = strings.Split(live, "\n")[i]
		}
	}
	return strings.Join(ourLines, "\n")
}

// token splits a line into words and single other characters.
var token = regexp.MustCompile(`[A-Za-z0-9]+|.`)

func fixedStart(ours, theirs string) string {
	a, b := token.FindAllString(ours, -1), token.FindAllString(theirs, -1)
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return strings.Join(a[:n], "")
}

func mergeLine(ours, theirs, live string) string {
	a, b, current := token.FindAllString(ours, -1), token.FindAllString(theirs, -1), token.FindAllString(live, -1)
	// Two short random words may agree by chance, but hardly eight characters' worth.
	const fixedEnough = 8
	fixed, last := 0, -1
	for i := 0; len(a) == len(b) && i < len(a); i++ {
		if a[i] == b[i] {
			fixed += len(a[i])
		} else {
			last = i
		}
	}
	if fixed < fixedEnough || last >= len(current) {
		return live
	}
	for i := range last + 1 {
		if a[i] != b[i] {
			a[i] = current[i]
		} else if !isWord(a[i]) && a[i] != current[i] {
			return live // its shape has changed, and a guess could lose the password
		}
	}
	return strings.Join(a, "")
}

func isWord(text string) bool {
	return len(text) > 1 || unicode.IsLetter(rune(text[0])) || unicode.IsDigit(rune(text[0]))
}
