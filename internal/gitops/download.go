package gitops

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

var _ driver.Sourced = (*Config)(nil)

// Pinned implements driver.Sourced.
func (c *Config) Pinned() bool { return true }

// SourceDigest implements driver.Sourced.
func (c *Config) SourceDigest(ctx context.Context) (string, error) {
	if c.SelfManaged { // its manifests are needed only once, and then no longer say what runs
		return "", nil
	}
	text, err := c.release(ctx)
	if text == "" {
		return "", err
	}
	return "sha256:" + digest(text), err
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// release returns the engine's published manifests, or nothing if they are not to be downloaded.
func (c *Config) release(ctx context.Context) (string, error) {
	if c.Version == "" || c.Engine == azureFlux {
		return "", nil
	}
	version := strings.TrimPrefix(c.Version, "v")
	base := strings.TrimSuffix(cmp.Or(c.DownloadURL, "https://github.com/fluxcd/flux2/releases/download"), "/") + "/v" + version
	address, checksums := base+"/install.yaml", base+"/flux_"+version+"_checksums.txt"
	if c.Engine == argoCD { // which publishes no checksum for this file
		base = strings.TrimSuffix(cmp.Or(c.DownloadURL, "https://raw.githubusercontent.com/argoproj/argo-cd"), "/")
		address, checksums = base+"/v"+version+"/manifests/install.yaml", ""
	}
	text, cached := readCache(address)
	if !cached {
		var err error
		if text, err = downloadChecked(ctx, address, checksums); err != nil {
			return "", fmt.Errorf("version %s of %s: %w", version, c.Engine, err)
		}
	}
	if c.SHA256 != "" && !strings.EqualFold(c.SHA256, digest(text)) {
		return "", fmt.Errorf("sha256: %s has the checksum %s", address, digest(text))
	}
	if !cached {
		writeCache(address, text)
	}
	return text, nil
}

func downloadChecked(ctx context.Context, address, checksums string) (string, error) {
	text, err := download(ctx, address)
	if err != nil || checksums == "" {
		return text, err
	}
	list, err := download(ctx, checksums)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(list) {
		if strings.Join(strings.Fields(line), " ") == digest(text)+" install.yaml" {
			return text, nil
		}
	}
	return "", fmt.Errorf("%s does not have the checksum that %s gives", address, checksums)
}

func download(ctx context.Context, address string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", fmt.Errorf("%w; without access, set download_url or give manifests", err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return "", fmt.Errorf("there is no such release: %s answers %s", address, response.Status)
	}
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s answers %s", address, response.Status)
	}
	text, err := io.ReadAll(render.LimitedBody(response, render.MaxBytes))
	if err != nil {
		return "", fmt.Errorf("%s: %w", address, err)
	}
	return string(text), nil
}

func cachePath(address string) (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "kubelifecycle", "releases", digest(address)), err
}

// A cached file starts with its own checksum, so that a torn or damaged one is downloaded again.
func readCache(address string) (string, bool) {
	path, pathErr := cachePath(address)
	content, err := os.ReadFile(path)
	checksum, text, _ := strings.Cut(string(content), "\n")
	return text, errors.Join(pathErr, err) == nil && checksum == digest(text)
}

// writeCache may fail, which only costs the next run a download.
func writeCache(address, text string) {
	if path, err := cachePath(address); err == nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.WriteFile(path, []byte(digest(text)+"\n"+text), 0o600)
	}
}
