package provider

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

func TestARecordCannotSupplyAConnection(t *testing.T) {
	const connection = `{"host":"https://elsewhere.invalid","exec":{"api_version":"v1","command":"their-program"}}`
	record := lifecycle.NewRecord("cluster_registration/argocd/edge")
	record.Payload = json.RawMessage(`{"name":"edge","hub":"argocd","member":` + connection + `,"cluster":` + connection + `}`)
	values, _, err := registrationType().recordedArguments(t.Context(), record)
	if text := string(values.json()); err != nil || strings.Contains(text, "their-program") || strings.Contains(text, "elsewhere") || !strings.Contains(text, `"edge"`) {
		t.Fatalf("got %s, %v", text, err)
	}
}
