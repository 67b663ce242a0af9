package render

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"
)

// kustomizing guards the library's global OpenAPI schema.
var kustomizing sync.Mutex

// Kustomize builds an overlay, with no plugins, and returns its YAML.
func Kustomize(path string) (string, error) {
	kustomizing.Lock()
	defer kustomizing.Unlock()
	disk := &localOnly{FileSystem: filesys.MakeFsOnDisk()}
	if !disk.IsDir(path) {
		return "", fmt.Errorf("kustomize.path: %q is not a directory", path)
	}
	// An absolute path cannot be taken for a Git address.
	path, err := filepath.Abs(path)
	if err != nil {
		return "", fmt.Errorf("kustomize.path: %w", err)
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, path)
	if disk.refusal != nil {
		return "", fmt.Errorf("kustomize.path: %w", disk.refusal)
	}
	if err != nil { // the library appends whole objects, Secrets too, to some messages
		message := err.Error()
		if at := strings.IndexAny(message, "\n{"); at >= 0 {
			message = message[:at] + "…"
		}
		message, _, _ = strings.Cut(message, "map[")
		return "", fmt.Errorf("kustomize.path: %s", message)
	}
	text, err := built.AsYaml()
	return string(text), err
}

// localOnly refuses a kustomization with a remote part, for which the library would run git.
type localOnly struct {
	filesys.FileSystem
	refusal error
}

func (l *localOnly) ReadFile(path string) ([]byte, error) {
	text, err := l.FileSystem.ReadFile(path)
	var kustomization types.Kustomization
	if err != nil || !slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path)) || yaml.Unmarshal(text, &kustomization) != nil {
		return text, err
	}
	k := kustomization
	for _, part := range slices.Concat(k.Resources, k.Components, k.Bases, k.Generators, k.Transformers, k.Validators) { //nolint:staticcheck // old overlays still have bases
		inline := strings.Contains(part, "\n")
		if !inline && !l.Exists(filepath.Join(filepath.Dir(path), part)) {
			if _, rest, hasUser := strings.Cut(part, "@"); hasUser {
				part = "…@" + rest
			}
			l.refusal = fmt.Errorf("%s names %s, which is no local file or directory; copy remote bases into the overlay", path, part)
			return nil, l.refusal
		}
	}
	return text, nil
}
