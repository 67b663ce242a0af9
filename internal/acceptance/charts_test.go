package acceptance

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing/fstest"
	"time"
)

func chartHeader(version string) string {
	return "apiVersion: v2\nname: app\nversion: " + version + "\n"
}

func hookOn(events string, weight int, deletePolicy string) string {
	return fmt.Sprintf(`, annotations: {helm.sh/hook: %q, helm.sh/hook-weight: "%d", helm.sh/hook-delete-policy: %q}`, events, weight, deletePolicy)
}

// appChart has a subchart, random values, a lookup and hooks for every event. Its one CRD is named
// after a group that the caller picks, so that two copies can be installed side by side.
func appChart(version, group string) map[string]string {
	crd := strings.ReplaceAll(widgetCRD, "example.com", group)
	if version != "1.0.0" {
		crd = strings.Replace(crd, "plural: widgets", "plural: widgets, shortNames: [wg]", 1)
	}
	return map[string]string{
		"Chart.yaml":                   chartHeader(version) + "kubeVersion: '>=1.28.0-0'\ndependencies: [{name: sub, version: 0.1.0, condition: sub.enabled}]",
		"values.yaml":                  "host: db\nsub: {enabled: true}",
		"crds/widgets.yaml":            crd,
		"charts/sub/Chart.yaml":        "apiVersion: v2\nname: sub\nversion: 0.1.0",
		"charts/sub/templates/a.yaml":  configMap("sub"),
		"templates/NOTES.txt":          "not: [yaml",
		"templates/_helpers.tpl":       `{{ define "name" }}web{{ end }}`,
		"templates/web.yaml":           strings.Replace(deployment("web"), "name: web", `name: {{ include "name" . }}`, 1),
		"templates/only-in-first.yaml": `{{ if eq .Chart.Version "1.0.0" }}` + "\n" + configMap("retired") + "{{ end }}",
		"templates/facts.yaml": object("v1", "ConfigMap", "facts", "data:", "  host: {{ .Values.host }}", "  revision: {{ quote .Release.Revision }}",
			`  crd: {{ .Capabilities.APIVersions.Has "`+group+`/v1/Widget" | quote }}`, `  {{ if eq .Chart.Version "1.0.0" }}dropped: later{{ end }}`),
		"templates/login.yaml": `{{ $password := randAlphaNum 16 }}` + "\n" + object("v1", "Secret", "login", "stringData:",
			"  password: {{ quote $password }}", "  url: postgres://app:{{ $password }}@{{ .Values.host }}/app"),
		"templates/token.yaml": `{{ $old := lookup "v1" "Secret" .Release.Namespace "token" }}` + "\n" + object("v1", "Secret", "token", "data:",
			`  token: {{ if $old }}{{ $old.data.token }}{{ else }}{{ randAlphaNum 8 | b64enc }}{{ end }}`),
		"templates/hooks.yaml": strings.Join([]string{
			account("hook" + hookOn("pre-install,pre-upgrade,pre-delete", -1, "before-hook-creation,hook-succeeded")),
			job("before"+hookOn("pre-install,pre-upgrade", 0, "before-hook-creation"), "succeeds"),
			job("after"+hookOn("post-install,post-upgrade", 0, "hook-succeeded"), "succeeds"),
			job("leaving"+hookOn("pre-delete", 0, "before-hook-creation"), "succeeds"),
			job("left"+hookOn("post-delete", 0, "before-hook-creation"), "succeeds"),
			job("test"+hookOn("test", 0, "hook-succeeded"), "fails"),
		}, "---\n"),
	}
}

func (s *scene) pack(files map[string]string) []byte {
	tree := fstest.MapFS{}
	for name, text := range files {
		tree["app/"+name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	var archive bytes.Buffer
	compressor := gzip.NewWriter(&archive)
	writer := tar.NewWriter(compressor)
	s.must(errors.Join(writer.AddFS(tree), writer.Close(), compressor.Close()))
	return archive.Bytes()
}

// chartServer simulates, behind one password, an HTTP chart repository and an OCI registry.
type chartServer struct {
	*httptest.Server
	paths sync.Map
}

const chartPassword = "chart-password"

func (s *scene) serveCharts(versions ...string) *chartServer {
	server := &chartServer{}
	server.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		stored, _ := server.paths.Load(r.URL.Path)
		content, found := stored.([]byte)
		if _, password, _ := r.BasicAuth(); password != chartPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
		} else if !found {
			http.NotFound(w, r)
		} else {
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			w.Header().Set("Docker-Content-Digest", digestOf(content))
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		}
	}))
	s.Cleanup(server.Close)
	index := "apiVersion: v1\nentries:\n  app:\n"
	for _, version := range versions {
		archive := s.pack(appChart(version, "http.example.com"))
		server.paths.Store("/charts/app-"+version+".tgz", archive)
		index += fmt.Sprintf("    - {name: app, version: %s, urls: [app-%s.tgz], digest: %x}\n", version, version, sha256.Sum256(archive))
		server.push(version, s.pack(appChart(version, "oci.example.com")))
	}
	server.paths.Store("/charts/index.yaml", []byte(index))
	server.paths.Store("/v2/charts/app/tags/list", fmt.Appendf(nil, `{"tags":["%s"]}`, strings.Join(versions, `","`)))
	return server
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func (c *chartServer) push(version string, archive []byte) {
	blob := func(mediaType string, content []byte) string {
		c.paths.Store("/v2/charts/app/blobs/"+digestOf(content), content)
		return fmt.Sprintf(`{"mediaType":"application/vnd.cncf.helm.%s","digest":%q,"size":%d}`, mediaType, digestOf(content), len(content))
	}
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json","config":%s,"layers":[%s]}`,
		blob("config.v1+json", fmt.Appendf(nil, `{"name":"app","version":%q}`, version)), blob("chart.content.v1.tar+gzip", archive))
	c.paths.Store("/v2/charts/app/manifests/"+version, manifest)
	c.paths.Store("/v2/charts/app/manifests/"+digestOf(manifest), manifest)
}

// extension installs the chart by a protocol, "http" or "oci", which is also its name and namespace.
func (c *chartServer) extension(protocol, version, values string) string {
	repository := c.URL + "/charts"
	if protocol == "oci" {
		repository = strings.Replace(repository, "https", "oci", 1)
	}
	return extension(protocol, fmt.Sprintf(`namespace = %q
helm = {
chart = "app", repository = %q, version = %q, values = [%q]
username = "me", password_wo = %q, ca_certificate = %q
}`, protocol, repository, version, values, chartPassword, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate().Raw})))
}
