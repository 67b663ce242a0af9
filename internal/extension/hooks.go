package extension

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

var runEvents = []string{"pre-install", "post-install", "pre-upgrade", "post-upgrade", "pre-delete", "post-delete"}

func listAnnotation(object render.Object, name string) []string {
	return strings.FieldsFunc(strings.ToLower(object.GetAnnotations()[name]), func(r rune) bool { return r == ',' || r == ' ' })
}

// hookEvents returns those of a hook's events that can occur here.
func hookEvents(object render.Object) (events []string, isHook bool) {
	_, isHook = object.GetAnnotations()["helm.sh/hook"]
	return slices.DeleteFunc(listAnnotation(object, "helm.sh/hook"), func(event string) bool { return !slices.Contains(runEvents, event) }), isHook
}

func hookWeight(object render.Object) int {
	weight, _ := strconv.Atoi(strings.TrimSpace(object.GetAnnotations()["helm.sh/hook-weight"])) // 0 if it is no number, as in Helm
	return weight
}

func (r *release) addHooks() error {
	slices.SortStableFunc(r.hooks, func(a, b render.Object) int {
		// Of namesakes, the Job comes after its account and configuration.
		return cmp.Or(cmp.Compare(hookWeight(a), hookWeight(b)), cmp.Compare(a.GetName(), b.GetName()),
			cmp.Compare(kube.StageOf(kube.RefTo(a.Unstructured).GroupKind()), kube.StageOf(kube.RefTo(b.Unstructured).GroupKind())))
	})
	lists := map[string]*[]lifecycle.Hook{"pre-delete": &r.set.BeforeDelete, "post-delete": &r.set.AfterDelete}
	if operation := "upgrade"; r.changed {
		if r.settings.Revision == 1 {
			operation = "install"
		}
		lists["pre-"+operation], lists["post-"+operation] = &r.set.BeforeApply, &r.set.AfterApply
	}
	for _, object := range r.hooks {
		events, _ := hookEvents(object)
		hook, err := r.newHook(object)
		if err != nil {
			return err
		}
		for _, event := range events {
			if list := lists[event]; list != nil {
				*list = append(*list, hook)
			}
		}
	}
	if hooks := slices.Concat(r.set.BeforeApply, r.set.AfterApply); len(hooks) > 0 {
		sources := map[lifecycle.Ref]string{}
		for _, hook := range hooks {
			sources[hook.Ref] = hook.Source
		}
		r.set.Warn(r.ID()+" runs Helm hooks", lifecycle.Table(sources))
	}
	return nil
}

func (r *release) newHook(object render.Object) (lifecycle.Hook, error) {
	policies := listAnnotation(object, "helm.sh/hook-delete-policy")
	desired, err := kube.Desire(object.Unstructured, object.Source, object.Sensitive)
	// A chart may have an early copy of one of its own objects as a hook. That is the same object.
	if i := slices.IndexFunc(r.set.Desired, func(d lifecycle.Desired) bool { return d.Ref == desired.Ref }); i >= 0 {
		return lifecycle.Hook{Desired: r.set.Desired[i], InPlace: true}, err
	}
	if kube.HoldsData(desired.GroupKind()) {
		return lifecycle.Hook{Desired: desired, InPlace: true}, err
	}
	return lifecycle.Hook{
		Desired: desired, DeleteOnSuccess: slices.Contains(policies, "hook-succeeded"), DeleteOnFailure: slices.Contains(policies, "hook-failed"),
	}, err
}
