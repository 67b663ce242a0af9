package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	gopherstack "github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/config"
)

// login is the one that the tenants of a run share.
type login struct {
	mutex sync.Mutex
	cloud *cloud
}

// cloud is a connection that has logged in.
type cloud struct {
	keystone, neutron service
	// identity is the id of Keystone's entry in the catalog, with the region.
	identity string
	// The caller.
	userID, projectID string
	admin             bool
}

// token is what a login says of the caller and the cloud.
type token struct {
	User, Project struct{ ID string }
	Roles         []struct{ Name string }
	Catalog       []struct{ ID, Type string }
}

func (c Connection) login(ctx context.Context) (*cloud, error) {
	c.shared.mutex.Lock()
	defer c.shared.mutex.Unlock()
	if c.shared.cloud != nil {
		return c.shared.cloud, nil
	}
	s, err := c.settings()
	if err != nil {
		return nil, fmt.Errorf("openstack: %w", err)
	}
	client := http.Client{Timeout: 2 * time.Minute, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.tls}}
	provider, err := config.NewProviderClient(ctx, s.auth, config.WithHTTPClient(client))
	for attempt := 0; statusOf(explain(err)) != 0 && tryAgain(ctx, attempt, explain(err)); attempt++ {
		provider, err = config.NewProviderClient(ctx, s.auth, config.WithHTTPClient(client))
	}
	if err != nil {
		return nil, fmt.Errorf("log in to OpenStack: %w", explain(err, s.auth.Password, s.auth.ApplicationCredentialSecret, s.auth.TokenID))
	}
	var t token
	result, ok := provider.GetAuthResult().(interface{ ExtractInto(any) error })
	if !ok || result.ExtractInto(&t) != nil {
		return nil, errors.New("log in to OpenStack: it needs Keystone's API version 3")
	}
	slots := make(chan struct{}, 8)
	opened := &cloud{userID: t.User.ID, projectID: t.Project.ID, keystone: service{slots: slots}, neutron: service{slots: slots}}
	for _, role := range t.Roles {
		opened.admin = opened.admin || strings.EqualFold(role.Name, "admin")
	}
	for _, entry := range t.Catalog {
		if entry.Type == "identity" {
			opened.identity = entry.ID
		}
	}
	var errs [2]error
	opened.keystone.client, errs[0] = gopherstack.NewIdentityV3(provider, gophercloud.EndpointOpts{})
	opened.neutron.client, errs[1] = gopherstack.NewNetworkV2(provider, s.endpoint)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, fmt.Errorf("find Keystone and Neutron in OpenStack's catalog: %w", err)
	}
	// Regions share a Keystone, and each has its own Neutron, in which our objects would look gone.
	opened.identity += " " + regionOf(result, opened.neutron.client.Endpoint)
	c.shared.cloud = opened
	return opened, nil
}

func regionOf(result interface{ ExtractInto(any) error }, endpoint string) string {
	var t struct {
		Catalog []struct {
			Endpoints []struct{ URL, Region string }
		}
	}
	_ = result.ExtractInto(&t) // the same text has just been read
	for _, entry := range t.Catalog {
		for _, candidate := range entry.Endpoints {
			if gophercloud.NormalizeURL(candidate.URL) == endpoint {
				return candidate.Region
			}
		}
	}
	return ""
}
