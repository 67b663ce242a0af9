package acceptance

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

const (
	azureGroup     = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/group"
	azureClusterID = azureGroup + "/providers/Microsoft.ContainerService/managedClusters/cluster"
	arcClusterID   = azureGroup + "/providers/Microsoft.Kubernetes/connectedClusters/cluster"
	azureProvider  = "/providers/Microsoft.KubernetesConfiguration/"
	azureToken     = "static-token"
)

// armSimulator simulates Azure Resource Manager's extensions and fluxConfigurations, after their
// REST specification, and the agent that carries them out in the cluster for the real controllers.
// Where the specification is silent it does what is worst for a teardown: it reports a PATCH done
// before the cluster has it, undoes direct edits, and leaves the CRDs and a ClusterRoleBinding behind.
type armSimulator struct {
	*scene
	*httptest.Server
	fluxObjects []string

	mutex      sync.Mutex
	clusterID  string
	intercept  testcluster.Interceptor
	resources  map[string]*armResource // by "<collection>/<name>"
	operations []*armOperation
	// failing makes operations of that method fail. With agentDown, nothing reaches the cluster.
	failing   string
	agentDown bool
}

type armResource struct {
	body, createdAt, state string
	reachesClusterAt       time.Time
	installed              bool
}

type armOperation struct{ status string }

func (s *scene) simulateAzure() *armSimulator {
	a := &armSimulator{scene: s, clusterID: azureClusterID, resources: map[string]*armResource{}}
	a.fluxObjects = append(s.fluxManifests(", annotations: {meta.helm.sh/release-name: flux, meta.helm.sh/release-namespace: flux-system}"),
		standIn("clusterconfig.azure.com", "FluxConfig"))
	a.Server = httptest.NewTLSServer(a)
	s.Cleanup(a.Close)
	s.files(map[string]string{"arm.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Certificate().Raw}))})
	s.setenv("SSL_CERT_FILE", filepath.Join(s.workspace.Dir, "arm.crt"))
	s.setenv("ARM_ENDPOINT", a.URL)
	s.setenv("ARM_ACCESS_TOKEN", azureToken)
	s.setenv("ARM_USE_CLI", "false")
	s.control(a.reconcile)
	return a
}

func (a *armSimulator) change(do func()) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	do()
}

func armError(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error":{"code":%q,"message":"simulated"}}`, code)
}

func (a *armSimulator) Intercept(intercept testcluster.Interceptor) {
	a.change(func() { a.intercept = intercept })
}

func (a *armSimulator) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var intercept testcluster.Interceptor
	if a.change(func() { intercept = a.intercept }); intercept == nil {
		a.serve(w, r)
		return
	}
	intercept(testcluster.Request{Method: r.Method, Path: r.URL.Path}, w, func(w http.ResponseWriter) { a.serve(w, r) })
}

func (a *armSimulator) serve(w http.ResponseWriter, r *http.Request) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	key, inCluster := strings.CutPrefix(r.URL.Path, a.clusterID+azureProvider)
	collection, name, _ := strings.Cut(key, "/")
	_, operation, isOperation := strings.Cut(name, "/operations/")
	resource := a.resources[key]
	switch version := map[string]string{"extensions": "2025-03-01", "fluxConfigurations": "2025-04-01"}[collection]; {
	case r.Header.Get("Authorization") != "Bearer "+azureToken:
		armError(w, http.StatusUnauthorized, "InvalidAuthenticationToken")
	case !inCluster:
		armError(w, http.StatusNotFound, "ResourceNotFound")
	case r.URL.Query().Get("api-version") != version || r.URL.Query().Has("forceDelete"):
		armError(w, http.StatusBadRequest, "InvalidParameter")
	case isOperation:
		index, _ := strconv.Atoi(operation)
		w.Header().Set("Retry-After", "1")
		fmt.Fprintf(w, `{"status":%q,"error":{"code":"OperationFailed","message":"simulated"}}`, a.operations[index].status)
	case name == "":
		a.list(w, r, collection)
	case resource == nil && r.Method == http.MethodDelete:
		w.WriteHeader(http.StatusNoContent)
	case resource == nil && r.Method != http.MethodPut:
		armError(w, http.StatusNotFound, "ResourceNotFound")
	case r.Method == http.MethodGet:
		_, _ = w.Write(a.render(key))
	default:
		a.write(w, r, key)
	}
}

// list has one resource to a page.
func (a *armSimulator) list(w http.ResponseWriter, r *http.Request, collection string) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(a.resources)), func(key string) bool {
		return !strings.HasPrefix(key, collection) || key <= r.URL.Query().Get("after")
	})
	var page struct {
		Value    []json.RawMessage `json:"value"`
		NextLink string            `json:"nextLink,omitempty"`
	}
	if len(keys) > 0 {
		page.Value = append(page.Value, a.render(keys[0]))
		page.NextLink = fmt.Sprintf("%s%s?api-version=%s&after=%s", a.URL, r.URL.Path, r.URL.Query().Get("api-version"), keys[0])
	}
	_ = json.NewEncoder(w).Encode(page)
}

func (a *armSimulator) render(key string) []byte {
	resource := a.resources[key]
	rendered, _ := jsonpatch.MergePatch([]byte(resource.body), fmt.Appendf(nil, `{"name":%q,"systemData":{"createdAt":%q},"properties":{"provisioningState":%q}}`,
		filepath.Base(key), resource.createdAt, resource.state))
	return rendered
}

