package fleet

import (
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

func TestClusterNamespaceIsFleetsOwn(t *testing.T) {
	for cluster, want := range map[lifecycle.Ref]string{
		ClusterKind.At("fleet-local", "local"):                                     "cluster-fleet-local-local-1a3d67d0a899",
		ClusterKind.At("fleet-default", "edge-1"):                                  "cluster-fleet-default-edge-1-2733641a2282",
		ClusterKind.At("fleet-default", "production-eu-central-1-payments-blue"):   "cluster-fleet-default-production-eu-central-1-payments-bl-6787f",
		ClusterKind.At("fleet-default", "production-eu-central-1-payment-01-blue"): "cluster-fleet-default-production-eu-central-1-payment-01-0f0aca",
	} {
		if got := ClusterNamespace(cluster); got != want {
			t.Errorf("%s: got %s, want %s", cluster, got, want)
		}
	}
}
