// Package testcluster runs throwaway Kubernetes clusters for tests, benchmarks and the demo. It
// shares no code with the provider, so that it can judge it. It never reads the user's kubeconfig.
package testcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Cluster is a running cluster, and an administrator's access to it.
type Cluster struct {
	Kubeconfig string // a path
	Config     *rest.Config
	Client     kubernetes.Interface
	Dynamic    dynamic.Interface

	metadata metadata.Interface
	dir      string
	stop     func()

	mutex        sync.Mutex
	served       []servedKind
	discoveredAt time.Time
}

// IsLocal reports whether clusters are control planes on loopback, as opposed to kind's.
// $CLUSTER chooses; Kubernetes builds its servers for Linux alone.
func IsLocal() bool { return flavour() == "local" }

func flavour() string {
	if runtime.GOOS != "linux" {
		return cmp.Or(os.Getenv("CLUSTER"), "kind")
	}
	return cmp.Or(os.Getenv("CLUSTER"), "local")
}

// Start starts a cluster.
func Start(ctx context.Context) (*Cluster, error) {
	start := map[string]func(context.Context, *Cluster) error{"local": startLocal, "kind": startKind}[flavour()]
	if start == nil {
		return nil, fmt.Errorf("CLUSTER must be local or kind, not %q", flavour())
	}
	dir, err := os.MkdirTemp("", "kubelifecycle-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig"), stop: func() {}}
	if err := start(ctx, c); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

// Stop ends the cluster and removes its files.
func (c *Cluster) Stop() {
	c.stop()
	_ = os.RemoveAll(c.dir) // it is in the temporary folder
}

// Connect reaches a running cluster as somebody else.
func Connect(config *rest.Config) (*Cluster, error) {
	c := &Cluster{}
	return c, c.makeClients(config)
}

func (c *Cluster) connect(config *rest.Config) error {
	return errors.Join(c.makeClients(config), WriteKubeconfig(c.Kubeconfig, config))
}

func (c *Cluster) makeClients(config *rest.Config) error {
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	config.DisableCompression = true
	var errs [3]error
	c.Config = config
	c.Client, errs[0] = kubernetes.NewForConfig(config)
	c.Dynamic, errs[1] = dynamic.NewForConfig(config)
	c.metadata, errs[2] = metadata.NewForConfig(config)
	return errors.Join(errs[:]...)
}

// WriteKubeconfig saves a client configuration.
func WriteKubeconfig(path string, config *rest.Config) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "test",
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"test": {
			Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
		}},
	}, path)
}

// settled returns nil once the controllers have made all that a new cluster has.
func (c *Cluster) settled(ctx context.Context) error {
	for _, namespace := range []string{"default", "kube-system", "kube-public", "kube-node-lease"} {
		if err := c.exists(ctx, Furniture(namespace)...); err != nil {
			return err
		}
	}
	admin, err := c.Client.RbacV1().ClusterRoles().Get(ctx, "admin", metav1.GetOptions{})
	if err == nil && len(admin.Rules) == 0 {
		return errors.New("the admin role is not aggregated yet")
	}
	return err
}
