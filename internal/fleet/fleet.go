// Package fleet knows what Rancher's Fleet makes for a cluster, on the hub and on the member, and
// how each of those objects says whose it is.
package fleet

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Group is Fleet's API group, and the prefix of its labels, annotations and finalizers.
const Group = "fleet.cattle.io"

// Fleet's kinds.
var (
	ClusterKind      = lifecycle.GroupKind{Group: Group, Kind: "Cluster"}
	TokenKind        = lifecycle.GroupKind{Group: Group, Kind: "ClusterRegistrationToken"}
	RegistrationKind = lifecycle.GroupKind{Group: Group, Kind: "ClusterRegistration"}
	BundleKind       = lifecycle.GroupKind{Group: Group, Kind: "Bundle"}
	DeploymentKind   = lifecycle.GroupKind{Group: Group, Kind: "BundleDeployment"}
	// RancherKind is the cluster from which Rancher generates a Fleet Cluster.
	RancherKind = lifecycle.GroupKind{Group: "provisioning.cattle.io", Kind: "Cluster"}
)

// Agent names the agent's objects, and DefaultAgentNamespace is where they usually are.
const (
	Agent                 = "fleet-agent"
	DefaultAgentNamespace = "cattle-fleet-system"
)

// Join builds a name as Fleet does: one that is too long is cut, and ends in a digest of the whole.
func Join(parts ...string) string {
	name := strings.Join(parts, "-")
	if len(name) <= 63 {
		return name
	}
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	if last := name[56]; (last >= 'a' && last <= 'z') || (last >= '0' && last <= '9') {
		return name[:57] + "-" + digest[:5]
	}
	return name[:56] + "-" + digest[:6]
}

// ClusterNamespace returns the name of the hub's namespace for a Cluster.
func ClusterNamespace(cluster lifecycle.Ref) string {
	key := cluster.Namespace + "::" + cluster.Name
	digest := sha256.Sum256([]byte(key[:min(len(key), 100)]))
	return Join("cluster", cluster.Namespace, cluster.Name, fmt.Sprintf("%x", digest[:6]))
}

// ClusterOf returns the Cluster that Fleet made a namespace for. The name, the label and both
// annotations must all agree: any of them alone can be a stranger's.
func ClusterOf(namespace *lifecycle.Object) (lifecycle.Ref, bool) {
	cluster := ClusterKind.At(namespace.Annotations[Group+"/cluster-namespace"], namespace.Annotations[Group+"/cluster"])
	return cluster, namespace.Labels[managedLabel] != "" && namespace.Name == ClusterNamespace(cluster)
}

const managedLabel = Group + "/managed"

// OwnerOf returns the object for which a controller of Fleet or Rancher made this one. They use
// annotations, since an ownerReference cannot cross namespaces.
func OwnerOf(annotations map[string]string) lifecycle.Ref {
	const prefix = "objectset.rio.cattle.io/owner-"
	version, kind, _ := strings.Cut(annotations[prefix+"gvk"], ", Kind=")
	group, _, _ := strings.Cut(version, "/")
	return lifecycle.GroupKind{Group: group, Kind: kind}.At(annotations[prefix+"namespace"], annotations[prefix+"name"])
}

// Credentials returns the accounts, RBAC and Secrets that Fleet has made on a hub for any token or registration.
func Credentials(ctx context.Context, hub *kube.Cluster) ([]lifecycle.Object, error) {
	var all []lifecycle.Object
	for _, kind := range []lifecycle.GroupKind{
		{Kind: "Secret"}, {Kind: "ServiceAccount"}, {Group: rbacv1.GroupName, Kind: "Role"},
		{Group: rbacv1.GroupName, Kind: "RoleBinding"}, {Group: rbacv1.GroupName, Kind: "ClusterRoleBinding"},
	} {
		objects, err := hub.ListMetadata(ctx, kind, "", managedLabel)
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(objects, func(o lifecycle.Object) bool {
			owner := OwnerOf(o.Annotations).GroupKind()
			return owner != TokenKind && owner != RegistrationKind
		})...)
	}
	return all, nil
}

// Registrations returns the names of a Cluster's ClusterRegistrations.
func Registrations(ctx context.Context, hub *kube.Cluster, cluster lifecycle.Ref) ([]string, error) {
	bodies, err := hub.List(ctx, RegistrationKind, cluster.Namespace, "")
	var names []string
	for _, body := range bodies {
		if kube.Text(body, "status", "clusterName") == cluster.Name {
			names = append(names, body.GetName())
		}
	}
	return names, err
}
