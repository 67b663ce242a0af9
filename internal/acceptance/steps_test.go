package acceptance

import (
	"fmt"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-testing/helper/resource"
	"github.com/hashicorp/terraform-plugin-testing/knownvalue"
	"github.com/hashicorp/terraform-plugin-testing/plancheck"
	"github.com/hashicorp/terraform-plugin-testing/statecheck"
	"github.com/hashicorp/terraform-plugin-testing/terraform"
	"github.com/hashicorp/terraform-plugin-testing/tfjsonpath"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/provider"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

// This test reads plans and state as data. It sets the process's environment, so it runs alone.
func TestPlanAndStateAsTerraformSeesThem(t *testing.T) {
	s := &scene{T: t, cluster: pool.Lease(t)}
	s.remember()
	cli, err := programs.Find(t.Context(), "terraform")
	s.must(err)
	t.Setenv("TF_ACC_TERRAFORM_PATH", cli)
	t.Setenv("TF_DATA_DIR", t.TempDir())
	t.Setenv("CHECKPOINT_DISABLE", "1")
	config := func(arguments string) string {
		return fmt.Sprintf("provider \"kubelifecycle\" {}\n%s", tenant("acme", fmt.Sprintf("cluster = { config_path = %q }", s.cluster.Kubeconfig), arguments))
	}
	const address = "kubelifecycle_tenant.acme"
	objects := tfjsonpath.New("objects")
	resource.UnitTest(t, resource.TestCase{
		ProtoV6ProviderFactories: map[string]func() (tfprotov6.ProviderServer, error){
			"kubelifecycle": providerserver.NewProtocol6WithError(provider.New("test")()),
		},
		CheckDestroy: func(*terraform.State) error { s.differs(); return nil },
		Steps: []resource.TestStep{{
			Config: config(""),
			ConfigStateChecks: []statecheck.StateCheck{
				statecheck.ExpectKnownValue(address, tfjsonpath.New("id"), knownvalue.StringExact("tenant/acme")),
				statecheck.ExpectKnownValue(address, tfjsonpath.New("cluster_id"), knownvalue.StringExact(s.before["Namespace kube-system"].UID)),
				statecheck.ExpectKnownValue(address, tfjsonpath.New("namespaces"), knownvalue.ListExact([]knownvalue.Check{knownvalue.StringExact("acme")})),
				statecheck.ExpectKnownValue(address, objects, knownvalue.MapSizeExact(1)),
			},
		}, {
			Config: config(`quota = { pods = 3 }`),
			ConfigPlanChecks: resource.ConfigPlanChecks{PreApply: []plancheck.PlanCheck{
				plancheck.ExpectResourceAction(address, plancheck.ResourceActionUpdate),
				plancheck.ExpectKnownValue(address, objects.AtMapKey("ResourceQuota/acme/tenant-quota"),
					knownvalue.StringExact(`{"apiVersion":"v1","spec":{"hard":{"pods":"3"}}}`)),
			}},
		}},
	})
}