func (a *armSimulator) write(w http.ResponseWriter, r *http.Request, key string) {
	body, _ := io.ReadAll(r.Body)
	resource := cmp.Or(a.resources[key], &armResource{createdAt: time.Now().Format(time.RFC3339Nano)})
	operation, status := &armOperation{"Succeeded"}, http.StatusAccepted
	a.resources[key], resource.state = resource, "Succeeded"
	switch r.Method {
	case a.failing:
		resource.body, resource.state, operation.status = cmp.Or(resource.body, string(body)), "Failed", "Failed"
	case http.MethodPut:
		resource.body, status = string(body), http.StatusCreated
	case http.MethodPatch:
		patched, _ := jsonpatch.MergePatch([]byte(resource.body), body)
		resource.body, resource.reachesClusterAt = string(patched), time.Now().Add(2*time.Second)
	default:
		resource.state, operation.status = "Deleting", "InProgress"
		go func() {
			for exists := true; exists && a.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
				a.change(func() {
					if exists = a.resources[key] != nil; !exists {
						operation.status = "Succeeded"
					}
				})
			}
		}()
	}
	a.operations = append(a.operations, operation)
	w.Header().Set("Azure-AsyncOperation", fmt.Sprintf("%s%s/operations/%d?%s", a.URL, r.URL.Path, len(a.operations)-1, r.URL.RawQuery))
	w.WriteHeader(status)
	if status == http.StatusCreated {
		_, _ = w.Write(a.render(key))
	}
}

// call sends a request as another client of Azure would.
func (a *armSimulator) call(method, key, body string) {
	version := map[bool]string{true: "2025-03-01", false: "2025-04-01"}[strings.HasPrefix(key, "extensions")]
	request := httptest.NewRequestWithContext(a.Context(), method, a.clusterID+azureProvider+key+"?api-version="+version, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+azureToken)
	a.serve(httptest.NewRecorder(), request)
}

func (a *armSimulator) keys() (keys []string) {
	a.change(func() { keys = slices.Sorted(maps.Keys(a.resources)) })
	return keys
}

// reconcile is the agent.
func (a *armSimulator) reconcile(ctx context.Context) {
	for _, key := range a.keys() {
		var resource armResource
		var down bool
		a.change(func() { resource, down = *a.resources[key], a.agentDown })
		if down || resource.state == "Failed" || time.Now().Before(resource.reachesClusterAt) {
			continue
		}
		objects, names := a.fluxObjects, []string{"Deployment flux-system/source-controller", "Deployment flux-system/kustomize-controller"}
		isExtension := strings.HasPrefix(key, "extensions")
		if !isExtension {
			objects, names = configurationObjects(filepath.Base(key), resource.body)
		}
		switch {
		case resource.state == "Deleting" && a.removeAll(ctx, names):
			a.change(func() { delete(a.resources, key) })
		case resource.state == "Deleting", isExtension && resource.installed:
		case isExtension || a.hasExtension():
			err := a.cluster.Apply(ctx, strings.Join(objects, "\n---\n"))
			a.change(func() { a.resources[key].installed = err == nil })
		}
	}
}

func (a *armSimulator) hasExtension() (installed bool) {
	a.change(func() { installed = a.resources["extensions/flux"] != nil && a.resources["extensions/flux"].installed })
	return installed
}

// removeAll deletes in order, and reports whether all are gone.
func (a *armSimulator) removeAll(ctx context.Context, names []string) bool {
	for _, name := range names {
		_ = a.cluster.Delete(ctx, name)
		if object, err := a.cluster.Get(ctx, name); object != nil || errors.Is(err, context.Canceled) {
			return false
		}
	}
	return true
}

func configurationObjects(name, body string) (objects, names []string) {
	var configuration struct {
		Properties struct {
			Namespace     string
			Suspend       bool
			GitRepository struct {
				URL, LocalAuthRef string
				RepositoryRef     json.RawMessage
			}
			Kustomizations map[string]struct {
				Path  string
				Prune bool
			}
		}
	}
	_ = json.Unmarshal([]byte(body), &configuration)
	p := configuration.Properties
	at, secret := p.Namespace+"/"+name, ""
	if p.GitRepository.LocalAuthRef != "" {
		secret = "secretRef: {name: " + p.GitRepository.LocalAuthRef + "}"
	}
	objects = []string{
		object("clusterconfig.azure.com/v1", "FluxConfig", at),
		object("source.toolkit.fluxcd.io/v1", "GitRepository", at,
			fmt.Sprintf("spec: {url: %q, ref: %s, interval: 1m, suspend: %t, %s}", p.GitRepository.URL, p.GitRepository.RepositoryRef, p.Suspend, secret)),
	}
	for key, k := range p.Kustomizations {
		objects = append(objects, object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", at+"-"+key,
			fmt.Sprintf("spec: {path: %q, prune: %t, suspend: %t, interval: 1m, sourceRef: {kind: GitRepository, name: %s}}", k.Path, k.Prune, p.Suspend, name)))
		names = append(names, "Kustomization "+at+"-"+key)
	}
	return objects, append(names, "GitRepository "+at, "FluxConfig "+at)
}
