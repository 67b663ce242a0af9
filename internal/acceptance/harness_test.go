package acceptance

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

// scene is one test's cluster and Terraform workspace. Its methods fail the test on any surprise.
type scene struct {
	*testing.T
	cluster   *testcluster.Cluster
	workspace *testcluster.Workspace
	// provider is the body of the provider block.
	provider string
	// before is the snapshot that a teardown is compared with.
	before testcluster.Snapshot
}

func newScene(t *testing.T) *scene {
	t.Helper()
	return newSceneWith(t, cmp.Or(os.Getenv("CLI"), "terraform"))
}

func newSceneWith(t *testing.T, cli string) *scene {
	t.Helper()
	t.Parallel()
	s := &scene{T: t, cluster: pool.Lease(t)}
	path, err := programs.Find(t.Context(), cli)
	s.must(err)
	s.workspace = &testcluster.Workspace{CLI: path, CLIConfig: cliConfig, Dir: t.TempDir(), Env: []string{"GOGC=400"}} // cores are scarcer than memory
	s.provider = fmt.Sprintf("config_path = %q", s.cluster.Kubeconfig)
	s.remember()
	return s
}

// core runs a test with Terraform and with OpenTofu.
func core(t *testing.T, test func(*scene)) {
	t.Helper()
	t.Parallel()
	for _, cli := range []string{"terraform", "tofu"} {
		t.Run(cli, func(t *testing.T) { test(newSceneWith(t, cli)) })
	}
}

// another returns a second workspace, with a state of its own, on the same cluster.
func (s *scene) another() *scene {
	other, workspace := *s, *s.workspace
	workspace.Dir, other.workspace = s.TempDir(), &workspace
	return &other
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func needsLocalCluster(t *testing.T) {
	t.Helper()
	if !testcluster.IsLocal() {
		t.Skip("needs the control plane on loopback")
	}
}

const requirements = `terraform {
  required_providers {
    kubelifecycle = { source = "kubelifecycle/kubelifecycle" }
  }
}
`

// write sets the configuration, after the provider block.
func (s *scene) write(resources ...string) {
	s.Helper()
	s.must(s.workspace.Write(requirements + "provider \"kubelifecycle\" {\n" + s.provider + "\n}\n" + strings.Join(resources, "\n")))
}

// block returns a resource whose address and name agree.
func block(resourceType, name string, arguments ...string) string {
	return fmt.Sprintf("resource \"kubelifecycle_%s\" %q {\nname = %q\n%s\n}\n", resourceType, name, name, strings.Join(arguments, "\n"))
}

func tenant(name string, arguments ...string) string { return block("tenant", name, arguments...) }

func extension(name string, arguments ...string) string {
	return block("extension", name, arguments...)
}

// quote writes any text as an HCL string.
func quote(text string) string {
	return strings.NewReplacer("${", "$${", "%{", "%%{").Replace(fmt.Sprintf("%q", text))
}

func manifests(documents ...string) string {
	return "manifests = [" + quote(strings.Join(documents, "\n---\n")) + "]"
}

func (s *scene) setenv(name, value string) { s.workspace.Env = append(s.workspace.Env, name+"="+value) }

// files writes texts, by path, into the workspace.
func (s *scene) files(texts map[string]string) {
	s.Helper()
	s.must(s.workspace.WriteFiles(texts))
}

// data returns the path of a real-world input, which the project does not ship.
func data(t *testing.T, name string) string {
	t.Helper()
	path := filepath.Join(cmp.Or(os.Getenv("KUBELIFECYCLE_TEST_DATA"), filepath.Join(programs.Root(), "..", "shared", "data")), name)
	if _, err := os.Stat(path); err != nil {
		t.Skipf("needs %s, from the folder that KUBELIFECYCLE_TEST_DATA names", name)
	}
	return path
}

func manifestFile(path string) string { return fmt.Sprintf("manifests = [file(%q)]", path) }

// output is what the CLI printed.
type output struct {
	t    *testing.T
	text string
}

// run runs the CLI, which must succeed.
func (s *scene) run(args ...string) output {
	s.Helper()
	text, err := s.workspace.Run(s.Context(), args...)
	if err != nil {
		s.Fatalf("%q: %v\n%s", args, err, text)
	}
	return output{s.T, text}
}

// fails runs the CLI, which must fail, and not by a crash or a broken contract.
func (s *scene) fails(args ...string) output {
	s.Helper()
	text, err := s.workspace.Run(s.Context(), args...)
	if err == nil {
		s.Fatalf("%q succeeded:\n%s", args, text)
	}
	return output{s.T, text}.lacks("panic", "bug in the provider", "always an issue in the")
}

// apply writes a configuration and applies it.
func (s *scene) apply(resources ...string) output {
	s.Helper()
	s.write(resources...)
	return s.run("apply")
}

// refused runs a command that must fail and change nothing.
func (s *scene) refused(args ...string) output {
	s.Helper()
	before := s.settledSnapshot()
	printed := s.fails(args...)
	if diff := before.Diff(s.snapshot()); len(diff) > 0 {
		s.Fatalf("%q was refused, but changed %q\n%s", args, diff, printed.text)
	}
	return printed
}

func (s *scene) plansNothing() { s.Helper(); s.run("plan", "-detailed-exitcode") }

func flat(text string) string { return strings.Join(strings.Fields(text), " ") }

// has checks for phrases, however the CLI has wrapped them.
func (o output) has(phrases ...string) output {
	o.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(flat(o.text), flat(phrase)) {
			o.t.Fatalf("the output lacks %q:\n%s", phrase, o.text)
		}
	}
	return o
}

