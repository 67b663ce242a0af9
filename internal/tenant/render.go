package tenant

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// Render implements driver.Config.
func (c *Config) Render(ctx context.Context, env driver.Env) (driver.Rendering, error) {
	var reader render.Reader
	if err := c.Read(&reader); err != nil {
		return driver.Rendering{}, err
	}
	set := driver.NewSet(env)
	for _, namespace := range c.Namespaces {
		if err := c.addNamespace(set, namespace); err != nil {
			return driver.Rendering{}, err
		}
	}
	for _, object := range reader.Objects {
		if err := c.stamp(ctx, set, object); err != nil {
			return driver.Rendering{}, err
		}
	}
	for i, member := range c.Members {
		if err := c.addMember(ctx, env, set, member, fmt.Sprintf("members[%d]", i)); err != nil {
			return driver.Rendering{}, err
		}
	}
	err := c.addOpenStack(ctx, set)
	return set.Rendering, err
}

func (c *Config) addNamespace(set *driver.Set, namespace string) error {
	labels := map[string]string{}
	if maps.Copy(labels, c.Labels); c.PodSecurity != "" {
		labels[enforceLabel] = c.PodSecurity
	}
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name, Namespace: namespace} }
	errs := []error{set.AddTyped("namespaces", &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: namespace, Labels: labels, Annotations: c.Annotations},
	})}
	for _, name := range c.ServiceAccounts {
		errs = append(errs, set.AddTyped("service_accounts", &corev1.ServiceAccount{ObjectMeta: named(name)}))
	}
	if len(c.Quota) > 0 {
		errs = append(errs, set.AddTyped("quota", &corev1.ResourceQuota{
			ObjectMeta: named("tenant-quota"), Spec: corev1.ResourceQuotaSpec{Hard: quantities(c.Quota)},
		}))
	}
	if len(c.DefaultRequests)+len(c.DefaultLimits) > 0 {
		errs = append(errs, set.AddTyped("default_requests", &corev1.LimitRange{
			ObjectMeta: named("tenant-defaults"),
			Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{{
				Type: corev1.LimitTypeContainer, DefaultRequest: quantities(c.DefaultRequests), Default: quantities(c.DefaultLimits),
			}}},
		}))
	}
	if c.NetworkIsolation {
		errs = append(errs, set.AddTyped("network_isolation", &networkingv1.NetworkPolicy{ObjectMeta: named("tenant-isolation"), Spec: c.isolation()}))
	}
	return errors.Join(errs...)
}

func quantities(values map[string]string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, value := range values {
		list[corev1.ResourceName(name)], _ = resource.ParseQuantity(strings.TrimSpace(value)) // validated
	}
	return list
}

// isolation selects namespaces by name, since anybody who may label a namespace could forge any other label.
func (c *Config) isolation() networkingv1.NetworkPolicySpec {
	own := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: slices.Sorted(slices.Values(c.Namespaces)),
	}}}
	return networkingv1.NetworkPolicySpec{
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress:     []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{{NamespaceSelector: own}}}},
	}
}

// stamp adds a copy of the object to each namespace, or to the one that it names.
func (c *Config) stamp(ctx context.Context, set *driver.Set, object render.Object) error {
	scope, err := set.ScopeOf(ctx, object)
	if err != nil {
		return err
	}
	if scope == driver.ClusterScope {
		return fmt.Errorf("%s: %s is cluster-scoped, and a tenant's manifests go into its namespaces; use kubelifecycle_extension", object.Source, object.GetKind())
	}
	namespaces := c.Namespaces
	if named := object.GetNamespace(); named != "" {
		if !slices.Contains(c.Namespaces, named) {
			return fmt.Errorf("%s: namespace %q is not one of the tenant's; leave it out for a copy in each", object.Source, named)
		}
		namespaces = []string{named}
	}
	for _, namespace := range namespaces {
		stamped := object.Copy()
		stamped.SetNamespace(namespace)
		if err := set.Add(stamped); err != nil {
			return err
		}
	}
	return nil
}
