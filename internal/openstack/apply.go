package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

func specOf(desired lifecycle.Desired) spec {
	var s spec
	_ = json.Unmarshal(desired.Body, &s) // Desired has written it
	return s
}

// Rehearse implements lifecycle.Site. OpenStack has no dry run, but what an object refers to can be looked up.
func (s *Site) Rehearse(ctx context.Context, desired lifecycle.Desired, _ lifecycle.Mark, current *lifecycle.Object) (lifecycle.Rehearsal, error) {
	if desired.Kind != subnetKind || current == nil {
		return lifecycle.Rehearsal{}, nil
	}
	live, err := s.byID(ctx, subnetKind, current.UID)
	if live == nil || sameNetwork(live.CIDR, specOf(desired).CIDR) {
		return lifecycle.Rehearsal{}, err
	}
	return lifecycle.Rehearsal{Recreate: true, Note: "is deleted with its ports and routes, and created again, since its cidr cannot change"}, nil
}

// Missing names what a tenant refers to and the cloud lacks, by attribute.
func (s *Site) Missing(ctx context.Context, tenant *Tenant) (map[string]string, error) {
	missing := map[string]string{}
	var errs []error
	check := func(attribute, what string, found *resource, err error) {
		if errs = append(errs, err); found == nil && err == nil {
			missing[attribute] = what
		}
	}
	if tenant.ProjectID != "" {
		found, err := s.byID(ctx, projectKind, tenant.ProjectID)
		check("openstack.project_id", "project "+tenant.ProjectID, found, err)
	}
	if tenant.Network != nil && tenant.Network.ExternalNetworkID != "" {
		found, err := s.byID(ctx, networkKind, tenant.Network.ExternalNetworkID)
		check("openstack.network.external_network_id", "network "+tenant.Network.ExternalNetworkID, found, err)
	}
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(tenant.Users)) {
		for _, role := range tenant.Users[name].Roles {
			if !seen[role] {
				found, err := s.keystone.named(ctx, "roles", role, "")
				check(fmt.Sprintf("openstack.users[%q].roles", name), fmt.Sprintf("role %q", role), found, err)
			}
			seen[role] = true
		}
	}
	return missing, cmp.Or(errs...)
}

// Apply implements lifecycle.Site.
func (s *Site) Apply(ctx context.Context, desired lifecycle.Desired, mark lifecycle.Mark, current *lifecycle.Object) (lifecycle.Object, error) {
	var live *resource
	var err error
	switch {
	case desired.Kind == grantKind:
		live, err = s.grant(ctx, desired.Ref)
	case current == nil:
		live, err = s.create(ctx, desired, markText(mark))
	default:
		live, err = s.update(ctx, desired, markText(mark), current.UID)
	}
	if err != nil {
		return lifecycle.Object{}, err
	}
	if s.noteApplied(desired.Ref, live.ID); desired.Kind == routerKind {
		if err := s.attach(ctx, desired.Ref, live.ID); err != nil {
			return lifecycle.Object{}, err
		}
	}
	return s.observed(ctx, desired.Ref, live)
}

func (s *Site) grant(ctx context.Context, ref lifecycle.Ref) (*resource, error) {
	project, err := s.projectOf(ctx, ref)
	if project == "" {
		return nil, cmp.Or(err, errors.New("its project is gone"))
	}
	id, err := s.grantID(ctx, project, ref)
	if id == "" {
		return nil, cmp.Or(err, errors.New("its user or its role is gone"))
	}
	_, err = s.keystone.send(ctx, http.MethodPut, grantPath(id), nil, nil)
	return &resource{ID: id}, err
}

func (s *Site) create(ctx context.Context, desired lifecycle.Desired, mark string) (_ *resource, err error) {
	wanted := specOf(desired)
	body := &resource{Name: wanted.Name}
	switch desired.Kind {
	case projectKind:
		if body.DomainID, body.Tags = s.domain, []string{mark}; wanted.Name == "" {
			return nil, errors.New("there is no project with that id")
		}
	case userKind:
		body.DomainID, body.UserMark, body.Password = s.domain, &mark, wanted.Password
	default:
		// With no project, Neutron would make it in the caller's own.
		if body.ProjectID, err = s.projectOf(ctx, desired.Ref); body.ProjectID == "" {
			return nil, cmp.Or(err, errors.New("its project is gone"))
		}
		body.Description = &mark
	}
	if desired.Kind == subnetKind {
		network, err := s.find(ctx, refTo(networkKind, desired.Namespace, desired.Name))
		if network == nil {
			return nil, cmp.Or(err, errors.New("its network is gone"))
		}
		if body.NetworkID, body.CIDR, body.GatewayIP, body.IPVersion = network.ID, wanted.CIDR, wanted.gateway().String(), 4; wanted.gateway().Is6() {
			body.IPVersion = 6
		}
	} else if wanted.ExternalNetworkID != "" {
		body.Gateway = &gateway{wanted.ExternalNetworkID}
	}
	return s.post(ctx, desired.Ref, body)
}

