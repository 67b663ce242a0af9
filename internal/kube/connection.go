// Package kube is the Kubernetes site: it reads, applies, surveys and deletes objects for the
// engine, and stores its records.
package kube

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Connection is how to reach a cluster. Its JSON names are the provider's arguments.
type Connection struct {
	ConfigPath            string   `json:"config_path"`
	ConfigPaths           []string `json:"config_paths"`
	ConfigRaw             string   `json:"config_raw"`
	ConfigContext         string   `json:"config_context"`
	ConfigContextAuthInfo string   `json:"config_context_auth_info"`
	ConfigContextCluster  string   `json:"config_context_cluster"`
	InCluster             bool     `json:"in_cluster"`
	Host                  string   `json:"host"`
	Token                 string   `json:"token"`
	ClusterCACertificate  string   `json:"cluster_ca_certificate"`
	ClientCertificate     string   `json:"client_certificate"`
	ClientKey             string   `json:"client_key"`
	Insecure              *bool    `json:"insecure"`
	TLSServerName         string   `json:"tls_server_name"`
	ProxyURL              string   `json:"proxy_url"`
	Exec                  *Exec    `json:"exec"`
}

// Exec is a credential plugin.
type Exec struct {
	APIVersion string            `json:"api_version"`
	Command    string            `json:"command"`
	Args       []string          `json:"args"`
	Env        map[string]string `json:"env"`
}

// ErrNoConnection means that no argument says which cluster to use.
var ErrNoConnection = errors.New("no connection is configured: set config_path, config_raw, host or in_cluster, " +
	"or KUBE_CONFIG_PATH or KUBE_HOST. KUBECONFIG and ~/.kube/config are never used unasked, so that a destroy cannot reach a cluster by accident")

// WithEnvironment fills what is unset from the KUBE_* variables of hashicorp/kubernetes.
func (c Connection) WithEnvironment(getenv func(string) string) (Connection, error) {
	if c.ConfigPath == "" && len(c.ConfigPaths) == 0 && c.ConfigRaw == "" && !c.InCluster {
		if c.ConfigPath = getenv("KUBE_CONFIG_PATH"); c.ConfigPath == "" {
			c.ConfigPaths = filepath.SplitList(getenv("KUBE_CONFIG_PATHS"))
		}
	}
	for name, field := range map[string]*string{
		"KUBE_CTX": &c.ConfigContext, "KUBE_CTX_AUTH_INFO": &c.ConfigContextAuthInfo, "KUBE_CTX_CLUSTER": &c.ConfigContextCluster,
		"KUBE_HOST": &c.Host, "KUBE_TOKEN": &c.Token, "KUBE_CLUSTER_CA_CERT_DATA": &c.ClusterCACertificate,
		"KUBE_CLIENT_CERT_DATA": &c.ClientCertificate, "KUBE_CLIENT_KEY_DATA": &c.ClientKey,
		"KUBE_TLS_SERVER_NAME": &c.TLSServerName, "KUBE_PROXY_URL": &c.ProxyURL,
	} {
		*field = cmp.Or(*field, getenv(name))
	}
	if text := getenv("KUBE_INSECURE"); c.Insecure == nil && text != "" {
		insecure, err := strconv.ParseBool(text)
		if err != nil {
			return c, fmt.Errorf("KUBE_INSECURE must be true or false, not %q", text)
		}
		c.Insecure = &insecure
	}
	return c, nil
}

