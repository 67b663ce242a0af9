package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// storageSwitch is how long all API servers get to start storing a new version. Nothing reports it.
const storageSwitch = 3 * time.Second

// upgrade is the change of a CRD in place. One that drops versions takes two steps: first the new
// CRD with the old versions added, and, once its controller runs, the migration and the new CRD alone.
type upgrade struct {
	live, next *unstructured.Unstructured
	was, will  Definition
	dropped    []string
}

func (c *Cluster) planUpgrade(ctx context.Context, next *unstructured.Unstructured) (upgrade, error) {
	live, err := c.Get(ctx, RefTo(next))
	if err != nil || live == nil {
		return upgrade{}, cmp.Or(err, errors.New("it was deleted by somebody else"))
	}
	u := upgrade{live: live, next: next, was: As[Definition](live), will: As[Definition](next)}
	for _, version := range u.was.Spec.Versions {
		if !slices.ContainsFunc(u.will.Spec.Versions, func(v DefinitionVersion) bool { return v.Name == version.Name }) {
			u.dropped = append(u.dropped, version.Name)
		}
	}
	return u, nil
}

func (u upgrade) transitional() *unstructured.Unstructured {
	if len(u.dropped) == 0 {
		return u.next
	}
	both := u.next.DeepCopy()
	versions, _, _ := unstructured.NestedSlice(both.Object, "spec", "versions")
	old, _, _ := unstructured.NestedSlice(u.live.Object, "spec", "versions")
	for i, version := range u.was.Spec.Versions {
		if slices.Contains(u.dropped, version.Name) {
			Put(old[i], []string{"storage"}, false)
			versions = append(versions, old[i])
		}
	}
	Put(both.Object, []string{"spec", "versions"}, versions)
	return both
}

// storage returns the index and name of the new storage version.
func (u upgrade) storage() (int, string) {
	for i, version := range u.will.Spec.Versions {
		if version.Storage {
			return i, version.Name
		}
	}
	return 0, "" // which the server refuses
}

// rewrites reports whether instances may be stored in a version that is dropped.
func (u upgrade) rewrites() bool {
	return slices.ContainsFunc(u.was.Status.StoredVersions, func(stored string) bool { return slices.Contains(u.dropped, stored) })
}

func (u upgrade) kind() lifecycle.GroupKind {
	return lifecycle.GroupKind{Group: u.was.Spec.Group, Kind: u.was.Spec.Names.Kind}
}

// weigh describes a migration for the plan, and refuses one that loses fields unless that is accepted.
func (c *Cluster) weigh(ctx context.Context, u upgrade, acceptsLoss bool) (string, error) {
	if len(u.dropped) == 0 {
		return "", nil
	}
	_, storage := u.storage()
	note := "drops " + strings.Join(u.dropped, ", ")
	if !u.rewrites() {
		return note + "; its instances' managedFields are migrated first", nil
	}
	note += "; its instances are first rewritten as " + storage
	lost, err := c.lostFields(ctx, u)
	if err != nil || len(lost) == 0 {
		return note, err
	}
	var losses []string
	for _, ref := range slices.SortedFunc(maps.Keys(lost), lifecycle.Ref.Compare) {
		losses = append(losses, fmt.Sprintf("%s loses %s", ref, strings.Join(lost[ref], ", ")))
	}
	if most := 10; len(losses) > most {
		losses = append(losses[:most], fmt.Sprintf("%d more instances lose fields", len(losses)-most))
	}
	note += ", and " + strings.Join(losses, "; ")
	if !acceptsLoss {
		return "", errors.New(note + ". Migrate those fields first, or set accept_field_loss = true")
	}
	return note, nil
}

// lostFields prunes each instance as the API server would on storing it in the new version.
func (c *Cluster) lostFields(ctx context.Context, u upgrade) (map[lifecycle.Ref][]string, error) {
	index, storage := u.storage()
	if storage == "" || Text(u.next, "spec", "conversion", "strategy") == string(apiextensionsv1.WebhookConverter) {
		return nil, nil // what a conversion keeps is up to its webhook
	}
	var internal apiextensions.JSONSchemaProps
	version := As[apiextensionsv1.CustomResourceDefinition](u.next).Spec.Versions[index]
	if version.Schema == nil || version.Schema.OpenAPIV3Schema == nil {
		return nil, fmt.Errorf("version %s has no schema", storage)
	}
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &internal, nil); err != nil {
		return nil, err
	}
	shape, err := structural.NewStructural(&internal)
	if err != nil {
		return nil, err
	}
	lost := map[lifecycle.Ref][]string{}
	// Only a read in the version that an instance is stored in shows all of it.
	for _, version := range u.was.Spec.Versions {
		if !slices.Contains(u.was.Status.StoredVersions, version.Name) {
			continue
		}
		if !version.Served {
			lost[RefTo(u.live)] = []string{"whatever only " + version.Name + " has, which is not served and cannot be checked"}
			continue
		}
		err := c.eachInstance(ctx, u, version.Name, func(instance *unstructured.Unstructured) {
			ref := RefTo(instance)
			pruned := pruning.PruneWithOptions(instance.Object, shape, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
			if len(pruned) > 0 {
				lost[ref] = slices.Compact(slices.Sorted(slices.Values(append(lost[ref], pruned...))))
			}
		})
		if err != nil {
			return nil, fmt.Errorf("read its instances, to see whether they lose fields: %w", err)
		}
	}
	return lost, nil
}

