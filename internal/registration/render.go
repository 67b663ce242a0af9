package registration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// serverMemory has the member's address, by which Applications name it even after its Secret is gone.
const serverMemory = "registration.server"

// builder renders one registration.
type builder struct {
	*Config
	env driver.Env
	set *driver.Set
}

// Render implements driver.Config.
func (c *Config) Render(ctx context.Context, env driver.Env) (driver.Rendering, error) {
	b := &builder{c, env, driver.NewSet(env)}
	b.set.RememberFirst[withdrawnMemory] = ""
	workspace, err := env.Cluster.Get(ctx, kube.NamespaceRef(c.namespace()))
	if err == nil && workspace == nil {
		err = b.set.Missing(fmt.Sprintf("The hub has no namespace %q", c.namespace()), "Install the hub first, or set namespace; if Terraform installs it, add a depends_on.")
	}
	if err == nil && c.member != nil {
		err = cmp.Or(b.addAccount(), b.addSecret(ctx))
	}
	if err == nil && c.Hub == fleetHub {
		err = b.addFleet(ctx)
	}
	return b.set.Rendering, err
}

func (b *builder) addToMember(object runtime.Object, stage lifecycle.Stage) error {
	if err := b.set.AddTyped("member", object); err != nil {
		return err
	}
	added := b.set.Last()
	*added = added.On(memberSite)
	added.Stage = stage
	return nil
}

// addAccount adds the account that the hub uses on the member.
func (b *builder) addAccount() error {
	account := b.member.account
	meta := metav1.ObjectMeta{Name: account.Name, Namespace: account.Namespace}
	token := &corev1.Secret{ObjectMeta: meta, Type: corev1.SecretTypeServiceAccountToken}
	token.Annotations = map[string]string{corev1.ServiceAccountNameKey: account.Name}
	return cmp.Or(
		b.addToMember(&corev1.ServiceAccount{ObjectMeta: meta}, lifecycle.StageConfig),
		b.addToMember(&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: account.Name},
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "cluster-admin"},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: account.Namespace, Name: account.Name}},
		}, lifecycle.StageConfig),
		b.addToMember(token, lifecycle.StageWorkloads), // the token controller deletes one whose account is yet to come
	)
}

// addSecret adds the hub's Secret, whose token only the member can issue.
func (b *builder) addSecret(ctx context.Context) error {
	k, err := b.address(ctx)
	if err != nil {
		return err
	}
	b.set.RememberFirst[serverMemory] = k.Server
	secret, err := b.secret(k)
	if err != nil {
		return err
	}
	secret.Stage, secret.Revision = lifecycle.StageAdmission, fmt.Sprintf("%q %q", b.Labels, []string{b.MemberURL, b.MemberCA, b.HubURL, b.HubCA})
	secret.Late = func(ctx context.Context) (_ []byte, err error) {
		if b.member.cluster != nil {
			if k.Token, err = b.member.awaitToken(ctx); err != nil {
				return nil, err
			}
		}
		secret, err := b.secret(k)
		return secret.Body, err
	}
	secret.Unready = func(ctx context.Context) (string, error) { return b.probe(ctx, k.Token) }
	b.set.Desired = append(b.set.Desired, secret)
	return nil
}

// address returns the member as the hub is to reach it.
func (b *builder) address(ctx context.Context) (k credential, err error) {
	if b.member.cluster == nil || b.member.borrowed {
		if k, err = b.heldCredential(ctx, b.env); err == nil && k.Token == "" {
			err = errors.New("member: it cannot be reached, and the hub holds no credential for it; only a destroy is possible")
		}
	} else {
		k, err = addressIn(*b.Member)
	}
	if b.MemberURL != "" {
		k.Server, k.TLS.ServerName = b.MemberURL, ""
	}
	if b.MemberCA != "" {
		k.TLS.CA, k.TLS.Insecure = []byte(b.MemberCA), false
	}
	return k, err
}

func (b *builder) secret(k credential) (lifecycle.Desired, error) {
	data, err := b.secretData(k)
	if err != nil {
		return lifecycle.Desired{}, err
	}
	labels := map[string]string{}
	if b.Hub != fleetHub { // which selects by its Cluster's
		maps.Copy(labels, b.Labels)
	}
	if b.Hub == argoHub {
		labels[argoTypeLabel] = "cluster"
	}
	ref := b.secretRef()
	object, err := render.FromTyped(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace, Labels: labels}, Data: data}, "member")
	if err != nil {
		return lifecycle.Desired{}, err
	}
	return kube.Desire(object.Unstructured, object.Source, true)
}

func (m *member) awaitToken(ctx context.Context) (token string, err error) {
	err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		secret, err := m.cluster.Get(ctx, m.token.On(lifecycle.Home))
		if secret != nil {
			token = string(kube.As[corev1.Secret](secret).Data[corev1.ServiceAccountTokenKey])
		}
		return token != "", err
	})
	if err != nil {
		return "", fmt.Errorf("the member's token controller has not filled %s: %w", m.token, err)
	}
	return token, nil
}

// probe uses the hub's token as the hub will.
func (b *builder) probe(ctx context.Context, token string) (string, error) {
	if b.member.cluster == nil {
		return "", nil
	}
	cluster, err := b.env.Dial(withToken(b.member.connection, token))
	if err == nil {
		_, err = cluster.Get(ctx, kube.NamespaceRef(metav1.NamespaceSystem))
	}
	if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
		return "the member does not accept its token: " + err.Error(), nil
	}
	return "", err
}
