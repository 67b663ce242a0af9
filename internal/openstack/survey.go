package openstack

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// The kinds that only a teardown meets. Some are parts of another object, which must go before it can.
const (
	floatingIPKind    = "FloatingIP"
	associationKind   = "FloatingIPAssociation"
	routeKind         = "Route"
	interfaceKind     = "RouterInterface"
	portKind          = "Port"
	subnetPoolKind    = "SubnetPool"
	securityGroupKind = "SecurityGroup"
	defaultGroupKind  = "DefaultSecurityGroup" // it comes back whenever a project's groups are listed
	quotaKind         = "Quota"
)

// teardownOrder is the one in which Neutron lets go. Keystone comes last: it deletes a project
// whatever that still owns.
var teardownOrder = []string{
	grantKind, associationKind, floatingIPKind, routeKind, interfaceKind, portKind, routerKind, subnetKind, networkKind,
	subnetPoolKind, securityGroupKind, defaultGroupKind, quotaKind, userKind, projectKind,
}

// phaseOf gives each kind a turn, after the cluster's: its pods may hold ports.
func phaseOf(kind string) lifecycle.Phase {
	phase := lifecycle.PhaseConfig
	if kind == projectKind {
		phase = lifecycle.PhaseContainers
	}
	return phase.InTurn(1 + slices.Index(teardownOrder, kind))
}

// Surveyor implements lifecycle.Site.
func (s *Site) Surveyor() lifecycle.Surveyor { return s }

// Survey implements lifecycle.Surveyor. Its answer may be some seconds old: a walk takes dozens of
// requests, and the cluster's teardown asks at each of its own changes.
func (s *Site) Survey(ctx context.Context, scope lifecycle.Scope) (lifecycle.Survey, error) {
	notApplied := func(entry lifecycle.Entry) bool {
		return entry.Origin != lifecycle.Created && entry.Origin != lifecycle.Adopted
	}
	// What is derived is found again for as long as it exists.
	roots, known := slices.DeleteFunc(slices.Clone(scope.Roots), notApplied), slices.DeleteFunc(slices.Clone(scope.Known), notApplied)
	key := fmt.Sprint(roots, known)
	s.mutex.Lock()
	cached, current := s.survey, !scope.Fresh && s.scope == key && time.Since(s.surveyed) < 15*time.Second
	s.mutex.Unlock()
	if current {
		return cached, nil
	}
	w := &walk{Site: s, doomed: map[string]bool{}, refs: map[string]lifecycle.Ref{}, found: map[string]*met{}}
	if err := w.run(ctx, roots, known); err != nil {
		return lifecycle.Survey{}, err
	}
	survey := lifecycle.Survey{Objects: w.objects()}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.survey, s.surveyed, s.scope = survey, time.Now(), key
	return survey, nil
}

// walk is one survey. All its maps are by id.
type walk struct {
	*Site
	doomed map[string]bool
	refs   map[string]lifecycle.Ref // of what is recorded
	found  map[string]*met
	shared map[string]bool // users
}

// met is an object that a walk has come across.
type met struct {
	resource
	kind string
	// goesWith has ids. It cannot outlive any of them, and they cannot go before it.
	goesWith []string
	inUse    string
}

func (w *walk) meet(kind string, r resource, goesWith ...string) *met {
	if w.found[r.ID] == nil {
		w.found[r.ID] = &met{resource: r, kind: kind}
	}
	w.found[r.ID].goesWith = append(w.found[r.ID].goesWith, goesWith...)
	return w.found[r.ID]
}

func (w *walk) run(ctx context.Context, roots, known []lifecycle.Entry) error {
	var projects []string
	for i, entry := range slices.Concat(roots, known) {
		live, err := w.recorded(ctx, entry)
		if err != nil {
			return fmt.Errorf("read %s: %w", entry.Ref, err)
		}
		id := entry.UID
		if live != nil {
			id = w.meet(entry.Kind, *live).ID
		}
		if id == "" {
			continue
		}
		// A project that is gone may still own all that it did.
		if w.refs[id], w.doomed[id] = entry.Ref, i < len(roots); w.doomed[id] && entry.Kind == projectKind && id != w.projectID {
			projects = append(projects, id)
		}
	}
	if len(roots) == 0 {
		return nil
	}
	if err := w.Permit(ctx, nil); err != nil {
		return err
	}
	for _, project := range projects {
		if err := w.addContent(ctx, project); err != nil {
			return err
		}
	}
	return cmp.Or(w.addPorts(ctx), w.addRouting(ctx), w.findShared(ctx))
}

