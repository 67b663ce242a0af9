package acceptance

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// A fixture is a folder testdata/releases/<version>/<name>, with a configuration, the state that this
// version wrote for it, and the objects, records among them, that the cluster then had. No later
// change may edit one.
const fixturesDir = "testdata/releases"

// savedCluster is the file cluster.json of a fixture.
type savedCluster struct {
	// ID is the UID of the record namespace.
	ID      string                       `json:"id"`
	Objects []*unstructured.Unstructured `json:"objects"`
	// Records has each record's text, by the name of its Secret, which is among the objects.
	Records map[string]string `json:"records"`
}

// fixtureScene sets up what a fixture takes for granted.
func fixtureScene(t *testing.T, name string) *scene {
	t.Helper()
	var s *scene
	if name == "nifi" {
		s = newNifi(t).scene
	} else {
		s = newScene(t)
	}
	s.setenv("KUBE_CONFIG_PATH", s.cluster.Kubeconfig)
	s.must(testcluster.WriteKubeconfig(filepath.Join(s.workspace.Dir, "member.kubeconfig"), s.cluster.Config))
	s.provider = ""
	s.remember()
	return s
}

func TestWhatEveryReleaseWroteOpensAndIsDestroyed(t *testing.T) {
	t.Parallel()
	folders, _ := filepath.Glob(filepath.Join(fixturesDir, "*", "*"))
	if len(folders) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, folder := range folders {
		t.Run(strings.TrimPrefix(folder, fixturesDir+"/"), func(t *testing.T) {
			s := fixtureScene(t, filepath.Base(folder))
			s.restoreFixture(folder)
			if filepath.Base(folder) == "nifi" {
				s.awaitField("NifiCluster default/flow", "status.nodesState.3.gracefulActionState.actionState", "GracefulUpscaleSucceeded")
			}
			s.plansNothing()
			if s.run("destroy"); filepath.Base(folder) == "nifi" {
				s.differs("+ NifiCluster default/flow", "+ Pod default/flow-1-node", "+ Secret default/flow-config-1")
				s.hasField("NifiCluster default/flow", "spec.nodes.1", "")
			} else {
				s.differs()
			}
		})
	}
}

// restoreFixture changes nothing in the state and the records but the UIDs, which no client can choose.
func (s *scene) restoreFixture(folder string) {
	s.Helper()
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(folder, name))
		s.must(err)
		return string(text)
	}
	var saved savedCluster
	s.must(json.Unmarshal([]byte(read("cluster.json")), &saved))
	uids := []string{saved.ID, s.before["Namespace kube-system"].UID}
	for _, o := range saved.Objects {
		old, managers := string(o.GetUID()), o.GetManagedFields()
		o.SetUID("")
		o.SetManagedFields(nil)
		if record, isRecord := saved.Records[o.GetName()]; isRecord {
			var zipped bytes.Buffer
			compressor := gzip.NewWriter(&zipped)
			_, err := strings.NewReplacer(uids...).WriteString(compressor, record)
			s.must(errors.Join(err, compressor.Close()))
			kube.Put(o.Object, []string{"data", "record"}, base64.StdEncoding.EncodeToString(zipped.Bytes()))
		}
		text, err := o.MarshalJSON()
		s.must(err)
		s.stranger(strings.NewReplacer(uids...).Replace(string(text)))
		name := o.GetKind() + " " + strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/")
		text, err = json.Marshal(managers)
		s.must(err)
		s.patch(name, `{"metadata":{"managedFields":`+string(text)+`}}`)
		uids = append(uids, old, string(s.get(name).GetUID()))
	}
	s.files(map[string]string{"main.tf": read("main.tf"), "terraform.tfstate": strings.NewReplacer(uids...).Replace(read("state.json"))})
}

func TestSaveFixtures(t *testing.T) {
	version := os.Getenv("KUBELIFECYCLE_TEST_SAVE_AS")
	if version == "" {
		t.Skip("make fixtures runs it")
	}
	flux := manifests(standIn("kustomize.toolkit.fluxcd.io", "Kustomization"), standIn("source.toolkit.fluxcd.io", "GitRepository"), deployment("flux-system/controller"))
	for name, resources := range map[string][]string{
		"nifi": {nifiNodes("flow", node3)},
		"core": {
			tenant("acme", `service_accounts = ["deployer"]`, `members = [{ kind = "Group", name = "devs", role = "view", scope = "cluster" }]`, `quota = { pods = 9 }`,
				`prune = { keep = [{ kind = "pvc" }], remove_finalizers = ["example.com/*"], finalizer_grace = "1s" }`),
			extension("addon", `namespace = "addon"`, `dependents = [{ finalizer = "example.com/*" }]`,
				manifests(widgetCRD, widget("own"), deployment("operator"), object("v1", "Secret", "login", "stringData: {password: made-up}"))),
			block("gitops_install", "flux", `engine = "flux"`, "wait = false", flux, `syncs = { apps = { url = "https://git.invalid/apps" } }`),
			block("cluster_registration", "edge", `hub = "argocd"`, `namespace = "default"`, `member = { config_path = "member.kubeconfig" }`, `member_url = "https://member.invalid"`),
			sweep("balancers", `{ kind = "Service", namespace = "*", fields = { "spec.type" = "LoadBalancer" } }`),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := fixtureScene(t, name)
			if name == "nifi" {
				(&nifiSimulator{scene: s}).add("flow", true)
			}
			s.apply(resources...)
			s.saveFixture(filepath.Join(fixturesDir, version, name))
		})
	}
}

func (s *scene) saveFixture(folder string) {
	s.Helper()
	saved, now := savedCluster{ID: s.before["Namespace kube-system"].UID, Records: map[string]string{}}, s.snapshot()
	rank := func(o *unstructured.Unstructured) int {
		if _, isRecord := saved.Records[o.GetName()]; isRecord {
			return 3 // since it holds the others' UIDs
		}
		return map[string]int{"Namespace": -1, "CustomResourceDefinition": -1, "Secret": 1}[o.GetKind()]
	}
	for _, line := range s.before.Diff(now) {
		o := s.get(line[2:])
		if record := kube.As[corev1.Secret](o).Data["record"]; record != nil {
			unzipped, err := gzip.NewReader(bytes.NewReader(record))
			s.must(err)
			text, err := io.ReadAll(unzipped)
			s.must(err)
			saved.Records[o.GetName()] = string(text)
			kube.Put(o.Object, []string{"data", "record"}, nil)
		} else if !now[line[2:]].Marked && o.GetKind() != "NifiCluster" {
			continue // a controller makes it again
		} else if o.GetKind() == "Secret" { // some hold a token
			for key := range kube.As[corev1.Secret](o).Data {
				kube.Put(o.Object, []string{"data", key}, "")
			}
		}
		o.SetResourceVersion("")
		delete(o.Object, "status")
		saved.Objects = append(saved.Objects, o)
	}
	slices.SortStableFunc(saved.Objects, func(a, b *unstructured.Unstructured) int { return cmp.Compare(rank(a), rank(b)) })
	cluster, err := json.Marshal(saved)
	s.must(err)
	configuration, err := os.ReadFile(filepath.Join(s.workspace.Dir, "main.tf"))
	s.must(errors.Join(err, os.MkdirAll(filepath.Dir(folder), 0o750), os.Mkdir(folder, 0o750))) // which refuses to replace one
	s.must((&testcluster.Workspace{Dir: folder}).WriteFiles(map[string]string{"cluster.json": string(cluster), "main.tf": string(configuration), "state.json": s.state()}))
}