// RESTConfig builds the client configuration. It never falls back to a default kubeconfig, to
// localhost or to the pod's service account.
func (c Connection) RESTConfig() (*rest.Config, error) {
	config, err := c.baseConfig()
	if err != nil {
		return nil, err
	}
	if c.Host != "" {
		server, _, err := rest.DefaultServerURL(c.Host, "", schema.GroupVersion{}, true)
		if err != nil {
			return nil, errors.New("host must be a URL or a host:port pair")
		}
		config.Host = server.String()
	}
	if c.ClusterCACertificate != "" {
		config.CAData, config.CAFile, config.Insecure = []byte(c.ClusterCACertificate), "", false
	}
	if c.Insecure != nil && *c.Insecure {
		config.CAData, config.CAFile, config.Insecure = nil, "", true
	}
	config.ServerName = cmp.Or(c.TLSServerName, config.ServerName)
	if c.ProxyURL != "" {
		proxy, err := url.Parse(c.ProxyURL)
		if err != nil || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) {
			return nil, errors.New("proxy_url must be an http, https or socks5 URL")
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	return config, c.overrideCredentials(config)
}

// overrideCredentials replaces the kubeconfig's credentials whole. Sent together, the server would
// pick the certificate, and the run would have other rights than its token's.
func (c Connection) overrideCredentials(config *rest.Config) error {
	if (c.ClientCertificate == "") != (c.ClientKey == "") {
		return errors.New("client_certificate and client_key must be set together")
	}
	if c.Token == "" && c.ClientKey == "" && c.Exec == nil {
		return nil
	}
	config.BearerToken, config.BearerTokenFile, config.Username, config.Password = c.Token, "", "", ""
	config.CertData, config.KeyData = []byte(c.ClientCertificate), []byte(c.ClientKey)
	config.CertFile, config.KeyFile, config.AuthProvider, config.ExecProvider = "", "", nil, nil
	if c.Exec != nil {
		config.ExecProvider = &clientcmdapi.ExecConfig{
			APIVersion: c.Exec.APIVersion, Command: c.Exec.Command, Args: c.Exec.Args,
			InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		}
		for _, name := range slices.Sorted(maps.Keys(c.Exec.Env)) {
			config.ExecProvider.Env = append(config.ExecProvider.Env, clientcmdapi.ExecEnvVar{Name: name, Value: c.Exec.Env[name]})
		}
	}
	return nil
}

func (c Connection) baseConfig() (*rest.Config, error) {
	sources := 0
	for _, set := range []bool{c.ConfigPath != "", len(c.ConfigPaths) > 0, c.ConfigRaw != "", c.InCluster} {
		if set {
			sources++
		}
	}
	switch {
	case sources > 1:
		return nil, errors.New("set only one of config_path, config_paths, config_raw and in_cluster")
	case sources == 0 && c.Host == "":
		return nil, ErrNoConnection
	case sources == 0:
		return &rest.Config{}, nil
	case c.InCluster:
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, fmt.Errorf("in_cluster: %w", err)
		}
		return config, nil
	}
	kubeconfig, err := c.loadKubeconfig()
	if err != nil {
		return nil, err
	}
	overrides := &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{AuthInfo: c.ConfigContextAuthInfo, Cluster: c.ConfigContextCluster}}
	overrides.ClusterInfo.Server = c.Host
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, c.ConfigContext, overrides, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("the kubeconfig selects no cluster: set config_context")
	}
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	return config, nil
}

func (c Connection) loadKubeconfig() (*clientcmdapi.Config, error) {
	// The parser's own errors quote the text, which holds keys.
	if c.ConfigRaw != "" {
		kubeconfig, err := clientcmd.Load([]byte(c.ConfigRaw))
		if err != nil {
			return nil, errors.New("config_raw is not a valid kubeconfig")
		}
		return kubeconfig, nil
	}
	attribute, paths := "config_paths", slices.Clone(c.ConfigPaths)
	if c.ConfigPath != "" {
		attribute, paths = "config_path", []string{c.ConfigPath}
	}
	for i, path := range paths {
		paths[i] = ExpandHome(path)
		if _, err := os.Stat(paths[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", attribute, err)
		}
	}
	kubeconfig, err := (&clientcmd.ClientConfigLoadingRules{Precedence: paths}).Load()
	if err != nil {
		return nil, fmt.Errorf("%s: %s is not a readable, valid kubeconfig", attribute, strings.Join(paths, " or "))
	}
	return kubeconfig, nil
}

// ExpandHome replaces a leading ~ with the user's home directory.
func ExpandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return path
}
