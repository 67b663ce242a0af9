package acceptance

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/util/cert"
)

func TestATimeoutNamesEachStragglerAndItsLatestWarning(t *testing.T) {
	s := newScene(t)
	unschedulable := strings.Replace(deployment("web"), "volumes: []", "nodeSelector: {disk: none}", 1)
	s.write(extension("addon", `timeouts = { create = "15s" }`, manifests(unschedulable, deployment("fine"), job("slow", "never-starts"))))
	s.fails("apply").has("is not ready after", "2 objects are not ready", "Deployment default/web InProgress: Available: 0/1",
		"latest warning: FailedScheduling", "Job default/slow has not finished").lacks("Deployment default/fine")
	s.destroysAll()
}

func TestAWebhookIsReadyWhenItAnswers(t *testing.T) {
	needsLocalCluster(t)
	s := newScene(t)
	certificate, key, err := cert.GenerateSelfSignedCertKey("hook.default.svc", nil, nil)
	s.must(err)
	pair, err := tls.X509KeyPair(certificate, key)
	s.must(err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
			_ = json.NewEncoder(w).Encode(review)
		}
	}))
	const address = "127.96.0.77"
	s.must(server.Listener.Close())
	server.Listener, err = new(net.ListenConfig).Listen(s.Context(), "tcp", address+":0")
	s.must(err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	defer server.Close()
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())

	hook := strings.NewReplacer("[DELETE]", "[CREATE]", "name: hook}", fmt.Sprintf("name: hook, port: %s}, caBundle: %s", port, base64.StdEncoding.EncodeToString(certificate))).
		Replace(webhook("guard", "Fail", "default/hook"))
	backend := object("v1", "Service", "hook", fmt.Sprintf("spec: {clusterIP: %s, selector: {app: hook}, ports: [{port: %s}]}", address, port))
	s.apply(extension("addon", manifests(widgetCRD, backend, deployment("hook")))) // so that the timeout below is the webhook's alone
	s.write(extension("addon", `timeouts = { update = "12s" }`, manifests(widgetCRD, hook, backend, deployment("hook"))))
	s.fails("apply").has("ValidatingWebhookConfiguration guard", `failed calling webhook "hook0.example.com"`)
	server.StartTLS()
	s.apply(extension("addon", manifests(widgetCRD, hook, backend, deployment("hook"), widget("guarded"))))
	s.destroysAll()
}
