package registration

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/fleet"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

const (
	clientIDMemory = "fleet.client-id"
	// registrationsMemory names the ClusterRegistrations, whose RBAC outlives them while Fleet is down.
	registrationsMemory = "fleet.registrations"
)

// fleetSpec is what we set of a Cluster or of a ClusterRegistrationToken.
type fleetSpec struct {
	ClientID         string `json:"clientID,omitempty"`
	KubeConfigSecret string `json:"kubeConfigSecret,omitempty"`
	AgentNamespace   string `json:"agentNamespace,omitempty"`
	TTL              string `json:"ttl,omitempty"`
}

func (b *builder) addFleet(ctx context.Context) error {
	served, err := b.set.Serves(ctx, fleet.ClusterKind)
	if err == nil && !served {
		err = b.set.Missing("The hub has no Fleet", "It does not serve Cluster in "+fleet.Group+". If Terraform installs Fleet, add a depends_on.")
	}
	if err != nil {
		return err
	}
	if owner, err := fleet.RanchersOwner(ctx, b.env.Cluster, b.clusterRef()); err != nil || !owner.IsZero() {
		return cmp.Or[error](err, &lifecycle.Failure{Summary: b.clusterRef().String() + " belongs to Rancher", Detail: ranchersWayOut(owner) + " Nothing was changed."})
	}
	live, err := b.env.Cluster.Get(ctx, b.clusterRef())
	if err != nil {
		return err
	}
	spec := fleetSpec{ClientID: cmp.Or(b.env.Record.Memory[clientIDMemory], b.env.Record.Digest([]byte(clientIDMemory))), AgentNamespace: b.AgentNamespace}
	if live != nil { // an adopted Cluster's agent knows it by this
		spec.ClientID = cmp.Or(kube.Text(live, "spec", "clientID"), spec.ClientID)
	}
	b.set.RememberFirst[clientIDMemory] = spec.ClientID
	if b.member == nil {
		return b.addSelfRegistration(spec)
	}
	if err := cmp.Or(b.checkHubURL(ctx), b.addAgentNamespace(ctx, spec.ClientID)); err != nil {
		return err
	}
	spec.KubeConfigSecret = b.secretRef().Name
	b.set.Finally = func(ctx context.Context) error {
		names, err := fleet.Registrations(ctx, b.env.Cluster, b.clusterRef())
		b.set.Remember[registrationsMemory] = strings.Join(names, " ")
		return err
	}
	return b.addFleetObject(b.clusterRef(), b.Labels, spec, b.agentUnseen)
}

func ranchersWayOut(owner lifecycle.Ref) string {
	return fmt.Sprintf("Rancher generates it from %s in %s, and would undo any change. Create and delete that cluster through Rancher.", owner, owner.Group)
}

func (b *builder) addFleetObject(ref lifecycle.Ref, labels map[string]string, spec fleetSpec, unready func(context.Context) (string, error)) error {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(fleet.Group + "/v1alpha1")
	object.SetKind(ref.Kind)
	object.SetNamespace(ref.Namespace)
	object.SetName(ref.Name)
	if len(labels) > 0 {
		object.SetLabels(labels)
	}
	var err error
	if object.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&spec); err != nil {
		return err
	}
	// With the client id, any token of the workspace registers an agent as this cluster.
	added := render.Object{Unstructured: object, Source: "hub", Sensitive: spec.ClientID != ""}
	if added.Sensitive {
		added.Revision = fmt.Sprintf("%q %s %s", labels, spec.KubeConfigSecret, spec.AgentNamespace)
	}
	if err := b.set.Add(added); err != nil {
		return err
	}
	b.set.Last().Unready = unready
	return nil
}

// checkHubURL refuses what Fleet would wait for in silence.
func (b *builder) checkHubURL(ctx context.Context) error {
	if b.HubURL != "" {
		return nil
	}
	// Where this cannot be read, Fleet is installed elsewhere or hidden from us, and may well know its URL.
	settings, _ := b.env.Cluster.Get(ctx, lifecycle.Ref{Kind: "ConfigMap", Namespace: fleet.DefaultAgentNamespace, Name: "fleet-controller"})
	var config struct {
		APIServerURL string `json:"apiServerURL"`
	}
	if settings != nil && json.Unmarshal([]byte(kube.Text(settings, "data", "config")), &config) == nil && config.APIServerURL == "" {
		return b.set.Missing("hub_url is needed", "Fleet's configuration has no apiServerURL, so the agent could not find the hub.")
	}
	return nil
}

