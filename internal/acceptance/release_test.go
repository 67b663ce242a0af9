package acceptance

import (
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

// command runs a program that must succeed, with the user's own environment for Go's sake.
func (s *scene) command(dir string, env []string, name string, args ...string) string {
	s.Helper()
	command := exec.CommandContext(s.Context(), name, args...)
	command.Dir, command.Env = dir, slices.Concat(os.Environ(), []string{"CGO_ENABLED=0"}, env)
	printed, err := command.CombinedOutput()
	if err != nil {
		s.Fatalf("%s %q: %v\n%s", name, args, err, printed)
	}
	return strings.TrimSpace(string(printed))
}

func needsPrograms(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("needs %s", name)
		}
	}
	if _, err := os.Stat(filepath.Join(programs.Root(), ".git")); err != nil {
		t.Skip("needs a Git checkout")
	}
}

// installsAndWorks has each CLI install the provider as a user's would, from a folder outside the checkout.
func (s *scene) installsAndWorks(version, cliConfig string) {
	s.Helper()
	for _, name := range []string{"terraform", "tofu"} {
		w := s.another()
		var err error
		w.workspace.CLI, err = programs.Find(s.Context(), name)
		s.must(err)
		w.workspace.CLIConfig = cliConfig
		w.write(extension("app", manifests(configMap("default/settings"))))
		w.run("init").has("Installed kubelifecycle/kubelifecycle v" + version)
		w.run("apply")
		w.get("ConfigMap default/settings")
		w.destroysAll()
	}
}

func TestAReleaseIsSignedAndInstallsFromAMirror(t *testing.T) {
	needsPrograms(t, "git", "gpg", "gpgconf")
	s, root := newScene(t), programs.Root()
	const version, prefix = "1.2.3", "terraform-provider-kubelifecycle_1.2.3_"
	platform, dist := runtime.GOOS+"_"+runtime.GOARCH, filepath.Join(t.TempDir(), "dist")

	// It is the real configuration, but for this platform alone.
	text, err := os.ReadFile(filepath.Join(root, ".goreleaser.yml"))
	s.must(err)
	text = regexp.MustCompile(`targets: \[.*\]`).ReplaceAll(text, []byte("targets: ["+platform+"]"))
	s.files(map[string]string{"release.yml": fmt.Sprintf("%s\ndist: %q\nsnapshot: {version_template: %s}\n", text, dist, version)})
	keys, err := os.MkdirTemp("", "gpg") //nolint:usetesting // its socket's path has to be short
	s.must(err)
	env := []string{"GNUPGHOME=" + keys, "GPG_FINGERPRINT=release@example.com"}
	defer os.RemoveAll(keys)
	defer s.command(root, env, "gpgconf", "--kill", "all") // the agent of this folder
	s.command(root, env, "gpg", "--batch", "--passphrase=", "--quick-generate-key", "release@example.com", "rsa2048", "sign")
	releaser, err := programs.Pinned(t.Context(), "goreleaser")
	s.must(err)
	s.command(root, env, releaser, "release", "--snapshot", "--config", filepath.Join(s.workspace.Dir, "release.yml"))

	s.command(dist, env, "gpg", "--verify", prefix+"SHA256SUMS.sig", prefix+"SHA256SUMS")
	sums, sumsErr := os.ReadFile(filepath.Join(dist, prefix+"SHA256SUMS"))
	archive, archiveErr := os.ReadFile(filepath.Join(dist, prefix+platform+".zip"))
	manifest, err := os.ReadFile(filepath.Join(root, "terraform-registry-manifest.json"))
	s.must(errors.Join(sumsErr, archiveErr, err))
	output{t, string(sums)}.has(fmt.Sprintf("%x %s.zip", sha256.Sum256(archive), prefix+platform), fmt.Sprintf("%x %smanifest.json", sha256.Sum256(manifest), prefix))
	binaries, _ := filepath.Glob(filepath.Join(dist, "*", "terraform-provider-kubelifecycle_v"+version))
	s.must(unless(len(binaries) == 1 && s.command(dist, nil, binaries[0], "-version") == version, "the version is not stamped in"))

	mirror := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch filepath.Base(r.URL.Path) {
		case "index.json":
			fmt.Fprintf(w, `{"versions":{%q:{}}}`, version)
		case version + ".json":
			fmt.Fprintf(w, `{"archives":{%q:{"url":"provider.zip","hashes":["zh:%x"]}}}`, platform, sha256.Sum256(archive))
		default:
			_, _ = w.Write(archive)
		}
	}))
	defer mirror.Close()
	s.files(map[string]string{
		"mirror.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mirror.Certificate().Raw})),
		"cli.tfrc":   fmt.Sprintf("provider_installation {\nnetwork_mirror { url = \"%s/\" }\n}", mirror.URL),
	})
	s.setenv("SSL_CERT_FILE", filepath.Join(s.workspace.Dir, "mirror.crt"))
	s.installsAndWorks(version, filepath.Join(s.workspace.Dir, "cli.tfrc"))
}

func TestMakeInstallWorksFromAFreshClone(t *testing.T) {
	needsPrograms(t, "git", "make")
	s, home, clone := newScene(t), t.TempDir(), t.TempDir()
	s.command(clone, nil, "git", "clone", "--quiet", "file://"+programs.Root(), ".")
	s.command(clone, nil, "make", "install", "PLUGINS="+filepath.Join(home, ".terraform.d", "plugins"))
	binaries, _ := filepath.Glob(filepath.Join(home, ".terraform.d", "plugins", "registry.terraform.io", "*", "*", "*", "*", "*"))
	s.must(unless(len(binaries) == 1, fmt.Sprint("installed: ", binaries)))
	s.setenv("HOME", home)
	s.setenv("HTTPS_PROXY", "http://127.0.0.1:1") // should a CLI ask its registry after all
	s.installsAndWorks(s.command(home, nil, binaries[0], "-version"), "")
}
