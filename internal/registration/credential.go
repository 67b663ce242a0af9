package registration

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
)

const argoTypeLabel = "argocd.argoproj.io/secret-type"

// credential is what the hub holds of a member. It is only ever an address and a token, so that
// nothing that the hub's Secret says can make Terraform run a program or read a file.
type credential struct {
	Server string `json:"-"`
	Token  string `json:"bearerToken"`
	TLS    struct {
		Insecure   bool   `json:"insecure"`
		ServerName string `json:"serverName,omitempty"`
		CA         []byte `json:"caData,omitempty"`
	} `json:"tlsClientConfig"`
}

func (k credential) connection() kube.Connection {
	return kube.Connection{Host: k.Server, Token: k.Token, ClusterCACertificate: string(k.TLS.CA), Insecure: &k.TLS.Insecure, TLSServerName: k.TLS.ServerName}
}

// addressIn returns a credential, as yet without a token, for the server that a connection reaches.
func addressIn(connection kube.Connection) (credential, error) {
	var k credential
	config, err := connection.RESTConfig()
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		return k, fmt.Errorf("member: %w", err)
	}
	k.Server, k.TLS.Insecure, k.TLS.ServerName, k.TLS.CA = config.Host, config.Insecure, config.ServerName, config.CAData
	return k, nil
}

// withToken returns the connection with no credential but the token.
func withToken(connection kube.Connection, token string) kube.Connection {
	connection.Token, connection.ClientCertificate, connection.ClientKey, connection.Exec = token, "", "", nil
	return connection
}

// secretData spells the credential as the hub wants it.
func (c *Config) secretData(k credential) (map[string][]byte, error) {
	if c.Hub == argoHub {
		config, err := json.Marshal(k) //nolint:gosec // for a Secret
		return map[string][]byte{"name": []byte(c.Name), "server": []byte(k.Server), "config": config}, err
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: c.Name,
		Contexts:       map[string]*clientcmdapi.Context{c.Name: {Cluster: c.Name, AuthInfo: c.Name}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{c.Name: {Token: k.Token}},
		Clusters: map[string]*clientcmdapi.Cluster{c.Name: {
			Server: k.Server, InsecureSkipTLSVerify: k.TLS.Insecure, TLSServerName: k.TLS.ServerName, CertificateAuthorityData: k.TLS.CA,
		}},
	})
	data := map[string][]byte{"value": kubeconfig, "apiServerURL": []byte(c.HubURL), "apiServerCA": []byte(c.HubCA)}
	maps.DeleteFunc(data, func(_ string, value []byte) bool { return len(value) == 0 })
	return data, err
}

// heldCredential reads what the hub holds. It has no token if the record's own Secret is gone or unreadable.
func (c *Config) heldCredential(ctx context.Context, env driver.Env) (credential, error) {
	var k credential
	body, err := env.Cluster.Get(ctx, c.secretRef())
	if err != nil || body == nil || !env.Record.Holds(c.secretRef(), string(body.GetUID())) {
		return k, err
	}
	data := kube.As[corev1.Secret](body).Data
	if c.Hub == argoHub {
		_ = json.Unmarshal(data["config"], &k)
		k.Server = string(data["server"])
	} else if config, err := clientcmd.Load(data["value"]); err == nil && config.Clusters[c.Name] != nil && config.AuthInfos[c.Name] != nil {
		cluster := config.Clusters[c.Name]
		k.Server, k.Token = cluster.Server, config.AuthInfos[c.Name].Token
		k.TLS.Insecure, k.TLS.ServerName, k.TLS.CA = cluster.InsecureSkipTLSVerify, cluster.TLSServerName, cluster.CertificateAuthorityData
	}
	return k, nil
}
