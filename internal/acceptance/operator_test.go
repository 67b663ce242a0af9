package acceptance

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// control runs a simulated controller's loop until the test ends.
func (s *scene) control(reconcile func(ctx context.Context)) {
	s.controlEvery(400*time.Millisecond, reconcile)
}

func (s *scene) controlEvery(interval time.Duration, reconcile func(ctx context.Context)) {
	var loop sync.WaitGroup
	loop.Go(func() {
		for ctx := s.Context(); ctx.Err() == nil; time.Sleep(interval) {
			reconcile(ctx)
		}
	})
	s.Cleanup(loop.Wait)
}

// runs reports whether a pod whose name starts as given is running, and not stopping.
func (s *scene) runs(ctx context.Context, namespace, prefix string) bool {
	pods, _ := s.cluster.List(ctx, "Pod "+namespace+"/")
	return slices.ContainsFunc(pods, func(pod unstructured.Unstructured) bool {
		phase, _, _ := unstructured.NestedString(pod.Object, "status", "phase")
		return strings.HasPrefix(pod.GetName(), prefix) && phase == "Running" && pod.GetDeletionTimestamp() == nil
	})
}

// simulateOperator finalizes Widgets and Services, slowly, with the operator's own rights, and only
// while its pod runs.
func (s *scene) simulateOperator() {
	config := rest.AnonymousClientConfig(s.cluster.Config)
	config.BearerToken = s.token("addon", "operator")
	client, err := dynamic.NewForConfig(config)
	s.must(err)
	s.control(func(ctx context.Context) {
		for _, resource := range []schema.GroupVersionResource{{Group: "example.com", Version: "v1", Resource: "widgets"}, {Version: "v1", Resource: "services"}} {
			list, err := client.Resource(resource).List(ctx, metav1.ListOptions{})
			for i := 0; err == nil && i < len(list.Items); i++ {
				item := list.Items[i]
				if since := item.GetDeletionTimestamp(); since != nil && time.Since(since.Time) > 3*time.Second && s.runs(ctx, "addon", "operator-") {
					_, _ = client.Resource(resource).Namespace(item.GetNamespace()).
						Patch(ctx, item.GetName(), types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
				}
			}
		}
	})
}

func TestAnOperatorOutlivesWhatItServes(t *testing.T) {
	t.Parallel()
	const finalized = ", finalizers: [operator.example.com/cleanup]"
	operator := func(prune string) string {
		return extension("operator", inAddon, prune, `timeouts = { delete = "90s" }`, `dependents = [{ finalizer = "*.example.com/*", kind = "Service" }]`, manifests(
			widgetCRD, widget("own"+finalized), account("operator"), deployment("operator"), binding("operator", "operator", "addon/operator"),
			clusterRole("operator", `[{apiGroups: ["", example.com], resources: [services, widgets], verbs: [list, patch]}]`)))
	}
	balancer := func(name string) string {
		return object("v1", "Service", name+finalized, "spec: {type: LoadBalancer, ports: [{port: 80}]}")
	}
	t.Run("cascade", func(t *testing.T) {
		s := newScene(t)
		s.apply(operator(`prune = { mode = "cascade" }`))
		s.simulateOperator()
		s.stranger(widget("default/theirs"+finalized), balancer("default/public"))
		s.destroysAll()
	})
	t.Run("with a tenant in the same run", func(t *testing.T) {
		s := newScene(t)
		s.apply(operator(""))
		s.simulateOperator()
		s.apply(operator(""), tenant("acme", manifests(widget("declared"+finalized)))) // with no depends_on
		s.stranger(widget("acme/theirs"+finalized), balancer("acme/public"))
		s.destroysAll().has("Destroying extension/operator is blocked, unless this run clears the way")
	})
}
