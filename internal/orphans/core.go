package orphans

import (
	"cmp"
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

func (s *search) list(ctx context.Context, kinds ...lifecycle.GroupKind) ([]lifecycle.Object, error) {
	var all []lifecycle.Object
	for _, kind := range kinds {
		objects, err := s.cluster.ListMetadata(ctx, kind, "", "")
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// eachPart returns, for dangling, one ref for each of an object's parts.
func eachPart(pick func(lifecycle.Part) lifecycle.Ref) func(*lifecycle.Object) []lifecycle.Ref {
	return func(o *lifecycle.Object) []lifecycle.Ref {
		refs := make([]lifecycle.Ref, len(o.Parts))
		for i, part := range o.Parts {
			refs[i] = pick(part)
		}
		return refs
	}
}

// bindings matter since whoever creates the namespace again gets their rights.
func (s *search) bindings(ctx context.Context) error {
	bindings, err := s.list(ctx, lifecycle.GroupKind{Group: rbacv1.GroupName, Kind: "RoleBinding"}, lifecycle.GroupKind{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"})
	return cmp.Or(err, s.dangling(ctx, bindings, eachPart(func(p lifecycle.Part) lifecycle.Ref { return p.Container }), "grants rights to accounts of"))
}

func (s *search) webhooks(ctx context.Context) error {
	served, err := s.list(ctx, lifecycle.GroupKind{Group: admissionv1.GroupName, Kind: "ValidatingWebhookConfiguration"},
		lifecycle.GroupKind{Group: admissionv1.GroupName, Kind: "MutatingWebhookConfiguration"}, lifecycle.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"})
	return cmp.Or(err, s.dangling(ctx, served, eachPart(func(p lifecycle.Part) lifecycle.Ref { return p.Target }), "is served by"))
}

func (s *search) volumes(ctx context.Context) error {
	bodies, err := s.cluster.List(ctx, lifecycle.GroupKind{Kind: "PersistentVolume"}, "", "")
	for _, body := range bodies {
		if v := kube.As[corev1.PersistentVolume](body); (v.Status.Phase == corev1.VolumeReleased || v.Status.Phase == corev1.VolumeFailed) && v.Spec.ClaimRef != nil {
			s.add(objectOf(body), "%s, with reclaim policy %s; it held the data of %s/%s", v.Status.Phase, v.Spec.PersistentVolumeReclaimPolicy, v.Spec.ClaimRef.Namespace, v.Spec.ClaimRef.Name)
		}
	}
	return err
}

func objectOf(body *unstructured.Unstructured) *lifecycle.Object {
	return &lifecycle.Object{Ref: kube.RefTo(body), UID: string(body.GetUID())}
}

func (s *search) terminating(ctx context.Context) error {
	survey, err := s.cluster.Terminating(ctx)
	for i := range survey.Objects {
		// An age would make every plan differ.
		if o := &survey.Objects[i]; time.Since(o.TerminatingSince) >= s.stuckAfter {
			since := o.TerminatingSince.UTC().Format(time.RFC3339)
			o.TerminatingSince = time.Time{}
			s.add(o, "terminating since %s: %s", since, o.Hold())
		}
	}
	for _, gap := range survey.Gaps {
		s.Unchecked = append(s.Unchecked, Finding{Ref: gap.Ref, Reason: gap.Reason})
	}
	return err
}

func (s *search) records(ctx context.Context) error {
	store := s.cluster.Store()
	records, err := store.List(ctx)
	for _, record := range records {
		if !record.Finished || record.Progress != lifecycle.Applied {
			secret := &lifecycle.Object{Ref: lifecycle.Ref{Kind: "Secret", Namespace: store.Location(), Name: kube.RecordName(record.ID)}, UID: kube.RecordUID(record)}
			s.add(secret, "the record of %s, which was left %s; run that again, or import it and destroy it", record.ID, record.Progress)
		}
	}
	return err
}
