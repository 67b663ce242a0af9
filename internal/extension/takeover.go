package extension

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// helmManagers are the field managers of the CLI, of hashicorp/helm and of Flux.
var helmManagers = []string{"helm", "terraform-provider-helm*", "helm-controller"}

// takeOver looks for a Helm release of this name, and makes memory continue from it.
func (r *release) takeOver(ctx context.Context, memory map[string]string) error {
	if r.env.Record.Finished && r.env.Record.Progress == lifecycle.Applied && memory[revisionMemory] != "" {
		return nil
	}
	history, err := delivery.ReadHelmHistory(ctx, r.env.Cluster, r.settings.Namespace, r.settings.Name)
	if apierrors.IsForbidden(err) && !r.env.Adopt {
		return nil // its objects would be refused anyway
	}
	if err != nil || len(history) == 0 {
		return err
	}
	name := fmt.Sprintf("Helm release %s/%s", r.settings.Namespace, r.settings.Name)
	switch status := history.Status(); {
	case status == "uninstalled":
		return nil // only its history was kept
	case !r.env.Adopt:
		return &lifecycle.Failure{Summary: name + " exists", Detail: "Nothing was changed. Set adopt = true to take it over from Helm."}
	case strings.HasPrefix(status, "pending-"), status == "uninstalling":
		return &lifecycle.Failure{Summary: name + " is " + status, Detail: "Nothing was changed. Let Helm finish, or roll the release back, and run again."}
	}
	if r.previous, err = history.Deployed(); err != nil {
		return err
	}
	r.history = history
	if memory[revisionMemory] == "" {
		// Taken over as it is, it needs no upgrade, and so runs no hook.
		values, err := r.settings.MergedValues()
		same := err == nil && history.Status() == "deployed" && r.previous.Chart.Metadata.Version == r.chart.Version &&
			(len(values)+len(r.previous.Config) == 0 || reflect.DeepEqual(values, r.previous.Config))
		if memory[revisionMemory] = strconv.Itoa(history.Revision()); same {
			memory[inputsMemory] = r.inputs
		}
		// Its Secrets will be gone if this apply is killed near its end.
		r.set.RememberFirst[revisionMemory], r.set.RememberFirst[inputsMemory] = memory[revisionMemory], memory[inputsMemory]
	}
	r.set.Warn(r.ID()+" takes over "+name, "Once all is applied, the release's Secrets are deleted. Helm then no longer lists it, and cannot roll it back.")
	return nil
}

// inherit takes in the release's objects and hooks, and ends the release after the apply.
func (r *release) inherit(ctx context.Context) error {
	if r.previous == nil {
		return nil
	}
	objects, err := r.previous.Objects()
	if err != nil {
		return err
	}
	for _, object := range objects {
		served, err := r.set.Serves(ctx, kube.RefTo(object.Unstructured).GroupKind())
		if err != nil {
			return err
		}
		if served {
			r.set.PlaceAsKnown(object, r.namespace())
			_, isHook := hookEvents(object)
			r.set.Inherited = append(r.set.Inherited, lifecycle.Entry{Ref: kube.RefTo(object.Unstructured), Hook: isHook})
		}
	}
	for i := range r.set.Desired {
		r.set.Desired[i].Supersedes = helmManagers
	}
	// Last, and the latest of them last: while it exists, the takeover can be resumed.
	r.set.Finally = func(ctx context.Context) error {
		for _, secret := range r.history {
			if err := r.env.Cluster.Delete(ctx, lifecycle.Verdict{Object: lifecycle.Object{Ref: kube.RefTo(secret), UID: string(secret.GetUID())}}); err != nil {
				return fmt.Errorf("delete %s: %w", kube.RefTo(secret), err)
			}
		}
		return nil
	}
	return nil
}
