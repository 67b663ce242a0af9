package gitops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/azure"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// foundMemory has the UIDs of what looked like the extension's before there was one.
const foundMemory = "azure.found"

// kustomizationKey names a sync's one kustomization. In the cluster it is <sync>-<key>.
const kustomizationKey = "sync"

var fluxConfigKind = lifecycle.GroupKind{Group: "clusterconfig.azure.com", Kind: "FluxConfig"}

// Sites implements driver.Sited.
func (c *Config) Sites(_ context.Context, env driver.Env) (_ map[string]lifecycle.Site, err error) {
	if c.Engine != azureFlux {
		return nil, nil
	}
	if c.Azure == nil {
		return nil, fmt.Errorf("engine %q needs azure = { cluster_id = … }", azureFlux)
	}
	if c.site == nil {
		if c.site, err = azure.NewSite(env.Connections.Azure, c.Azure.ClusterID); err != nil {
			return nil, err
		}
	}
	return map[string]lifecycle.Site{azure.SiteName: c.site}, nil
}

func (b *builder) addToAzure(ref lifecycle.Ref, stage lifecycle.Stage, source string, body fields) error {
	encoded, err := json.Marshal(body)
	b.set.Desired = append(b.set.Desired, lifecycle.Desired{Ref: ref, Body: encoded, Summary: string(encoded), Stage: stage, Source: source})
	return err
}

func (b *builder) addExtension(ctx context.Context) error {
	resources, err := b.site.Resources(ctx)
	if err != nil {
		return err
	}
	extension, exists := azure.Ref(azure.ExtensionKind, "flux"), false
	for ref := range resources {
		if ref.Kind == azure.ExtensionKind { // a cluster has at most one, under any name
			extension, exists = ref, true
		}
	}
	if _, remembered := b.env.Record.Memory[foundMemory]; !remembered && !exists {
		found, err := b.installed(ctx, b.env.Cluster, extension.Name)
		if err != nil {
			return err
		}
		uids := make([]string, len(found))
		for i, object := range found {
			uids[i] = object.UID
		}
		b.set.RememberFirst[foundMemory] = strings.Join(uids, " ")
	}

	body := fields{"properties": withoutEmpty(fields{
		"extensionType": azure.ExtensionType, "version": strings.TrimPrefix(b.Version, "v"), "autoUpgradeMinorVersion": b.Version == "",
	})}
	if azure.IsArc(b.Azure.ClusterID) {
		body["identity"] = fields{"type": "SystemAssigned"} // as the Azure CLI sends
	}
	var reader render.Reader
	if err := b.Read(&reader); err != nil {
		return err
	}
	return cmp.Or(b.addManifests(ctx, reader.Objects), b.set.AddOptionalNamespace("namespace", b.homeNamespace()),
		b.set.AddOptionalNamespace("namespace", b.namespace()), b.addToAzure(extension, lifecycle.StageWorkloads, "engine", body))
}

func (b *builder) addConfiguration(_ context.Context, name string, sync Sync) error {
	secret, err := b.addAuth(name, sync, nil, sync.Auth)
	seconds := int(sync.interval().Seconds())
	source := azure.GitRepository{URL: sync.URL, LocalAuthRef: secret, SyncIntervalInSeconds: seconds}
	source.RepositoryRef.Branch, source.RepositoryRef.Tag, source.RepositoryRef.Commit = sync.branch(), sync.Tag, sync.Commit
	b.set.Awaited = append(b.set.Awaited, delivery.GitRepositoryKind.At(b.namespace(), name),
		delivery.KustomizationKind.At(b.namespace(), name+"-"+kustomizationKey))
	return cmp.Or(err, b.addToAzure(azure.Ref(azure.ConfigurationKind, name), lifecycle.StageServed, sourceOf(name), fields{"properties": fields{
		"scope": "cluster", "namespace": b.namespace(), "suspend": false, "sourceKind": "GitRepository", "gitRepository": source,
		"kustomizations": map[string]azure.Kustomization{kustomizationKey: {Path: sync.path(), Prune: sync.prunes(), SyncIntervalInSeconds: seconds}},
	}}))
}

// kustomizationsOf names what Azure makes in the cluster for a configuration's kustomizations.
func kustomizationsOf(configuration azure.Resource) []lifecycle.Ref {
	var refs []lifecycle.Ref
	for key := range configuration.Properties.Kustomizations {
		refs = append(refs, delivery.KustomizationKind.At(configuration.Properties.Namespace, configuration.Name+"-"+key))
	}
	return refs
}

