package testcluster

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Moment is when a fault strikes one request.
type Moment string

// The moments.
const (
	DieBefore Moment = "die before"
	DieAfter  Moment = "die after"
	LoseReply Moment = "lose the reply to"
)

// Moments lists them all.
var Moments = []Moment{DieBefore, DieAfter, LoseReply}

// Point names one mutating request of a run, in a way that holds for the next run too.
type Point struct {
	Request string
	Nth     int
}

func (p Point) String() string { return fmt.Sprintf("%s #%d", p.Request, p.Nth) }

// generated matches the parts of a name that differ from run to run.
var generated = regexp.MustCompile(`[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|((?:[pP]ods?|[rR]eplica[sS]ets?|[eE]ndpoint[sS]lices?)[/ ](?:[a-z0-9-]+/)?[a-z]+)-[-a-z0-9]+`)

// Steady returns a path or an object's name without its generated parts.
func Steady(name string) string { return generated.ReplaceAllString(name, "$2*") }

// Points returns the mutating ones among the requests.
func Points(requests []Request) []Point {
	var points []Point
	counts := map[string]int{}
	for _, r := range requests {
		if name := Steady(r.String()); r.Mutates() {
			counts[name]++
			points = append(points, Point{name, counts[name]})
		}
	}
	return points
}

// Refuse answers as an API server does.
func Refuse(w http.ResponseWriter, code int, reason metav1.StatusReason) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","message":"injected","reason":%q,"code":%d}`, reason, code)
}

// Strike returns the fault at one point, which calls struck when it comes. After a death it lets nothing through.
func Strike(moment Moment, point Point, struck func()) Interceptor {
	var seen atomic.Int64
	var dead atomic.Bool
	return func(r Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		switch {
		case dead.Load():
			Refuse(w, http.StatusTeapot, "")
		case !r.Mutates() || Steady(r.String()) != point.Request || seen.Add(1) != int64(point.Nth):
			forward(w)
		default:
			if dead.Store(moment != LoseReply); moment != DieBefore {
				forward(httptest.NewRecorder())
			}
			struck()
			panic(http.ErrAbortHandler)
		}
	}
}

// Sometimes answers a seeded share of the matching requests in the server's place, but never the same one twice running.
func Sometimes(seed uint64, share float64, matches func(Request) bool, answer func(http.ResponseWriter)) Interceptor {
	var mutex sync.Mutex
	random, answered := rand.New(rand.NewPCG(seed, 0)), map[Request]bool{} //nolint:gosec // it has to repeat
	return func(r Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		mutex.Lock()
		strikes := matches(r) && !answered[r] && random.Float64() < share
		answered[r] = strikes
		mutex.Unlock()
		if strikes {
			forward = answer
		}
		forward(w)
	}
}

// ExpireWatch answers a watch as a server does that has forgotten its version.
func ExpireWatch(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintln(w, `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}}`)
}

// EditDiscovery returns a fault that changes what aggregated discovery says of each group outside
// Kubernetes' own. With stale it marks their versions so, and otherwise leaves them out.
func EditDiscovery(stale bool, times int64, struck func()) Interceptor {
	var asked atomic.Int64
	return func(r Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if r.Path != "/apis" || asked.Add(1) > times {
			forward(w)
			return
		}
		answer := httptest.NewRecorder()
		forward(answer)
		var list apidiscoveryv2.APIGroupDiscoveryList
		var body io.Reader = answer.Body
		if unzipped, err := gzip.NewReader(bytes.NewReader(answer.Body.Bytes())); err == nil {
			body = unzipped
		}
		if err := json.NewDecoder(body).Decode(&list); err != nil {
			panic(http.ErrAbortHandler)
		}
		list.Items = slices.DeleteFunc(list.Items, func(group apidiscoveryv2.APIGroupDiscovery) bool {
			if !strings.Contains(group.Name, ".") || strings.HasSuffix(group.Name, ".k8s.io") {
				return false
			}
			struck()
			for i := range group.Versions {
				group.Versions[i].Freshness, group.Versions[i].Resources = apidiscoveryv2.DiscoveryFreshnessStale, nil
			}
			return !stale
		})
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		_ = json.NewEncoder(w).Encode(list) // the client may have gone
	}
}
