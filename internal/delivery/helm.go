package delivery

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// HelmHistory is the Secrets in which Helm stores one release, oldest first.
type HelmHistory []*unstructured.Unstructured

// HelmRelease is one revision of a release.
type HelmRelease struct {
	Manifest string
	Hooks    []struct{ Manifest string }
	Config   render.Values
	Chart    struct {
		Metadata struct {
			Version     string
			Annotations map[string]string
		}
	}
}

// ReadHelmHistory returns a release's history, which is empty if there is no such release.
func ReadHelmHistory(ctx context.Context, cluster *kube.Cluster, namespace, name string) (HelmHistory, error) {
	selector, err := labels.ValidatedSelectorFromSet(labels.Set{"owner": "helm", "name": name})
	if err != nil {
		return nil, nil //nolint:nilerr // no release can have that name
	}
	return listHelmSecrets(ctx, cluster, namespace, selector.String())
}

// ReadHelmHistories returns the history of every release in the cluster.
func ReadHelmHistories(ctx context.Context, cluster *kube.Cluster) ([]HelmHistory, error) {
	secrets, err := listHelmSecrets(ctx, cluster, "", "owner=helm")
	byRelease := map[string]HelmHistory{}
	for _, secret := range secrets {
		key := secret.GetNamespace() + "/" + secret.GetLabels()["name"]
		byRelease[key] = append(byRelease[key], secret)
	}
	return slices.Collect(maps.Values(byRelease)), err
}

func listHelmSecrets(ctx context.Context, cluster *kube.Cluster, namespace, selector string) (HelmHistory, error) {
	secrets, err := cluster.List(ctx, lifecycle.GroupKind{Kind: "Secret"}, namespace, selector)
	secrets = slices.DeleteFunc(secrets, func(s *unstructured.Unstructured) bool { return kube.Text(s, "type") != "helm.sh/release.v1" })
	slices.SortFunc(secrets, func(a, b *unstructured.Unstructured) int { return cmp.Compare(revision(a), revision(b)) })
	return secrets, err
}

func revision(secret *unstructured.Unstructured) int {
	number, _ := strconv.Atoi(secret.GetLabels()["version"])
	return number
}

// Revision is the number of the latest revision.
func (h HelmHistory) Revision() int { return revision(h[len(h)-1]) }

// Status is that of the latest revision.
func (h HelmHistory) Status() string { return h[len(h)-1].GetLabels()["status"] }

// Deployed returns the latest revision that was deployed, or else the latest.
func (h HelmHistory) Deployed() (*HelmRelease, error) {
	deployed := h[len(h)-1]
	for _, secret := range h {
		if secret.GetLabels()["status"] == "deployed" {
			deployed = secret
		}
	}
	release, err := decode(kube.As[corev1.Secret](deployed).Data["release"])
	if err != nil {
		return nil, fmt.Errorf("Helm's %s cannot be read: %w", kube.RefTo(deployed), err) //nolint:staticcheck // a name
	}
	return release, nil
}

func decode(data []byte) (*HelmRelease, error) {
	zipped, err := base64.StdEncoding.DecodeString(string(data))
	if err != nil {
		return nil, err
	}
	text, err := gzip.NewReader(bytes.NewReader(zipped))
	if err != nil {
		return nil, err
	}
	var decoded HelmRelease
	return &decoded, json.NewDecoder(io.LimitReader(text, 4*render.MaxBytes)).Decode(&decoded)
}

// Objects returns the release's objects and its hooks, as they were written.
func (r *HelmRelease) Objects() ([]render.Object, error) {
	texts := []string{r.Manifest}
	for _, hook := range r.Hooks {
		texts = append(texts, hook.Manifest)
	}
	reader := render.Reader{Lenient: true}
	err := reader.Read("the Helm release", strings.Join(texts, "\n---\n"), true)
	return reader.Objects, err
}
