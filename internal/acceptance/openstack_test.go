package acceptance

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
)

func (c *cloudScene) tenant(name, openstack string, arguments ...string) string {
	return fmt.Sprintf(`resource "kubelifecycle_tenant" "this" {
name = %q
namespaces = ["acme"]
openstack = { %s }
%s
}
output "result" { value = kubelifecycle_tenant.this.openstack_ids }`, name, openstack, strings.Join(arguments, "\n"))
}

func (c *cloudScene) ids() (ids map[string]string) {
	c.Helper()
	c.outputs(&ids)
	return ids
}

// A cloud serves one test at a time. So of several, the last is left to the next test, and the one
// with capped lists comes first.
func TestAUsedOpenStackTenantLeavesNothing(t *testing.T) {
	t.Parallel()
	paths := testClouds(t)
	for i, path := range paths[:max(1, len(paths)-1)] {
		t.Run(fmt.Sprint("cloud ", i+1), func(t *testing.T) { usedOpenStackTenant(newScene(t).withCloud(path)) })
	}
}

func usedOpenStackTenant(c *cloudScene) {
	name, alice, shared := "acme-"+c.unique, "alice-"+c.unique, "shared-"+c.unique
	external, elsewhere := c.external(), c.create("projects", `"name":"elsewhere-%s"`, c.unique).ID
	unchanged := c.cloudIs(name, alice)
	proxy := c.throughProxy()
	c.provider += fmt.Sprintf("\nopenstack = { cloud = \"test\", clouds_file = %q }", c.path)
	c.write(c.tenant(name, fmt.Sprintf(`users = { %q = { roles = ["member", "reader"], password_wo = "alices-password", password_wo_version = 1 }, %q = { roles = ["member"] } }
network = { cidr = "10.244.0.0/24", external_network_id = %q }`, alice, shared, external)))

	// It dies with everything created, and no id written down.
	c.killBefore(proxy, request(http.MethodPut, "/secrets/kubelifecycle.tenant."+name), "apply")
	created := c.cloudIs(name, alice)
	c.run("apply").lacks("alices-password")
	created()
	c.must(unless(!strings.Contains(c.state(), "alices-password"), "the state has the password"))
	c.plansNothing()

	ids := c.ids()
	project := ids["project"]
	c.grant(elsewhere, ids["user:"+shared])
	port := func(more string) string { return c.create("ports", `"network_id":%q%s`, ids["network"], more).ID }
	own := fmt.Sprintf(`,"project_id":%q`, project)
	c.create("floatingips", `"floating_network_id":%q,"port_id":%q%s`, external, port(own), own)
	port(own)
	port(own)
	c.create("subnets", `"network_id":%q,"ip_version":4,"cidr":"10.1.0.0/24"%s`, c.create("networks", `"name":"second"%s`, own).ID, own)
	c.create("security-groups", `"name":"web"%s`, own)
	c.call(http.MethodPut, "routers/"+ids["router"], `{"router":{"routes":[{"destination":"10.9.0.0/24","nexthop":"10.244.0.9"},{"destination":"10.8.0.0/24","nexthop":"10.244.0.9"}]}}`)
	c.call(http.MethodPut, "quotas/"+project, `{"quota":{"port":99}}`)
	c.call(http.MethodPut, "networks/"+ids["network"], `{"network":{"description":"a member has erased the mark"}}`)
	server, foreign := port(own+`,"device_owner":"compute:nova","device_id":"server-1"`), port(fmt.Sprintf(`,"project_id":%q`, elsewhere))

	used := c.cloudIs(name, alice)
	c.refused("destroy").has("is blocked", server+" on openstack in use by compute:nova server-1", foreign+" on openstack belongs to project "+elsewhere)
	used()
	c.call(http.MethodDelete, "ports/"+server, "")
	c.call(http.MethodDelete, "ports/"+foreign, "")
	c.destroysAll().has("User "+shared+" on openstack it has roles elsewhere too", "FloatingIP")

	c.must(unless(len(c.list("role_assignments", "user.id="+ids["user:"+shared])) == 1, "the shared user has lost its other role"))
	c.call(http.MethodDelete, "users/"+ids["user:"+shared], "")
	for _, group := range c.list("security-groups", "project_id="+elsewhere) { // which came with its port
		c.call(http.MethodDelete, "security-groups/"+group.ID, "")
	}
	unchanged()
}

