package registration

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/fleet"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// search is one look for all that exists because of a registration.
type search struct {
	*teardown
	record *lifecycle.Record
	cause  string // the anchor's UID
	found  []lifecycle.Entry
}

func (t *teardown) find(ctx context.Context, record *lifecycle.Record) ([]lifecycle.Entry, error) {
	live, err := t.env.Cluster.Observe(ctx, []lifecycle.Ref{t.anchor()})
	if err != nil {
		return nil, err
	}
	anchor, _ := record.Lookup(t.anchor())
	s := &search{teardown: t, record: record, cause: anchor.UID}
	object, exists := live[t.anchor()]
	if exists && anchor.UID == "" && object.Mark.Stamp == record.Stamp {
		s.cause = object.UID
	}
	if !exists || object.UID == s.cause { // or else all of it is a namesake's
		err = map[string]func(context.Context) error{fleetHub: s.inFleet, argoHub: s.inArgo, fluxHub: s.inFlux}[t.Hub](ctx)
	}
	t.known = map[lifecycle.Ref]lifecycle.Entry{}
	for _, entry := range slices.Concat(s.found, record.Entries) {
		t.known[entry.Ref] = entry
	}
	return s.found, err
}

func (s *search) derived(ref lifecycle.Ref, uid, why string) {
	s.found = append(s.found, lifecycle.Entry{Ref: ref, UID: uid, Origin: lifecycle.Derived, Found: why, Cause: s.cause})
}

func (s *search) memberCluster() *kube.Cluster {
	if s.member == nil {
		return nil
	}
	return s.member.cluster
}

func (s *search) inFleet(ctx context.Context) error {
	cluster, owners := s.clusterRef(), []lifecycle.Ref{}
	if _, recorded := s.record.Lookup(s.tokenRef()); recorded {
		owners = append(owners, s.tokenRef())
	}
	for name := range strings.FieldsSeq(s.record.Memory[registrationsMemory]) {
		owners = append(owners, fleet.RegistrationKind.At(cluster.Namespace, name))
	}
	for _, entry := range s.record.Entries { // as an earlier search has found them
		if entry.GroupKind() == fleet.RegistrationKind {
			owners = append(owners, entry.Ref)
		}
	}
	objects, err := fleet.OnHub(ctx, s.env.Cluster, cluster, owners)
	for _, object := range objects {
		s.derived(object.Ref, object.UID, "made by Fleet for "+cluster.String())
	}
	member := s.memberCluster()
	if err != nil || member == nil {
		return err
	}
	identity, err := fleet.ReadIdentity(ctx, member, s.agentNamespace())
	if err != nil || identity.Contradicts(fleet.Identity{Cluster: cluster, ClientID: s.record.Memory[clientIDMemory]}) {
		return err // it has been registered anew, by somebody else
	}
	agent, workloads, err := fleet.OnMember(ctx, member, s.agentNamespace(), cluster)
	for _, object := range agent {
		s.derived(object.On(memberSite), object.UID, "part of Fleet's agent")
	}
	for _, workload := range workloads {
		entry := lifecycle.Entry{Ref: workload.On(memberSite), UID: workload.UID, Origin: lifecycle.Dependent, Found: "delivered by bundle " + workload.Bundle, Cause: s.cause}
		if workload.Kept {
			entry.OptsOut = "opts out: its bundle has keepResources"
		}
		s.found = append(s.found, entry)
	}
	return err
}

// consumer adds a Kustomization, HelmRelease or Application that delivers to the member, and what it has delivered.
func (s *search) consumer(ctx context.Context, body *unstructured.Unstructured) error {
	ref, uid := kube.RefTo(body), string(body.GetUID())
	s.derived(ref, uid, "delivers to the member")
	if s.memberCluster() == nil {
		return nil
	}
	objects, err := delivery.Delivered(ctx, s.memberCluster(), body)
	for _, object := range objects {
		s.found = append(s.found, lifecycle.Entry{Ref: object.On(memberSite), UID: object.UID, Origin: lifecycle.Dependent, Found: "delivered by " + ref.String(), Cause: uid})
	}
	return err
}

func (s *search) inFlux(ctx context.Context) error {
	var charts []lifecycle.Ref
	for _, kind := range []lifecycle.GroupKind{delivery.KustomizationKind, delivery.HelmReleaseKind} {
		bodies, err := s.env.Cluster.List(ctx, kind, s.namespace(), "")
		if err != nil {
			return err
		}
		for _, body := range bodies {
			if kube.Text(body, "spec", "kubeConfig", "secretRef", "name") != s.secretRef().Name {
				continue
			}
			if err := s.consumer(ctx, body); err != nil {
				return err
			}
			if namespace, name, has := strings.Cut(kube.Text(body, "status", "helmChart"), "/"); has {
				charts = append(charts, lifecycle.Ref{Group: delivery.GitRepositoryKind.Group, Kind: "HelmChart", Namespace: namespace, Name: name})
			}
		}
	}
	live, err := s.env.Cluster.Observe(ctx, charts)
	for ref, chart := range live {
		s.derived(ref, chart.UID, "made for a HelmRelease that delivers to the member")
	}
	return err
}

func (s *search) inArgo(ctx context.Context) error {
	secrets, err := s.env.Cluster.List(ctx, secretKind, s.namespace(), argoTypeLabel+"=cluster")
	if err != nil {
		return err
	}
	ours := delivery.Destination{Name: s.Name, Server: strings.TrimSuffix(s.record.Memory[serverMemory], "/")}
	for _, secret := range secrets { // what another Secret serves too still has a destination
		if data := kube.As[corev1.Secret](secret).Data; secret.GetName() != s.secretRef().Name {
			if string(data["name"]) == ours.Name {
				ours.Name = ""
			}
			if strings.TrimSuffix(string(data["server"]), "/") == ours.Server {
				ours.Server = ""
			}
		}
	}
	applications, err := s.env.Cluster.List(ctx, kube.ArgoApplicationKind, "", "")
	for _, body := range applications {
		if destination := delivery.DestinationOf(body); destination.Controller == s.namespace() && destination.Is(ours) {
			err = cmp.Or(err, s.consumer(ctx, body))
		}
	}
	return err
}
