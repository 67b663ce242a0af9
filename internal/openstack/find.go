package openstack

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// collections has the API's name for each kind that is an object of its own.
var collections = map[string]string{
	projectKind: "projects", userKind: "users", networkKind: "networks", subnetKind: "subnets", routerKind: "routers",
	portKind: "ports", floatingIPKind: "floatingips", securityGroupKind: "security-groups", subnetPoolKind: "subnetpools",
}

func (s *Site) serviceOf(kind string) service {
	if kind == projectKind || kind == userKind || kind == grantKind {
		return s.keystone
	}
	return s.neutron
}

// byID returns nil if the object is certainly absent.
func (s *Site) byID(ctx context.Context, kind, id string) (*resource, error) {
	if kind != grantKind {
		return s.serviceOf(kind).get(ctx, collections[kind], id)
	}
	path := grantPath(id)
	if path == nil {
		return nil, fmt.Errorf("%q is not the id of a role assignment", id)
	}
	_, err := s.keystone.send(ctx, http.MethodGet, path, nil, nil)
	if err == nil {
		return &resource{ID: id, ProjectID: path[1]}, nil
	}
	if isAbsent(err) {
		return nil, nil
	}
	return nil, err
}

// grantPath takes "<project> <user> <role>", which stands in for the id that an assignment lacks.
func grantPath(id string) at {
	ids := strings.Fields(id)
	if len(ids) != 3 {
		return nil
	}
	return at{"projects", ids[0], "users", ids[1], "roles", ids[2]}
}

// recordedID returns the id that a ref has, or else had under the tenant's former name.
func (s *Site) recordedID(ref lifecycle.Ref) string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if id := s.known[ref]; id != "" || ref.Kind == userKind || ref.Kind == grantKind {
		return id
	}
	for other, id := range s.known {
		if other.Kind == ref.Kind && other.Namespace == ref.Namespace && other.Name != id {
			return id
		}
	}
	return ""
}

// find returns the object that a ref means: the recorded one, else the one with our stamp, else its namesake.
func (s *Site) find(ctx context.Context, ref lifecycle.Ref) (*resource, error) {
	if ref.Kind == projectKind && ref.Name == s.given {
		return s.byID(ctx, projectKind, s.given)
	}
	if id := s.recordedID(ref); id != "" {
		if found, err := s.byID(ctx, ref.Kind, id); found != nil || err != nil {
			return found, err
		}
	}
	if ref.Kind == projectKind || ref.Kind == userKind {
		return s.keystone.named(ctx, collections[ref.Kind], ref.Name, s.domain)
	}
	project, err := s.projectOf(ctx, ref)
	if project == "" {
		return nil, err
	}
	if ref.Kind == grantKind {
		id, err := s.grantID(ctx, project, ref)
		if id == "" {
			return nil, err
		}
		return s.byID(ctx, grantKind, id)
	}
	listed, err := s.neutron.inProject(ctx, collections[ref.Kind], project)
	if i := slices.IndexFunc(listed, func(r resource) bool { return markOf(&r).Stamp == s.stamp || s.isKnown(r.ID) }); i >= 0 {
		return &listed[i], err
	}
	if listed = slices.DeleteFunc(listed, func(r resource) bool { return r.Name != ref.Name }); len(listed) > 1 {
		return nil, fmt.Errorf("%s could be any of %d with that name; rename them", ref, len(listed))
	} else if len(listed) == 1 {
		return &listed[0], err
	}
	return nil, err
}

// projectOf returns the id of the project that an object is in, or "" if that does not exist.
func (s *Site) projectOf(ctx context.Context, ref lifecycle.Ref) (string, error) {
	if ref.Namespace != "" {
		return ref.Namespace, nil
	}
	project, err := s.find(ctx, refTo(projectKind, "", s.name))
	if project == nil {
		return "", err
	}
	return project.ID, nil
}

// grantID returns "" if the user or the role does not exist.
func (s *Site) grantID(ctx context.Context, project string, ref lifecycle.Ref) (string, error) {
	userName, roleName := parseGrantName(ref.Name)
	user, err := s.find(ctx, refTo(userKind, "", userName))
	if user == nil {
		return "", err
	}
	role, err := s.keystone.named(ctx, "roles", roleName, "")
	if role == nil {
		return "", err
	}
	return project + " " + user.ID + " " + role.ID, nil
}

// attachment returns the tenant's subnet, and the router's interface to it. Either may be nil.
func (s *Site) attachment(ctx context.Context, ref lifecycle.Ref, router string) (subnet, port *resource, err error) {
	if subnet, err = s.find(ctx, refTo(subnetKind, ref.Namespace, ref.Name)); subnet == nil {
		return nil, nil, err
	}
	ports, err := s.portsOfDevice(ctx, router)
	if i := slices.IndexFunc(ports, func(p resource) bool { return isInterface(&p) && slices.Contains(subnetsOf(&p), subnet.ID) }); i >= 0 {
		port = &ports[i]
	}
	return subnet, port, err
}

func (s *Site) portsOfDevice(ctx context.Context, id string) ([]resource, error) {
	return s.neutron.where(ctx, "ports", "device_id", id, func(r *resource) string { return r.DeviceID })
}

func isInterface(port *resource) bool {
	return strings.HasPrefix(port.DeviceOwner, "network:router_interface") || port.DeviceOwner == "network:ha_router_replicated_interface"
}

func subnetsOf(port *resource) []string {
	ids := make([]string, len(port.FixedIPs))
	for i, address := range port.FixedIPs {
		ids[i] = address.SubnetID
	}
	return ids
}
