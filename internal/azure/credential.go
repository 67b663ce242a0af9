package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

// Connection is how to reach Azure. Its JSON names are the provider's arguments, which are azurerm's.
type Connection struct {
	Environment   string `json:"environment"`
	Endpoint      string `json:"endpoint"`
	AuthorityHost string `json:"authority_host"`

	TenantID                  string `json:"tenant_id"`
	ClientID                  string `json:"client_id"`
	ClientSecret              string `json:"client_secret"`
	ClientCertificatePath     string `json:"client_certificate_path"`
	ClientCertificatePassword string `json:"client_certificate_password"`
	OIDCToken                 string `json:"oidc_token"`
	OIDCTokenFilePath         string `json:"oidc_token_file_path"`
	AccessToken               string `json:"access_token"`
	UseOIDC                   *bool  `json:"use_oidc"`
	UseMSI                    *bool  `json:"use_msi"`
	UseCLI                    *bool  `json:"use_cli"`

	oidcRequestURL, oidcRequestToken string
}

// WithEnvironment fills what is unset from the ARM_* variables.
func (c Connection) WithEnvironment(getenv func(string) string) Connection {
	for name, field := range map[string]*string{
		"ENVIRONMENT": &c.Environment, "ENDPOINT": &c.Endpoint, "AUTHORITY_HOST": &c.AuthorityHost,
		"TENANT_ID": &c.TenantID, "CLIENT_ID": &c.ClientID, "CLIENT_SECRET": &c.ClientSecret, "ACCESS_TOKEN": &c.AccessToken,
		"CLIENT_CERTIFICATE_PATH": &c.ClientCertificatePath, "CLIENT_CERTIFICATE_PASSWORD": &c.ClientCertificatePassword,
		"OIDC_TOKEN": &c.OIDCToken, "OIDC_TOKEN_FILE_PATH": &c.OIDCTokenFilePath,
	} {
		*field = cmp.Or(*field, getenv("ARM_"+name))
	}
	for name, field := range map[string]**bool{"USE_OIDC": &c.UseOIDC, "USE_MSI": &c.UseMSI, "USE_CLI": &c.UseCLI} {
		if value, err := strconv.ParseBool(getenv("ARM_" + name)); *field == nil && err == nil {
			*field = &value
		}
	}
	c.oidcRequestURL = cmp.Or(getenv("ARM_OIDC_REQUEST_URL"), getenv("ACTIONS_ID_TOKEN_REQUEST_URL"))
	c.oidcRequestToken = cmp.Or(getenv("ARM_OIDC_REQUEST_TOKEN"), getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
	return c
}

// Environments names the clouds that are known by name.
var Environments = []string{"public", "usgovernment", "china"}

func (c Connection) cloud() (cloud.Configuration, error) {
	known, ok := map[string]cloud.Configuration{
		"public": cloud.AzurePublic, "usgovernment": cloud.AzureGovernment, "china": cloud.AzureChina,
	}[strings.ToLower(cmp.Or(c.Environment, "public"))]
	if !ok {
		return known, fmt.Errorf("azure.environment must be one of %q, not %q; for another cloud, set endpoint and authority_host", Environments, c.Environment)
	}
	service := known.Services[cloud.ResourceManager]
	if c.Endpoint != "" {
		if address, err := url.Parse(c.Endpoint); err != nil || address.Scheme != "https" || address.Host == "" {
			return known, errors.New("azure.endpoint must be an https URL")
		}
		service.Endpoint, service.Audience = c.Endpoint, strings.TrimSuffix(c.Endpoint, "/")
	}
	return cloud.Configuration{
		ActiveDirectoryAuthorityHost: cmp.Or(c.AuthorityHost, known.ActiveDirectoryAuthorityHost),
		Services:                     map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: service},
	}, nil
}

func isOn(flag *bool) bool { return flag != nil && *flag }

// credential picks one way to log in, in azurerm's order. No chain is tried: a failed login must
// not go on as somebody else.
func (c Connection) credential(options azcore.ClientOptions) (azcore.TokenCredential, error) {
	private := c.AuthorityHost != "" // which Microsoft's instance discovery does not know
	switch {
	case c.AccessToken != "":
		return staticToken(c.AccessToken), nil
	case c.ClientCertificatePath != "":
		data, err := os.ReadFile(c.ClientCertificatePath)
		if err != nil {
			return nil, err
		}
		certificates, key, err := azidentity.ParseCertificates(data, []byte(c.ClientCertificatePassword))
		if err != nil {
			return nil, err
		}
		return azidentity.NewClientCertificateCredential(c.TenantID, c.ClientID, certificates, key,
			&azidentity.ClientCertificateCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: private})
	case c.ClientSecret != "":
		return azidentity.NewClientSecretCredential(c.TenantID, c.ClientID, c.ClientSecret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: private})
	case isOn(c.UseOIDC):
		return azidentity.NewClientAssertionCredential(c.TenantID, c.ClientID, c.assertion,
			&azidentity.ClientAssertionCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: private})
	case isOn(c.UseMSI):
		identity := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: options}
		if c.ClientID != "" {
			identity.ID = azidentity.ClientID(c.ClientID)
		}
		return azidentity.NewManagedIdentityCredential(identity)
	case c.UseCLI == nil || *c.UseCLI:
		return azidentity.NewAzureCLICredential(&azidentity.AzureCLICredentialOptions{TenantID: c.TenantID})
	default:
		return nil, errors.New("none is configured, and use_cli is false")
	}
}

// assertion returns the OIDC token: as given, from a file, or from GitHub Actions.
func (c Connection) assertion(ctx context.Context) (string, error) {
	if c.OIDCToken != "" {
		return c.OIDCToken, nil
	}
	if c.OIDCTokenFilePath != "" {
		token, err := os.ReadFile(c.OIDCTokenFilePath)
		return strings.TrimSpace(string(token)), err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.oidcRequestURL, nil)
	if err != nil || c.oidcRequestURL == "" {
		return "", errors.New("use_oidc needs oidc_token, oidc_token_file_path or ARM_OIDC_REQUEST_URL")
	}
	query := request.URL.Query()
	query.Set("audience", cmp.Or(query.Get("audience"), "api://AzureADTokenExchange"))
	request.URL.RawQuery = query.Encode()
	request.Header.Set("Authorization", "Bearer "+c.oidcRequestToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct{ Value string }
	if json.NewDecoder(response.Body).Decode(&answer) != nil || answer.Value == "" {
		return "", fmt.Errorf("the OIDC token request was answered %s, with no token", response.Status)
	}
	return answer.Value, nil
}

type staticToken string

func (t staticToken) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(t), ExpiresOn: time.Now().Add(time.Hour)}, nil
}
