package azure

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Site implements lifecycle.Site. Azure's resources have no UID, and these have no tags: the time
// of creation stands in for the one, and there are no marks.
type Site struct {
	lifecycle.PlainSite
	client    *client
	clusterID string

	mutex     sync.Mutex
	resources map[lifecycle.Ref]Resource
	listedAt  time.Time
	deleting  map[lifecycle.Ref]*deletion
}

type deletion struct {
	began time.Time
	err   error
}

var _ lifecycle.Site = (*Site)(nil)

// NewSite makes the client. It sends no request.
func NewSite(connection Connection, clusterID string) (*Site, error) {
	client, err := newClient(connection, clusterID)
	return &Site{client: client, clusterID: clusterID, deleting: map[lifecycle.Ref]*deletion{}}, err
}

// Resources returns the Flux extension and all configurations, whoever made them. The answer may be
// two seconds old, unless this site has changed something: Azure allows few reads.
func (s *Site) Resources(ctx context.Context) (map[lifecycle.Ref]Resource, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if time.Since(s.listedAt) < 2*time.Second {
		return s.resources, nil
	}
	resources := map[lifecycle.Ref]Resource{}
	for kind := range collections {
		listed, err := s.client.list(ctx, kind)
		if err != nil {
			return nil, err
		}
		for _, resource := range listed {
			if kind != ExtensionKind || strings.EqualFold(resource.Properties.ExtensionType, ExtensionType) {
				resources[Ref(kind, resource.Name)] = resource
			} else {
				resources[Ref(otherExtensionKind, resource.Name)] = resource
			}
		}
	}
	s.resources, s.listedAt = resources, time.Now()
	return resources, nil
}

const otherExtensionKind = "OtherExtension"

func (s *Site) changed() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.listedAt = time.Time{}
}

// UID identifies one incarnation of a resource.
func (r Resource) UID(kind string) string { return kind + "/" + r.Name + "@" + r.SystemData.CreatedAt }

