package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/hashicorp/terraform-plugin-log/tflog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

const (
	forgetVariable    = "KUBELIFECYCLE_FORGET_WHEN"
	forgetReplaced    = "replaced"
	forgetUnreachable = "unreachable"
)

// settings are the provider's arguments.
type settings struct {
	kube.Connection
	driver.Connections
	RecordNamespace string          `json:"record_namespace"`
	Owner           string          `json:"owner"`
	ForgetWhen      []string        `json:"forget_when"`
	PruneOverrides  json.RawMessage `json:"prune_overrides"`
	Concurrency     int             `json:"concurrency"`
	ReadOnlyPlans   bool            `json:"read_only_plans"`
}

// session is what the resources of one configured provider share, for one plan or one apply.
type session struct {
	settings
	userAgent                         string
	settingsKnown, connectionKnown    bool
	overrides, environmentalOverrides map[string]lifecycle.Policy

	run    lifecycle.Run
	ledger ledger

	mutex    sync.Mutex
	clusters map[string]*kube.Cluster // by their record namespace and their connection's JSON
}

func newSession(config attributes, getenv func(string) string, userAgent string) (*session, error) {
	s := &session{userAgent: userAgent, clusters: map[string]*kube.Cluster{}, connectionKnown: config.allKnown()}
	s.settingsKnown = config.without(slices.Collect(maps.Keys(connectionAttributes[schema.Attribute](true)))...).allKnown()
	if err := config.decode(&s.settings); err != nil {
		return nil, err
	}
	s.RecordNamespace, s.Concurrency = cmp.Or(s.RecordNamespace, "kube-system"), cmp.Or(s.Concurrency, 32)
	s.Azure, s.OpenStack = s.Azure.WithEnvironment(getenv), s.OpenStack.WithEnvironment(getenv)
	var errs [4]error
	s.Connection, errs[0] = s.WithEnvironment(getenv)
	s.overrides, errs[1] = lifecycle.ParseOverrides("prune_overrides", s.PruneOverrides)
	s.environmentalOverrides, errs[2] = lifecycle.ParseOverrides(lifecycle.OverridesVariable, []byte(strings.TrimSpace(getenv(lifecycle.OverridesVariable))))
	for _, when := range strings.FieldsFunc(getenv(forgetVariable), func(r rune) bool { return r == ',' || r == ' ' }) {
		if s.ForgetWhen = append(s.ForgetWhen, when); when != forgetReplaced && when != forgetUnreachable {
			errs[3] = fmt.Errorf("%s takes %s and %s, not %q", forgetVariable, forgetReplaced, forgetUnreachable, when)
		}
	}
	return s, errors.Join(errs[:]...)
}

// errUnknownConnection means that the connection depends on something that is not applied yet.
var errUnknownConnection = errors.New("the connection's arguments are not known yet, and no other cluster is used in its place")

// link is an open connection to one cluster.
type link struct {
	*lifecycle.Engine
	session  *session
	cluster  *kube.Cluster
	identity string
}

func (l *link) env(args arguments, record *lifecycle.Record, planning bool) driver.Env {
	policy, _ := l.session.policy(args.config.ID(), args.policy) // resource reports the error
	return driver.Env{
		Cluster: l.cluster, Record: record, Planning: planning, Adopt: args.Adopt, Policy: policy, Connections: l.session.Connections,
		Dial: func(connection kube.Connection) (*kube.Cluster, error) {
			return l.session.cluster(connection, metav1.NamespaceSystem)
		},
		Remember: func(ctx context.Context, values map[string]string) error { return l.Remember(ctx, record, values) },
	}
}

// addSites gives the link the sites that a resource has beside its cluster.
func (l *link) addSites(ctx context.Context, env driver.Env, config driver.Config) error {
	l.Sites = map[string]lifecycle.Site{lifecycle.Home: l.cluster}
	sited, ok := config.(driver.Sited)
	if !ok {
		return nil
	}
	sites, err := sited.Sites(ctx, env)
	maps.Copy(l.Sites, sites)
	return err
}

