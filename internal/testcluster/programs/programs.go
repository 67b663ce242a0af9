// Package programs finds the programs that tests, benchmarks and the demo run, and installs those
// that are missing into a cache outside the checkout.
package programs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// The versions that are installed when a program is not on PATH.
const (
	KubernetesVersion = "1.34.3"
	terraformVersion  = "1.15.5"
	openTofuVersion   = "1.11.5"
	etcdVersion       = "3.6.4" // conda-forge has only 3.4, which works too
	helmVersion       = "4.2.0"
	fluxVersion       = "2.8.8"
	lintVersion       = "2.12.2"
	releaserVersion   = "2.11.2"
	actionlintVersion = "1.7.12"
)

// program says where one program comes from.
type program struct {
	conda   string // package specification on conda-forge
	release release
}

func catalog(system, arch string) map[string]program {
	kubernetes := func(name string) program {
		url := fmt.Sprintf("https://dl.k8s.io/release/v%s/bin/%s/%s/%s", KubernetesVersion, system, arch, name)
		return program{"kubernetes-server=" + KubernetesVersion, release{url, url + ".sha256"}}
	}
	from := func(base, file, sums string) release { return release{base + "/" + file, base + "/" + sums} }
	github := func(repository, version string) string {
		return "https://github.com/" + repository + "/releases/download/v" + version
	}
	helm := fmt.Sprintf("helm-v%s-%s-%s.tar.gz", helmVersion, system, arch)
	return map[string]program{
		"kube-apiserver":          kubernetes("kube-apiserver"),
		"kube-controller-manager": kubernetes("kube-controller-manager"),
		"kube-scheduler":          kubernetes("kube-scheduler"),
		"etcd":                    {"etcd", from(github("etcd-io/etcd", etcdVersion), fmt.Sprintf("etcd-v%s-%s-%s.tar.gz", etcdVersion, system, arch), "SHA256SUMS")},
		"terraform": {"terraform=" + terraformVersion, from("https://releases.hashicorp.com/terraform/"+terraformVersion,
			fmt.Sprintf("terraform_%s_%s_%s.zip", terraformVersion, system, arch), "terraform_"+terraformVersion+"_SHA256SUMS")},
		"tofu": {"opentofu=" + openTofuVersion, from(github("opentofu/opentofu", openTofuVersion),
			fmt.Sprintf("tofu_%s_%s_%s.zip", openTofuVersion, system, arch), "tofu_"+openTofuVersion+"_SHA256SUMS")},
		"goreleaser": {"goreleaser=" + releaserVersion, from(github("goreleaser/goreleaser", releaserVersion),
			fmt.Sprintf("goreleaser_%s_%s.tar.gz", strings.ToUpper(system[:1])+system[1:], strings.Replace(arch, "amd64", "x86_64", 1)), "checksums.txt")},
		"actionlint": {"actionlint=" + actionlintVersion, from(github("rhysd/actionlint", actionlintVersion),
			fmt.Sprintf("actionlint_%s_%s_%s.tar.gz", actionlintVersion, system, arch), "actionlint_"+actionlintVersion+"_checksums.txt")},
		"flux": {"flux=" + fluxVersion, from(github("fluxcd/flux2", fluxVersion),
			fmt.Sprintf("flux_%s_%s_%s.tar.gz", fluxVersion, system, arch), "flux_"+fluxVersion+"_checksums.txt")},
		"helm": {"kubernetes-helm=" + helmVersion, from("https://get.helm.sh", helm, helm+".sha256sum")},
		"golangci-lint": {"golangci-lint=" + lintVersion, from(github("golangci/golangci-lint", lintVersion),
			fmt.Sprintf("golangci-lint-%s-%s-%s.tar.gz", lintVersion, system, arch), "golangci-lint-"+lintVersion+"-checksums.txt")},
	}
}

// installing keeps parallel tests from installing the same thing twice.
var installing sync.Mutex

