package tenant

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestValidateNamesTheArgument(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"namespaces":[]}`:                                                   "namespaces: must not be empty",
		`{"namespaces":["a","a"]}`:                                            `namespaces[1]: "a" is listed twice`,
		`{"service_accounts":["a b"]}`:                                        "service_accounts[0]: ",
		`{"labels":{"team":"a b"}}`:                                           `labels["team"]: `,
		`{"labels":{"kubelifecycle.io/stamp":"x"}}`:                           "the provider's own",
		`{"pod_security":"strict"}`:                                           "pod_security: must be one of",
		`{"quota":{"request.cpu":"1"}}`:                                       "Kubernetes has no such resource",
		`{"quota":{"pods":"-1"}}`:                                             "is not a quantity",
		`{"default_limits":{"memory":"1GB"}}`:                                 "is not a quantity",
		`{"default_requests":{"cpu":"2"},"default_limits":{"cpu":"500m"}}`:    "2 is more than the default limit of 500m",
		`{"members":[{"kind":"group","name":"a","role":"b"}]}`:                "members[0].kind: must be one of",
		`{"members":[{"kind":"User","name":"a","role":""}]}`:                  "members[0].role: must name a role",
		`{"members":[{"kind":"User","name":"a","role":"b","namespace":"c"}]}`: "only a ServiceAccount has a namespace",
		`{"quota":{"count/jobs.batch":"1","requests.nvidia.com/gpu":"2"}}`:    "",
	} {
		var config Config
		if err := json.Unmarshal([]byte(arguments), &config); err != nil {
			t.Fatal(err)
		}
		problems := config.Validate()
		if (want == "" && len(problems) > 0) || (want != "" && (len(problems) != 1 || !strings.Contains(problems[0].Error(), want))) {
			t.Errorf("%s: got %v, want %q", arguments, problems, want)
		}
	}
}

func TestMembersWhoseNamesReadAlikeGetDifferentBindings(t *testing.T) {
	first, second := Member{Kind: "User", Name: "a/b", Role: "view"}, Member{Kind: "User", Name: "A B", Role: "view"}
	if name := first.bindingName("tenant"); name == second.bindingName("tenant") || !strings.HasPrefix(name, "tenant:view:a-b:") {
		t.Errorf("got %q and %q", name, second.bindingName("tenant"))
	}
}
