package gitops

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

func TestArgoCDIsDownloadedPinnedAndCached(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	const manifests = "kind: List\n"
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{"v3.0.0/manifests/install.yaml": {Data: []byte(manifests)}}))
	defer server.Close()
	config := Config{Engine: argoCD, Version: "v3.0.0", DownloadURL: server.URL + "/", SHA256: digest("something else")}
	if _, err := config.release(t.Context()); err == nil || !strings.Contains(err.Error(), "has the checksum "+digest(manifests)) {
		t.Fatalf("a wrong checksum gave %v", err)
	}

	config.SHA256 = strings.ToUpper(digest(manifests))
	path, err := cachePath(server.URL + "/v3.0.0/manifests/install.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, disturb := range []func() error{
		func() error { return nil },
		func() error { return os.Truncate(path, 70) },
		func() error { server.Close(); return nil },
	} {
		if err := disturb(); err != nil {
			t.Fatal(err)
		}
		if got, err := config.release(t.Context()); got != manifests {
			t.Fatalf("got %q, %v", got, err)
		}
	}
}

func TestAReleasePastTheLimitIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, render.MaxBytes+1)) }))
	defer server.Close()
	if _, err := download(t.Context(), server.URL); err == nil || err.Error() != server.URL+": the download is larger than the limit of 64 MiB" {
		t.Fatalf("got %v", err)
	}
}
