package kube

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// What an applied object carries.
const (
	fieldManager     = "kubelifecycle"
	stampLabel       = "kubelifecycle.io/stamp"
	recordAnnotation = "kubelifecycle.io/record" // "<record namespace>/<id>"
	pruneAnnotation  = "kubelifecycle.io/prune"
	// ignoredAnnotation has the paths of ignore_fields, one to a line, so that drift can be judged from metadata.
	ignoredAnnotation = "kubelifecycle.io/ignore-fields"
)

// item is what is remembered of an object. It is never changed once made, so feeds can share it.
type item struct {
	lifecycle.Object
	created    time.Time
	generation int64
	subjects   []rbacv1.Subject // of a binding
	role       lifecycle.Ref    // of a binding
	broken     string           // why an APIService is unavailable
}

func (c *Cluster) newItem(k *kind, meta metav1.Object) *item {
	labels, annotations := meta.GetLabels(), meta.GetAnnotations()
	it := &item{created: meta.GetCreationTimestamp().Time, generation: meta.GetGeneration()}
	it.Object = lifecycle.Object{
		Ref: refOf(k.GroupKind, meta.GetNamespace(), meta.GetName()),
		UID: string(meta.GetUID()), Version: meta.GetResourceVersion(),
		Labels: labels, Finalizers: meta.GetFinalizers(),
		Container: NamespaceRef(meta.GetNamespace()),
		Work:      isWork(k.GroupKind), Data: k.GroupKind == claimKind,
		Pinned:  keeps(annotations[pruneAnnotation]) || keeps(annotations["helm.sh/resource-policy"]),
		Manager: managerOf(labels, annotations),
	}
	for key, value := range annotations {
		if isTracking(key) {
			it.Annotations = with(it.Annotations, key, value)
		}
	}
	it.Furniture = isFurniture(it.Ref)
	it.Phase, it.Yields = phaseOf(k.GroupKind, len(it.Finalizers) > 0)
	it.Mark.Stamp = labels[stampLabel]
	it.Mark.Location, it.Mark.ID, _ = strings.Cut(annotations[recordAnnotation], "/")
	if deadline := meta.GetDeletionTimestamp(); deadline != nil {
		grace := *cmp.Or(meta.GetDeletionGracePeriodSeconds(), new(int64))
		it.TerminatingSince = deadline.Add(-time.Duration(grace) * time.Second)
	}
	for _, owner := range meta.GetOwnerReferences() {
		it.Owners = append(it.Owners, string(owner.UID))
	}
	if isCustom(k.Group) {
		it.Definition = refOf(CRDKind, "", k.fullName())
	}
	switch k.GroupKind {
	case namespaceKind:
		it.IsContainer, it.HomeNamespace = true, it.Name
		if IsSystemNamespace(it.Name) || it.Name == c.options.RecordNamespace {
			it.Protected = "default, kube-* and the record namespace are never deleted"
		}
	case secretKind:
		if account := annotations[corev1.ServiceAccountUIDKey]; account != "" && len(it.Owners) == 0 {
			it.Owners = []string{account} // the token controller deletes it with its account
		}
		if labels[recordLabel] != "" {
			it.Protected = "it is the record of a resource"
		}
	}
	if body, ok := meta.(*unstructured.Unstructured); ok && referringKinds[k.GroupKind] {
		it.readReferences(body)
	}
	return it
}

// isTracking reports whether an annotation is one by which a delivery tool tracks or spares an object.
func isTracking(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	return domain == "argocd.argoproj.io" || domain == "meta.helm.sh" || domain == "fleet.cattle.io" ||
		strings.HasSuffix(domain, "toolkit.fluxcd.io") || strings.HasPrefix(key, "objectset.rio.cattle.io/owner-")
}

func keeps(annotation string) bool { return strings.EqualFold(strings.TrimSpace(annotation), "keep") }

func isFurniture(ref lifecycle.Ref) bool {
	return (ref.GroupKind() == accountKind && ref.Name == "default") || (ref.GroupKind() == configMapKind && ref.Name == "kube-root-ca.crt")
}

func managerOf(labels, annotations map[string]string) string {
	switch {
	case labels["kustomize.toolkit.fluxcd.io/name"] != "", labels["helm.toolkit.fluxcd.io/name"] != "":
		return "Flux"
	case annotations["argocd.argoproj.io/tracking-id"] != "", labels["argocd.argoproj.io/instance"] != "":
		return "Argo CD"
	case annotations["meta.helm.sh/release-name"] != "", labels["app.kubernetes.io/managed-by"] == "Helm":
		return "Helm"
	default:
		return ""
	}
}

// As reads the parts of an object that T names. The API server has validated their types.
func As[T any](body *unstructured.Unstructured) T {
	var typed T
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(body.Object, &typed)
	return typed
}

type binding struct {
	Subjects []rbacv1.Subject `json:"subjects"`
	RoleRef  rbacv1.RoleRef   `json:"roleRef"`
}

