package openstack

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Site implements lifecycle.Site for one tenant. An object's id is its UID.
type Site struct {
	lifecycle.PlainSite
	*cloud
	domain string
	name   string // the tenant's
	given  string // the id of the project, if the configuration names one
	stamp  string

	mutex sync.Mutex
	// known has the id of each object that is recorded or has been applied.
	known    map[lifecycle.Ref]string
	survey   lifecycle.Survey
	surveyed time.Time
	scope    string // of that survey
	// routing is held while a router's routes are read and written back.
	routing sync.Mutex
}

var _ lifecycle.Site = (*Site)(nil)

// NewSite logs in. The tenant is nil for one that only has objects to remove.
func NewSite(ctx context.Context, connection Connection, name string, tenant *Tenant, record *lifecycle.Record) (*Site, error) {
	cloud, err := connection.login(ctx)
	if err != nil {
		return nil, err
	}
	if pinned := record.Sites[SiteName]; pinned != "" && pinned != cloud.identity {
		return nil, fmt.Errorf("its OpenStack objects are in the cloud and region %q, but %q answers. Nothing was changed", pinned, cloud.identity)
	}
	s := &Site{cloud: cloud, domain: connection.DomainID, name: name, stamp: record.Stamp, known: map[lifecycle.Ref]string{}}
	if tenant != nil {
		s.given = tenant.ProjectID
	}
	for _, entry := range record.Entries {
		if entry.Site == SiteName && entry.UID != "" && (entry.Origin == lifecycle.Created || entry.Origin == lifecycle.Adopted) {
			s.known[entry.Ref] = entry.UID
		}
	}
	return s, nil
}

// Identity implements lifecycle.Site.
func (s *Site) Identity(context.Context) (string, error) { return s.identity, nil }

// Permit implements lifecycle.Site.
func (s *Site) Permit(context.Context, []lifecycle.Access) error {
	if s.admin {
		return nil
	}
	return &lifecycle.Failure{
		Summary: "The OpenStack credential lacks the admin role",
		Detail:  "Without it, another project's objects look absent, so nothing could be proved gone. Nothing was changed.",
	}
}

// Resolve implements lifecycle.Site.
func (s *Site) Resolve(_ context.Context, selector lifecycle.Selector) (lifecycle.Selector, bool, error) {
	return selector.Among(SiteName, teardownOrder...)
}

// Observe implements lifecycle.Site.
func (s *Site) Observe(ctx context.Context, refs []lifecycle.Ref) (map[lifecycle.Ref]lifecycle.Object, error) {
	var mutex sync.Mutex
	live := map[lifecycle.Ref]lifecycle.Object{}
	return live, cmp.Or(lifecycle.Each(refs, func(ref lifecycle.Ref) error {
		found, err := s.find(ctx, ref)
		if found == nil {
			return err
		}
		object, err := s.observed(ctx, ref, found)
		mutex.Lock()
		defer mutex.Unlock()
		live[ref] = object
		return err
	})...)
}

// observed is object with a fingerprint of what a tenant sets.
func (s *Site) observed(ctx context.Context, ref lifecycle.Ref, r *resource) (o lifecycle.Object, err error) {
	o = s.object(ref, r)
	applied := fmt.Sprint(r.Name, r.Enabled == nil || *r.Enabled, r.CIDR, r.GatewayIP, *cmp.Or(r.Gateway, &gateway{}))
	switch {
	case ref.Kind == projectKind && ref.Name == r.ID:
		applied = ""
	case ref.Kind == routerKind:
		var attached *resource
		_, attached, err = s.attachment(ctx, ref, r.ID)
		applied += fmt.Sprint(attached != nil)
	}
	o.Fingerprint = fmt.Sprintf("%.8x", sha256.Sum256([]byte(applied)))
	return o, err
}

func (s *Site) object(ref lifecycle.Ref, r *resource) lifecycle.Object {
	o := lifecycle.Object{Ref: ref, UID: r.ID, Mark: markOf(r), Phase: phaseOf(ref.Kind), IsContainer: ref.Kind == projectKind, Unmarkable: ref.Kind == grantKind}
	// Members can erase a mark. It has served its purpose once the id is recorded.
	if s.isKnown(r.ID) && o.Mark.Stamp != s.stamp {
		o.Mark, o.Unmarkable = lifecycle.Mark{Stamp: s.stamp}, true
	}
	return o
}

func (s *Site) isKnown(id string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return slices.Contains(slices.Collect(maps.Values(s.known)), id)
}

func (s *Site) noteApplied(ref lifecycle.Ref, id string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.surveyed, s.known[ref] = time.Time{}, id
}

// A mark is one line, in a project's tags, in a user's extra field, or in a Neutron object's
// description: those can be set by the very request that creates it. A tag can hold no slash.
const markPrefix = "kubelifecycle "

func markText(mark lifecycle.Mark) string {
	return markPrefix + mark.Stamp + " " + mark.Location + " " + strings.ReplaceAll(mark.ID, "/", ":")
}

func markOf(r *resource) lifecycle.Mark {
	for _, text := range append(slices.Clone(r.Tags), *cmp.Or(r.UserMark, r.Description, new(""))) {
		if fields := strings.Fields(text); strings.HasPrefix(text, markPrefix) && len(fields) == 4 {
			return lifecycle.Mark{Stamp: fields[1], Location: fields[2], ID: strings.ReplaceAll(fields[3], ":", "/")}
		}
	}
	return lifecycle.Mark{}
}

// Unready implements lifecycle.Site. These objects work once they exist.
func (s *Site) Unready(context.Context, []lifecycle.Object) (map[lifecycle.Ref]string, error) {
	return nil, nil
}

// IDs returns the ids of a tenant's objects, with "" for those that an apply would make anew.
func (s *Site) IDs(ctx context.Context, tenant *Tenant) (map[string]string, error) {
	wanted := slices.DeleteFunc(tenant.Desired(s.name), func(d lifecycle.Desired) bool { return d.Kind == grantKind })
	var mutex sync.Mutex
	ids := map[string]string{}
	return ids, cmp.Or(lifecycle.Each(wanted, func(desired lifecycle.Desired) error {
		found, err := s.find(ctx, desired.Ref)
		key := strings.ToLower(desired.Kind)
		if desired.Kind == userKind {
			key += ":" + desired.Name
		}
		mutex.Lock()
		defer mutex.Unlock()
		if ids[key] = ""; found != nil && (desired.Kind != subnetKind || sameNetwork(found.CIDR, tenant.Network.CIDR)) {
			ids[key] = found.ID
		}
		return err
	})...)
}

func sameNetwork(a, b string) bool {
	first, _ := netip.ParsePrefix(a)
	second, _ := netip.ParsePrefix(b)
	return first == second
}
