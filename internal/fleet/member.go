package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/delivery"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Identity is which Cluster an agent takes itself for. A part is empty where it does not say.
type Identity struct {
	Cluster  lifecycle.Ref
	ClientID string
}

// Contradicts reports whether the two certainly differ.
func (id Identity) Contradicts(other Identity) bool {
	return (!id.Cluster.IsZero() && !other.Cluster.IsZero() && id.Cluster != other.Cluster) ||
		(id.ClientID != "" && other.ClientID != "" && id.ClientID != other.ClientID)
}

var (
	secretKind    = lifecycle.GroupKind{Kind: "Secret"}
	configMapKind = lifecycle.GroupKind{Kind: "ConfigMap"}
)

// ReadIdentity asks the agent in a namespace of the member. It is zero if there is none.
func ReadIdentity(ctx context.Context, member *kube.Cluster, namespace string) (Identity, error) {
	secret, config := secretKind.At(namespace, Agent), configMapKind.At(namespace, Agent)
	bodies, err := member.Bodies(ctx, []lifecycle.Ref{secret, config})
	var id Identity
	if body := bodies[secret]; body != nil {
		if data := kube.As[corev1.Secret](body).Data; len(data["clusterName"]) > 0 {
			id.Cluster = ClusterKind.At(string(data["clusterNamespace"]), string(data["clusterName"]))
		}
	}
	if body := bodies[config]; body != nil {
		var settings struct {
			ClientID string `json:"clientID"`
		}
		_ = json.Unmarshal([]byte(kube.Text(body, "data", "config")), &settings) // then it does not say
		id.ClientID = settings.ClientID
	}
	return id, err
}

// Workload is an object that an agent has installed.
type Workload struct {
	lifecycle.Object
	Bundle string
	// Kept is set if its bundle has keepResources.
	Kept bool
}

// OnMember returns the objects of the agent in a namespace, its Helm releases among them, and what it has installed.
func OnMember(ctx context.Context, member *kube.Cluster, namespace string, cluster lifecycle.Ref) (agent []lifecycle.Object, workloads []Workload, err error) {
	if agent, err = agentObjects(ctx, member, namespace); err != nil {
		return nil, nil, err
	}
	histories, err := delivery.ReadHelmHistories(ctx, member)
	if err != nil {
		return nil, nil, err
	}
	kept := map[string]bool{} // by bundle
	for _, history := range histories {
		release, err := history.Deployed()
		if err != nil {
			return nil, nil, err // it may be the agent's
		}
		notes := release.Chart.Metadata.Annotations
		if notes[Group+"/agent-namespace"] != namespace {
			continue
		}
		bundle := notes[Group+"/bundle-id"]
		kept[bundle] = notes[Group+"/keep-resources"] == "true"
		for _, secret := range history { // a later agent would uninstall what they list
			agent = append(agent, lifecycle.Object{Ref: kube.RefTo(secret), UID: string(secret.GetUID())})
		}
		objects, err := installed(ctx, member, history, release)
		if err != nil {
			return nil, nil, err
		}
		for _, object := range objects {
			if bundle != Join(Agent, cluster.Name) {
				workloads = append(workloads, Workload{object, bundle, kept[bundle]})
			} else if !object.IsContainer && !object.Furniture {
				agent = append(agent, object)
			}
		}
	}
	copies, err := copiesFor(ctx, member, kept)
	return agent, append(workloads, copies...), err
}

func agentObjects(ctx context.Context, member *kube.Cluster, namespace string) ([]lifecycle.Object, error) {
	refs := []lifecycle.Ref{
		{Group: "networking.k8s.io", Kind: "NetworkPolicy", Namespace: namespace, Name: "default-allow-all"},
		{Group: rbacv1.GroupName, Kind: "ClusterRole", Name: Join(namespace, Agent, "role")},
		{Group: rbacv1.GroupName, Kind: "ClusterRoleBinding", Name: Join(namespace, Agent, "role", "binding")},
		secretKind.At(namespace, Agent+"-bootstrap"),
	}
	// Before v0.12 the agent was a StatefulSet, with a Service.
	for _, kind := range []lifecycle.GroupKind{
		{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "StatefulSet"}, {Kind: "Service"}, {Kind: "ServiceAccount"},
		secretKind, configMapKind, {Group: "coordination.k8s.io", Kind: "Lease"},
	} {
		refs = append(refs, kind.At(namespace, Agent))
	}
	live, err := member.Observe(ctx, refs)
	return slices.Collect(maps.Values(live)), err
}

func installed(ctx context.Context, member *kube.Cluster, history delivery.HelmHistory, release *delivery.HelmRelease) ([]lifecycle.Object, error) {
	name, namespace := history[0].GetLabels()["name"], history[0].GetNamespace()
	confirms := func(o *lifecycle.Object) bool {
		return o.Annotations["meta.helm.sh/release-name"] == name && o.Annotations["meta.helm.sh/release-namespace"] == namespace
	}
	written, err := release.Objects()
	if err != nil {
		return nil, err
	}
	deliveries := make([]lifecycle.Delivery, len(written))
	for i, object := range written {
		deliveries[i] = lifecycle.Delivery{Ref: kube.RefTo(object.Unstructured), Confirms: confirms}
		deliveries[i].Namespace = cmp.Or(deliveries[i].Namespace, namespace)
	}
	return delivery.Confirmed(ctx, member, deliveries)
}

// copiesFor returns the Secrets and ConfigMaps that the agent has copied from the hub for the bundles.
func copiesFor(ctx context.Context, member *kube.Cluster, kept map[string]bool) ([]Workload, error) {
	const label = Group + "/bundledeployment"
	var copies []Workload
	for _, kind := range []lifecycle.GroupKind{secretKind, configMapKind} {
		objects, err := member.ListMetadata(ctx, kind, "", label)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			if keeps, isOurs := kept[object.Labels[label]]; isOurs {
				copies = append(copies, Workload{object, object.Labels[label], keeps})
			}
		}
	}
	return copies, nil
}
