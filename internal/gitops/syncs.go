package gitops

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// fields is part of a custom resource, whose Go types would bring each engine's whole module.
type fields = map[string]any

func withoutEmpty(all fields) fields {
	for name, value := range all {
		if value == "" {
			delete(all, name)
		}
	}
	return all
}

func sourceOf(name string) string { return fmt.Sprintf("syncs[%q]", name) }

func (b *builder) addCustom(ctx context.Context, kind lifecycle.GroupKind, name string, spec fields) error {
	apiVersion, err := b.apiVersion(ctx, kind)
	if err != nil {
		return err
	}
	return b.set.Add(render.Object{Source: sourceOf(name), Unstructured: &unstructured.Unstructured{Object: fields{
		"apiVersion": apiVersion, "kind": kind.Kind, "metadata": fields{"name": name, "namespace": b.namespace()}, "spec": withoutEmpty(spec),
	}}})
}

// addAuth returns the name of the sync's Secret, which it adds if the sync has auth_wo.
func (b *builder) addAuth(name string, sync Sync, labels, data map[string]string) (string, error) {
	if sync.Auth == nil {
		return sync.SecretRef, nil
	}
	secret, err := render.FromTyped(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name + "-auth", Namespace: b.namespace(), Labels: labels}, StringData: data,
	}, sourceOf(name)+".auth_wo")
	if err != nil {
		return "", err
	}
	secret.Revision = fmt.Sprintf("auth_wo %d for %s", sync.AuthVersion, sync.URL)
	return name + "-auth", b.set.Add(secret)
}

func (b *builder) addFluxSync(ctx context.Context, name string, sync Sync) error {
	secret, err := b.addAuth(name, sync, nil, sync.Auth)
	source := fields{
		"url": sync.URL, "interval": sync.interval().String(),
		"ref": withoutEmpty(fields{"branch": sync.branch(), "tag": sync.Tag, "commit": sync.Commit}),
	}
	if secret != "" {
		source["secretRef"] = fields{"name": secret}
	}
	kustomization := fields{
		"path": sync.path(), "prune": sync.prunes(), "interval": sync.interval().String(), "targetNamespace": sync.TargetNamespace,
		"sourceRef": fields{"kind": delivery.GitRepositoryKind.Kind, "name": name},
	}
	// Undo what an abandoned destroy did. At other times a suspension is somebody's decision.
	if b.env.Record.Progress == lifecycle.Destroying {
		kustomization["suspend"] = false
	}
	return cmp.Or(err, b.addCustom(ctx, delivery.GitRepositoryKind, name, source), b.addCustom(ctx, delivery.KustomizationKind, name, kustomization))
}

// argoAuthKeys has Argo CD's names for the keys of auth_wo. It takes the other two only for all repositories at once.
var argoAuthKeys = map[string]string{"username": "username", "password": "password", "bearerToken": "bearerToken", "identity": "sshPrivateKey"}

func (b *builder) addApplication(ctx context.Context, name string, sync Sync) error {
	repository := map[string]string{"type": "git", "url": sync.URL}
	for key, value := range sync.Auth {
		if argoAuthKeys[key] == "" {
			return fmt.Errorf("%s.auth_wo: Argo CD takes %s only from its own ConfigMaps, and not for one repository", sourceOf(name), key)
		}
		repository[argoAuthKeys[key]] = value
	}
	// Argo CD finds a repository's Secret by its label and URL, so secret_ref has nothing to set.
	_, err := b.addAuth(name, sync, map[string]string{"argocd.argoproj.io/secret-type": "repository"}, repository)
	return cmp.Or(err, b.addCustom(ctx, kube.ArgoApplicationKind, name, fields{
		"project":     "default",
		"source":      fields{"repoURL": sync.URL, "path": sync.path(), "targetRevision": cmp.Or(sync.Commit, sync.Tag, sync.branch())},
		"destination": fields{"server": delivery.InCluster, "namespace": cmp.Or(sync.TargetNamespace, "default")},
		"syncPolicy":  fields{"automated": fields{"prune": sync.prunes(), "selfHeal": true}},
	}))
}
