package openstack

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
)

func TestAnEmptyIDNeverReachesTheServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("it was sent %s %s", r.Method, r.URL) }))
	defer server.Close()
	s := service{&gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{}, Endpoint: server.URL + "/"}, make(chan struct{}, 1)}
	_, listErr := s.inProject(t.Context(), "networks", "")
	_, getErr := s.get(t.Context(), "networks", "")
	_, namedErr := s.named(t.Context(), "projects", "", "default")
	for _, err := range []error{listErr, getErr, namedErr, s.do(t.Context(), http.MethodDelete, at{"networks", ""}, nil)} {
		if !errors.Is(err, errEmptyID) {
			t.Errorf("got %v", err)
		}
	}
}

func TestOnlyTheServiceItselfCanSayThatAnObjectIsAbsent(t *testing.T) {
	for body, absent := range map[string]bool{
		`{"NeutronError":{"type":"NetworkNotFound","message":"Network x could not be found."}}`: true,
		`{"NeutronError":{"type":"HTTPNotFound","message":"The resource could not be found."}}`: false,
		`<html>nginx</html>`: false,
	} {
		if got := isAbsent(explain(gophercloud.ErrUnexpectedResponseCode{Actual: http.StatusNotFound, Body: []byte(body)})); got != absent {
			t.Errorf("%s: absent = %t", body, got)
		}
	}
}

func TestPoolsLeaveOutTheGateway(t *testing.T) {
	for network, want := range map[Network]string{
		{CIDR: "10.0.0.0/24"}:                        "[{10.0.0.2 10.0.0.254}]",
		{CIDR: "10.0.0.0/23", Gateway: "10.0.1.0"}:   "[{10.0.0.1 10.0.0.255} {10.0.1.1 10.0.1.254}]",
		{CIDR: "10.0.0.0/24", Gateway: "10.0.0.254"}: "[{10.0.0.1 10.0.0.253}]",
		{CIDR: "fd00::/120"}:                         "[{fd00::2 fd00::ff}]",
	} {
		if got := fmt.Sprint(network.pools()); got != want {
			t.Errorf("%+v: got %s, want %s", network, got, want)
		}
	}
}