// installed returns what looks like the extension's in the cluster, outside its namespace's loose
// content. Azure installs it as a Helm release of its own name.
func (c *Config) installed(ctx context.Context, cluster *kube.Cluster, extension string) ([]lifecycle.Object, error) {
	var found []lifecycle.Object
	for _, kind := range []lifecycle.GroupKind{
		kube.CRDKind, {Group: "apps", Kind: "Deployment"}, {Kind: "Service"}, {Kind: "ServiceAccount"},
		{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}, {Group: "rbac.authorization.k8s.io", Kind: "ClusterRoleBinding"},
	} {
		objects, err := cluster.ListMetadata(ctx, kind, "", "")
		if err != nil {
			return nil, err
		}
		found = append(found, slices.DeleteFunc(objects, func(o lifecycle.Object) bool {
			// The rest of Azure's group belongs to other extensions.
			defines := kind == kube.CRDKind && (strings.HasSuffix(o.Name, ".toolkit.fluxcd.io") || o.Name == "fluxconfigs."+fluxConfigKind.Group)
			return !defines && (o.Annotations["meta.helm.sh/release-name"] != extension || o.Annotations["meta.helm.sh/release-namespace"] != c.homeNamespace())
		})...)
	}
	return found, nil
}

// findInCluster returns what the recorded extension and configurations have made in the cluster.
func (c *Config) findInCluster(ctx context.Context, cluster *kube.Cluster, record *lifecycle.Record) ([]lifecycle.Entry, error) {
	resources, err := c.site.Resources(ctx)
	if err != nil {
		return nil, err
	}
	var found []lifecycle.Entry
	for _, entry := range record.Entries {
		resource, exists := resources[entry.Ref]
		if entry.Site != azure.SiteName || (exists && entry.UID != "" && entry.UID != resource.UID(entry.Kind)) {
			continue // what is in the cluster is its namesake's
		}
		if entry.Kind == azure.ExtensionKind {
			objects, err := c.installed(ctx, cluster, entry.Name)
			if err != nil {
				return nil, err
			}
			for _, o := range objects {
				if !slices.Contains(strings.Fields(record.Memory[foundMemory]), o.UID) {
					found = append(found, lifecycle.Entry{Ref: o.Ref, UID: o.UID, Origin: entry.Origin, Once: true})
				}
			}
			continue
		}
		live, err := cluster.Observe(ctx, kustomizationsOf(resource))
		if err != nil {
			return nil, err
		}
		for ref, o := range live {
			c.madeBy[o.UID] = resource.UID(entry.Kind)
			found = append(found, lifecycle.Entry{Ref: ref, UID: o.UID, Origin: lifecycle.Derived, Owners: []string{c.madeBy[o.UID]}})
		}
	}
	return found, nil
}

// disarmAzure suspends the doomed configurations, and returns the Kustomizations that do not show
// it yet. Only the cluster can tell: Azure's word comes first, and its agent may undo a direct edit.
func (c *Config) disarmAzure(ctx context.Context, cluster *kube.Cluster, doomed []lifecycle.Verdict) (map[lifecycle.Ref]string, error) {
	resources, err := c.site.Resources(ctx)
	if err != nil {
		return nil, err
	}
	var configurations []azure.Resource
	var refs []lifecycle.Ref
	for _, v := range doomed {
		if resource, exists := resources[v.Ref]; exists && v.Kind == azure.ConfigurationKind && !v.Terminating() && resource.Properties.ProvisioningState != "Deleting" {
			configurations, refs = append(configurations, resource), append(refs, kustomizationsOf(resource)...)
		}
	}
	if len(configurations) == 0 {
		return nil, nil
	}
	if _, served, err := cluster.Namespaced(ctx, fluxConfigKind, false); err != nil || !served {
		return nil, cmp.Or(err, errors.New("the cluster has no Flux extension, though azure.cluster_id has configurations: the two are not the same cluster, so nothing can be confirmed"))
	}
	if err := errors.Join(lifecycle.Each(configurations, func(r azure.Resource) error { return c.site.Disarm(ctx, r) })...); err != nil {
		return nil, err
	}
	bodies, err := cluster.Bodies(ctx, refs)
	armed := map[lifecycle.Ref]string{}
	for ref, body := range bodies {
		if prunes, _, _ := unstructured.NestedBool(body.Object, "spec", "prune"); prunes || !delivery.IsSuspended(body) {
			armed[ref] = "Azure reports it suspended, but in the cluster it is not; is Azure's agent running?"
		}
	}
	return armed, err
}
