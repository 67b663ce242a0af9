package kube

import (
	"strings"

	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

const (
	rbacGroup      = "rbac.authorization.k8s.io"
	admissionGroup = "admissionregistration.k8s.io"
)

// The kinds that this package treats specially.
var (
	namespaceKind          = lifecycle.GroupKind{Kind: "Namespace"}
	secretKind             = lifecycle.GroupKind{Kind: "Secret"}
	configMapKind          = lifecycle.GroupKind{Kind: "ConfigMap"}
	serviceKind            = lifecycle.GroupKind{Kind: "Service"}
	endpointsKind          = lifecycle.GroupKind{Kind: "Endpoints"}
	accountKind            = lifecycle.GroupKind{Kind: "ServiceAccount"}
	podKind                = lifecycle.GroupKind{Kind: "Pod"}
	claimKind              = lifecycle.GroupKind{Kind: "PersistentVolumeClaim"}
	volumeKind             = lifecycle.GroupKind{Kind: "PersistentVolume"}
	statefulSetKind        = lifecycle.GroupKind{Group: "apps", Kind: "StatefulSet"}
	jobKind                = lifecycle.GroupKind{Group: "batch", Kind: "Job"}
	ingressKind            = lifecycle.GroupKind{Group: "networking.k8s.io", Kind: "Ingress"}
	clusterRoleKind        = lifecycle.GroupKind{Group: rbacGroup, Kind: "ClusterRole"}
	roleBindingKind        = lifecycle.GroupKind{Group: rbacGroup, Kind: "RoleBinding"}
	clusterRoleBindingKind = lifecycle.GroupKind{Group: rbacGroup, Kind: "ClusterRoleBinding"}
	validatingKind         = lifecycle.GroupKind{Group: admissionGroup, Kind: "ValidatingWebhookConfiguration"}
	mutatingKind           = lifecycle.GroupKind{Group: admissionGroup, Kind: "MutatingWebhookConfiguration"}
	apiServiceKind         = lifecycle.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	// VelaApplicationKind is what KubeVela installs an addon as.
	VelaApplicationKind = lifecycle.GroupKind{Group: "core.oam.dev", Kind: "Application"}
	// ArgoApplicationKind is Argo CD's Application.
	ArgoApplicationKind = lifecycle.GroupKind{Group: "argoproj.io", Kind: "Application"}
	// CRDKind is CustomResourceDefinition.
	CRDKind = lifecycle.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
)

// podSpecPaths says where each workload kind has its pod's spec.
var podSpecPaths = map[lifecycle.GroupKind][]string{
	podKind:                             {"spec"},
	statefulSetKind:                     {"spec", "template", "spec"},
	jobKind:                             {"spec", "template", "spec"},
	{Kind: "ReplicationController"}:     {"spec", "template", "spec"},
	{Group: "apps", Kind: "Deployment"}: {"spec", "template", "spec"},
	{Group: "apps", Kind: "DaemonSet"}:  {"spec", "template", "spec"},
	{Group: "apps", Kind: "ReplicaSet"}: {"spec", "template", "spec"},
	{Group: "batch", Kind: "CronJob"}:   {"spec", "jobTemplate", "spec", "template", "spec"},
}

// referringKinds refer to namespaces from outside. Only these are watched whole; of all other
// kinds, metadata is enough.
var referringKinds = map[lifecycle.GroupKind]bool{
	roleBindingKind: true, clusterRoleBindingKind: true, validatingKind: true, mutatingKind: true,
	apiServiceKind: true, volumeKind: true,
}

// IsWorkload reports whether objects of the kind are or run pods.
func IsWorkload(kind lifecycle.GroupKind) bool { return podSpecPaths[kind] != nil }

// isCustom reports whether a group is added to Kubernetes, by a CRD or an aggregated API.
func isCustom(group string) bool {
	return group != CRDKind.Group && group != apiServiceKind.Group && !scheme.Scheme.IsGroupRegistered(group)
}

// isWork reports whether a stranger's object of this kind is more than loose configuration.
func isWork(kind lifecycle.GroupKind) bool {
	return IsWorkload(kind) || kind == claimKind || isCustom(kind.Group)
}

func refOf(kind lifecycle.GroupKind, namespace, name string) lifecycle.Ref {
	return lifecycle.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// NamespaceRef names a namespace. It is zero for no namespace.
func NamespaceRef(name string) lifecycle.Ref {
	if name == "" {
		return lifecycle.Ref{}
	}
	return refOf(namespaceKind, "", name)
}

// IsSystemNamespace reports whether the namespace is one that Kubernetes reserves.
func IsSystemNamespace(name string) bool {
	return name == "default" || strings.HasPrefix(name, "kube-")
}

// StageOf returns the stage in which a kind is applied.
func StageOf(kind lifecycle.GroupKind) lifecycle.Stage {
	switch {
	case kind == namespaceKind, kind == CRDKind:
		return lifecycle.StageContainers
	case IsWorkload(kind):
		return lifecycle.StageWorkloads
	case kind.Group == admissionGroup, kind == apiServiceKind:
		return lifecycle.StageAdmission
	case isCustom(kind.Group), kind == ingressKind:
		return lifecycle.StageServed
	default:
		return lifecycle.StageConfig
	}
}

// phaseOf also reports whether the object yields: see lifecycle.Object.
func phaseOf(kind lifecycle.GroupKind, hasFinalizers bool) (lifecycle.Phase, bool) {
	switch stage := StageOf(kind); {
	case stage == lifecycle.StageContainers:
		return lifecycle.PhaseContainers, false
	case stage == lifecycle.StageServed, kind == serviceKind && hasFinalizers: // a load balancer's
		return lifecycle.PhaseServed, false
	case stage == lifecycle.StageAdmission:
		return lifecycle.PhaseAdmission, false
	case stage == lifecycle.StageWorkloads:
		return lifecycle.PhaseWorkloads, false
	case kind == claimKind, kind == volumeKind:
		return lifecycle.PhaseStorage, false
	case hasFinalizers: // its controller may be one of the workloads
		return lifecycle.PhaseAdmission, true
	default:
		return lifecycle.PhaseConfig, false
	}
}

// HoldsObjects reports whether deleting an object of the kind deletes others in or of it.
func HoldsObjects(kind lifecycle.GroupKind) bool { return kind == namespaceKind || kind == CRDKind }

// HoldsData reports whether an object of the kind stands for storage.
func HoldsData(kind lifecycle.GroupKind) bool { return kind == claimKind || kind == volumeKind }
