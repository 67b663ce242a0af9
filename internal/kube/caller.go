package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// caller is who the cluster takes us for.
type caller struct {
	name   string
	groups []string
}

func (c *Cluster) whoAmI(ctx context.Context) (caller, error) {
	return c.caller.get(struct{}{}, func() (caller, error) {
		review, err := request(ctx, c, func(ctx context.Context) (*authenticationv1.SelfSubjectReview, error) {
			return c.authentication.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
		})
		if err != nil {
			return caller{}, fmt.Errorf("ask the cluster who the caller is, which needs Kubernetes 1.28 or later: %w", err)
		}
		return caller{review.Status.UserInfo.Username, review.Status.UserInfo.Groups}, nil
	})
}

func (who caller) isAccount(ref lifecycle.Ref) bool {
	return ref.GroupKind() == accountKind && who.name == accountUserPrefix+ref.Namespace+":"+ref.Name
}

// boundBy reports whether a binding names the caller itself, or a group of which it is a member.
// Groups that hold everybody do not make a binding anybody's own.
func (who caller) boundBy(binding *item) (directly, byGroup bool) {
	for _, subject := range binding.subjects {
		directly = directly || (subject.Kind == rbacv1.UserKind && subject.Name == who.name) ||
			who.isAccount(subjectPart(subject, binding.Namespace).Target)
		byGroup = byGroup || (subject.Kind == rbacv1.GroupKind && slices.Contains(who.groups, subject.Name) &&
			subject.Name != "system:authenticated" && subject.Name != "system:serviceaccounts")
	}
	return directly, byGroup
}

// protectCaller keeps a teardown from locking itself out halfway.
func (s *surveyor) protectCaller(ctx context.Context, v *view, items []*item) error {
	who, err := s.cluster.whoAmI(ctx)
	if err != nil {
		return err
	}
	for _, it := range items {
		if who.isAccount(it.Ref) {
			it.Protected = "it is the account that Terraform uses"
		}
		if directly, byGroup := who.boundBy(it); directly || (byGroup && !isAdminAnyway(v, who, items)) {
			it.Protected = "it grants rights to the account that Terraform uses"
			// Rights in a namespace are worth nothing once the namespace is gone.
			it.NeverDirectly = it.Namespace != ""
			it.Needs = append(it.Needs, it.role)
		}
	}
	return nil
}

// isAdminAnyway reports whether the caller has all rights by some means outside the survey. Then a
// binding for one of its groups is the group's, and not the caller's own.
func isAdminAnyway(v *view, who caller, surveyed []*item) bool {
	admin := slices.Contains(who.groups, "system:masters")
	v.eachOfKind(clusterRoleBindingKind, "", func(binding *item) {
		if directly, byGroup := who.boundBy(binding); (directly || byGroup) && binding.role.Name == "cluster-admin" {
			admin = admin || !slices.ContainsFunc(surveyed, func(it *item) bool { return it.UID == binding.UID })
		}
	})
	return admin
}

// permission is one question to the authorizer.
type permission struct{ verb, group, resource, namespace, name string }

func (p permission) String() string {
	text := p.verb + " " + strings.TrimSuffix(p.resource+"."+p.group, ".")
	if p.namespace != "" {
		text += " in namespace " + p.namespace
	}
	return text
}

// may asks the broadest question first, so that one answer serves a whole run.
func (c *Cluster) may(ctx context.Context, p permission) (bool, error) {
	questions := slices.Compact([]permission{
		{verb: "*", group: "*", resource: "*"},
		{verb: p.verb, group: p.group, resource: p.resource},
		{verb: p.verb, group: p.group, resource: p.resource, namespace: p.namespace},
		p,
	})
	for _, question := range questions {
		allowed, err := c.permissions.get(question, func() (bool, error) { return c.review(ctx, question) })
		if allowed || err != nil {
			return allowed, err
		}
	}
	for _, question := range questions { // another resource of the run may yet grant it
		c.permissions.forget(question)
	}
	return false, nil
}

func (c *Cluster) review(ctx context.Context, p permission) (bool, error) {
	resource, subresource, _ := strings.Cut(p.resource, "/")
	review, err := request(ctx, c, func(ctx context.Context) (*authorizationv1.SelfSubjectAccessReview, error) {
		return c.authorization.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
				Verb: p.verb, Group: p.group, Resource: resource, Subresource: subresource, Namespace: p.namespace, Name: p.name,
			}},
		}, metav1.CreateOptions{})
	})
	if err != nil {
		return false, fmt.Errorf("ask whether the caller may %s: %w", p, err)
	}
	return review.Status.Allowed, nil
}

// apiVerbs are what the engine's verbs take. A create is an apply, which is a patch.
var apiVerbs = map[lifecycle.Verb][]string{
	lifecycle.VerbCreate: {"create", "patch"},
	lifecycle.VerbUpdate: {"patch"},
	lifecycle.VerbDelete: {"delete"},
}

// Permit implements lifecycle.Site.
func (c *Cluster) Permit(ctx context.Context, accesses []lifecycle.Access) error {
	cat, err := c.catalog(ctx, time.Time{})
	if err != nil {
		return err
	}
	var needed []permission
	for _, access := range accesses {
		k := cat.byKind[access.Ref.GroupKind()]
		if k == nil {
			continue // its CRD is yet to be applied
		}
		namespace := access.Ref.Namespace
		if k.GroupKind == namespaceKind {
			namespace = access.Ref.Name // as the server authorizes it
		}
		for _, verb := range apiVerbs[access.Verb] {
			needed = append(needed, permission{verb, k.Group, k.resource, namespace, access.Ref.Name})
		}
	}
	return c.require(ctx, needed)
}

// PermitEdit returns an error unless the caller may patch each of an object's subresources; "" is the object itself.
func (c *Cluster) PermitEdit(ctx context.Context, ref lifecycle.Ref, subresources ...string) error {
	cat, err := c.catalog(ctx, time.Time{})
	if err != nil || cat.byKind[ref.GroupKind()] == nil {
		return err
	}
	var needed []permission
	for _, subresource := range subresources {
		needed = append(needed, permission{"patch", ref.Group, strings.TrimSuffix(cat.byKind[ref.GroupKind()].resource+"/"+subresource, "/"), ref.Namespace, ref.Name})
	}
	return c.require(ctx, needed)
}

func (c *Cluster) require(ctx context.Context, needed []permission) error {
	var missing []string
	for _, p := range needed {
		if slices.Contains(missing, "  "+p.String()) {
			continue
		}
		allowed, err := c.may(ctx, p)
		if err != nil {
			return err
		}
		if !allowed {
			missing = append(missing, "  "+p.String())
		}
	}
	if len(missing) == 0 {
		return nil
	}
	who, err := c.whoAmI(ctx)
	if err != nil {
		return err
	}
	slices.Sort(missing)
	return &lifecycle.Failure{
		Summary: fmt.Sprintf("Forbidden: %s lacks rights that this change needs", who.name),
		Detail:  strings.Join(missing, "\n") + "\n\nNothing was changed. Grant these, and run again.",
	}
}
