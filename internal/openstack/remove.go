package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Delete implements lifecycle.Site.
//
// Deletes take effect at once, so the last survey stays good without the object. It is taken anew
// after a failure, and to verify that Neutron is empty before anything of Keystone's goes.
func (s *Site) Delete(ctx context.Context, v lifecycle.Verdict) error {
	err := s.remove(ctx, v)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	inNeutron := func(o lifecycle.Object) bool { return s.serviceOf(o.Kind) == s.neutron && o.Phase >= v.Phase }
	s.survey.Objects = slices.DeleteFunc(slices.Clone(s.survey.Objects), func(o lifecycle.Object) bool { return o.UID == v.UID })
	if err != nil || (inNeutron(v.Object) && !slices.ContainsFunc(s.survey.Objects, inNeutron)) {
		s.surveyed = time.Time{}
	} else if !s.surveyed.IsZero() {
		s.surveyed = time.Now()
	}
	return err
}

func (s *Site) remove(ctx context.Context, v lifecycle.Verdict) error {
	owner := strings.TrimPrefix(v.UID, "of-")
	switch v.Kind {
	case grantKind:
		return s.keystone.do(ctx, http.MethodDelete, grantPath(v.UID), nil)
	case associationKind:
		return s.neutron.do(ctx, http.MethodPut, at{"floatingips", owner}, json.RawMessage(`{"floatingip":{"port_id":null}}`))
	case routeKind:
		return s.removeRoute(ctx, v.Annotations[routerNote], v.UID)
	case interfaceKind:
		return s.removeInterface(ctx, v.Annotations[routerNote], v.UID)
	case quotaKind:
		return s.neutron.do(ctx, http.MethodDelete, at{"quotas", owner}, nil)
	case defaultGroupKind:
		return s.neutron.do(ctx, http.MethodDelete, at{collections[securityGroupKind], v.UID}, nil)
	case portKind: // a server may have taken it since the survey
		if live, err := s.byID(ctx, portKind, v.UID); live == nil {
			return err
		} else if v.InUse == "" && live.DeviceID+live.DeviceOwner != "" {
			return lifecycle.ErrConflict
		}
	}
	return s.serviceOf(v.Kind).do(ctx, http.MethodDelete, at{collections[v.Kind], v.UID}, nil)
}

func (s *Site) removeInterface(ctx context.Context, router, port string) error {
	body, _ := json.Marshal(resource{PortID: port}) //nolint:gosec // it has no password
	return s.neutron.do(ctx, http.MethodPut, at{"routers", router, "remove_router_interface"}, body)
}

func (s *Site) removeRoute(ctx context.Context, router, id string) error {
	s.routing.Lock()
	defer s.routing.Unlock()
	live, err := s.byID(ctx, routerKind, router)
	if live == nil || live.Routes == nil {
		return err
	}
	rest := slices.DeleteFunc(*live.Routes, func(r route) bool { return routeID(router, r) == id })
	_, err = s.neutron.write(ctx, http.MethodPut, at{"routers", router}, &resource{Routes: &rest})
	return err
}

// Release implements lifecycle.Site.
func (s *Site) Release(ctx context.Context, object lifecycle.Object) error {
	if object.Unmarkable {
		return nil
	}
	path := at{collections[object.Kind], object.UID}
	var err error
	switch object.Kind {
	case projectKind:
		return s.keystone.do(ctx, http.MethodDelete, append(path, "tags", markText(object.Mark)), nil)
	case userKind:
		_, err = s.keystone.write(ctx, http.MethodPatch, path, &resource{UserMark: new("")})
	default:
		_, err = s.neutron.write(ctx, http.MethodPut, path, &resource{Description: new("")})
	}
	if isAbsent(err) {
		return nil
	}
	return err
}

// Obstacles returns what would stop a doomed project from going once it is emptied, or be stranded by that.
func (s *Site) Obstacles(ctx context.Context, decision lifecycle.Decision) ([]lifecycle.Blocker, error) {
	var blockers []lifecycle.Blocker
	for _, v := range decision.With(lifecycle.Delete) {
		if v.Site != SiteName || v.Kind != projectKind {
			continue
		}
		block := func(format string, args ...any) {
			blockers = append(blockers, lifecycle.Blocker{
				Ref: v.Ref, UID: v.UID, Reason: fmt.Sprintf(format, args...),
				WayOut: `Change that in OpenStack first, or keep the project: prune.keep = [{ group = "openstack", kind = "Project" }].`,
			})
		}
		project, projectErr := s.byID(ctx, projectKind, v.UID)
		children, childrenErr := s.keystone.where(ctx, "projects", "parent_id", v.UID, func(r *resource) string { return r.ParentID })
		if len(children) > 0 {
			childrenErr = nil // a list that is cut short will do
			block("has the child project %s", children[0].Name)
		}
		used, err := s.usage(ctx, v.UID)
		if err := cmp.Or(projectErr, childrenErr, err); err != nil {
			return nil, err
		}
		if project != nil && project.Options.Immutable {
			block("has the option immutable")
		}
		for _, kind := range slices.Sorted(maps.Keys(used)) {
			handled := slices.ContainsFunc(contentKinds, func(k string) bool { return singular(collections[k]) == kind })
			if used[kind] > 0 && !handled && kind != "security_group_rule" && kind != "rbac_policy" { // which go with their objects
				block("has %d of Neutron's %s, which this provider does not delete", used[kind], kind)
			}
		}
	}
	return blockers, nil
}
