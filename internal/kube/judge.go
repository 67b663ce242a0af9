package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// judge returns why an object is not ready, or an error if it never will be. It is kstatus, but for
// the kinds that kstatus calls ready too early or never.
func (c *Cluster) judge(ctx context.Context, body *unstructured.Unstructured) (string, error) {
	switch RefTo(body).GroupKind() {
	case jobKind:
		return judgeJob(body)
	case podKind:
		if phase := corev1.PodPhase(Text(body, "status", "phase")); phase == corev1.PodFailed {
			return "", errors.New("failed")
		} else if phase != corev1.PodSucceeded && body.GetAnnotations()["helm.sh/hook"] != "" {
			return "has not finished", nil
		}
	case VelaApplicationKind:
		if phase := Text(body, "status", "status"); phase != "running" {
			return strings.TrimSpace("KubeVela reports " + cmp.Or(phase, "nothing") + " " + Text(body, "status", "workflow", "message")), nil
		}
		return "", nil
	case ArgoApplicationKind:
		return judgeApplication(body), nil
	case apiServiceKind:
		if available := ConditionOf(body, "Available"); available.Status != "True" {
			return "not available: " + available.Message, nil
		}
		return "", nil
	case serviceKind:
		if _, ok := Dig(body.Object, []string{"status", "loadBalancer", "ingress", "0"}); !ok && Text(body, "spec", "type") == "LoadBalancer" {
			return "its load balancer has no address", nil
		}
		return "", nil
	case validatingKind, mutatingKind:
		return c.judgeWebhooks(ctx, body)
	case claimKind:
		if waits, err := c.bindsLate(ctx, body); waits || err != nil {
			return "", err
		}
	}
	return c.judgeByStatus(ctx, body)
}

func (c *Cluster) judgeByStatus(ctx context.Context, body *unstructured.Unstructured) (string, error) {
	result, err := status.Compute(body)
	switch {
	case err != nil:
		return "its status cannot be read: " + err.Error(), nil //nolint:nilerr // its controller may yet write a valid one
	case result.Status == status.CurrentStatus && RefTo(body).GroupKind() == CRDKind:
		return c.judgeDiscovery(ctx, body)
	case result.Status == status.CurrentStatus:
		return "", nil
	case result.Status == status.FailedStatus && RefTo(body).GroupKind() == CRDKind:
		return "", fmt.Errorf("failed: %s", result.Message)
	case ConditionOf(body, "Ready").Status == "False" && isCustom(RefTo(body).Group): // its controller's own words
		return fmt.Sprintf("%s: %s", ConditionOf(body, "Ready").Reason, ConditionOf(body, "Ready").Message), nil
	default:
		return fmt.Sprintf("%s: %s", result.Status, result.Message), nil
	}
}

// judgeDiscovery waits until the clients that come next will find an established CRD's kind.
func (c *Cluster) judgeDiscovery(ctx context.Context, crd *unstructured.Unstructured) (string, error) {
	_, err := c.kindOf(ctx, lifecycle.GroupKind{Group: Text(crd, "spec", "group"), Kind: Text(crd, "spec", "names", "kind")}, time.Time{})
	if errors.Is(err, errNotServed) {
		if servesAnyVersion(crd) {
			return "is not in discovery yet", nil
		}
		return "", nil
	}
	return "", err
}

func judgeApplication(body *unstructured.Unstructured) string {
	sync, health := Text(body, "status", "sync", "status"), Text(body, "status", "health", "status")
	// It has no observedGeneration, but it says what it compared with.
	for _, field := range []string{"repoURL", "path", "targetRevision"} {
		if Text(body, "spec", "source", field) != Text(body, "status", "sync", "comparedTo", "source", field) {
			sync = ""
		}
	}
	if sync == "Synced" && health == "Healthy" {
		return ""
	}
	reason := fmt.Sprintf("Argo CD reports sync %s, health %s", cmp.Or(sync, "unknown"), cmp.Or(health, "unknown"))
	for _, condition := range Conditions(body) {
		reason += "; " + condition.Message
	}
	return strings.TrimSuffix(reason+"; "+Text(body, "status", "operationState", "message"), "; ")
}

func judgeJob(body *unstructured.Unstructured) (string, error) {
	if failed := ConditionOf(body, "Failed"); failed.Status == "True" {
		return "", fmt.Errorf("failed: %s", cmp.Or(failed.Message, failed.Reason))
	}
	if suspended, _, _ := unstructured.NestedBool(body.Object, "spec", "suspend"); suspended || ConditionOf(body, "Complete").Status == "True" {
		return "", nil
	}
	return "has not finished", nil
}

// bindsLate reports whether a pending claim is only waiting for its first pod.
func (c *Cluster) bindsLate(ctx context.Context, claim *unstructured.Unstructured) (bool, error) {
	name := Text(claim, "spec", "storageClassName")
	if name == "" || Text(claim, "status", "phase") != string(corev1.ClaimPending) {
		return false, nil
	}
	class, err := c.Get(ctx, lifecycle.Ref{Group: "storage.k8s.io", Kind: "StorageClass", Name: name})
	if apierrors.IsForbidden(err) {
		return true, nil // the pods that mount it will tell
	}
	return class != nil && Text(class, "volumeBindingMode") == "WaitForFirstConsumer", err
}