func (o output) lacks(phrases ...string) output {
	o.t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(flat(o.text), flat(phrase)) {
			o.t.Fatalf("the output has %q:\n%s", phrase, o.text)
		}
	}
	return o
}

func (s *scene) outputs(target any) {
	s.Helper()
	text, err := s.workspace.Command(s.Context(), "output", "-json", "result").Output()
	s.must(err)
	s.must(json.NewDecoder(bytes.NewReader(text)).Decode(target))
}

func (s *scene) state() string {
	text, _ := os.ReadFile(filepath.Join(s.workspace.Dir, "terraform.tfstate"))
	return string(text)
}

func (s *scene) loseState() { s.must(os.Remove(filepath.Join(s.workspace.Dir, "terraform.tfstate"))) }

func (s *scene) snapshot() testcluster.Snapshot {
	s.Helper()
	snapshot, err := s.cluster.Snapshot(s.Context())
	s.must(err)
	return snapshot
}

// remember takes the snapshot that later ones are compared with.
func (s *scene) remember() { s.Helper(); s.before = s.settledSnapshot() }

// settle waits until Kubernetes' controllers have no object left to create or collect.
func (s *scene) settle() {
	s.Helper()
	s.eventually(func() error { return s.cluster.AtRest(s.Context()) })
}

func (s *scene) settledSnapshot() testcluster.Snapshot {
	s.Helper()
	s.settle()
	return s.snapshot()
}

