package kube

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Options tune a Cluster.
type Options struct {
	RecordNamespace string
	// Concurrency bounds the requests in flight, for all resources together.
	Concurrency int
	UserAgent   string
}

// Cluster is a lifecycle.Site. One serves all the resources of a run, which share its discovery,
// its watches and its bound on requests.
type Cluster struct {
	options Options
	config  *rest.Config

	dynamic        dynamic.Interface
	metadata       metadata.Interface
	discovery      *discovery.DiscoveryClient
	core           corev1.CoreV1Interface
	authorization  authorizationv1.AuthorizationV1Interface
	authentication authenticationv1.AuthenticationV1Interface

	slots    chan struct{}
	answered atomic.Bool

	identity    memo[struct{}, string]
	caller      memo[struct{}, caller]
	permissions memo[permission, bool]
	roles       memo[string, struct{}]
	catalogs    catalogCache
	feeds       feedSet
	readiness   readinessCache
}

var _ lifecycle.Site = (*Cluster)(nil)

// NewCluster makes the clients. It sends no request.
func NewCluster(config *rest.Config, options Options) (*Cluster, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = options.UserAgent
	// Requests in flight are bounded instead, and the server's priority and fairness does the rest.
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connection: %w", err)
	}
	c := &Cluster{options: options, config: config, slots: make(chan struct{}, max(options.Concurrency, 1))}
	c.feeds.init()
	protobuf := rest.CopyConfig(config)
	protobuf.ContentType = runtime.ContentTypeProtobuf
	var errs [6]error
	c.dynamic, errs[0] = dynamic.NewForConfigAndClient(config, client)
	c.metadata, errs[1] = metadata.NewForConfigAndClient(config, client)
	c.discovery, errs[2] = discovery.NewDiscoveryClientForConfigAndClient(config, client)
	c.core, errs[3] = corev1.NewForConfigAndClient(protobuf, client)
	c.authorization, errs[4] = authorizationv1.NewForConfigAndClient(config, client)
	c.authentication, errs[5] = authenticationv1.NewForConfigAndClient(config, client)
	return c, errors.Join(errs[:]...)
}

// Close ends the cluster's watches.
func (c *Cluster) Close() { c.feeds.stop() }

// ErrNoRecordNamespace means that the cluster answered, and has no such namespace.
var ErrNoRecordNamespace = errors.New("does not exist")

// Identity is the UID of the record namespace: even an account confined to it can read that.
func (c *Cluster) Identity(ctx context.Context) (string, error) {
	return c.identity.get(struct{}{}, func() (string, error) {
		namespaces := c.metadata.Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
		namespace, err := request(ctx, c, func(ctx context.Context) (*metav1.PartialObjectMetadata, error) {
			return namespaces.Get(ctx, c.options.RecordNamespace, metav1.GetOptions{})
		})
		if isAbsent(err) {
			err = ErrNoRecordNamespace
		}
		if err != nil {
			return "", fmt.Errorf("record_namespace %q: %w", c.options.RecordNamespace, err)
		}
		return string(namespace.UID), nil
	})
}

// memo remembers successful answers, and asks only once however many want one at a time.
type memo[K comparable, V any] struct{ cells sync.Map }

type cell[V any] struct {
	mutex sync.Mutex
	known bool
	value V
}

func (m *memo[K, V]) get(key K, ask func() (V, error)) (V, error) {
	stored, _ := m.cells.LoadOrStore(key, &cell[V]{})
	c, _ := stored.(*cell[V])
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.known {
		return c.value, nil
	}
	value, err := ask()
	c.value, c.known = value, err == nil
	return value, err
}

func (m *memo[K, V]) forget(key K) { m.cells.Delete(key) }
