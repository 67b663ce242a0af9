package tenant

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// addMember gives each member a binding of its own. A binding's role cannot change, so the name
// includes it: a new role is a new binding, made before the old one is pruned.
func (c *Config) addMember(ctx context.Context, env driver.Env, set *driver.Set, member Member, source string) error {
	first, needsClusterRole := len(set.Desired), member.Scope == clusterScope
	role := rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: member.Role}
	var errs []error
	if member.Scope == clusterScope {
		errs = append(errs, set.AddTyped(source, &rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: member.bindingName("tenant:" + c.Name)},
			RoleRef:    role, Subjects: member.subjects(c.Namespaces...),
		}))
	} else {
		for _, namespace := range c.Namespaces {
			binding := &rbacv1.RoleBinding{
				ObjectMeta: metav1.ObjectMeta{Name: member.bindingName("tenant"), Namespace: namespace},
				RoleRef:    role, Subjects: member.subjects(namespace),
			}
			if set.Has(lifecycle.Ref{Group: rbacv1.GroupName, Kind: "Role", Namespace: namespace, Name: member.Role}) {
				binding.RoleRef.Kind, binding.Name = "Role", member.bindingName("tenant:role")
			} else {
				needsClusterRole = true
			}
			errs = append(errs, set.AddTyped(source, binding))
		}
	}
	// The tenant's own accounts may be those of operators, which need their rights to finalize.
	for i := first; i < len(set.Desired); i++ {
		set.Desired[i].First = member.Kind != rbacv1.ServiceAccountKind || (member.Namespace != "" && !slices.Contains(c.Namespaces, member.Namespace))
	}
	if err := cmp.Or(errs...); err != nil || !needsClusterRole {
		return err
	}
	if lacks, err := env.Cluster.LacksClusterRole(ctx, member.Role); err != nil || !lacks {
		return err
	}
	return set.Missing(fmt.Sprintf("%s.role: there is no ClusterRole %q", source, member.Role),
		"A binding to it would grant nothing. Name a ClusterRole, or a Role in the tenant's manifests.")
}

// subjects returns the member. A ServiceAccount with no namespace is the one in each of those given.
func (m Member) subjects(namespaces ...string) []rbacv1.Subject {
	if m.Kind != rbacv1.ServiceAccountKind {
		return []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: m.Kind, Name: m.Name}}
	}
	if m.Namespace != "" {
		namespaces = []string{m.Namespace}
	}
	subjects := make([]rbacv1.Subject, len(namespaces))
	for i, namespace := range namespaces {
		subjects[i] = rbacv1.Subject{Kind: m.Kind, Name: m.Name, Namespace: namespace}
	}
	return subjects
}

var unreadable = regexp.MustCompile(`[^a-z0-9.@-]+`)

// bindingName is readable, and its digest keeps apart members whose names read alike.
func (m Member) bindingName(prefix string) string {
	slug := func(text string) string {
		text = unreadable.ReplaceAllString(strings.ToLower(text), "-")
		return text[:min(len(text), 60)]
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", []string{m.Kind, m.Namespace, m.Name, m.Role}))
	return fmt.Sprintf("%s:%s:%s:%x", prefix, slug(m.Role), slug(m.Name), digest[:4])
}