// differs checks, with no grace period, that the whole cluster differs from the remembered snapshot
// in exactly the ways given, as globs. A namespace that went must have lost its furniture; one that
// came may not have it yet.
func (s *scene) differs(want ...string) {
	s.Helper()
	var allowed []string
	for _, line := range want {
		namespace, ok := strings.CutPrefix(line[2:], "Namespace ")
		if !ok {
			continue
		}
		for _, piece := range testcluster.Furniture(namespace) {
			switch line[0] {
			case '+':
				allowed = append(allowed, "+ "+piece)
			case '-':
				want = append(want, "- "+piece)
			}
		}
	}
	now := s.snapshot()
	got := s.before.Diff(now)
	matches := func(glob string) func(string) bool {
		return func(line string) bool { return lifecycle.Glob(glob, line) }
	}
	unexpected := slices.Clone(got)
	for _, glob := range allowed {
		unexpected = slices.DeleteFunc(unexpected, matches(glob))
	}
	for _, glob := range want {
		if unexpected = slices.DeleteFunc(unexpected, matches(glob)); !slices.ContainsFunc(got, matches(glob)) {
			unexpected = append(unexpected, "expected: "+glob)
		}
	}
	for _, line := range got {
		if now[line[2:]].Terminating {
			unexpected = append(unexpected, "terminating: "+line[2:])
		}
	}
	if len(unexpected) > 0 {
		s.Fatalf("the cluster differs unexpectedly:\n%s", strings.Join(unexpected, "\n"))
	}
}

// destroysAll destroys, and checks that the cluster is as it was.
func (s *scene) destroysAll(args ...string) output {
	s.Helper()
	printed := s.run(append([]string{"destroy"}, args...)...)
	s.differs()
	return printed
}

// stranger applies objects as somebody else.
func (s *scene) stranger(documents ...string) {
	s.Helper()
	s.must(s.cluster.Apply(s.Context(), strings.Join(documents, "\n---\n")))
}

func (s *scene) patch(name, patch string, subresource ...string) {
	s.Helper()
	s.must(s.cluster.Patch(s.Context(), name, patch, subresource...))
}

// remove deletes an object as somebody else, and waits until it is gone.
func (s *scene) remove(name string) {
	s.Helper()
	s.must(s.cluster.Delete(s.Context(), name))
	s.eventually(func() error {
		if s.find(name) != nil {
			return fmt.Errorf("%s is still there", name)
		}
		return nil
	})
}

func (s *scene) find(name string) *unstructured.Unstructured {
	s.Helper()
	object, err := s.cluster.Get(s.Context(), name)
	s.must(err)
	return object
}

// get returns an object that must exist, and not be terminating.
func (s *scene) get(name string) *unstructured.Unstructured {
	s.Helper()
	object := s.find(name)
	if object == nil || object.GetDeletionTimestamp() != nil {
		s.Fatalf("%s is gone or going", name)
	}
	return object
}

func (s *scene) gone(names ...string) {
	s.Helper()
	for _, name := range names {
		if s.find(name) != nil {
			s.Fatalf("%s is still there", name)
		}
	}
}

// field returns the value at a dotted path, as text.
func (s *scene) field(name, path string) string {
	s.Helper()
	object := s.find(name)
	if object == nil {
		return ""
	}
	steps, err := lifecycle.SplitPath(path)
	s.must(err)
	if value, ok := kube.Dig(object.Object, steps); ok {
		return fmt.Sprint(value)
	}
	return ""
}

func (s *scene) hasField(name, path, want string) {
	s.Helper()
	if got := s.field(name, path); got != want {
		s.Fatalf("%s has %s = %q, want %q", name, path, got, want)
	}
}

func (s *scene) awaitField(name, path, want string) {
	s.Helper()
	s.eventually(func() error {
		if got := s.field(name, path); got != want {
			return fmt.Errorf("%s has %s = %q, want %q", name, path, got, want)
		}
		return nil
	})
}

// survive returns a check that the objects still have their UIDs, and are free of the provider's marks.
func (s *scene) survive(names ...string) func() {
	s.Helper()
	then := s.settledSnapshot()
	return func() {
		s.Helper()
		now := s.snapshot()
		for _, name := range names {
			if then[name].UID == "" || now[name].UID != then[name].UID || now[name].Marked || now[name].Terminating {
				s.Fatalf("%s was %+v, and is %+v", name, then[name], now[name])
			}
		}
	}
}

func (s *scene) eventually(check func() error) {
	s.Helper()
	s.must(testcluster.Eventually(s.Context(), time.Minute, check))
}