// addAgentNamespace creates the namespace before Fleet does, which settles whose it is.
func (b *builder) addAgentNamespace(ctx context.Context, clientID string) error {
	if b.member.cluster != nil && !b.env.Adopt {
		agent, err := fleet.ReadIdentity(ctx, b.member.cluster, b.agentNamespace())
		if err != nil {
			return err
		}
		if agent.Contradicts(fleet.Identity{Cluster: b.clusterRef(), ClientID: clientID}) {
			return &lifecycle.Failure{
				Summary: "The member has another Fleet agent in " + b.agentNamespace(),
				Detail:  "Fleet would replace it, and the new one would uninstall its workloads. Nothing was changed.\nSet agent_namespace to run both, or adopt = true to replace it.",
			}
		}
	}
	namespace := kube.NamespaceRef(b.agentNamespace()).On(memberSite)
	if _, recorded := b.env.Record.Lookup(namespace); kube.IsSystemNamespace(namespace.Name) || (b.member.cluster == nil && !recorded) {
		return nil
	}
	err := b.addToMember(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace.Name}}, lifecycle.StageContainers)
	b.set.Last().Optional = true
	return err
}

func (b *builder) agentUnseen(ctx context.Context) (string, error) {
	cluster, err := b.env.Cluster.Get(ctx, b.clusterRef())
	if err != nil || cluster == nil {
		return "", cmp.Or(err, fmt.Errorf("%s was deleted by somebody else", b.clusterRef()))
	}
	if kube.Text(cluster, "status", "agent", "lastSeen") != "" || b.member.cluster == nil {
		return "", nil
	}
	reason := "its agent has not reported to the hub; check that Fleet runs, and that each cluster can reach the other"
	for _, condition := range kube.Conditions(cluster) {
		if condition.Status == "False" && condition.Message != "" {
			reason += "; " + condition.Message
		}
	}
	return reason, nil
}

// addSelfRegistration cannot wait for the agent, which is installed from the apply's result.
func (b *builder) addSelfRegistration(spec fleetSpec) error {
	ttl, _ := time.ParseDuration(b.TokenTTL) // validated, or unset
	err := b.addFleetObject(b.tokenRef(), nil, fleetSpec{TTL: cmp.Or(ttl, 24*time.Hour).String()}, func(ctx context.Context) (string, error) {
		values, err := b.tokenValues(ctx, b.env)
		if values == nil {
			return "Fleet has not issued it; check that Fleet's controllers run", err
		}
		return "", err
	})
	if err != nil {
		return err
	}
	b.set.Last().Transient = true // Fleet deletes it when it expires
	return b.addFleetObject(b.clusterRef(), b.Labels, spec, func(context.Context) (string, error) { return "", nil })
}

// tokenValues returns nil for a token that has not been issued, or has expired.
func (c *Config) tokenValues(ctx context.Context, env driver.Env) (values map[string]json.RawMessage, err error) {
	token, err := env.Cluster.Get(ctx, c.tokenRef())
	if token == nil || kube.Text(token, "status", "secretName") == "" {
		return nil, err
	}
	secret, err := env.Cluster.Get(ctx, secretKind.At(c.namespace(), kube.Text(token, "status", "secretName")))
	if secret == nil {
		return nil, err
	}
	if yaml.Unmarshal(kube.As[corev1.Secret](secret).Data["values"], &values) != nil {
		return nil, fmt.Errorf("the values in %s are not YAML", kube.RefTo(secret)) // the parser's error would quote them
	}
	return values, nil
}

// Results implements driver.Reporter.
func (c *Config) Results(ctx context.Context, env driver.Env) (map[string]string, error) {
	if c.Member != nil {
		return map[string]string{SecretNameResult: c.secretRef().Name}, nil
	}
	values, err := c.tokenValues(ctx, env)
	if values == nil {
		return nil, err
	}
	for key, text := range map[string]string{"clientID": env.Record.Memory[clientIDMemory], "apiServerURL": c.HubURL, "apiServerCA": c.HubCA} {
		if text != "" {
			values[key], _ = json.Marshal(text) // a string always encodes
		}
	}
	text, err := yaml.Marshal(values)
	return map[string]string{AgentValuesResult: string(text)}, err
}
