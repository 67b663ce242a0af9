package render

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

func TestADownloadPastItsLimitIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/declared.tgz": // no body follows, so only the header can cause the refusal
			w.Header().Set("Content-Length", strconv.Itoa(maxChartBytes+1))
		case "/index.yaml":
			w.Header().Set("Content-Length", strconv.Itoa(maxIndexBytes+1))
		case "/streamed.tgz":
			_, _ = w.Write(make([]byte, maxChartBytes+1))
		default:
			_, _ = w.Write(make([]byte, maxChartBytes))
		}
	}))
	defer server.Close()
	for source, want := range map[ChartSource]string{
		{Chart: server.URL + "/declared.tgz"}:  "larger than the limit of 32 MiB",
		{Chart: server.URL + "/streamed.tgz"}:  "larger than the limit of 32 MiB",
		{Chart: "app", Repository: server.URL}: "larger than the limit of 256 MiB",
		{Chart: server.URL + "/fitting.tgz"}:   "is not a chart",
	} {
		if _, err := source.Load(t.Context()); err == nil || !strings.HasPrefix(err.Error(), "helm.chart: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source.Chart, err, want)
		}
	}
}
