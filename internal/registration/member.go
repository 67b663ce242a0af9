package registration

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/driver"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/kube"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

const memberSite = "member"

// member is the member cluster, as far as it can be reached.
type member struct {
	// cluster is nil if the member is lost and is skipped, or if nothing of ours is left there.
	cluster    *kube.Cluster
	connection kube.Connection
	// borrowed is set where the connection is the hub's own, because the user's has gone stale.
	borrowed bool
	lost     string // why

	// The hub's account.
	account, token, binding lifecycle.Ref
}

// Sites implements driver.Sited. A refresh never dials the member: any number of them may be offline.
func (c *Config) Sites(ctx context.Context, env driver.Env) (map[string]lifecycle.Site, error) {
	if c.Member == nil && c.Hub != fleetHub {
		return nil, driver.Problem{Attribute: "member", Message: fmt.Sprintf("is needed with hub %q: only Fleet's agent can register itself", c.Hub)}
	}
	if c.Member == nil || env.Refreshing {
		return nil, nil
	}
	hub, err := env.Cluster.Identity(ctx)
	if err != nil {
		return nil, err
	}
	// Other hubs may know the member too, and by the same name.
	name := fmt.Sprintf("kubelifecycle-%s-%s-%.5x", c.Hub, c.Name, sha256.Sum256([]byte(hub+c.ID())))
	for _, entry := range env.Record.Entries {
		if entry.Site == memberSite && entry.Kind == "ServiceAccount" && entry.Found == "" && entry.Digest != "" {
			name = entry.Name // whatever release has named it
		}
	}
	c.member = &member{
		account: lifecycle.Ref{Site: memberSite, Kind: "ServiceAccount", Namespace: metav1.NamespaceSystem, Name: name},
		token:   secretKind.At(metav1.NamespaceSystem, name).On(memberSite),
		binding: lifecycle.Ref{Site: memberSite, Group: rbacv1.GroupName, Kind: "ClusterRoleBinding", Name: name},
	}
	if err := c.reach(ctx, env); err != nil {
		return nil, err
	}
	return map[string]lifecycle.Site{memberSite: c.member.site(env.Record)}, nil
}

// reach tries the user's connection, and then the hub's.
func (c *Config) reach(ctx context.Context, env driver.Env) error {
	m, pinned := c.member, env.Record.Sites[memberSite]
	err := errImported
	if !isDigested(*c.Member) {
		if err = m.try(ctx, env, *c.Member); err == nil || pinned == "" {
			return annotate(err)
		}
	}
	if !errors.Is(err, errReplaced) {
		held, readErr := c.heldCredential(ctx, env)
		if readErr != nil {
			return readErr
		}
		heldErr := c.borrow(ctx, env, held, err)
		if m.borrowed = heldErr == nil; m.borrowed {
			return nil
		}
		// The token, which had all rights, is refused or gone since we withdrew it.
		if env.Record.Progress == lifecycle.Destroying && env.Record.Memory[withdrawnMemory] != "" && (held.Token == "" || apierrors.IsUnauthorized(heldErr)) {
			return nil
		}
		if !errors.Is(heldErr, err) {
			err = fmt.Errorf("%w. With the credential that the hub holds: %w", err, heldErr)
		}
	}
	if m.lost = err.Error(); env.Policy.LostMember == lifecycle.SkipLost && ctx.Err() == nil {
		return nil
	}
	return &lifecycle.Failure{
		Summary: "The member of " + c.ID() + " is lost", Cause: err,
		Detail: fmt.Sprintf("%v.\nNothing was changed. Correct member or, if that cluster is gone for good, clean the hub alone:\n%s",
			err, lifecycle.Override(c.ID(), `"lost_member":"skip"`)),
	}
}

func annotate(err error) error {
	if err != nil {
		return fmt.Errorf("member: %w", err)
	}
	return nil
}

var (
	errReplaced = errors.New("a different cluster answers")
	errImported = errors.New("the state has no connection to it, since it was imported")
)

// isDigested reports whether the connection has come from a record, which holds none of its texts.
func isDigested(c kube.Connection) bool {
	return strings.Contains(fmt.Sprint(c.ConfigPath, c.ConfigPaths, c.ConfigRaw, c.Host), driver.DigestPrefix) ||
		(c.Exec != nil && strings.HasPrefix(c.Exec.Command, driver.DigestPrefix))
}

// borrow tries the hub's token, at the user's address if that has answered, and at the hub's own.
func (c *Config) borrow(ctx context.Context, env driver.Env, held credential, ownErr error) error {
	if held.Token == "" {
		return errors.New("it holds none")
	}
	connections := []kube.Connection{held.connection()}
	switch own, err := addressIn(*c.Member); {
	case err != nil, isDigested(*c.Member):
	case errors.Is(ownErr, lifecycle.ErrUnreachable) && own.Server == held.Server:
		return ownErr
	case !errors.Is(ownErr, lifecycle.ErrUnreachable):
		connections = slices.Insert(connections, 0, withToken(*c.Member, held.Token))
	}
	var err error
	for _, connection := range connections {
		err = c.member.try(ctx, env, connection)
		if apierrors.IsForbidden(err) && env.Record.Memory[withdrawnMemory] != "" { // an earlier try was cut short
			err = awaitRevocation(ctx, env, connection)
		}
		if err == nil || apierrors.IsUnauthorized(err) {
			break
		}
	}
	return err
}

func (m *member) try(ctx context.Context, env driver.Env, connection kube.Connection) error {
	cluster, err := env.Dial(connection)
	if err != nil {
		return err
	}
	identity, err := cluster.Identity(ctx)
	if err != nil {
		return err
	}
	if pinned := env.Record.Sites[memberSite]; pinned != "" && pinned != identity {
		return fmt.Errorf("it was registered as cluster %s, but %w: %s", pinned, errReplaced, identity)
	}
	m.cluster, m.connection = cluster, connection
	return nil
}

func (m *member) site(record *lifecycle.Record) lifecycle.Site {
	switch {
	case m.cluster == nil:
		return absentSite{record: record, lost: m.lost != ""}
	case m.borrowed:
		return borrowedSite{lifecycle.Elsewhere(memberSite, m.cluster), m}
	default:
		return lifecycle.Elsewhere(memberSite, m.cluster)
	}
}

// isAccess reports whether an object is part of the hub's account.
func (m *member) isAccess(ref lifecycle.Ref) bool {
	return ref == m.account || ref == m.token || ref == m.binding
}
