package acceptance

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

// withPeers lets the scene use hashicorp/kubernetes and hashicorp/helm too.
func (s *scene) withPeers() *scene {
	s.Helper()
	providers := map[string]string{testcluster.ProviderAddress: providerDir}
	for _, name := range []string{"kubernetes", "helm"} {
		dir, err := programs.Peer(s.Context(), name)
		s.must(err)
		providers["hashicorp/"+name] = dir
	}
	s.workspace.CLIConfig = filepath.Join(s.TempDir(), "cli.tfrc")
	s.must(testcluster.WriteCLIConfig(s.workspace.CLIConfig, providers))
	s.setenv("KUBE_CONFIG_PATH", s.cluster.Kubeconfig)
	return s
}

func TestTheGuidesMigrationFromThePeersChangesNoUID(t *testing.T) {
	t.Parallel()
	for name, way := range map[string]struct{ cli, blocks string }{
		"removed":        {"terraform", "migration/removed/removed.tf"},
		"moved":          {"terraform", "migration/after/moved.tf"},
		"moved, in tofu": {"tofu", "migration/after/moved.tf"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSceneWith(t, way.cli).withPeers()
			s.files(map[string]string{"chart/Chart.yaml": "apiVersion: v2\nname: app\nversion: 1.0.0\n", "chart/templates/all.yaml": joinAll(deployment("web"), configMap("settings"))})
			s.apply(s.example("migration/before/main.tf"))
			running, after, blocks := s.settledSnapshot(), s.example("migration/after/main.tf"), s.example(way.blocks)
			if name == "moved" {
				s.write(strings.Replace(after, `name  = "shop"`, `name = "other"`, 1), blocks)
				s.refused("apply").has("tenant/other would not take over Namespace shop, which was moved to it")
				s.write(strings.Replace(after, `chart = "./chart"`, `chart = "./chart", release_name = "other"`, 1), blocks)
				s.refused("apply").has("would not take over Release shop/app")
				s.write(after, blocks)
				s.refused("destroy").has("has been moved, but not applied")
			}
			s.apply(after, blocks).has(" 0 destroyed")
			migrated := s.snapshot()
			for object, was := range running {
				s.must(unless(migrated[object].UID == was.UID || strings.Contains(object, "sh.helm.release"), object+" was recreated or removed"))
			}
			s.write(after)
			s.plansNothing()
			s.destroysAll()
		})
	}
}

func TestQueryListsRecordsAndTheirIdentityImports(t *testing.T) {
	s := newScene(t)
	old := s.another()
	var err error
	s.workspace.CLI, err = programs.Pinned(t.Context(), "terraform") // the one on PATH may be too old
	s.must(err)
	old.apply(tenant("acme"), tenant("beta"), sweep("other", ""))

	s.write()
	s.files(map[string]string{"main.tfquery.hcl": s.example("query/main.tfquery.hcl")})
	s.run("query").has("id=tenant/acme", "id=tenant/beta").lacks("sweep/other")
	s.run("query", "-generate-config-out=generated.tf")
	s.run("apply").has("2 imported, 0 added, 0 changed")
	output{t, s.state()}.has(`"identity": { "cluster_id": "` + s.before["Namespace kube-system"].UID)
	s.must(os.Remove(filepath.Join(s.workspace.Dir, "generated.tf")))
	renamed := `resource "kubelifecycle_tenant" "all_0" {` + "\nname = \"renamed\"\nnamespaces = [\"acme\"]\n}"
	s.write(renamed, `import {
  to       = kubelifecycle_sweep.other
  identity = { id = "sweep/other", cluster_id = "another" }
}`, sweep("other", ""))
	s.fails("plan").has("the identity names cluster another")
	s.apply(renamed)
	output{t, s.state()}.has(`"id": "tenant/renamed" }`)
	s.run("destroy")
	old.destroysAll()
}