// connect opens the cluster that a resource's cluster argument names, or else the provider's.
func (s *session) connect(ctx context.Context, own tftypes.Value) (*link, error) {
	if s == nil || !s.settingsKnown || !own.IsFullyKnown() || (own.IsNull() && !s.connectionKnown) {
		return nil, errUnknownConnection
	}
	connection := s.Connection
	if !own.IsNull() {
		connection = kube.Connection{}
		if err := json.Unmarshal(toJSON(own), &connection); err != nil {
			return nil, fmt.Errorf("cluster: %w", err)
		}
	}
	cluster, err := s.cluster(connection, s.RecordNamespace)
	if err != nil {
		return nil, err
	}
	identity, err := cluster.Identity(ctx)
	if err != nil {
		return nil, err
	}
	return &link{session: s, cluster: cluster, identity: identity, Engine: &lifecycle.Engine{
		Store: cluster.Store(), Sites: map[string]lifecycle.Site{lifecycle.Home: cluster}, Owner: s.Owner, Run: &s.run,
		Log: func(ctx context.Context, message string) { tflog.Info(ctx, message) },
	}}, nil
}

func (s *session) cluster(connection kube.Connection, recordNamespace string) (*kube.Cluster, error) {
	key, err := json.Marshal(connection) //nolint:gosec // only a key in memory
	if err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if cluster := s.clusters[recordNamespace+string(key)]; cluster != nil {
		return cluster, nil
	}
	config, err := connection.RESTConfig()
	if err != nil {
		return nil, err
	}
	cluster, err := kube.NewCluster(config, kube.Options{RecordNamespace: recordNamespace, Concurrency: s.Concurrency, UserAgent: s.userAgent})
	if err == nil {
		s.clusters[recordNamespace+string(key)] = cluster
	}
	return cluster, err
}

// forgotten is returned in place of an error that the user has asked to be let go.
type forgotten struct{ lifecycle.Warning }

func (f *forgotten) Error() string { return f.Summary }

// reconnect is connect for a resource that has state: the cluster must be the one it was applied to.
func (s *session) reconnect(ctx context.Context, own tftypes.Value, state attributes) (*link, error) {
	id := state.text("id")
	if s != nil && s.settingsKnown && state.text("record_namespace") != s.RecordNamespace {
		return nil, &lifecycle.Failure{
			Summary: "record_namespace has changed",
			Detail: fmt.Sprintf("The record of %s is in %q, and the provider now says %q. Nothing was changed. Set it back.\n"+
				`To move a resource, destroy it with prune.mode = "orphan", then apply it with adopt = true.`, id, state.text("record_namespace"), s.RecordNamespace),
		}
	}
	l, err := s.connect(ctx, own)
	var when, detail string
	switch {
	case errors.Is(err, lifecycle.ErrUnreachable) && ctx.Err() == nil:
		when, detail = forgetUnreachable, err.Error()+"."
	case errors.Is(err, kube.ErrNoRecordNamespace):
		when, detail = forgetReplaced, fmt.Sprintf("It was applied to cluster %s, but in the one that answers, %v.", state.text("cluster_id"), err)
	case err == nil && l.identity != state.text("cluster_id"):
		when, detail = forgetReplaced, fmt.Sprintf("It was applied to cluster %s, but a different cluster answers: %s.", state.text("cluster_id"), l.identity)
	default:
		return l, err
	}
	if slices.Contains(s.ForgetWhen, when) {
		return l, &forgotten{lifecycle.Warning{
			Summary: fmt.Sprintf("%s is forgotten: its cluster is %s", id, when),
			Detail:  detail + " Nothing was deleted. If that cluster still exists, so do the resource's objects." + beyondCluster(state),
		}}
	}
	return nil, &lifecycle.Failure{
		Summary: fmt.Sprintf("The cluster of %s is %s", id, when),
		Detail: fmt.Sprintf("%s\nNothing was changed. Correct the connection or, if that cluster is gone for good, let go of the state:\n  %s=%s",
			detail, forgetVariable, when),
	}
}

// beyondCluster names the objects that no loss of the cluster takes along.
func beyondCluster(state attributes) string {
	remaining := map[lifecycle.Ref]string{}
	for key := range state.objects() {
		if ref, err := lifecycle.ParseKey(key); err == nil && ref.Site != lifecycle.Home {
			remaining[ref] = "is not in that cluster, and may remain in any case"
		}
	}
	if len(remaining) == 0 {
		return ""
	}
	return "\n\n" + lifecycle.Table(remaining)
}

// policy applies the overrides for an id.
func (s *session) policy(id string, recorded lifecycle.Policy) (lifecycle.Policy, error) {
	return recorded.With(s.overrides[id]).Narrowed(s.environmentalOverrides[id])
}