type webhookConfiguration struct {
	Webhooks []struct {
		Name         string                           `json:"name"`
		ClientConfig admissionv1.WebhookClientConfig  `json:"clientConfig"`
		Rules        []admissionv1.RuleWithOperations `json:"rules"`
	} `json:"webhooks"`
}

// Condition is one entry of status.conditions.
type Condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// Conditions returns an object's status.conditions.
func Conditions(body *unstructured.Unstructured) []Condition {
	return As[struct {
		Status struct {
			Conditions []Condition `json:"conditions"`
		} `json:"status"`
	}](body).Status.Conditions
}

// ConditionOf returns the condition of that type, or a zero one.
func ConditionOf(body *unstructured.Unstructured, conditionType string) Condition {
	for _, condition := range Conditions(body) {
		if condition.Type == conditionType {
			return condition
		}
	}
	return Condition{}
}

// Text returns the string at a path, or "".
func Text(body *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(body.Object, path...)
	return text
}

func (it *item) readReferences(body *unstructured.Unstructured) {
	switch it.GroupKind() {
	case roleBindingKind, clusterRoleBindingKind:
		it.readBinding(As[binding](body))
	case validatingKind, mutatingKind:
		for _, webhook := range As[webhookConfiguration](body).Webhooks {
			part := lifecycle.Part{Name: webhook.Name}
			if service := webhook.ClientConfig.Service; service != nil {
				part = servicePart(service.Namespace, service.Name)
			}
			it.Parts = append(it.Parts, part)
		}
	case apiServiceKind:
		if name := Text(body, "spec", "service", "name"); name != "" {
			it.Parts, it.Vital = []lifecycle.Part{servicePart(Text(body, "spec", "service", "namespace"), name)}, true
			if available := ConditionOf(body, "Available"); available.Status != "True" {
				it.broken = cmp.Or(available.Message, "not available yet")
			}
		}
	case volumeKind:
		it.readVolume(As[corev1.PersistentVolume](body))
	}
}

func servicePart(namespace, name string) lifecycle.Part {
	service := refOf(serviceKind, namespace, name)
	return lifecycle.Part{Name: service.String(), Container: NamespaceRef(namespace), Target: service}
}

func (it *item) readBinding(b binding) {
	it.subjects, it.Divisible = b.Subjects, true
	it.role = lifecycle.Ref{Group: rbacGroup, Kind: b.RoleRef.Kind, Name: b.RoleRef.Name}
	if b.RoleRef.Kind == "Role" {
		it.role.Namespace = it.Namespace
	}
	for _, subject := range b.Subjects {
		it.Parts = append(it.Parts, subjectPart(subject, it.Namespace))
	}
	if it.Labels["kubernetes.io/bootstrapping"] != "" { // some are shipped with no subject at all
		it.Parts = append(it.Parts, lifecycle.Part{Name: "the cluster's own use"})
	}
}

const (
	accountUserPrefix  = "system:serviceaccount:"
	accountGroupPrefix = "system:serviceaccounts:"
)

// subjectPart knows all three ways to grant a right to a namespace's service accounts.
func subjectPart(subject rbacv1.Subject, bindingNamespace string) lifecycle.Part {
	var target lifecycle.Ref
	if user, ok := strings.CutPrefix(subject.Name, accountUserPrefix); ok && subject.Kind == rbacv1.UserKind {
		namespace, name, _ := strings.Cut(user, ":")
		target = refOf(accountKind, namespace, name)
	} else if subject.Kind == rbacv1.ServiceAccountKind {
		target = refOf(accountKind, cmp.Or(subject.Namespace, bindingNamespace), subject.Name)
	} else {
		part := lifecycle.Part{Name: subject.Kind + " " + subject.Name}
		if namespace, ok := strings.CutPrefix(subject.Name, accountGroupPrefix); ok && subject.Kind == rbacv1.GroupKind {
			part.Container, part.Target = NamespaceRef(namespace), NamespaceRef(namespace)
		}
		return part
	}
	return lifecycle.Part{Name: target.String(), Container: NamespaceRef(target.Namespace), Target: target}
}

func (it *item) readVolume(volume corev1.PersistentVolume) {
	claim := volume.Spec.ClaimRef
	if claim == nil || claim.UID == "" {
		return
	}
	it.Owners, it.HomeNamespace, it.Passive = []string{string(claim.UID)}, claim.Namespace, true
	it.Status = strings.TrimSpace(fmt.Sprintf("%s, waiting for its provisioner to delete it. %s", volume.Status.Phase, volume.Status.Message))
	if policy := volume.Spec.PersistentVolumeReclaimPolicy; policy != corev1.PersistentVolumeReclaimDelete {
		it.Outlives = fmt.Sprintf("reclaim policy %s; it held the data of %s/%s", policy, claim.Namespace, claim.Name)
	}
}

// IsMark reports whether a label or annotation is one that marks an object as applied.
func IsMark(key string) bool {
	return key == stampLabel || key == recordAnnotation || key == ignoredAnnotation
}
