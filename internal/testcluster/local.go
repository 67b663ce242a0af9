package testcluster

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

//go:embed kwok.yaml
var kwokStages []byte

const localFixtures = `
{apiVersion: v1, kind: Node, metadata: {name: node, labels: {kubernetes.io/os: linux, kubernetes.io/hostname: node}}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/host-path
`

// local is a control plane on loopback.
type local struct {
	*Cluster
	paths     map[string]string
	processes []*Process
}

func startLocal(ctx context.Context, c *Cluster) (err error) {
	l := &local{Cluster: c, paths: map[string]string{}}
	for _, name := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		if l.paths[name], err = programs.Find(ctx, name); err != nil {
			return err
		}
	}
	if l.paths["kwok"], err = programs.GoTool(ctx, "kwok", "kwok", "sigs.k8s.io/kwok/cmd/kwok"); err != nil {
		return err
	}
	c.stop = l.stopAll
	for range 3 { // another process may take a port between its choice and its use
		if err = l.startAPI(ctx); err == nil {
			return l.startControllers(ctx)
		}
		l.stopAll()
	}
	return err
}

func (l *local) stopAll() {
	for _, process := range l.processes {
		process.Stop()
	}
	l.processes = nil
}

func (l *local) start(name string, args ...string) error {
	process, err := StartProcess(l.dir, l.paths[name], []string{"GOGC=300"}, args...) // cores are scarcer than memory
	if err == nil {
		l.processes = append(l.processes, process)
	}
	return err
}

// await gives up at once if a process has exited.
func (l *local) await(ctx context.Context, check func() error) error {
	var exit error
	err := Eventually(ctx, 2*time.Minute, func() error {
		for _, process := range l.processes {
			exit = cmp.Or(exit, process.Err())
		}
		if exit == nil {
			return check()
		}
		return nil
	})
	return errors.Join(exit, err)
}

func (l *local) startAPI(ctx context.Context) error {
	ports, err := FreePorts(ctx, 3)
	if err != nil {
		return err
	}
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	if err != nil {
		return err
	}
	accountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	token := rand.Text()
	for name, content := range map[string][]byte{
		"tls.crt": certificate, "tls.key": key, "accounts.key": accountKey, "kwok.yaml": kwokStages,
		"tokens.csv": fmt.Appendf(nil, "%s,admin,admin,system:masters\n", token),
	} {
		if err := os.WriteFile(filepath.Join(l.dir, name), content, 0o600); err != nil {
			return err
		}
	}
	etcd := "http://127.0.0.1:" + ports[0]
	err = errors.Join(
		l.start("etcd", "--data-dir=etcd-"+ports[0], "--unsafe-no-fsync", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
			"--listen-peer-urls=http://127.0.0.1:"+ports[1], "--initial-advertise-peer-urls=http://127.0.0.1:"+ports[1],
			"--initial-cluster=default=http://127.0.0.1:"+ports[1]),
		l.start("kube-apiserver", "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+ports[2],
			"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
			"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=accounts.key",
			"--service-account-signing-key-file=accounts.key", "--allow-privileged",
			// No node controller runs to lift that taint.
			"--disable-admission-plugins=TaintNodesByCondition",
			// etcd 3.4 cannot serve streamed lists.
			"--feature-gates=WatchList=false",
			// The API server dials webhooks at their Service's address, so that must be loopback too.
			"--service-cluster-ip-range=127.96.0.0/16", "--endpoint-reconciler-type=none"),
		l.connect(&rest.Config{Host: "https://127.0.0.1:" + ports[2], BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}),
	)
	if err != nil {
		return err
	}
	return l.await(ctx, func() error { return l.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() })
}

func (l *local) startControllers(ctx context.Context) error {
	path, err := l.controllersKubeconfig()
	if err != nil {
		return err
	}
	kubeconfig := "--kubeconfig=" + path
	err = errors.Join(
		l.Apply(ctx, localFixtures),
		l.start("kube-controller-manager", kubeconfig, "--secure-port=0", "--leader-elect=false", "--root-ca-file=tls.crt",
			"--service-account-private-key-file=accounts.key", "--enable-hostpath-provisioner", "--flex-volume-plugin-dir=flex",
			"--controllers=*,-nodelifecycle,-attachdetach"),
		l.start("kube-scheduler", kubeconfig, "--secure-port=0", "--leader-elect=false"),
		l.start("kwok", kubeconfig, "--manage-all-nodes", "--config=kwok.yaml"),
	)
	if err != nil {
		return err
	}
	return l.await(ctx, func() error { return l.settled(ctx) })
}
