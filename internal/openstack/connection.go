// Package openstack is the site of a tenant's Keystone project and users, and of its Neutron objects.
package openstack

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
)

// Connection is how to reach a cloud. Its JSON names are the provider's arguments.
type Connection struct {
	Cloud                       string `json:"cloud"`
	CloudsFile                  string `json:"clouds_file"`
	AuthURL                     string `json:"auth_url"`
	ApplicationCredentialID     string `json:"application_credential_id"`
	ApplicationCredentialSecret string `json:"application_credential_secret"`
	Region                      string `json:"region"`
	DomainID                    string `json:"domain_id"`

	getenv func(string) string
	shared *login
}

// WithEnvironment lets the OS_* variables fill what is unset. All copies of the result share one login.
func (c Connection) WithEnvironment(getenv func(string) string) Connection {
	if c.AuthURL == "" {
		c.Cloud = cmp.Or(c.Cloud, getenv("OS_CLOUD"))
	}
	c.CloudsFile, c.Region = cmp.Or(c.CloudsFile, getenv("OS_CLIENT_CONFIG_FILE")), cmp.Or(c.Region, getenv("OS_REGION_NAME"))
	c.DomainID, c.getenv, c.shared = cmp.Or(c.DomainID, "default"), getenv, &login{}
	return c
}

// settings is a connection in gophercloud's terms.
type settings struct {
	auth     gophercloud.AuthOptions
	endpoint gophercloud.EndpointOpts
	tls      *tls.Config
}

func (c Connection) settings() (s settings, err error) {
	if c.Cloud == "" {
		s, err = c.fromEnvironment()
	} else {
		options := []clouds.ParseOption{clouds.WithCloudName(c.Cloud), clouds.WithRegion(c.Region), clouds.WithPassword(c.getenv("OS_PASSWORD"))}
		if c.CloudsFile != "" {
			options = append(options, clouds.WithLocations(kube.ExpandHome(c.CloudsFile)))
		}
		if s.auth, s.endpoint, s.tls, err = clouds.Parse(options...); err != nil && strings.Contains(err.Error(), "yaml:") {
			err = errors.New("clouds.yaml or secure.yaml is not valid") // the parser quotes the text
		}
	}
	a := &s.auth
	a.IdentityEndpoint = cmp.Or(c.AuthURL, a.IdentityEndpoint)
	a.ApplicationCredentialID = cmp.Or(c.ApplicationCredentialID, a.ApplicationCredentialID)
	if a.ApplicationCredentialSecret = cmp.Or(c.ApplicationCredentialSecret, a.ApplicationCredentialSecret); a.ApplicationCredentialSecret != "" {
		// It has its own scope, and Keystone refuses another.
		a.Password, a.TokenID, a.TenantID, a.TenantName, a.Scope = "", "", "", "", &gophercloud.AuthScope{}
	}
	if a.AllowReauth = a.TokenID == ""; err == nil && a.IdentityEndpoint == "" {
		err = errors.New("no cloud is configured: set the provider's openstack.cloud, or OS_CLOUD, or OS_AUTH_URL with its credentials")
	}
	return s, err
}

// fromEnvironment reads an openrc. gophercloud's own reader ignores the user's and the project's domain.
func (c Connection) fromEnvironment() (settings, error) {
	get := func(names ...string) string {
		for _, name := range names {
			if value := c.getenv("OS_" + name); value != "" {
				return value
			}
		}
		return ""
	}
	domain := func(of string) (id, name string) {
		if id, name = get(of+"_DOMAIN_ID"), get(of+"_DOMAIN_NAME"); id+name == "" {
			id, name = get("DOMAIN_ID"), get("DOMAIN_NAME")
		}
		if id != "" {
			name = ""
		}
		return id, name
	}
	s := settings{
		endpoint: gophercloud.EndpointOpts{Region: c.Region, Availability: gophercloud.Availability(strings.TrimSuffix(get("INTERFACE", "ENDPOINT_TYPE"), "URL"))},
		auth: gophercloud.AuthOptions{
			IdentityEndpoint: get("AUTH_URL"), UserID: get("USER_ID", "USERID"), Password: get("PASSWORD"),
			ApplicationCredentialID: get("APPLICATION_CREDENTIAL_ID"), ApplicationCredentialName: get("APPLICATION_CREDENTIAL_NAME"),
			ApplicationCredentialSecret: get("APPLICATION_CREDENTIAL_SECRET"),
			Scope:                       &gophercloud.AuthScope{ProjectID: get("PROJECT_ID", "TENANT_ID"), System: get("SYSTEM_SCOPE") == "all"},
		},
	}
	if name := get("USERNAME"); s.auth.UserID == "" && name != "" {
		s.auth.Username = name
		s.auth.DomainID, s.auth.DomainName = domain("USER")
	} else if s.auth.Password == "" {
		s.auth.TokenID = get("TOKEN", "AUTH_TOKEN")
	}
	if scope := s.auth.Scope; scope.ProjectID == "" && !scope.System {
		scope.ProjectName = get("PROJECT_NAME", "TENANT_NAME")
		scope.DomainID, scope.DomainName = domain("PROJECT")
	}
	var err error
	s.tls, err = tlsFrom(get("CACERT"), get("CERT"), get("KEY"))
	return s, err
}

func tlsFrom(caPath, certificatePath, keyPath string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caPath != "" {
		text, err := os.ReadFile(caPath)
		if config.RootCAs = x509.NewCertPool(); err != nil || !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("OS_CACERT: %s is not a readable certificate in PEM", caPath)
		}
	}
	if certificatePath != "" {
		pair, err := tls.LoadX509KeyPair(certificatePath, cmp.Or(keyPath, certificatePath))
		if err != nil {
			return nil, fmt.Errorf("OS_CERT: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
