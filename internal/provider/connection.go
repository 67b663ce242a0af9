package provider

import (
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// connectionAttributes returns the arguments of kube.Connection. The framework has an Attribute
// interface for providers, for resources and for data sources, but they are one and the same.
func connectionAttributes[Attribute any](fromEnvironment bool) map[string]Attribute {
	describe := func(description, variable string) string {
		if fromEnvironment && variable != "" {
			description += " Or `" + variable + "`."
		}
		return description
	}
	text := func(description, variable string) schema.Attribute {
		return schema.StringAttribute{Optional: true, MarkdownDescription: describe(description, variable)}
	}
	secret := func(description, variable string) schema.Attribute {
		return schema.StringAttribute{Optional: true, Sensitive: true, MarkdownDescription: describe(description, variable)}
	}
	attributes := map[string]schema.Attribute{
		"config_path": text("Path of a kubeconfig.", "KUBE_CONFIG_PATH"),
		"config_paths": schema.ListAttribute{
			Optional: true, ElementType: types.StringType, MarkdownDescription: describe("Paths of kubeconfigs to merge.", "KUBE_CONFIG_PATHS"),
		},
		"config_raw":               secret("Text of a kubeconfig.", ""),
		"config_context":           text("Context to use instead of the current one.", "KUBE_CTX"),
		"config_context_auth_info": text("User to use instead of the context's.", "KUBE_CTX_AUTH_INFO"),
		"config_context_cluster":   text("Cluster to use instead of the context's.", "KUBE_CTX_CLUSTER"),
		"in_cluster":               schema.BoolAttribute{Optional: true, MarkdownDescription: "Use the service account of the pod that Terraform runs in."},
		"host":                     text("URL of the API server.", "KUBE_HOST"),
		"token":                    secret("Bearer token.", "KUBE_TOKEN"),
		"cluster_ca_certificate":   text("The server's CA certificate, in PEM.", "KUBE_CLUSTER_CA_CERT_DATA"),
		"client_certificate":       text("Client certificate, in PEM.", "KUBE_CLIENT_CERT_DATA"),
		"client_key":               secret("Client key, in PEM.", "KUBE_CLIENT_KEY_DATA"),
		"insecure":                 schema.BoolAttribute{Optional: true, MarkdownDescription: describe("Do not verify the server's certificate.", "KUBE_INSECURE")},
		"tls_server_name":          text("Name to expect in the server's certificate.", "KUBE_TLS_SERVER_NAME"),
		"proxy_url":                secret("An http, https or socks5 proxy.", "KUBE_PROXY_URL"),
		"exec": schema.SingleNestedAttribute{
			Optional: true, Attributes: execAttributes(), MarkdownDescription: "A credential plugin. It is run again whenever its token expires.",
		},
	}
	retyped := make(map[string]Attribute, len(attributes))
	for name, attribute := range attributes {
		retyped[name], _ = attribute.(Attribute)
	}
	return retyped
}

func execAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"api_version": schema.StringAttribute{Required: true, MarkdownDescription: "Such as `client.authentication.k8s.io/v1`."},
		"command":     schema.StringAttribute{Required: true, MarkdownDescription: "Program to run. No shell is involved."},
		"args":        schema.ListAttribute{Optional: true, ElementType: types.StringType, MarkdownDescription: "Its arguments."},
		"env":         schema.MapAttribute{Optional: true, Sensitive: true, ElementType: types.StringType, MarkdownDescription: "More environment variables."},
	}
}

const clusterDescription = "The provider's connection arguments, for this one alone. `KUBE_*` variables do not apply to it."
