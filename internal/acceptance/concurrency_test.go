package acceptance

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

func TestConcurrencyBoundsAllResourcesTogether(t *testing.T) {
	const bound = 3
	s := newScene(t)
	proxy := s.throughProxy()
	var resources []string
	for _, name := range []string{"first", "second"} {
		var documents []string
		for i := range 20 {
			documents = append(documents, configMap(fmt.Sprintf("default/%s-%d", name, i)))
		}
		resources = append(resources, extension(name, manifests(documents...)))
	}
	peakOfALife := func() int {
		var mutex sync.Mutex
		var held, peak int
		count := func(change int) int {
			mutex.Lock()
			defer mutex.Unlock()
			held += change
			peak = max(peak, held)
			return peak
		}
		// A request counts only while it is held back, when its client cannot have had the answer.
		proxy.Intercept(func(r testcluster.Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
			if !r.Watches() {
				count(1)
				time.Sleep(30 * time.Millisecond)
				count(-1)
			}
			forward(w)
		})
		s.apply(resources...)
		s.destroysAll()
		return count(0)
	}
	byDefault := peakOfALife()
	s.provider += fmt.Sprintf("\nconcurrency = %d", bound)
	if bounded := peakOfALife(); bounded > bound || byDefault <= bound {
		t.Fatalf("%d requests were in flight with concurrency = %d, and %d by default", bounded, bound, byDefault)
	}
}
