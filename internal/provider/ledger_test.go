package provider

import (
	"errors"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/openstack"
)

func TestTenantsMayGiveOneOpenStackUserTheSameRole(t *testing.T) {
	var l ledger
	claim := func(name string, user openstack.User) error {
		return l.claim("cluster", "tenant/"+name, true, (&openstack.Tenant{Users: map[string]openstack.User{"alice": user}}).Desired(name))
	}
	member := openstack.User{Roles: []string{"member"}}
	withPassword := openstack.User{Roles: member.Roles, PasswordVersion: 1}
	if err := errors.Join(claim("a", member), claim("b", member), claim("c", withPassword)); err != nil {
		t.Fatal(err)
	}
	if claim("d", withPassword) == nil {
		t.Fatal("two tenants both set her password")
	}
}
