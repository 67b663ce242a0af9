package azure

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
)

func fromVariables(pairs string) Connection {
	return Connection{}.WithEnvironment(func(name string) string {
		for pair := range strings.FieldsSeq(pairs) {
			if value, ok := strings.CutPrefix(pair, name+"="); ok {
				return value
			}
		}
		return ""
	})
}

// No credential is asked for a token here, so none reaches for a login.
func TestVariablesPickOneCredential(t *testing.T) {
	const application = "ARM_TENANT_ID=tenant ARM_CLIENT_ID=client "
	for variables, want := range map[string]string{
		application + "ARM_ACCESS_TOKEN=x ARM_CLIENT_SECRET=y": "azure.staticToken",
		application + "ARM_CLIENT_SECRET=y ARM_USE_OIDC=true":  "*azidentity.ClientSecretCredential",
		application + "ARM_USE_OIDC=true":                      "*azidentity.ClientAssertionCredential",
		"":                                                     "*azidentity.AzureCLICredential",
		"ARM_USE_CLI=false":                                    "<nil>",
	} {
		credential, err := fromVariables(variables).credential(azcore.ClientOptions{})
		if got := fmt.Sprintf("%T", credential); got != want || (err != nil) != (want == "<nil>") {
			t.Errorf("%q: got %s, %v", variables, got, err)
		}
	}
}

func TestAnOIDCTokenIsRequestedAsInGitHubActions(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer request" && r.URL.Query().Get("audience") == "api://AzureADTokenExchange" && r.URL.Query().Has("job") {
			fmt.Fprint(w, `{"value":"assertion"}`)
		}
	}))
	defer server.Close()
	connection := fromVariables("ACTIONS_ID_TOKEN_REQUEST_TOKEN=request ACTIONS_ID_TOKEN_REQUEST_URL=" + server.URL + "?job=1")
	if got, err := connection.assertion(t.Context()); got != "assertion" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSovereignClouds(t *testing.T) {
	china, err := fromVariables("ARM_ENVIRONMENT=china").cloud()
	if err != nil || !strings.Contains(china.Services[cloud.ResourceManager].Endpoint, "chinacloudapi") {
		t.Errorf("got %v, %v", china, err)
	}
	for _, variables := range []string{"ARM_ENVIRONMENT=mars", "ARM_ENDPOINT=http://127.0.0.1"} {
		if _, err := fromVariables(variables).cloud(); err == nil {
			t.Errorf("%s was accepted", variables)
		}
	}
}

func TestOnlyAClustersIDIsAccepted(t *testing.T) {
	const group = "/subscriptions/00000000-0000-0000-0000-000000000000/resourcegroups/"
	for id, valid := range map[string]bool{
		group + "my.group(1)/providers/Microsoft.Kubernetes/connectedClusters/arc": true,
		group + "../providers/Microsoft.Kubernetes/connectedClusters/arc":          false,
		group + "g/providers/Microsoft.Kubernetes/connectedClusters/arc?x=1":       false,
		group + "g/providers/Microsoft.Compute/virtualMachines/vm":                 false,
		"cluster": false,
	} {
		if err := CheckClusterID(id); (err == nil) != valid {
			t.Errorf("%s: %v", id, err)
		}
	}
}
