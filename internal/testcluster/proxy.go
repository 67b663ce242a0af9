package testcluster

import (
	"crypto/rand"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
)

// Proxy stands between a client and the API server, to log requests and to inject faults.
type Proxy struct {
	// Config reaches the proxy. Its token stands for the administrator; any other is passed on.
	Config *rest.Config

	server    *httptest.Server
	mutex     sync.Mutex
	requests  []Request
	intercept Interceptor
	rewrite   func(*http.Request)
}

// Request is one logged request.
type Request struct{ Method, Path, Query, Authorization string }

func (r Request) String() string { return r.Method + " " + r.Path }

// Mutates reports whether the request may change the cluster.
func (r Request) Mutates() bool {
	return r.Method != http.MethodGet && !strings.HasSuffix(r.Path, "reviews") && !strings.Contains(r.Query, "dryRun") &&
		!strings.HasSuffix(r.Path, "/auth/tokens")
}

// Watches reports whether the request is a watch.
func (r Request) Watches() bool { return strings.Contains(r.Query, "watch=true") }

// Lists reports whether the request is for a page of a list.
func (r Request) Lists() bool { return strings.Contains(r.Query, "limit=") }

// Interceptor answers a request, and may pass it on with forward.
type Interceptor func(request Request, w http.ResponseWriter, forward func(http.ResponseWriter))

// NewProxy starts a proxy on loopback.
func (c *Cluster) NewProxy() (*Proxy, error) {
	target, err := url.Parse(c.Config.Host)
	if err != nil {
		return nil, err
	}
	var forwarders [2]*httputil.ReverseProxy
	for i, config := range []*rest.Config{c.Config, rest.AnonymousClientConfig(c.Config)} {
		transport, err := rest.TransportFor(config)
		if err != nil {
			return nil, err
		}
		forwarders[i] = &httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: transport,
			FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		}
	}
	p := &Proxy{}
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+proxyToken {
			p.serve(w, r, forwarders[1])
			return
		}
		r.Header.Del("Authorization")
		p.serve(w, r, forwarders[0])
	}))
	p.server.EnableHTTP2, p.server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	p.server.StartTLS()
	p.Config = &rest.Config{Host: p.server.URL, BearerToken: proxyToken}
	p.Config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.server.Certificate().Raw})
	return p, nil
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request, forwarder http.Handler) {
	request := Request{r.Method, r.URL.Path, r.URL.RawQuery, r.Header.Get("Authorization")}
	p.mutex.Lock()
	p.requests = append(p.requests, request)
	intercept, rewrite := p.intercept, p.rewrite
	p.mutex.Unlock()
	forward := func(w http.ResponseWriter) {
		if rewrite != nil {
			rewrite(r)
		}
		forwarder.ServeHTTP(w, r)
	}
	if intercept == nil {
		forward(w)
		return
	}
	intercept(request, w, forward)
}

// Rewrite sets what changes each request on its way to the server; nil changes none.
func (p *Proxy) Rewrite(rewrite func(*http.Request)) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.rewrite = rewrite
}

// Disconnect ends the open connections, as the death of their client would.
func (p *Proxy) Disconnect() { p.server.CloseClientConnections() }

// proxyToken is new for each test run, since it stands for the administrator.
var proxyToken = rand.Text()

// Intercept sets the interceptor; nil passes everything on.
func (p *Proxy) Intercept(intercept Interceptor) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.intercept = intercept
}

// Requests returns the requests since the last call.
func (p *Proxy) Requests() []Request {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	requests := slices.Clone(p.requests)
	p.requests = nil
	return requests
}

// Close stops the proxy, after which its address refuses connections.
func (p *Proxy) Close() {
	p.server.CloseClientConnections()
	p.server.Close()
}
