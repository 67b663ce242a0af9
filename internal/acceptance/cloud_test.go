package acceptance

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	gopherstack "github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// cloudsVariable lists clouds.yaml files, each with an administrator's entry "test" for a throwaway cloud.
const cloudsVariable = "KUBELIFECYCLE_TEST_CLOUDS"

func testClouds(t *testing.T) []string {
	t.Helper()
	paths := filepath.SplitList(os.Getenv(cloudsVariable))
	if len(paths) == 0 {
		t.Skipf("needs a throwaway Keystone and Neutron, in a clouds.yaml that %s names", cloudsVariable)
	}
	return paths
}

// cloudScene is a scene with a real Keystone and Neutron to itself.
type cloudScene struct {
	*scene
	path              string
	auth              gophercloud.AuthOptions
	keystone, neutron *gophercloud.ServiceClient
	// unique is in every name, since the cloud outlives the test.
	unique string
}

var cloudLocks sync.Map

func (s *scene) withCloud(path string) *cloudScene {
	s.Helper()
	stored, _ := cloudLocks.LoadOrStore(path, &sync.Mutex{})
	lock, _ := stored.(*sync.Mutex)
	lock.Lock()
	s.Cleanup(lock.Unlock)
	c := &cloudScene{scene: s, path: path, unique: lifecycle.Nonce()[:6]}
	var endpoint gophercloud.EndpointOpts
	var err error
	c.auth, endpoint, _, err = clouds.Parse(clouds.WithCloudName("test"), clouds.WithLocations(path))
	s.must(err)
	provider, err := gopherstack.AuthenticatedClient(s.Context(), c.auth)
	s.must(err)
	c.keystone, err = gopherstack.NewIdentityV3(provider, gophercloud.EndpointOpts{})
	s.must(err)
	c.neutron, err = gopherstack.NewNetworkV2(provider, endpoint)
	s.must(err)
	return c
}

// cloudObject is what tests read of any object.
type cloudObject struct {
	ID, Name, Description, Secret string
	CIDR                          string
	GatewayIP                     string `json:"gateway_ip"`
	ProjectID                     string `json:"project_id"`
	Tags                          []string
	Links                         struct{ Assignment string }
}

func (c *cloudScene) call(method, path, body string) (answer map[string]json.RawMessage) {
	c.Helper()
	service := c.neutron
	if regexp.MustCompile(`^(projects|users|roles|role_assignments|auth)\b`).MatchString(path) {
		service = c.keystone
	}
	options := &gophercloud.RequestOpts{JSONResponse: &answer, OkCodes: []int{200, 201, 204}}
	if body != "" {
		options.JSONBody = json.RawMessage(body)
	}
	response, err := service.Request(c.Context(), method, service.ServiceURL(path), options)
	c.must(err)
	c.must(response.Body.Close())
	return answer
}

// create makes an object as somebody else.
func (c *cloudScene) create(collection, format string, args ...any) (created cloudObject) {
	c.Helper()
	key := strings.ReplaceAll(strings.TrimSuffix(filepath.Base(collection), "s"), "-", "_")
	c.must(json.Unmarshal(c.call(http.MethodPost, collection, fmt.Sprintf(`{%q:{%s}}`, key, fmt.Sprintf(format, args...)))[key], &created))
	return created
}

// list follows Neutron's pages. Keystone has none.
func (c *cloudScene) list(collection, query string) (all []cloudObject) {
	c.Helper()
	key := strings.ReplaceAll(collection, "-", "_")
	for marker := ""; ; marker = "&marker=" + all[len(all)-1].ID {
		answer := c.call(http.MethodGet, collection+"?"+query+marker, "")
		var page []cloudObject
		c.must(json.Unmarshal(answer[key], &page))
		if all = append(all, page...); len(page) == 0 || !strings.Contains(string(answer[key+"_links"]), `"next"`) {
			return all
		}
	}
}

// inventory lists all of Neutron and every role assignment. Of projects and users it has those with
// the names given, since a capped Keystone cannot list them all.
func (c *cloudScene) inventory(names ...string) []string {
	c.Helper()
	var lines []string
	add := func(collection, query string) {
		for _, o := range c.list(collection, query) {
			lines = append(lines, fmt.Sprint(collection, " ", o.Name, " ", o.ID, o.ProjectID, o.Links.Assignment, o.Tags))
		}
	}
	for _, collection := range []string{"networks", "subnets", "routers", "ports", "floatingips", "security-groups", "quotas", "role_assignments"} {
		add(collection, "")
	}
	for _, name := range names {
		add("projects", "name="+name)
		add("users", "name="+name)
	}
	slices.Sort(lines)
	return lines
}

// cloudIs returns a check that the cloud is as it is now.
func (c *cloudScene) cloudIs(names ...string) func() {
	c.Helper()
	then := c.inventory(names...)
	return func() {
		c.Helper()
		if now := c.inventory(names...); !slices.Equal(then, now) {
			c.Fatalf("the cloud has gained %q, and lost %q", surplus(now, then), surplus(then, now))
		}
	}
}

func (c *cloudScene) grant(project, user string) {
	c.call(http.MethodPut, fmt.Sprintf("projects/%s/users/%s/roles/%s", project, user, c.list("roles", "name=member")[0].ID), "")
}

// external makes an external network, and returns its id.
func (c *cloudScene) external() string {
	id := c.create("networks", `"name":"public","router:external":true`).ID
	c.create("subnets", `"network_id":%q,"ip_version":4,"cidr":"203.0.113.0/24"`, id)
	return id
}
