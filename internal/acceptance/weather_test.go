package acceptance

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// weather are the faults that are tied to no one request.
var weather = []*disturbance{
	answering("429 with Retry-After", true, 0.05, anyRequest, func(w http.ResponseWriter) {
		w.Header().Set("Retry-After", "1")
		testcluster.Refuse(w, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
	}),
	answering("500s", true, 0.3, anyRequest, func(w http.ResponseWriter) {
		testcluster.Refuse(w, http.StatusInternalServerError, metav1.StatusReasonInternalError)
	}),
	answering("conflicts", false, 0.7, testcluster.Request.Mutates, func(w http.ResponseWriter) {
		testcluster.Refuse(w, http.StatusConflict, metav1.StatusReasonConflict)
	}),
	answering("expired watches", true, 1, testcluster.Request.Watches, testcluster.ExpireWatch),
	{name: "expired list tokens", absorbed: true, inject: func(t *trial, struck, _ func()) {
		var expired sync.Map
		t.proxies[0].Rewrite(func(r *http.Request) {
			if !strings.Contains(r.URL.Path, "cluster") { // which would take hundreds of pages
				r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "limit=1000", "limit=3", 1)
			}
		})
		t.proxies[0].Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
			if strings.Contains(r.Query, "continue=") {
				if _, done := expired.LoadOrStore(r.Path, true); !done {
					struck()
					forward = func(w http.ResponseWriter) { testcluster.Refuse(w, http.StatusGone, metav1.StatusReasonExpired) }
				}
			}
			forward(w)
		})
	}},
	discovery("discovery that is stale for a moment", false, 2),
	discovery("discovery that stays stale", false, math.MaxInt64),
	discovery("partial discovery", true, math.MaxInt64),
	{name: "a failing list", inject: func(t *trial, struck, _ func()) {
		t.proxies[0].Intercept(refusing(http.StatusServiceUnavailable, struck, func(r testcluster.Request) bool {
			return r.Lists() && regexp.MustCompile(`/(configmaps|widgets|clusterrolebindings|pods)$`).MatchString(r.Path)
		}))
	}},
	{name: "a credential that expires", inject: func(t *trial, struck, die func()) {
		var writes atomic.Int64
		t.proxies[0].Intercept(refusing(http.StatusUnauthorized, func() {
			struck()
			time.AfterFunc(3*time.Second, die) // a teardown would wait for a new one until its timeout
		}, func(r testcluster.Request) bool { return writes.Load() > 1 || (r.Mutates() && writes.Add(1) > 1) }))
	}},
}

func anyRequest(testcluster.Request) bool { return true }

func answering(name string, absorbed bool, share float64, matches func(testcluster.Request) bool, answer func(http.ResponseWriter)) *disturbance {
	return &disturbance{name: name, absorbed: absorbed, inject: func(t *trial, struck, _ func()) {
		t.proxies.Intercept(testcluster.Sometimes(faultSeed(), share, matches, func(w http.ResponseWriter) {
			struck()
			answer(w)
		}))
	}}
}

func discovery(name string, stale bool, times int64) *disturbance {
	return &disturbance{name: name, inject: func(t *trial, struck, die func()) {
		t.proxies[0].Intercept(testcluster.EditDiscovery(stale, times, func() {
			struck()
			time.AfterFunc(8*time.Second, die) // an apply would wait for its new kind until its timeout
		}))
	}}
}

func refusing(code int, struck func(), matches func(testcluster.Request) bool) testcluster.Interceptor {
	return func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if !matches(r) {
			forward(w)
			return
		}
		struck()
		testcluster.Refuse(w, code, metav1.StatusReason(strings.ReplaceAll(http.StatusText(code), " ", "")))
	}
}

// meetsANamesake has a stranger restore the victim from a copy, marks and all, between survey and delete.
func (t *trial) meetsANamesake(sabotage func(*http.Request)) error {
	var path, uid atomic.Value
	client := t.scenes[len(t.scenes)-1].cluster.Client.Discovery().RESTClient()
	read := func(path string) (*unstructured.Unstructured, error) {
		var o unstructured.Unstructured
		text, err := client.Get().AbsPath(path).DoRaw(t.Context())
		return &o, cmp.Or(err, o.UnmarshalJSON(text))
	}
	namesake := &disturbance{name: "a namesake", absorbed: true, inject: func(t *trial, struck, _ func()) {
		t.proxies[0].Rewrite(sabotage)
		t.proxies.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
			if r.Method == http.MethodDelete && strings.Contains(r.Path, t.victim) && path.CompareAndSwap(nil, r.Path) {
				original, _ := read(r.Path)
				original.SetResourceVersion("")
				text, _ := original.MarshalJSON()
				client.Delete().AbsPath(r.Path).Do(t.Context())
				client.Post().AbsPath(filepath.Dir(r.Path)).SetHeader("Content-Type", "application/json").Body(text).Do(t.Context())
				if copied, err := read(r.Path); err == nil && copied.GetUID() != original.GetUID() {
					uid.Store(copied.GetUID())
					struck()
				}
			}
			forward(w)
		})
	}}
	return t.destroyedDuring(namesake, func(err error) error {
		if err != nil {
			return err
		}
		survivor, err := read(fmt.Sprint(path.Load()))
		return unless(err == nil && survivor.GetUID() == uid.Load(), "the namesake was deleted")
	})
}

// meetsAnInstance has a stranger add a Widget after the teardown has begun, while no watch says so.
func (t *trial) meetsAnInstance(sabotage func(*http.Request)) error {
	instance := &disturbance{name: "a new instance", absorbed: true, inject: func(t *trial, struck, _ func()) {
		var added atomic.Bool
		t.proxies[0].Rewrite(func(r *http.Request) {
			if added.Load() && sabotage != nil {
				sabotage(r)
			}
		})
		t.proxies.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
			if r.Watches() && strings.HasSuffix(r.Path, "/widgets") {
				w = deaf{w, &added}
			}
			if request(http.MethodDelete, t.victim)(r) && !added.Swap(true) && t.cluster.Apply(t.Context(), widget("default/late")) == nil {
				struck()
			}
			forward(w)
		})
	}}
	return t.destroyedDuring(instance, func(err error) error {
		return unless(t.find("Widget default/late") != nil && err != nil && strings.Contains(err.Error(), "Widget default/late"), fmt.Sprint("the instance was deleted, or not named: ", err))
	})
}

// deaf is a watch that stays open, and from some moment on says nothing.
type deaf struct {
	http.ResponseWriter
	since *atomic.Bool
}

func (d deaf) Write(event []byte) (int, error) {
	if d.since.Load() {
		return len(event), nil
	}
	return d.ResponseWriter.Write(event)
}

func (d deaf) Unwrap() http.ResponseWriter { return d.ResponseWriter }

// destroyedDuring applies the resource, destroys it under a fault that must come, and has the end judged.
func (t *trial) destroyedDuring(d *disturbance, judge func(error) error) error {
	t.direct.state, t.tainted = nil, false
	_, err := t.operate(1, nil)
	t.must(err)
	struck, err := t.operate(2, d)
	t.must(unless(struck, fmt.Sprint(d.name, " never came: ", err)))
	err = judge(err)
	for _, s := range t.scenes {
		t.must(s.cluster.Restore(t.Context(), s.before))
	}
	return err
}