// post never simply sends a create again, since Neutron allows duplicates. It looks for the mark
// first, and tries again only if the service itself has said that it failed.
func (s *Site) post(ctx context.Context, ref lifecycle.Ref, body *resource) (*resource, error) {
	for attempt := 0; ; attempt++ {
		created, err := s.serviceOf(ref.Kind).write(ctx, http.MethodPost, at{collections[ref.Kind]}, body)
		if err == nil {
			return created, nil
		}
		found, findErr := s.find(ctx, ref)
		switch code := statusOf(err); {
		case found != nil && markOf(found).Stamp == s.stamp:
			return found, nil
		case code == http.StatusConflict:
			return nil, fmt.Errorf("%w: %w", lifecycle.ErrConflict, err)
		case findErr != nil || found != nil || code == 0 || code == http.StatusBadGateway || code == http.StatusGatewayTimeout || !tryAgain(ctx, attempt, err):
			return nil, err
		}
	}
}

func (s *Site) update(ctx context.Context, desired lifecycle.Desired, mark, id string) (*resource, error) {
	live, err := s.byID(ctx, desired.Kind, id)
	if live == nil {
		return nil, cmp.Or(err, errors.New("it was deleted by somebody else"))
	}
	wanted, path := specOf(desired), at{collections[desired.Kind], id}
	body := &resource{Name: wanted.Name}
	switch desired.Kind {
	case projectKind:
		if body.Tags = append(slices.DeleteFunc(live.Tags, func(tag string) bool { return strings.HasPrefix(tag, markPrefix) }), mark); wanted.Name != "" {
			body.Enabled = new(true)
		}
		return s.keystone.write(ctx, http.MethodPatch, path, body)
	case userKind:
		body.UserMark, body.Password, body.Enabled = &mark, wanted.Password, new(true)
		return s.keystone.write(ctx, http.MethodPatch, path, body)
	case subnetKind:
		if address := wanted.gateway().String(); address != live.GatewayIP {
			if err := s.detach(ctx, desired.Ref); err != nil { // whose interface has the old address
				return nil, err
			}
			body.GatewayIP, body.Pools = address, wanted.pools()
		}
	case routerKind:
		if cmp.Or(live.Gateway, &gateway{}).NetworkID != wanted.ExternalNetworkID {
			body.Gateway = &gateway{wanted.ExternalNetworkID}
		}
	}
	if description := *cmp.Or(live.Description, new("")); description == "" || strings.HasPrefix(description, markPrefix) {
		body.Description = &mark
	}
	return s.neutron.write(ctx, http.MethodPut, path, body)
}

// gateway is by default the network's first address.
func (n Network) gateway() netip.Addr {
	if address, err := netip.ParseAddr(n.Gateway); err == nil {
		return address
	}
	prefix, _ := netip.ParsePrefix(n.CIDR) // validated
	return prefix.Addr().Next()
}

// pools returns all addresses but the gateway's, as Neutron works them out for a new subnet only.
func (n Network) pools() []pool {
	prefix, _ := netip.ParsePrefix(n.CIDR) // validated
	octets := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < len(octets)*8; bit++ {
		octets[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(octets)
	if last.Is4() {
		last = last.Prev() // the broadcast address
	}
	var pools []pool
	for _, span := range [][2]netip.Addr{{prefix.Addr().Next(), n.gateway().Prev()}, {n.gateway().Next(), last}} {
		if !span[1].Less(span[0]) {
			pools = append(pools, pool{span[0].String(), span[1].String()})
		}
	}
	return pools
}

func (s *Site) attach(ctx context.Context, ref lifecycle.Ref, router string) error {
	subnet, port, err := s.attachment(ctx, ref, router)
	if err != nil || port != nil {
		return err
	}
	if subnet == nil {
		return errors.New("its subnet is gone")
	}
	body, _ := json.Marshal(resource{SubnetID: subnet.ID}) //nolint:gosec // it has no password
	if _, err = s.neutron.send(ctx, http.MethodPut, at{"routers", router, "add_router_interface"}, nil, body); err != nil {
		if _, port, _ = s.attachment(ctx, ref, router); port != nil { // the reply to an earlier try was lost
			return nil
		}
	}
	return err
}

func (s *Site) detach(ctx context.Context, subnet lifecycle.Ref) error {
	router, err := s.find(ctx, refTo(routerKind, subnet.Namespace, subnet.Name))
	if router == nil {
		return err
	}
	_, port, err := s.attachment(ctx, subnet, router.ID)
	if port == nil {
		return err
	}
	return s.removeInterface(ctx, router.ID, port.ID)
}
