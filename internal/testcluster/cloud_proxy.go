package testcluster

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
)

// NewCloudProxy starts one proxy for several plain HTTP services, such as Keystone and Neutron. Each
// is served under "/<its host and port>", and is spelled so in their answers, so that a client that
// follows a catalog stays behind the proxy. The function returned gives a URL's new spelling.
func NewCloudProxy(services ...string) (*Proxy, func(string) string) {
	p := &Proxy{}
	p.server = httptest.NewUnstartedServer(nil)
	var pairs, hosts []string
	for _, service := range services {
		host, _, _ := strings.Cut(strings.TrimPrefix(service, "http://"), "/")
		hosts, pairs = append(hosts, host), append(pairs, "http://"+host, "http://"+p.server.Listener.Addr().String()+"/"+host)
	}
	respell := strings.NewReplacer(pairs...).Replace
	forwarder := &httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			host, path, _ := strings.Cut(r.In.URL.Path[1:], "/")
			if r.Out.URL.Scheme, r.Out.URL.Path, r.Out.URL.RawPath, r.Out.Host = "http", "/"+path, "", ""; slices.Contains(hosts, host) {
				r.Out.URL.Host = host
			}
		},
		ModifyResponse: func(response *http.Response) error {
			body, err := io.ReadAll(response.Body)
			err = errors.Join(err, response.Body.Close())
			response.Body, response.ContentLength = io.NopCloser(strings.NewReader(respell(string(body)))), -1
			response.Header.Del("Content-Length")
			return err
		},
	}
	p.server.Config.ErrorLog = forwarder.ErrorLog
	p.server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.serve(w, r, forwarder) })
	p.server.Start()
	return p, respell
}
