package tenant

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/openstack"
)

// IDsResult names the map of a tenant's ids in OpenStack.
const IDsResult = "openstack_ids"

// Sites implements driver.Sited. A tenant that has just lost its openstack argument still has objects there.
func (c *Config) Sites(ctx context.Context, env driver.Env) (_ map[string]lifecycle.Site, err error) {
	if c.OpenStack == nil && !slices.ContainsFunc(env.Record.Entries, func(entry lifecycle.Entry) bool { return entry.Site == openstack.SiteName }) {
		return nil, nil
	}
	if c.cloud, err = openstack.NewSite(ctx, env.Connections.OpenStack, c.Name, c.OpenStack, env.Record); err != nil {
		return nil, err
	}
	return map[string]lifecycle.Site{openstack.SiteName: c.cloud}, nil
}

func (c *Config) addOpenStack(ctx context.Context, set *driver.Set) error {
	if c.OpenStack == nil {
		return nil
	}
	set.Desired = append(set.Desired, c.OpenStack.Desired(c.Name)...)
	missing, err := c.cloud.Missing(ctx, c.OpenStack)
	for _, attribute := range slices.Sorted(maps.Keys(missing)) {
		err = errors.Join(err, set.Missing(attribute+": OpenStack has no "+missing[attribute], "Check the spelling, and which cloud the provider reaches."))
	}
	return err
}

// Results implements driver.Reporter.
func (c *Config) Results(ctx context.Context, env driver.Env) (map[string]string, error) {
	if c.OpenStack == nil {
		return nil, nil
	}
	if c.cloud == nil {
		if _, err := c.Sites(ctx, env); err != nil {
			return nil, err
		}
	}
	ids, err := c.cloud.IDs(ctx, c.OpenStack)
	results := map[string]string{}
	for key, id := range ids {
		results[IDsResult+"."+key] = id
	}
	return results, err
}