func TestAnOpenStackTenantChangesInPlaceAndTakesOnlyWhatIsItsOwn(t *testing.T) {
	paths := testClouds(t)
	c := newScene(t).withCloud(paths[len(paths)-1])
	name, bob := "old-"+c.unique, "bob-"+c.unique
	given := c.create("projects", `"name":%q`, name).ID
	c.create("networks", `"name":"held-before","project_id":%q`, given)
	c.grant(given, c.create("users", `"name":%q`, bob).ID)
	admin := c.list("users", "name="+c.auth.Username)[0].ID
	credential := c.create("users/"+admin+"/application_credentials", `"name":%q`, c.unique)
	unchanged := c.cloudIs(name, bob, "new-"+c.unique, "newer-"+c.unique)

	// An openrc.
	for variable, value := range map[string]string{
		"OS_AUTH_URL": c.auth.IdentityEndpoint, "OS_USERNAME": c.auth.Username, "OS_PASSWORD": c.auth.Password,
		"OS_PROJECT_NAME": c.auth.TenantName, "OS_USER_DOMAIN_NAME": "Default", "OS_PROJECT_DOMAIN_ID": "default",
	} {
		c.setenv(variable, value)
	}
	c.write(c.tenant(name, ""))
	c.refused("apply").has("Project " + name + " on openstack exists already")
	c.write(c.tenant("new-"+c.unique, `users = { x = { roles = ["no-such-role"] } }`))
	c.refused("apply").has(`openstack.users["x"].roles: OpenStack has no role "no-such-role"`)

	c.provider += fmt.Sprintf("\nopenstack = { application_credential_id = %q, application_credential_secret = %q }", credential.ID, credential.Secret)
	c.setenv("OS_PASSWORD", "wrong")
	c.apply(c.tenant("new-"+c.unique, fmt.Sprintf(`users = { %q = { roles = ["member"] } }, network = { cidr = "10.0.0.0/24" }`, bob)))
	before := c.ids()
	c.call(http.MethodPut, "routers/"+before["router"]+"/remove_router_interface", fmt.Sprintf(`{"subnet_id":%q}`, before["subnet"]))
	c.run("plan").has("(drift)")
	c.apply(c.tenant("newer-"+c.unique, fmt.Sprintf(`users = { %q = { roles = ["reader"] } }, network = { cidr = "10.0.0.0/24", gateway = "10.0.0.100" }`, bob))).lacks("Changes to Outputs")
	subnets := c.list("subnets", "project_id="+before["project"])
	c.must(unless(maps.Equal(before, c.ids()) && len(subnets) == 1 && subnets[0].GatewayIP == "10.0.0.100" && subnets[0].Name == "newer-"+c.unique, fmt.Sprint("not in place: ", subnets)))
	c.must(unless(len(c.list("role_assignments", "scope.project.id="+before["project"])) == 1, "the old role stays"))
	moved := c.tenant("newer-"+c.unique, `network = { cidr = "10.0.0.0/16" }`)
	c.apply(moved).has("since its cidr cannot change")
	c.must(unless(c.ids()["network"] == before["network"] && len(c.list("ports", "device_id="+before["router"])) == 1, "the router is not attached to the new subnet"))
	c.loseState()
	c.run("import", "kubelifecycle_tenant.this", "tenant/newer-"+c.unique)
	c.plansNothing()

	// It moves into a project that it is given, whose content and roles are not its own.
	c.apply(c.tenant("newer-"+c.unique, fmt.Sprintf(`project_id = %q, users = { %q = { roles = ["member", "reader"] } }, network = { cidr = "10.0.0.0/24" }`, given, bob),
		`prune = { mode = "cascade" }`))
	c.create("ports", `"network_id":%q,"project_id":%q,"device_owner":"compute:nova","device_id":"server-1"`, c.ids()["network"], given)
	c.destroysAll().has("in use by compute:nova server-1")
	unchanged()
}