// Cache returns the folder of all that is installed: $KUBELIFECYCLE_TEST_CACHE, or one in the user's cache.
func Cache() (string, error) {
	base, err := os.UserCacheDir()
	dir := os.Getenv("KUBELIFECYCLE_TEST_CACHE")
	if dir == "" && err != nil {
		return "", err
	}
	dir = cmp.Or(dir, filepath.Join(base, "kubelifecycle-test"))
	return dir, os.MkdirAll(dir, 0o750)
}

// Find returns the path of a program: from PATH, else from conda-forge if micromamba is there, else
// from its makers' release.
func Find(ctx context.Context, name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	return Pinned(ctx, name)
}

// Pinned is Find without PATH, for where the version shows in the result.
func Pinned(ctx context.Context, name string) (string, error) {
	p, known := catalog(runtime.GOOS, runtime.GOARCH)[name]
	if !known {
		return "", fmt.Errorf("%s is not on PATH, and there is no known place to get it", name)
	}
	prefix, condaErr := Conda(ctx, p.conda)
	if condaErr == nil {
		return filepath.Join(prefix, "bin", name), nil
	}
	dir, err := install(name+"-"+digest(p.release.url), func(dir string) error { return p.release.fetch(ctx, name, dir) })
	if err != nil {
		return "", fmt.Errorf("get %s: %w", name, errors.Join(condaErr, err))
	}
	return filepath.Join(dir, name), nil
}

var peerVersions = map[string]string{"kubernetes": "3.1.0", "helm": "3.1.2"}

// Peer returns the folder of one of HashiCorp's providers, from conda-forge or else from its makers.
func Peer(ctx context.Context, name string) (string, error) {
	version, program := peerVersions[name], "terraform-provider-"+name
	prefix, condaErr := Conda(ctx, program+"="+version)
	if condaErr == nil {
		return filepath.Join(prefix, "plugins", "registry.terraform.io", "hashicorp", name, version, runtime.GOOS+"_"+runtime.GOARCH), nil
	}
	base := fmt.Sprintf("https://releases.hashicorp.com/%[1]s/%[2]s/%[1]s_%[2]s_", program, version)
	dir, err := install(program+"-"+version, func(dir string) error {
		return release{base + runtime.GOOS + "_" + runtime.GOARCH + ".zip", base + "SHA256SUMS"}.fetch(ctx, program+"_v"+version+"_x5", dir)
	})
	if err != nil {
		return "", fmt.Errorf("get %s: %w", program, errors.Join(condaErr, err))
	}
	return dir, nil
}

// Conda installs a package from conda-forge, and returns its prefix.
func Conda(ctx context.Context, specification string) (string, error) {
	return install("conda-"+strings.ReplaceAll(specification, "=", "-"), func(dir string) error {
		micromamba, err := exec.LookPath("micromamba")
		if err != nil {
			return err
		}
		return run(exec.CommandContext(ctx, micromamba, "create", "--yes", "--quiet", "--prefix", dir,
			"--override-channels", "--channel", "conda-forge", specification))
	})
}

// GoTool builds a package of one of the modules under tools/, once for each state of that module.
func GoTool(ctx context.Context, module, name, pkg string) (string, error) {
	source := filepath.Join(Root(), "tools", module)
	requirements, err := os.ReadFile(filepath.Join(source, "go.mod"))
	if err != nil {
		return "", err
	}
	dir, err := install(name+"-"+digest(string(requirements)), func(dir string) error {
		return GoBuild(ctx, source, filepath.Join(dir, name), pkg)
	})
	return filepath.Join(dir, name), err
}

// GoBuild builds a package of the module in dir.
func GoBuild(ctx context.Context, dir, output, pkg string) error {
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", output, pkg)
	build.Dir, build.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	return run(build)
}

// Root returns the top of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// install fills a folder of the cache, unless an earlier run finished doing so.
func install(name string, fill func(dir string) error) (string, error) {
	installing.Lock()
	defer installing.Unlock()
	cache, err := Cache()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, name)
	finished := filepath.Join(dir, ".finished")
	if _, err := os.Stat(finished); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "installing %s\n", dir)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(finished, nil, 0o600)
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:12] }

func run(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}
