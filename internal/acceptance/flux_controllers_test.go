package acceptance

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing/fstest"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

var fluxControllers = []string{"source-controller", "kustomize-controller"}

// fluxProgram is one of Flux's real controllers.
type fluxProgram struct {
	path string
	crds []string
}

var fluxPrograms = sync.OnceValues(func() (map[string]fluxProgram, error) {
	ctx := context.Background()
	built := map[string]fluxProgram{}
	for _, name := range fluxControllers {
		module := "github.com/fluxcd/" + name
		path, buildErr := programs.GoTool(ctx, "flux", name, module)
		download := exec.CommandContext(ctx, "go", "mod", "download", "-json", module)
		download.Dir = filepath.Join(programs.Root(), "tools", "flux")
		var source struct{ Dir string }
		answer, err := download.Output()
		if err = errors.Join(buildErr, err, json.Unmarshal(answer, &source)); err != nil {
			return nil, err
		}
		program := fluxProgram{path: path}
		files, _ := filepath.Glob(filepath.Join(source.Dir, "config", "crd", "bases", "*.yaml"))
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err != nil {
				return nil, err
			}
			program.crds = append(program.crds, string(text))
		}
		built[name] = program
	}
	return built, nil
})

// fluxManifests has the shape of Flux's install.yaml, for the two controllers. All but the
// namespace and the CRDs get the metadata given.
func (s *scene) fluxManifests(metadata string) []string {
	s.Helper()
	built, err := fluxPrograms()
	s.must(err)
	metadata = ", labels: {app.kubernetes.io/part-of: flux, app.kubernetes.io/instance: flux-system}" + metadata
	documents := []string{binding("cluster-reconciler"+metadata, "cluster-admin", "flux-system/kustomize-controller")}
	for _, name := range fluxControllers {
		documents = append(append(documents, built[name].crds...), account("flux-system/"+name+metadata), deployment("flux-system/"+name+metadata))
	}
	return documents
}

// serveFluxReleases serves releases as GitHub does. Version 2.0.9 has a wrong checksum.
func (s *scene) serveFluxReleases() *httptest.Server {
	install := strings.Join(append(s.fluxManifests(""), namespace("flux-system")), "\n---\n")
	files := fstest.MapFS{}
	for version, text := range map[string]string{"2.0.0": install, "2.0.1": install + "\n---\n" + configMap("flux-system/added"), "2.0.9": install} {
		checksum := sha256.Sum256([]byte(text))
		if version == "2.0.9" {
			checksum[0]++
		}
		files["v"+version+"/install.yaml"] = &fstest.MapFile{Data: []byte(text)}
		files["v"+version+"/flux_"+version+"_checksums.txt"] = &fstest.MapFile{Data: fmt.Appendf(nil, "%x  other.tar.gz\n%x  install.yaml\n", sha256.Sum256(nil), checksum)}
	}
	server := httptest.NewServer(http.FileServerFS(files))
	s.Cleanup(server.Close)
	return server
}

// runFlux plays the kubelet for Flux's controllers: each runs, on loopback, while it has a pod,
// also one that is terminating. The function returned kills them for good, and leaves the pods.
func (s *scene) runFlux(namespace string) (kill func()) {
	s.Helper()
	built, err := fluxPrograms()
	s.must(err)
	ports, err := testcluster.FreePorts(s.Context(), 1)
	s.must(err)
	dir, storage := s.TempDir(), "127.0.0.1:"+ports[0]
	own := map[string][]string{"source-controller": {"--storage-path=" + dir, "--storage-addr=" + storage, "--storage-adv-addr=" + storage}}
	var mutex sync.Mutex
	processes, dead := map[string]*testcluster.Process{}, false
	kill = func() {
		mutex.Lock()
		defer mutex.Unlock()
		for _, process := range processes {
			process.Stop()
		}
		dead = true
	}
	s.Cleanup(kill)
	s.control(func(ctx context.Context) {
		pods, err := s.cluster.List(ctx, "Pod "+namespace+"/")
		mutex.Lock()
		defer mutex.Unlock()
		for _, name := range fluxControllers {
			hasPod := slices.ContainsFunc(pods, func(pod unstructured.Unstructured) bool { return strings.HasPrefix(pod.GetName(), name) })
			switch process := processes[name]; {
			case dead || err != nil:
			case process != nil && (!hasPod || process.Err() != nil):
				if err := process.Err(); err != nil {
					s.Log(err)
				}
				process.Stop()
				delete(processes, name)
			case process == nil && hasPod:
				args := append([]string{"--metrics-addr=0", "--health-addr=127.0.0.1:0", "--min-retry-delay=200ms", "--max-retry-delay=2s"}, own[name]...)
				if process, err := testcluster.StartProcess(dir, built[name].path, []string{"KUBECONFIG=" + s.cluster.Kubeconfig, "GOGC=300"}, args...); err == nil {
					processes[name] = process
				}
			}
		}
	})
	return kill
}
