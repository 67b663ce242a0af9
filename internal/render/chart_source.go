package render

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/registry"
	"helm.sh/helm/v4/pkg/repo/v1"
	"sigs.k8s.io/yaml"
)

// Limits on what is downloaded. Helm itself bounds a chart at 100 MiB unpacked and 5 MiB a file.
const (
	maxChartBytes = 32 << 20
	maxIndexBytes = 256 << 20
)

// ChartSource says where a chart is. Its JSON names are the arguments of helm.
type ChartSource struct {
	Chart         string `json:"chart"`
	Repository    string `json:"repository"`
	Version       string `json:"version"`
	Username      string `json:"username"`
	Password      string `json:"password_wo"`
	CACertificate string `json:"ca_certificate"`
	PlainHTTP     bool   `json:"plain_http"`
}

// Chart is a chart's files. Rendering changes a loaded chart, so each render loads it anew.
type Chart struct {
	files []*archive.BufferedFile
	// Digest covers every file, and not how they were packed.
	Digest  string
	Version string
}

func (s ChartSource) isLocal() bool { return s.Repository == "" && !strings.Contains(s.Chart, "://") }

// Pinned reports whether the source names a published version, which is not expected to change.
func (s ChartSource) Pinned() bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(s.Version, "v"))
	return !s.isLocal() && (err == nil || (s.Repository == "" && !registry.IsOCI(s.Chart)))
}

// downloads holds, by ChartSource, a function that downloads once. A run thus applies the very
// chart that it has just planned.
var downloads sync.Map

// Load reads or downloads the chart.
func (s ChartSource) Load(ctx context.Context) (*Chart, error) {
	if s.isLocal() {
		loaded, err := s.loadLocal()
		return loaded, wrapChartError(err)
	}
	stored, _ := downloads.LoadOrStore(s, sync.OnceValues(func() (*Chart, error) { return s.download(ctx) }))
	once, _ := stored.(func() (*Chart, error))
	loaded, err := once()
	if err != nil {
		downloads.Delete(s)
	}
	return loaded, wrapChartError(err)
}

func wrapChartError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("helm.chart: %w", err)
}

func (s ChartSource) loadLocal() (*Chart, error) {
	if _, err := os.Stat(s.Chart); err != nil {
		return nil, fmt.Errorf("%w; a chart that is not a path needs helm.repository", err)
	}
	loaded, err := loader.Load(s.Chart)
	if err != nil {
		return nil, err
	}
	return s.newChart(loaded)
}

func (s ChartSource) newChart(loaded *chart.Chart) (*Chart, error) {
	if loaded.Metadata.Type == "library" {
		return nil, errors.New("a library chart cannot be installed")
	}
	for _, needed := range loaded.Metadata.Dependencies {
		if !slices.ContainsFunc(loaded.Dependencies(), func(have *chart.Chart) bool { return have.Name() == needed.Name }) {
			return nil, fmt.Errorf("its dependency %s is not in charts/; run helm dependency build", needed.Name)
		}
	}
	c := &Chart{Version: loaded.Metadata.Version}
	if !s.accepts(c.Version) {
		return nil, fmt.Errorf("it has version %s, and helm.version is %s", c.Version, s.Version)
	}
	for _, file := range loaded.Raw {
		c.files = append(c.files, &archive.BufferedFile{Name: file.Name, Data: file.Data})
	}
	slices.SortFunc(c.files, func(a, b *archive.BufferedFile) int { return cmp.Compare(a.Name, b.Name) })
	digest := sha256.New()
	for _, file := range c.files {
		fmt.Fprintf(digest, "%q %x\n", file.Name, sha256.Sum256(file.Data))
	}
	c.Digest = fmt.Sprintf("%x", digest.Sum(nil))
	return c, nil
}

func (s ChartSource) accepts(version string) bool {
	constraint, constraintErr := semver.NewConstraint(s.Version)
	parsed, err := semver.NewVersion(version)
	return s.Version == "" || s.Version == version || (constraintErr == nil && err == nil && constraint.Check(parsed))
}