func (s *Site) object(ref lifecycle.Ref, resources map[lifecycle.Ref]Resource) lifecycle.Object {
	resource := resources[ref]
	p := resource.Properties
	if p.AutoUpgradeMinorVersion {
		p.Version = "" // Azure's to change
	}
	applied, _ := json.Marshal([]any{p.Version, p.Suspend, p.GitRepository, p.Kustomizations, p.ProvisioningState == "Failed"})
	o := lifecycle.Object{
		Ref: ref, UID: resource.UID(ref.Kind), Fingerprint: fmt.Sprintf("%.8x", sha256.Sum256(applied)), Unmarkable: true,
		Status: strings.TrimSpace("Azure reports " + p.ProvisioningState + " " + p.ErrorInfo.Message + p.ErrorMessage),
		// After Flux's objects, whose CRDs it may take along.
		Phase: lifecycle.PhaseAdmission,
	}
	if ref.Kind == ConfigurationKind {
		o.First = true // or Azure would recreate its objects
		for other := range resources {
			if other.Kind == ExtensionKind {
				o.Definition = other
			}
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if deleting := s.deleting[ref]; deleting != nil {
		o.TerminatingSince = deleting.began
	}
	return o
}

// Identity implements lifecycle.Site.
func (s *Site) Identity(context.Context) (string, error) { return strings.ToLower(s.clusterID), nil }

// Observe implements lifecycle.Site.
func (s *Site) Observe(ctx context.Context, refs []lifecycle.Ref) (map[lifecycle.Ref]lifecycle.Object, error) {
	resources, err := s.Resources(ctx)
	live := map[lifecycle.Ref]lifecycle.Object{}
	for _, ref := range refs {
		if _, exists := resources[ref]; exists {
			live[ref] = s.object(ref, resources)
		}
	}
	return live, err
}

// Surveyor implements lifecycle.Site.
func (s *Site) Surveyor() lifecycle.Surveyor { return s }

// Survey returns all that there is, and fails if a deletion has.
func (s *Site) Survey(ctx context.Context, scope lifecycle.Scope) (lifecycle.Survey, error) {
	if scope.Fresh {
		s.changed()
	}
	resources, err := s.Resources(ctx)
	var survey lifecycle.Survey
	for ref := range resources {
		if ref.Kind != otherExtensionKind {
			survey.Objects = append(survey.Objects, s.object(ref, resources))
		}
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for ref, deleting := range s.deleting {
		if _, exists := resources[ref]; exists && deleting.err != nil {
			err = errors.Join(err, fmt.Errorf("delete %s: %w", ref, deleting.err))
		}
	}
	return survey, err
}

// Rehearse implements lifecycle.Site. Azure has no dry run for these, but a name can be checked.
func (s *Site) Rehearse(ctx context.Context, desired lifecycle.Desired, _ lifecycle.Mark, _ *lifecycle.Object) (lifecycle.Rehearsal, error) {
	resources, err := s.Resources(ctx)
	if other, taken := resources[Ref(otherExtensionKind, desired.Name)]; taken && desired.Kind == ExtensionKind {
		err = fmt.Errorf("an extension of type %s has that name", other.Properties.ExtensionType)
	}
	return lifecycle.Rehearsal{}, err
}

// Apply implements lifecycle.Site. Azure has no exclusive create, so it looks once more instead.
func (s *Site) Apply(ctx context.Context, desired lifecycle.Desired, _ lifecycle.Mark, current *lifecycle.Object) (lifecycle.Object, error) {
	s.changed()
	live, err := s.Observe(ctx, []lifecycle.Ref{desired.Ref})
	if existing, exists := live[desired.Ref]; err == nil && exists && (current == nil || current.UID != existing.UID) {
		err = fmt.Errorf("%w: somebody else has just created it", lifecycle.ErrConflict)
	}
	if err == nil {
		err = s.write(ctx, http.MethodPut, desired.Ref, desired.Body)
	}
	if err != nil {
		return lifecycle.Object{}, err
	}
	if live, err = s.Observe(ctx, []lifecycle.Ref{desired.Ref}); err == nil && len(live) == 0 {
		err = errors.New("it was written, but is not listed")
	}
	return live[desired.Ref], err
}

func (s *Site) write(ctx context.Context, method string, ref lifecycle.Ref, body json.RawMessage) error {
	defer s.changed()
	wait, err := s.client.begin(ctx, method, ref, body)
	if err != nil {
		return err
	}
	return wait(ctx)
}

// Disarm suspends a configuration and turns its pruning off, as far as Azure can tell.
func (s *Site) Disarm(ctx context.Context, resource Resource) error {
	type noPruning struct {
		Prune bool `json:"prune"`
	}
	var patch struct {
		Properties struct {
			Suspend        bool                 `json:"suspend"`
			Kustomizations map[string]noPruning `json:"kustomizations"`
		} `json:"properties"`
	}
	armed := !resource.Properties.Suspend
	patch.Properties.Suspend, patch.Properties.Kustomizations = true, map[string]noPruning{}
	for name, kustomization := range resource.Properties.Kustomizations {
		patch.Properties.Kustomizations[name], armed = noPruning{}, armed || kustomization.Prune
	}
	body, err := json.Marshal(patch)
	if !armed || err != nil {
		return err
	}
	if err := s.write(ctx, http.MethodPatch, Ref(ConfigurationKind, resource.Name), body); err != nil {
		return fmt.Errorf("suspend %s, before which nothing is deleted: %w", Ref(ConfigurationKind, resource.Name), err)
	}
	return nil
}

// Delete implements lifecycle.Site. It never forces, which would prove nothing about the cluster,
// and does not wait: the operation may need the teardown to go on and strip a finalizer.
func (s *Site) Delete(ctx context.Context, v lifecycle.Verdict) error {
	s.changed()
	defer s.changed()
	if live, err := s.Observe(ctx, []lifecycle.Ref{v.Ref}); err != nil || live[v.Ref].UID != v.UID {
		return err
	}
	wait, err := s.client.begin(ctx, http.MethodDelete, v.Ref, nil)
	if err != nil {
		return err
	}
	started := &deletion{began: time.Now()}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.deleting[v.Ref] = started
	go func() {
		err := wait(ctx)
		s.mutex.Lock()
		defer s.mutex.Unlock()
		if s.listedAt = (time.Time{}); ctx.Err() == nil {
			started.err = err
		}
	}()
	return nil
}

// Unready implements lifecycle.Site. Whether a sync works is read from the cluster, which knows sooner.
func (s *Site) Unready(ctx context.Context, objects []lifecycle.Object) (map[lifecycle.Ref]string, error) {
	resources, err := s.Resources(ctx)
	reasons := map[lifecycle.Ref]string{}
	for _, o := range objects {
		if state := resources[o.Ref].Properties.ProvisioningState; err == nil && state != "Succeeded" {
			reasons[o.Ref] = s.object(o.Ref, resources).Status
		}
	}
	return reasons, err
}

// Resolve implements lifecycle.Site.
func (s *Site) Resolve(_ context.Context, selector lifecycle.Selector) (lifecycle.Selector, bool, error) {
	return selector.Among("", ExtensionKind, ConfigurationKind)
}

// Permit implements lifecycle.Site. Azure's first refusal comes before any delete, with Disarm.
func (s *Site) Permit(context.Context, []lifecycle.Access) error { return nil }

// Release implements lifecycle.Site. There are no marks to take off.
func (s *Site) Release(context.Context, lifecycle.Object) error { return nil }
