package registration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// withdrawnMemory is set just before the hub's account deletes itself, when nothing else of ours is on the member.
const withdrawnMemory = "registration.withdrawn"

// borrowedSite is a member that is reached through the hub's account, until that has deleted itself.
type borrowedSite struct {
	lifecycle.Site
	member *member
}

func (s borrowedSite) Surveyor() lifecycle.Surveyor {
	surveyor := s.Site.Surveyor()
	return lifecycle.SurveyFunc(func(ctx context.Context, scope lifecycle.Scope) (lifecycle.Survey, error) {
		if s.member.cluster == nil {
			return lifecycle.Survey{}, nil
		}
		return surveyor.Survey(ctx, scope)
	})
}

// withdraw has the hub's account delete itself, if that is all that is left to do on the member.
// It can send only one delete, so it first hands its other objects to the garbage collector.
func (m *member) withdraw(ctx context.Context, env driver.Env, decision lifecycle.Decision) (done bool, err error) {
	doomed := slices.DeleteFunc(decision.With(lifecycle.Delete, lifecycle.Trim), func(v lifecycle.Verdict) bool { return v.Site != memberSite })
	at := slices.IndexFunc(doomed, func(v lifecycle.Verdict) bool { return v.Ref == m.binding })
	if at < 0 || slices.ContainsFunc(doomed, func(v lifecycle.Verdict) bool { return !m.isAccess(v.Ref) }) {
		return false, nil
	}
	site, binding := lifecycle.Elsewhere(memberSite, m.cluster), doomed[at]
	for _, v := range decision.Survivors() {
		if v.Site == memberSite && v.Mark.Stamp == env.Record.Stamp {
			err = errors.Join(err, site.Release(ctx, v.Object))
		}
	}
	owners := []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: binding.Kind, Name: binding.Name, UID: types.UID(binding.UID)}}
	for _, v := range slices.Delete(doomed, at, at+1) {
		err = errors.Join(err, m.cluster.Edit(ctx, v.On(lifecycle.Home), v.UID, func(*unstructured.Unstructured) (kube.Patch, error) {
			return kube.Patch{"metadata": kube.Patch{"ownerReferences": owners}}, nil
		}))
	}
	if err != nil {
		return false, err
	}
	if err := env.Remember(ctx, map[string]string{withdrawnMemory: "yes"}); err != nil {
		return false, err
	}
	binding.OnContent = false
	// A refusal is the answer to our own delete, sent again after its reply was lost.
	if err := site.Delete(ctx, binding); err != nil && !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
		return false, err
	}
	if err := awaitRevocation(ctx, env, m.connection); !apierrors.IsUnauthorized(err) {
		return false, fmt.Errorf("%s is deleted, but the member has not removed %s yet: %w", m.binding, m.account, err)
	}
	m.cluster = nil
	return true, nil
}

// awaitRevocation returns the member's 401, by which it says that the account is gone, or else why none came.
func awaitRevocation(ctx context.Context, env driver.Env, connection kube.Connection) error {
	cluster, err := env.Dial(connection)
	for err == nil || apierrors.IsForbidden(err) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(500 * time.Millisecond):
		}
		_, err = cluster.Get(ctx, kube.NamespaceRef(metav1.NamespaceSystem))
	}
	return err
}