func (s ChartSource) download(ctx context.Context) (*Chart, error) {
	client, err := s.client(ctx)
	if err != nil {
		return nil, err
	}
	var data []byte
	switch {
	case registry.IsOCI(s.Chart):
		data, err = s.pull(client, s.Chart)
	case registry.IsOCI(s.Repository):
		data, err = s.pull(client, strings.TrimSuffix(s.Repository, "/")+"/"+s.Chart)
	case s.Repository == "":
		data, err = s.get(ctx, client, s.Chart)
	default:
		data, err = s.getFromIndex(ctx, client)
	}
	if err != nil {
		return nil, err
	}
	loaded, err := loader.LoadArchive(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("what was downloaded is not a chart: %w", err)
	}
	return s.newChart(loaded)
}

func (s ChartSource) client(ctx context.Context) (*http.Client, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}}
	if s.CACertificate != "" {
		if transport.TLSClientConfig.RootCAs = x509.NewCertPool(); !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM([]byte(s.CACertificate)) {
			return nil, errors.New("helm.ca_certificate is not PEM")
		}
	}
	// Helm's registry client takes no context and no size limit, so the transport has both.
	return &http.Client{Transport: roundTripper(func(request *http.Request) (*http.Response, error) {
		response, err := transport.RoundTrip(request.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		limit := int64(maxChartBytes)
		if strings.HasSuffix(request.URL.Path, "/index.yaml") {
			limit = maxIndexBytes
		}
		response.Body = LimitedBody(response, limit)
		return response, nil
	})}, nil
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

func (s ChartSource) get(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("its address is not a valid URL")
	}
	// An index may point anywhere, and the password is for the repository alone.
	if home, err := url.Parse(cmp.Or(s.Repository, s.Chart)); err == nil && s.Username+s.Password != "" && home.Scheme == request.URL.Scheme && home.Host == request.URL.Host {
		request.SetBasicAuth(s.Username, s.Password)
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answers %s", request.URL.Redacted(), response.Status)
	}
	return io.ReadAll(response.Body)
}

func (s ChartSource) getFromIndex(ctx context.Context, client *http.Client) ([]byte, error) {
	address, err := repo.ResolveReferenceURL(s.Repository, "index.yaml")
	if err != nil {
		return nil, errors.New("helm.repository is not a valid URL")
	}
	text, err := s.get(ctx, client, address)
	if err != nil {
		return nil, err
	}
	var index repo.IndexFile
	if err := yaml.Unmarshal(text, &index); err != nil || index.APIVersion == "" {
		return nil, errors.New("helm.repository does not serve a chart repository's index.yaml")
	}
	versions := slices.DeleteFunc(index.Entries[s.Chart], func(v *repo.ChartVersion) bool { return v == nil || v.Metadata == nil || len(v.URLs) == 0 })
	index.Entries = map[string]repo.ChartVersions{s.Chart: versions}
	index.SortEntries()
	found, err := index.Get(s.Chart, s.Version)
	if err != nil {
		return nil, fmt.Errorf("the repository has no chart %q of version %q", s.Chart, cmp.Or(s.Version, "*"))
	}
	if address, err = repo.ResolveReferenceURL(s.Repository, found.URLs[0]); err != nil {
		return nil, errors.New("the repository's index has an invalid URL for it")
	}
	data, err := s.get(ctx, client, address)
	if err == nil && found.Digest != "" && strings.TrimPrefix(found.Digest, "sha256:") != fmt.Sprintf("%x", sha256.Sum256(data)) {
		return nil, errors.New("the archive does not have the digest that the repository's index gives")
	}
	return data, err
}

// pull uses the logins of helm and docker where no password is given.
func (s ChartSource) pull(client *http.Client, reference string) ([]byte, error) {
	options := []registry.ClientOption{registry.ClientOptHTTPClient(client), registry.ClientOptBasicAuth(s.Username, s.Password), registry.ClientOptEnableCache(true)}
	if s.PlainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	puller, err := registry.NewClient(options...)
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(reference)
	if err != nil {
		return nil, errors.New("its address is not a valid URL")
	}
	if _, address, err = puller.ValidateReference(reference, s.Version, address); err != nil {
		return nil, err
	}
	pulled, err := puller.Pull(address.Host + "/" + strings.TrimPrefix(address.Path, "/"))
	if err != nil {
		return nil, err
	}
	return pulled.Chart.Data, nil
}
