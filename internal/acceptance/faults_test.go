package acceptance

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// throughProxy points the provider at a proxy. Write the configuration afterwards.
func (s *scene) throughProxy() *testcluster.Proxy {
	s.Helper()
	proxy, err := s.cluster.NewProxy()
	s.must(err)
	s.Cleanup(proxy.Close)
	path := filepath.Join(s.TempDir(), "kubeconfig")
	s.must(testcluster.WriteKubeconfig(path, proxy.Config))
	s.provider = fmt.Sprintf("config_path = %q", path)
	return proxy
}

// interceptable is a proxy, or several that act as one.
type interceptable interface{ Intercept(testcluster.Interceptor) }

type proxies []*testcluster.Proxy

func (all proxies) Intercept(intercept testcluster.Interceptor) {
	for _, proxy := range all {
		proxy.Intercept(intercept)
	}
}

// request matches by method and the end of the path.
func request(method, suffix string) func(testcluster.Request) bool {
	return func(r testcluster.Request) bool {
		return r.Method == method && strings.HasSuffix(r.Path, suffix) && !strings.Contains(r.Query, "dryRun")
	}
}

// running is a CLI in the background.
type running struct {
	*scene
	command *exec.Cmd
	printed bytes.Buffer
}

func (s *scene) start(args ...string) *running {
	s.Helper()
	r := &running{scene: s, command: s.workspace.Command(s.Context(), args...)}
	r.command.Stdout, r.command.Stderr = &r.printed, &r.printed
	s.must(r.command.Start())
	s.Cleanup(func() {
		if r.command.ProcessState == nil { // the test has failed, and its end has killed the CLI
			_ = r.command.Wait()
			s.Logf("%q had printed:\n%s", args, &r.printed)
		}
	})
	return r
}

func (r *running) wait(wantSuccess bool) output {
	r.Helper()
	if err := r.command.Wait(); (err == nil) != wantSuccess {
		r.Fatalf("%q: error %v\n%s", r.command.Args, err, &r.printed)
	}
	return output{r.T, r.printed.String()}
}

// kill sends SIGKILL to the CLI and to the providers that it has started.
func (r *running) kill() {
	children, _ := exec.CommandContext(r.Context(), "pgrep", "-P", strconv.Itoa(r.command.Process.Pid)).Output()
	_ = r.command.Process.Kill() // any of them may have ended
	for field := range strings.FieldsSeq(string(children)) {
		if pid, err := strconv.Atoi(field); err == nil && pid > 0 {
			if child, err := os.FindProcess(pid); err == nil {
				_ = child.Kill()
			}
		}
	}
}

// killAfter runs the CLI until the server has carried out a matching request, and kills it before
// it learns of that.
func (s *scene) killAfter(proxy interceptable, matches func(testcluster.Request) bool, args ...string) {
	s.Helper()
	if !s.tryToKill(proxy, matches, args...) {
		s.Fatalf("%q never sent the request to be killed at", args)
	}
}

// killBefore runs the CLI until it sends a matching request, and kills it before the server gets that.
func (s *scene) killBefore(proxy *testcluster.Proxy, matches func(testcluster.Request) bool, args ...string) {
	s.Helper()
	s.killAfter(withholding{proxy, matches}, matches, args...)
}

// withholding is a proxy that never forwards the requests that match.
type withholding struct {
	proxy   interceptable
	matches func(testcluster.Request) bool
}

func (p withholding) Intercept(intercept testcluster.Interceptor) {
	if intercept == nil {
		p.proxy.Intercept(nil)
		return
	}
	p.proxy.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if p.matches(r) {
			forward = func(http.ResponseWriter) {}
		}
		intercept(r, w, forward)
	})
}

// killAtEachStage destroys again and again, and kills each run at its first write of a new sort.
// It returns when one has run to its end.
func (s *scene) killAtEachStage(proxy interceptable, sorts ...*regexp.Regexp) (kills int) {
	s.Helper()
	for {
		var hit atomic.Int32
		killed := s.tryToKill(proxy, func(r testcluster.Request) bool {
			i := slices.IndexFunc(sorts, func(sort *regexp.Regexp) bool { return sort.MatchString(r.String()) })
			return i >= 0 && r.Mutates() && hit.CompareAndSwap(0, int32(i+1)) //nolint:gosec // a handful
		}, "destroy", "-refresh=false")
		if !killed {
			return kills
		}
		sorts, kills = slices.Delete(slices.Clone(sorts), int(hit.Load())-1, int(hit.Load())), kills+1
	}
}

// tryToKill is killAfter for a run that may instead succeed without sending such a request.
func (s *scene) tryToKill(proxy interceptable, matches func(testcluster.Request) bool, args ...string) bool {
	s.Helper()
	hit, dead := make(chan struct{}), make(chan struct{})
	var fired atomic.Bool
	proxy.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		switch {
		case fired.Load():
			<-dead
		case matches(r) && !fired.Swap(true):
			forward(httptest.NewRecorder())
			close(hit)
			<-dead
		default:
			forward(w)
		}
	})
	cli := s.start(args...)
	var killer sync.WaitGroup
	killer.Go(func() {
		select {
		case <-hit:
			cli.kill()
		case <-dead:
		}
	})
	err := cli.command.Wait()
	close(dead)
	killer.Wait()
	proxy.Intercept(nil)
	if !fired.Load() && err != nil {
		s.Fatalf("%q: %v\n%s", args, err, &cli.printed)
	}
	_ = os.Remove(filepath.Join(s.workspace.Dir, ".terraform.tfstate.lock.info"))
	return fired.Load()
}

// justBefore does something once, before the first matching request reaches the server.
func justBefore(proxy *testcluster.Proxy, matches func(testcluster.Request) bool, do func()) {
	var once sync.Once
	proxy.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if matches(r) {
			once.Do(do)
		}
		forward(w)
	})
}

// deletedInOrder checks the order of the first deletes of paths that end as given.
func (s *scene) deletedInOrder(requests []testcluster.Request, suffixes ...string) {
	s.Helper()
	last := -1
	for _, suffix := range suffixes {
		at := slices.IndexFunc(requests, request(http.MethodDelete, suffix))
		if at <= last {
			s.Fatalf("%s was not deleted in its turn: %v", suffix, slices.DeleteFunc(requests, func(r testcluster.Request) bool { return !r.Mutates() }))
		}
		last = at
	}
}