// recorded returns an entry's own object, and never a namesake.
func (w *walk) recorded(ctx context.Context, entry lifecycle.Entry) (*resource, error) {
	if entry.UID != "" {
		return w.byID(ctx, entry.Kind, entry.UID)
	}
	live, err := w.find(ctx, entry.Ref)
	if live == nil || (entry.Kind != grantKind && markOf(live).Stamp != w.stamp) {
		return nil, err
	}
	return live, nil
}

func (w *walk) objects() []lifecycle.Object {
	ref := func(m *met) lifecycle.Ref { return cmp.Or(w.refs[m.ID], refTo(m.kind, "", m.ID)) }
	objects := make([]lifecycle.Object, 0, len(w.found))
	for _, m := range w.found {
		o := w.object(ref(m), &m.resource)
		o.Container, o.InUse, o.Fields = w.refs[m.ProjectID], m.inUse, map[string]string{"name": m.Name, "id": m.ID}
		o.Annotations = map[string]string{routerNote: cmp.Or(m.RouterID, m.DeviceID)}
		for _, id := range m.goesWith {
			if other := w.found[id]; other != nil {
				o.Needs = append(o.Needs, ref(other))
			}
			if w.doomed[id] && m.inUse == "" && o.Owners == nil && w.refs[m.ID].IsZero() {
				o.Owners = []string{id}
			}
		}
		w.qualify(&o, m, ref)
		objects = append(objects, o)
	}
	return objects
}

func (w *walk) qualify(o *lifecycle.Object, m *met, ref func(*met) lifecycle.Ref) {
	switch grant := grantPath(m.ID); {
	case m.ID == w.userID, m.ID == w.projectID, m.kind == grantKind && grant[1] == w.projectID && grant[3] == w.userID:
		o.Protected = "it is the account that Terraform uses"
	case w.shared[m.ID]:
		o.Protected = "it has roles elsewhere too"
	case m.kind == projectKind:
		o.Caveat = "is emptied of its Neutron objects only: any servers, volumes or load balancers in it remain"
	case m.kind == grantKind && w.found[grant[3]] != nil:
		o.Needs = append(o.Needs, ref(w.found[grant[3]]))
	case m.kind == networkKind:
		for _, other := range w.found {
			if other.kind == subnetKind && other.NetworkID == m.ID {
				o.Uses = append(o.Uses, ref(other))
			}
		}
	case m.kind == portKind && m.inUse != "":
		o.Caveat = "is taken from its user, which remains"
	}
}

// findShared finds the doomed users that have a role which this teardown does not take away.
func (w *walk) findShared(ctx context.Context) error {
	w.shared = map[string]bool{}
	for id, user := range w.found {
		if user.kind != userKind || !w.doomed[id] {
			continue
		}
		// The plain list omits roles through groups, and the effective one those on the system.
		plain, plainErr := w.keystone.list(ctx, "role_assignments", "user.id", id)
		effective, err := w.keystone.list(ctx, "role_assignments", "user.id", id, "effective", "true")
		if err := cmp.Or(plainErr, err); err != nil {
			return err
		}
		ours := map[string]bool{} // the projects in which it loses roles
		for _, a := range plain {
			project := a.Scope.Project.ID
			loses := w.doomed[project+" "+id+" "+a.Role.ID]
			ours[project], w.shared[id] = loses, w.shared[id] || (!loses && !w.doomed[project])
		}
		for _, a := range effective {
			w.shared[id] = w.shared[id] || (!ours[a.Scope.Project.ID] && !w.doomed[a.Scope.Project.ID])
		}
	}
	return nil
}