func (c *Cluster) eachInstance(ctx context.Context, u upgrade, version string, visit func(*unstructured.Unstructured)) error {
	resource := schema.GroupVersionResource{Group: u.was.Spec.Group, Version: version, Resource: Text(u.live, "spec", "names", "plural")}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		list, err := request(ctx, c, func(ctx context.Context) (*unstructured.UnstructuredList, error) {
			return c.dynamic.Resource(resource).List(ctx, options)
		})
		if err != nil {
			return err
		}
		for i := range list.Items {
			visit(&list.Items[i])
		}
		if options.Continue = list.GetContinue(); options.Continue == "" {
			return nil
		}
	}
}

// Complete implements lifecycle.Site: it migrates a CRD's instances and drops the old versions.
func (c *Cluster) Complete(ctx context.Context, desired lifecycle.Desired, mark lifecycle.Mark, current *lifecycle.Object) (lifecycle.Object, error) {
	body, err := c.bodyFor(ctx, desired, mark, current)
	if err != nil {
		return lifecycle.Object{}, err
	}
	u, err := c.planUpgrade(ctx, body)
	if err != nil {
		return lifecycle.Object{}, err
	}
	if u.rewrites() {
		select {
		case <-time.After(storageSwitch):
		case <-ctx.Done():
		}
	}
	for attempt := 0; ; attempt++ { // its conversion webhook may still be starting
		if err = c.migrate(ctx, u, u.rewrites()); err == nil {
			break
		}
		if !isPassing(err) || pause(ctx, attempt) != nil {
			return lifecycle.Object{}, fmt.Errorf("migrate its instances: %w", err)
		}
	}
	if _, storage := u.storage(); u.rewrites() {
		// The server takes this on trust, so it comes only after every instance.
		err := c.Edit(ctx, desired.Ref, current.UID, func(*unstructured.Unstructured) (Patch, error) {
			return Patch{"status": Patch{"storedVersions": []string{storage}}}, nil
		}, "status")
		if err != nil {
			return lifecycle.Object{}, err
		}
	}
	object, err := c.send(ctx, body, false)
	if err != nil {
		return object, err
	}
	return object, c.migrate(ctx, u, false) // somebody may have written in an old version meanwhile
}

// migrate moves managedFields off the dropped versions, without which no later apply of an instance
// works. With all, it writes every instance, which stores it in the new version.
func (c *Cluster) migrate(ctx context.Context, u upgrade, all bool) error {
	// Any other version would prune by its own schema too.
	index, through := u.storage()
	if !u.will.Spec.Versions[index].Served {
		served := slices.IndexFunc(u.will.Spec.Versions, func(v DefinitionVersion) bool { return v.Served })
		through = u.will.Spec.Versions[max(served, 0)].Name
	}
	outdated := func(entry metav1.ManagedFieldsEntry) bool {
		return slices.Contains(u.dropped, strings.TrimPrefix(entry.APIVersion, u.was.Spec.Group+"/"))
	}
	var instances []lifecycle.Object
	err := c.eachInstance(ctx, u, through, func(instance *unstructured.Unstructured) {
		if all || slices.ContainsFunc(instance.GetManagedFields(), outdated) {
			instances = append(instances, lifecycle.Object{Ref: refOf(u.kind(), instance.GetNamespace(), instance.GetName()), UID: string(instance.GetUID())})
		}
	})
	if err != nil {
		return err
	}
	return cmp.Or(lifecycle.Each(instances, func(instance lifecycle.Object) error {
		err := c.editAt(ctx, instance.Ref, through, instance.UID, func(live *unstructured.Unstructured) (Patch, error) {
			entries := live.GetManagedFields()
			if !slices.ContainsFunc(entries, outdated) {
				return Patch{}, nil
			}
			for i := range entries {
				if outdated(entries[i]) {
					entries[i].APIVersion = u.was.Spec.Group + "/" + through
				}
			}
			return Patch{"metadata": Patch{"managedFields": entries}}, nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", instance.Ref, err)
		}
		return nil
	})...)
}
