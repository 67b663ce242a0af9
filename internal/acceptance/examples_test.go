package acceptance

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

// example returns the text of a file under examples.
func (s *scene) example(name string) string {
	text, err := os.ReadFile(filepath.Join(programs.Root(), "examples", name))
	s.must(err)
	return string(text)
}

func TestEveryExampleIsValid(t *testing.T) {
	s := newScene(t).withPeers()
	folders := map[string]bool{}
	s.must(fs.WalkDir(os.DirFS(filepath.Join(programs.Root(), "examples")), ".", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".tf") {
			folders[filepath.Dir(path)] = true
		}
		return err
	}))
	s.must(unless(len(folders) > 10, "the examples were not found"))
	for folder := range folders {
		w := s.another()
		s.must(os.CopyFS(w.workspace.Dir, os.DirFS(filepath.Join(programs.Root(), "examples", folder))))
		if folder != "provider" && folder != "demo" {
			w.files(map[string]string{"versions.tf": requirements})
		}
		if strings.HasSuffix(folder, "_teardown") {
			w.files(map[string]string{"tenant.tf": s.example("resources/kubelifecycle_tenant/resource.tf")})
		}
		if printed, err := w.workspace.Run(t.Context(), "validate"); err != nil {
			t.Errorf("%s:\n%s", folder, printed)
		}
	}
}

// The others download from their makers, or have tests of their own.
func TestTheExamplesThatNeedOnlyAClusterApplyAndDestroy(t *testing.T) {
	s := newScene(t)
	s.apply(s.example("resources/kubelifecycle_tenant/resource.tf"), s.example("resources/kubelifecycle_sweep/resource.tf"),
		s.example("data-sources/kubelifecycle_teardown/data-source.tf"), s.example("data-sources/kubelifecycle_orphans/data-source.tf")).lacks("Check block assertion failed")
	s.destroysAll()
}

func TestTheLeastRBACIsEnoughInOneNamespace(t *testing.T) {
	s := newScene(t)
	s.stranger(namespace("team"), account("team/terraform"), s.example("least-rbac/rbac.yaml"))
	s.remember()
	s.actAs("team", "terraform")
	s.provider += "\nrecord_namespace = \"team\""
	app := func(documents ...string) string {
		return extension("app", `namespace = "team"`, "create_namespace = false", manifests(append(documents, deployment("web"))...))
	}
	s.apply(app(configMap("old")))
	s.apply(app(configMap("new")))
	s.plansNothing()
	s.write(app(service("web")))
	s.refused("apply").has("services")
	s.write(app(configMap("new")))
	s.destroysAll().has("could not be listed")
}
