package openstack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// SiteName is the site in refs, and the group of its kinds.
const SiteName = "openstack"

// The kinds that a tenant applies.
const (
	projectKind = "Project"
	userKind    = "User"
	grantKind   = "RoleAssignment"
	networkKind = "Network"
	subnetKind  = "Subnet"
	routerKind  = "Router"
)

// Tenant is a tenant's openstack argument.
type Tenant struct {
	ProjectID string          `json:"project_id"`
	Users     map[string]User `json:"users"`
	Network   *Network        `json:"network"`
}

// User is one of a tenant's users.
type User struct {
	Roles           []string `json:"roles"`
	Password        string   `json:"password_wo"`
	PasswordVersion int64    `json:"password_wo_version"`
}

// Network is a network with one subnet, and a router.
type Network struct {
	CIDR              string `json:"cidr,omitempty"`
	Gateway           string `json:"gateway,omitempty"`
	ExternalNetworkID string `json:"external_network_id,omitempty"`
}

// spec is the body of a desired object.
type spec struct {
	Name     string `json:"name,omitempty"`
	Password string `json:"password,omitempty"`
	Network
}

var idPattern = regexp.MustCompile(`^[0-9A-Za-z][0-9A-Za-z-]{0,63}$`)

// Validate reports each fault, with its path under the argument.
func (t *Tenant) Validate(problem func(attribute, format string, args ...any)) {
	if t.ProjectID != "" && !idPattern.MatchString(t.ProjectID) {
		problem("openstack.project_id", "%q is not an id", t.ProjectID)
	}
	for _, name := range slices.Sorted(maps.Keys(t.Users)) {
		at, roles := fmt.Sprintf("openstack.users[%q]", name), t.Users[name].Roles
		if name == "" || len(name) > 255 || strings.TrimSpace(name) != name {
			problem(at, "a name has 1 to 255 characters, and no space at either end")
		}
		if len(roles) == 0 || slices.Contains(roles, "") || len(slices.Compact(slices.Sorted(slices.Values(roles)))) != len(roles) {
			problem(at+".roles", "must name at least one role, and each once")
		}
	}
	if t.Network == nil {
		return
	}
	prefix, err := netip.ParsePrefix(t.Network.CIDR)
	if err != nil || prefix != prefix.Masked() || prefix.Addr().BitLen()-prefix.Bits() < 2 {
		problem("openstack.network.cidr", `%q is not a network such as "10.244.0.0/16"`, t.Network.CIDR)
	} else if address, err := netip.ParseAddr(t.Network.Gateway); t.Network.Gateway != "" && (err != nil || !prefix.Contains(address) || address == prefix.Addr()) {
		problem("openstack.network.gateway", "%q is not an address in %s", t.Network.Gateway, prefix)
	}
	if id := t.Network.ExternalNetworkID; id != "" && !idPattern.MatchString(id) {
		problem("openstack.network.external_network_id", "%q is not an id", id)
	}
}

// refTo names an object. Its namespace is the id of a project that was given, and is empty in the tenant's own.
func refTo(kind, project, name string) lifecycle.Ref {
	return lifecycle.Ref{Site: SiteName, Group: SiteName, Kind: kind, Namespace: project, Name: name}
}

var grantEscapes = strings.NewReplacer("%", "%25", ":", "%3A", "/", "%2F")

func grantName(user, role string) string {
	return grantEscapes.Replace(user) + ":" + grantEscapes.Replace(role)
}

func parseGrantName(name string) (user, role string) {
	user, role, _ = strings.Cut(name, ":")
	user, _ = url.PathUnescape(user)
	role, _ = url.PathUnescape(role)
	return user, role
}

// Desired returns the objects of the tenant with that name.
func (t *Tenant) Desired(name string) []lifecycle.Desired {
	project := refTo(projectKind, "", cmp.Or(t.ProjectID, name))
	var all []lifecycle.Desired
	add := func(ref lifecycle.Ref, source string, stage lifecycle.Stage, s spec) *lifecycle.Desired {
		body, _ := json.Marshal(s) //nolint:gosec // a body is never stored or shown
		desired := lifecycle.Desired{Ref: ref, Body: body, Source: "openstack" + source, Stage: stage, Container: project}
		s.Password = ""
		summary, _ := json.Marshal(s) //nolint:gosec // without the password
		desired.Summary = string(summary)
		all = append(all, desired)
		return &all[len(all)-1]
	}
	own := spec{Name: name}
	if t.ProjectID != "" {
		own.Name = ""
	}
	added := add(project, "", lifecycle.StageContainers, own)
	added.Container, added.Adopts = lifecycle.Ref{}, t.ProjectID != ""
	for _, user := range slices.Sorted(maps.Keys(t.Users)) {
		source, settings := fmt.Sprintf(".users[%q]", user), t.Users[user]
		added = add(refTo(userKind, "", user), source, lifecycle.StageConfig, spec{Name: user, Password: settings.Password})
		// A user whose password is not ours to set may well exist, and work in other projects too.
		if added.Container, added.Optional = (lifecycle.Ref{}), settings.PasswordVersion == 0 && settings.Password == ""; !added.Optional {
			added.Summary, added.Sensitive, added.Revision = "", true, fmt.Sprint(user, " password_wo ", settings.PasswordVersion)
		}
		for _, role := range settings.Roles {
			added = add(refTo(grantKind, t.ProjectID, grantName(user, role)), source+".roles", lifecycle.StageWorkloads, spec{})
			added.First, added.Adopts = true, t.ProjectID != ""
		}
	}
	if t.Network != nil {
		add(refTo(networkKind, t.ProjectID, name), ".network", lifecycle.StageConfig, spec{Name: name})
		add(refTo(subnetKind, t.ProjectID, name), ".network", lifecycle.StageWorkloads, spec{Name: name, Network: Network{CIDR: t.Network.CIDR, Gateway: t.Network.Gateway}})
		// With the subnet's settings, it is applied whenever that may have lost its interface.
		add(refTo(routerKind, t.ProjectID, name), ".network", lifecycle.StageAdmission, spec{Name: name, Network: *t.Network})
	}
	return all
}
