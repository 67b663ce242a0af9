// Package gitops is the driver of kubelifecycle_gitops_install: Flux, Azure's Flux and Argo CD,
// with one teardown for all three.
package gitops

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/azure"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
)

// The engines.
const (
	flux      = "flux"
	azureFlux = "azure_flux"
	argoCD    = "argocd"
)

// The allowed values, for validation and documentation alike.
var (
	Engines  = []string{flux, azureFlux, argoCD}
	AuthKeys = []string{"username", "password", "bearerToken", "identity", "known_hosts", "ca.crt"}
)

// Config is an install's arguments.
type Config struct {
	driver.Manifests
	Name            string          `json:"name"`
	Engine          string          `json:"engine"`
	Version         string          `json:"version"`
	DownloadURL     string          `json:"download_url"`
	SHA256          string          `json:"sha256"`
	Namespace       string          `json:"namespace"`
	SelfManaged     bool            `json:"self_managed"`
	AcceptFieldLoss bool            `json:"accept_field_loss"`
	Azure           *Azure          `json:"azure"`
	Syncs           map[string]Sync `json:"syncs"`

	site   *azure.Site
	madeBy map[string]string // the UID of a Kustomization's configuration in Azure, by its own
}

// Azure names the cluster in Azure.
type Azure struct {
	ClusterID string `json:"cluster_id"`
}

// Sync applies one path of one Git repository.
type Sync struct {
	URL             string            `json:"url"`
	Branch          string            `json:"branch"`
	Tag             string            `json:"tag"`
	Commit          string            `json:"commit"`
	Path            string            `json:"path"`
	Prune           *bool             `json:"prune"`
	Interval        string            `json:"interval"`
	TargetNamespace string            `json:"target_namespace"`
	SecretRef       string            `json:"secret_ref"`
	Auth            map[string]string `json:"auth_wo"`
	AuthVersion     int64             `json:"auth_wo_version"`
}

func (s Sync) prunes() bool { return s.Prune == nil || *s.Prune }

func (s Sync) path() string { return cmp.Or(s.Path, "./") }

func (s Sync) branch() string {
	if s.Tag+s.Commit == "" {
		return cmp.Or(s.Branch, "main")
	}
	return s.Branch
}

func (s Sync) interval() time.Duration {
	interval, _ := time.ParseDuration(s.Interval) // validated, or unset
	return cmp.Or(interval, time.Minute)
}

// ID implements driver.Config.
func (c *Config) ID() string { return "gitops_install/" + c.Name }

func (c *Config) homeNamespace() string { return HomeNamespace(c.Engine) }

// HomeNamespace is the one that an engine's own manifests assume.
func HomeNamespace(engine string) string {
	if engine == argoCD {
		return "argocd"
	}
	return "flux-system"
}

func (c *Config) namespace() string { return cmp.Or(c.Namespace, c.homeNamespace()) }

var (
	versionPattern = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`)
	digestPattern  = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
	commitPattern  = regexp.MustCompile(`^[0-9a-f]{40}([0-9a-f]{24})?$`)
)

// Validate implements driver.Config.
func (c *Config) Validate() driver.Problems {
	var p driver.Problems
	p.CheckOneOf("engine", c.Engine, Engines)
	if c.Version != "" && !versionPattern.MatchString(c.Version) {
		p.Addf("version", `%q is not a version such as "2.7.0"`, c.Version)
	}
	if c.SHA256 != "" && !digestPattern.MatchString(c.SHA256) {
		p.Addf("sha256", "must be 64 hexadecimal digits")
	}
	if c.DownloadURL != "" {
		p.CheckURL("download_url", c.DownloadURL, "http", "https")
	}
	if c.Azure != nil {
		if err := azure.CheckClusterID(c.Azure.ClusterID); err != nil {
			p.Addf("azure.cluster_id", "%v", err)
		}
	}
	switch {
	case c.Engine != azureFlux && c.Engine != "" && c.Azure != nil:
		p.Addf("azure", "is only for engine %q", azureFlux)
	case c.Engine == azureFlux && (c.SelfManaged || c.DownloadURL+c.SHA256 != ""):
		p.Addf("engine", "Azure installs and manages its Flux, so self_managed, download_url and sha256 do not apply")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Syncs)) {
		at := fmt.Sprintf("syncs[%q]", name)
		p.Check(at, name, validation.IsDNS1123Label)
		if c.Syncs[name].validate(&p, at); c.Engine == azureFlux && (len(name) > 30 || c.Syncs[name].TargetNamespace != "") {
			p.Addf(at, "Azure takes a name of at most 30 characters, and no target_namespace")
		}
	}
	return p
}

func (s Sync) validate(p *driver.Problems, at string) {
	p.CheckURL(at+".url", s.URL, "http", "https", "ssh")
	if s.Tag != "" && s.Branch+s.Commit != "" {
		p.Addf(at+".tag", "cannot be set with branch or commit")
	}
	if s.Commit != "" && !commitPattern.MatchString(s.Commit) {
		p.Addf(at+".commit", "must be a whole commit hash")
	}
	if s.SecretRef != "" {
		if p.Check(at+".secret_ref", s.SecretRef, validation.IsDNS1123Subdomain); s.Auth != nil {
			p.Addf(at+".secret_ref", "cannot be set with auth_wo")
		}
	}
	for key := range s.Auth {
		if !slices.Contains(AuthKeys, key) {
			p.Addf(at+".auth_wo", "takes only the keys %q", AuthKeys)
		}
	}
}
