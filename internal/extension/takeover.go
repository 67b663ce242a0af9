package extension

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// helmManagers are the field managers of the CLI, of hashicorp/helm and of Flux.
var helmManagers = []string{"helm", "terraform-provider-helm*", "helm-controller"}

// helmRelease is a release that Helm still has, as stored in its latest deployed Secret.
type helmRelease struct {
	Version  int
	Manifest string
	Hooks    []struct{ Manifest string }
	Config   render.Values
	Chart    struct{ Metadata struct{ Version string } }

	secrets []*unstructured.Unstructured // oldest first
}

// takeOver looks for a Helm release of this name, and makes memory continue from it.
func (r *release) takeOver(ctx context.Context, memory map[string]string) error {
	if r.env.Record.Finished && r.env.Record.Progress == lifecycle.Applied && memory[revisionMemory] != "" {
		return nil
	}
	selector := labels.Set{"owner": "helm", "name": r.settings.Name}.String()
	secrets, err := r.env.Cluster.List(ctx, lifecycle.GroupKind{Kind: "Secret"}, r.settings.Namespace, selector)
	if apierrors.IsForbidden(err) && !r.env.Adopt {
		return nil // its objects would be refused anyway
	}
	secrets = slices.DeleteFunc(secrets, func(s *unstructured.Unstructured) bool { return kube.Text(s, "type") != "helm.sh/release.v1" })
	if err != nil || len(secrets) == 0 {
		return err
	}
	revision := func(secret *unstructured.Unstructured) int {
		number, _ := strconv.Atoi(secret.GetLabels()["version"])
		return number
	}
	slices.SortFunc(secrets, func(a, b *unstructured.Unstructured) int { return cmp.Compare(revision(a), revision(b)) })
	name, latest := fmt.Sprintf("Helm release %s/%s", r.settings.Namespace, r.settings.Name), secrets[len(secrets)-1]
	switch status := latest.GetLabels()["status"]; {
	case status == "uninstalled":
		return nil // only its history was kept
	case !r.env.Adopt:
		return &lifecycle.Failure{Summary: name + " exists", Detail: "Nothing was changed. Set adopt = true to take it over from Helm."}
	case strings.HasPrefix(status, "pending-"), status == "uninstalling":
		return &lifecycle.Failure{Summary: name + " is " + status, Detail: "Nothing was changed. Let Helm finish, or roll the release back, and run again."}
	}
	deployed := latest
	for _, secret := range secrets {
		if secret.GetLabels()["status"] == "deployed" {
			deployed = secret
		}
	}
	if r.previous, err = decodeRelease(kube.As[corev1.Secret](deployed).Data["release"]); err != nil {
		return fmt.Errorf("%s: Secret %s cannot be read: %w", name, deployed.GetName(), err)
	}
	r.previous.secrets = secrets
	if memory[revisionMemory] == "" {
		// Taken over as it is, it needs no upgrade, and so runs no hook.
		values, err := r.settings.MergedValues()
		same := err == nil && deployed == latest && latest.GetLabels()["status"] == "deployed" && r.previous.Chart.Metadata.Version == r.chart.Version &&
			(len(values)+len(r.previous.Config) == 0 || reflect.DeepEqual(values, r.previous.Config))
		if memory[revisionMemory] = strconv.Itoa(revision(latest)); same {
			memory[inputsMemory] = r.inputs
		}
		// Its Secrets will be gone if this apply is killed near its end.
		r.set.RememberFirst[revisionMemory], r.set.RememberFirst[inputsMemory] = memory[revisionMemory], memory[inputsMemory]
	}
	r.set.Warn(r.ID()+" takes over "+name, "Once all is applied, the release's Secrets are deleted. Helm then no longer lists it, and cannot roll it back.")
	return nil
}

func decodeRelease(data []byte) (*helmRelease, error) {
	zipped, err := base64.StdEncoding.DecodeString(string(data))
	if err != nil {
		return nil, err
	}
	text, err := gzip.NewReader(bytes.NewReader(zipped))
	if err != nil {
		return nil, err
	}
	var decoded helmRelease
	return &decoded, json.NewDecoder(io.LimitReader(text, 4*render.MaxBytes)).Decode(&decoded)
}

// inherit takes in the release's objects and hooks, and ends the release after the apply.
func (r *release) inherit(ctx context.Context) error {
	if r.previous == nil {
		return nil
	}
	reader := render.Reader{Lenient: true}
	texts := []string{r.previous.Manifest}
	for _, hook := range r.previous.Hooks {
		texts = append(texts, hook.Manifest)
	}
	if err := reader.Read("the Helm release", strings.Join(texts, "\n---\n"), true); err != nil {
		return err
	}
	for _, object := range reader.Objects {
		served, err := r.set.Serves(ctx, kube.RefTo(object.Unstructured).GroupKind())
		if err != nil {
			return err
		}
		if served {
			r.placeIn(r.set.KnownScope(kube.RefTo(object.Unstructured).GroupKind()), object)
			_, isHook := hookEvents(object)
			r.set.Inherited = append(r.set.Inherited, lifecycle.Entry{Ref: kube.RefTo(object.Unstructured), Hook: isHook})
		}
	}
	for i := range r.set.Desired {
		r.set.Desired[i].Supersedes = helmManagers
	}
	// Last, and the latest of them last: while it exists, the takeover can be resumed.
	r.set.Finally = func(ctx context.Context) error {
		for _, secret := range r.previous.secrets {
			if err := r.env.Cluster.Delete(ctx, lifecycle.Verdict{Object: lifecycle.Object{Ref: kube.RefTo(secret), UID: string(secret.GetUID())}}); err != nil {
				return fmt.Errorf("delete %s: %w", kube.RefTo(secret), err)
			}
		}
		return nil
	}
	return nil
}
