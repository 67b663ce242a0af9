package main

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

func (b *bench) peers(ctx context.Context) error { return b.compare(ctx, "Beside the peers", "") }

func (b *bench) compare(ctx context.Context, title, kubeconfig string) error {
	heading(title)
	for _, w := range workloads() {
		ours, err := b.median(ctx, w, kubeconfig)
		if err != nil {
			return err
		}
		if ours.print(fmt.Sprintf("%d %s, kubelifecycle", w.size, w.name)); *alone {
			continue
		}
		theirs, err := b.live(ctx, w.theirs, w.size, w.peer, kubeconfig)
		if err != nil {
			return err
		}
		theirs.print(fmt.Sprintf("%d %s, hashicorp/%s", w.size, w.name, w.peer))
		ours.printRatioTo(theirs)
	}
	return nil
}

// throughProxy calls use with a proxy, and the path of a kubeconfig for it.
func (b *bench) throughProxy(use func(*testcluster.Proxy, string) error) error {
	proxy, err := b.NewProxy()
	if err != nil {
		return err
	}
	defer proxy.Close()
	path := b.Kubeconfig + "-proxy"
	if err := testcluster.WriteKubeconfig(path, proxy.Config); err != nil {
		return err
	}
	return use(proxy, path)
}

func (b *bench) latency(ctx context.Context) error {
	return b.throughProxy(func(proxy *testcluster.Proxy, kubeconfig string) error {
		proxy.Intercept(func(_ testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
			time.Sleep(50 * time.Millisecond)
			forward(w)
		})
		return b.compare(ctx, "With 50 ms added to each request", kubeconfig)
	})
}

func (b *bench) requests(ctx context.Context) error {
	return b.throughProxy(func(proxy *testcluster.Proxy, kubeconfig string) error {
		var counts [2]int
		for i, size := range []int{10, 30} {
			if _, err := b.live(ctx, ourTenants, size, "", kubeconfig); err != nil {
				return err
			}
			counts[i] = len(proxy.Requests())
		}
		fmt.Printf("\nRequests from apply through plan to destroy: %d for 10 tenants, %d for 30, so %.1f for each further one\n",
			counts[0], counts[1], float64(counts[1]-counts[0])/20)
		return nil
	})
}

func (b *bench) scale(ctx context.Context) error { return b.grow(ctx, "At ten times the size") }

func (b *bench) grow(ctx context.Context, title string) error {
	heading(title)
	for _, w := range workloads() {
		var lives [2]life
		for i, size := range []int{w.size, 10 * w.size} {
			var err error
			if lives[i], err = b.live(ctx, w.ours, size, "", ""); err != nil {
				return err
			}
			lives[i].print(fmt.Sprintf("%d %s", size, w.name))
		}
		lives[1].printRatioTo(lives[0])
	}
	return nil
}

// crowd comes last, since it leaves its strangers in the cluster.
func (b *bench) crowd(ctx context.Context) error {
	const definitions, namespaces, objects = 300, 50, 50_000
	const definition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.crowd%[1]d.example.com},
  spec: {group: crowd%[1]d.example.com, scope: Namespaced, names: {kind: Thing, plural: things},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
	err := sixteenAtATime(definitions+namespaces, func(i int) error {
		if i < namespaces {
			return b.Apply(ctx, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: crowd-%d}}", i))
		}
		return b.Apply(ctx, fmt.Sprintf(definition, i))
	})
	if err == nil {
		err = sixteenAtATime(objects, func(i int) error {
			stranger := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("stranger-", i), Labels: map[string]string{"app": "crowd"}}, Data: map[string]string{"key": "value"}}
			_, err := b.Client.CoreV1().ConfigMaps(fmt.Sprint("crowd-", i%namespaces)).Create(ctx, stranger, metav1.CreateOptions{})
			return err
		})
	}
	if err != nil {
		return err
	}
	if err := b.awaitCrowdWatched(ctx, definitions); err != nil {
		return err
	}
	if err := b.requests(ctx); err != nil {
		return err
	}
	return b.grow(ctx, fmt.Sprintf("Among %d CRDs and %d objects of strangers", definitions, objects))
}

var openCrowdWatch = regexp.MustCompile(`(?m)^apiserver_longrunning_requests\{.*group="crowd\d+\.example\.com".*verb="WATCH".*\} [1-9]`)

// awaitCrowdWatched waits for the watch that the garbage collector and the quota controller share on
// each new kind. They look for new kinds only now and then, and that work must not count as ours.
func (b *bench) awaitCrowdWatched(ctx context.Context, kinds int) error {
	return testcluster.Eventually(ctx, 5*time.Minute, func() error {
		metrics, err := b.Client.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(ctx)
		if err != nil {
			return err
		}
		if watched := len(openCrowdWatch.FindAll(metrics, -1)); watched < kinds {
			return fmt.Errorf("the controllers watch only %d of the %d new kinds", watched, kinds)
		}
		return nil
	})
}

func sixteenAtATime(n int, do func(int) error) error { return atATime(16, n, do) }

func atATime(limit, n int, do func(int) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}
