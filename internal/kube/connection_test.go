package kube

import (
	"strings"
	"testing"
)

const kubeconfig = `
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}, {name: b, context: {cluster: b, user: a}}]
clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}, {name: b, cluster: {server: "https://127.0.0.1:2"}}]
users: [{name: a, user: {client-certificate-data: Y2VydA==, client-key-data: a2V5}}]
`

func TestArgumentsWinOverVariablesAndVariablesOverTheKubeconfig(t *testing.T) {
	environment := map[string]string{"KUBE_CTX": "b", "KUBE_TOKEN": "variable", "KUBE_CONFIG_PATH": "ignored", "KUBE_TLS_SERVER_NAME": "name"}
	connection, err := Connection{ConfigRaw: kubeconfig, Token: "argument"}.WithEnvironment(func(name string) string { return environment[name] })
	if err != nil {
		t.Fatal(err)
	}
	config, err := connection.RESTConfig()
	if err != nil {
		t.Fatal(err)
	}
	if config.Host != "https://127.0.0.1:2" || config.BearerToken != "argument" || len(config.CertData) > 0 || config.ServerName != "name" {
		t.Errorf("got %v", config)
	}
}

func TestBadConnectionsAreRefusedWithoutQuotingSecrets(t *testing.T) {
	for want, connection := range map[string]Connection{
		"no connection is configured":          {Token: "hunter2"},
		"config_raw is not a valid kubeconfig": {ConfigRaw: "users: hunter2"},
		"selects no cluster":                   {ConfigRaw: "users: []"},
		"context was not found":                {ConfigRaw: kubeconfig, ConfigContext: "c"},
		"set only one of":                      {ConfigRaw: kubeconfig, ConfigPath: "x"},
		"config_path: stat":                    {ConfigPath: t.TempDir() + "/absent"},
		"must be set together":                 {Host: "127.0.0.1:1", ClientKey: "hunter2"},
		"proxy_url must be":                    {Host: "127.0.0.1:1", ProxyURL: "ftp://me:hunter2@127.0.0.1"},
	} {
		if _, err := connection.RESTConfig(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
