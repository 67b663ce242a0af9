package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// routerNote is the annotation by which a survey tells Delete the router of a route or an interface.
const routerNote = "router"

// usage returns how many objects of each kind a project has. Unlike a list, asking creates nothing.
func (s *Site) usage(ctx context.Context, project string) (map[string]int, error) {
	answer, err := s.neutron.send(ctx, http.MethodGet, at{"quotas", project, "details"}, nil, nil)
	var details map[string]struct{ Used int }
	if err == nil {
		err = json.Unmarshal(answer["quota"], &details)
	}
	if err != nil {
		return nil, fmt.Errorf("ask Neutron what project %s holds: %w", project, err)
	}
	used := map[string]int{}
	for kind, detail := range details {
		used[kind] = detail.Used
	}
	return used, nil
}

var contentKinds = []string{floatingIPKind, portKind, routerKind, subnetKind, networkKind, subnetPoolKind, securityGroupKind}

func (w *walk) addContent(ctx context.Context, project string) error {
	used, err := w.usage(ctx, project)
	if err != nil {
		return err
	}
	for _, kind := range contentKinds {
		if kind == securityGroupKind && used["security_group"] == 0 {
			continue
		}
		listed, err := w.neutron.inProject(ctx, collections[kind], project)
		if err != nil {
			return err
		}
		for _, r := range listed {
			switch w.doomed[r.ID] = w.doomed[r.ID] || w.refs[r.ID].IsZero(); {
			case kind == portKind:
				w.meetPort(r)
			case kind == securityGroupKind && r.Name == "default":
				w.meet(defaultGroupKind, r)
			default:
				w.meet(kind, r)
			}
		}
	}
	overrides, err := w.neutron.list(ctx, "quotas") // reading one gives the defaults if there is none
	if slices.ContainsFunc(overrides, func(r resource) bool { return r.ProjectID == project }) {
		w.meet(quotaKind, resource{ID: "of-" + project, ProjectID: project})
	}
	return err
}

func (w *walk) meetPort(port resource) {
	goesWith := append(subnetsOf(&port), port.NetworkID)
	switch owner := port.DeviceOwner; {
	case isInterface(&port):
		w.meet(interfaceKind, port, append(goesWith, port.DeviceID)...)
	case owner == "" && port.DeviceID == "":
		w.meet(portKind, port, goesWith...)
	case !strings.HasPrefix(owner, "network:"): // those go with their network, router or floating IP
		w.meet(portKind, port, goesWith...).inUse = strings.TrimSpace("in use by " + owner + " " + port.DeviceID)
	}
}

// ofKind returns a list that later meetings do not change.
func (w *walk) ofKind(kind string) []*met {
	return slices.DeleteFunc(slices.Collect(maps.Values(w.found)), func(m *met) bool { return m.kind != kind })
}

// addPorts adds what is plugged into the doomed networks and routers, whichever project it is in.
func (w *walk) addPorts(ctx context.Context) error {
	networks := map[string]string{} // with their projects
	for _, m := range w.found {
		if m.kind == subnetKind {
			m.goesWith = append(m.goesWith, m.NetworkID)
		}
		if w.doomed[m.ID] && (m.kind == networkKind || m.kind == subnetKind) {
			networks[cmp.Or(m.NetworkID, m.ID)] = m.ProjectID
		}
	}
	for network, project := range networks {
		ports, err := w.neutron.where(ctx, "ports", "network_id", network, func(r *resource) string { return r.NetworkID })
		if err != nil {
			return err
		}
		for _, port := range ports {
			if w.meetPort(port); w.found[port.ID] != nil && port.ProjectID != project && !w.doomed[port.DeviceID] {
				w.found[port.ID].inUse = cmp.Or(w.found[port.ID].inUse, "belongs to project "+port.ProjectID)
			}
		}
	}
	for _, router := range w.ofKind(routerKind) {
		if !w.doomed[router.ID] {
			continue
		}
		ports, err := w.portsOfDevice(ctx, router.ID)
		if err != nil {
			return err
		}
		for _, port := range ports {
			w.meetPort(port)
		}
	}
	return nil
}

// addRouting adds what keeps a router's interface from being removed: routes and floating IPs that use it.
func (w *walk) addRouting(ctx context.Context) error {
	interfaces := map[string][]*met{}
	for _, m := range w.ofKind(interfaceKind) {
		interfaces[m.DeviceID] = append(interfaces[m.DeviceID], m)
		w.doomed[m.ID] = w.doomed[m.ID] || slices.ContainsFunc(m.goesWith, func(id string) bool { return w.doomed[id] })
	}
	for id, ports := range interfaces {
		router, routerErr := w.byID(ctx, routerKind, id)
		addresses, err := w.neutron.where(ctx, "floatingips", "router_id", id, func(r *resource) string { return r.RouterID })
		if err := cmp.Or(routerErr, err); err != nil {
			return err
		}
		for _, port := range ports {
			for _, address := range addresses {
				if target := w.found[address.PortID]; w.doomed[id] || (target != nil && target.NetworkID == port.NetworkID) {
					w.meet(associationKind, resource{ID: "of-" + address.ID}, port.ID)
				}
			}
			if router != nil && router.Routes != nil {
				w.addRoutes(router, port)
			}
		}
	}
	return nil
}

func (w *walk) addRoutes(router *resource, port *met) {
	for _, r := range *router.Routes {
		hop, _ := netip.ParseAddr(r.NextHop)
		if w.doomed[router.ID] || slices.ContainsFunc(subnetsOf(&port.resource), func(id string) bool {
			prefix, _ := netip.ParsePrefix(cmp.Or(w.found[id], &met{}).CIDR)
			return prefix.Contains(hop)
		}) {
			w.meet(routeKind, resource{ID: routeID(router.ID, r), RouterID: router.ID}, port.ID)
		}
	}
}

func routeID(router string, r route) string {
	return r.Destination + " via " + r.NextHop + " of " + router
}
