package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// A record is one Secret. What does not fit goes into shards, which are written first under names
// of their own, so that the one compare-and-swap on the head switches from the old set to the new.
const (
	recordLabel  = "kubelifecycle.io/record" // "head" or "shard"
	claimLabel   = "kubelifecycle.io/claim"  // its digest
	shardOfLabel = "kubelifecycle.io/shard-of"
	// requiresPrefix, with the digest of an id, labels the records that require that id.
	requiresPrefix = "requires.kubelifecycle.io/"
	recordType     = corev1.SecretType("kubelifecycle.io/record")

	formatKey = "format"
	dataKey   = "record"
	shardsKey = "shards" // the shards' names, in order

	shardSize = 900 << 10 // a Secret holds 1 MiB
)

// Store implements lifecycle.Store.
type Store struct {
	cluster   *Cluster
	namespace string
}

// Store returns the store in the record namespace.
func (c *Cluster) Store() Store { return Store{c, c.options.RecordNamespace} }

// Location implements lifecycle.Store.
func (s Store) Location() string { return s.namespace }

// At implements lifecycle.Store.
func (s Store) At(location string) lifecycle.Store { return Store{s.cluster, location} }

// RecordName returns the name of a record's Secret.
func RecordName(id string) string {
	return "kubelifecycle." + strings.NewReplacer("/", ".", "_", "-").Replace(id)
}

func idDigest(id string) string {
	digest := sha256.Sum256([]byte(id))
	return hex.EncodeToString(digest[:12])
}

// Permit implements lifecycle.Store.
func (s Store) Permit(ctx context.Context) error {
	var needed []permission
	for _, verb := range []string{"list", "create", "update", "delete"} {
		needed = append(needed, permission{verb: verb, resource: "secrets", namespace: s.namespace})
	}
	return s.cluster.require(ctx, needed)
}

func (s Store) get(ctx context.Context, name string) (*corev1.Secret, error) {
	return request(ctx, s.cluster, func(ctx context.Context) (*corev1.Secret, error) {
		return s.cluster.core.Secrets(s.namespace).Get(ctx, name, metav1.GetOptions{})
	})
}

// Load implements lifecycle.Store.
func (s Store) Load(ctx context.Context, id string) (*lifecycle.Record, error) {
	if lifecycle.CheckID(id) != nil || len(validation.IsDNS1123Label(s.namespace)) > 0 {
		return nil, lifecycle.ErrNoRecord // it came from a mark, which anybody can write
	}
	return s.load(ctx, RecordName(id))
}

func (s Store) load(ctx context.Context, name string) (*lifecycle.Record, error) {
	for attempt := 0; ; attempt++ {
		head, err := s.get(ctx, name)
		if isAbsent(err) {
			return nil, lifecycle.ErrNoRecord
		}
		if err != nil {
			return nil, fmt.Errorf("read the record in Secret %s/%s: %w", s.namespace, name, err)
		}
		record, err := s.assemble(ctx, head)
		if !errors.Is(err, errShardMissing) || attempt == 3 { // a writer may just have replaced the shards
			return record, err
		}
	}
}

var errShardMissing = errors.New("a shard is missing")

func (s Store) assemble(ctx context.Context, head *corev1.Secret) (*lifecycle.Record, error) {
	where := fmt.Sprintf("Secret %s/%s", s.namespace, head.Name)
	format, err := strconv.Atoi(string(head.Data[formatKey]))
	if err != nil || format < 1 {
		return nil, damaged(where, errors.New("it names no format"))
	}
	if format > lifecycle.RecordFormat {
		return nil, &lifecycle.Failure{
			Summary: "The record in " + where + " was written by a newer release",
			Detail:  fmt.Sprintf("It has format %d, and this release reads up to %d. Nothing was changed. Upgrade the provider.", format, lifecycle.RecordFormat),
		}
	}
	data := head.Data[dataKey]
	for name := range strings.FieldsSeq(string(head.Data[shardsKey])) {
		shard, err := s.get(ctx, name)
		if isAbsent(err) {
			return nil, damaged(where, fmt.Errorf("%w: %s", errShardMissing, name))
		}
		if err != nil {
			return nil, fmt.Errorf("read shard %s of %s: %w", name, where, err)
		}
		data = append(data, shard.Data[dataKey]...)
	}
	record, err := lifecycle.DecodeRecord(data)
	if err == nil && RecordName(record.ID) != head.Name {
		err = fmt.Errorf("it is the record of %s", record.ID)
	}
	if err != nil {
		return nil, damaged(where, err)
	}
	record.Version = versionOf(head)
	return record, nil
}

func damaged(where string, cause error) error {
	return &lifecycle.Failure{
		Summary: "The record in " + where + " is damaged", Cause: cause,
		Detail: fmt.Sprintf("It cannot be read: %v. Nothing was changed. Restore the Secret from a backup.\n"+
			"Or delete it, remove the resource from the state, and apply it with adopt = true.", cause),
	}
}

// versionOf also notes whether there are shards, which the next save has to remove.
func versionOf(head *corev1.Secret) string {
	return fmt.Sprintf("%s %s %t", head.UID, head.ResourceVersion, len(head.Data[shardsKey]) > 0)
}

// RecordUID returns the UID of a loaded record's Secret.
func RecordUID(record *lifecycle.Record) string {
	uid, _, _ := parseVersion(record.Version)
	return string(uid)
}

func parseVersion(version string) (uid types.UID, resourceVersion string, sharded bool) {
	_, _ = fmt.Sscan(version, &uid, &resourceVersion, &sharded) // empty before the first save
	return uid, resourceVersion, sharded
}

func (s Store) names(ctx context.Context, selector labels.Set) ([]string, error) {
	names, _, err := listAll(ctx, s.cluster, secretKind, s.namespace, false, metav1.ListOptions{LabelSelector: selector.String()},
		func(_ *kind, secret metav1.Object) string { return secret.GetName() })
	if err != nil {
		return nil, fmt.Errorf("list the records in namespace %s: %w", s.namespace, err)
	}
	return names, nil
}

// List implements lifecycle.Store. It returns the readable records beside the errors of the others.
func (s Store) List(ctx context.Context) ([]*lifecycle.Record, error) {
	names, err := s.names(ctx, labels.Set{recordLabel: "head"})
	records := make([]*lifecycle.Record, len(names))
	errs := lifecycle.Each(names, func(name string) error {
		record, err := s.load(ctx, name)
		if records[slices.Index(names, name)] = record; errors.Is(err, lifecycle.ErrNoRecord) {
			return nil
		}
		return err
	})
	return slices.DeleteFunc(records, func(r *lifecycle.Record) bool { return r == nil }), errors.Join(append(errs, err)...)
}

// ids returns those of the records with a label.
func (s Store) ids(ctx context.Context, label, value string) ([]string, error) {
	options := metav1.ListOptions{LabelSelector: labels.Set{label: value}.String()}
	ids, _, err := listAll(ctx, s.cluster, secretKind, s.namespace, false, options, func(k *kind, head metav1.Object) string {
		return s.cluster.newItem(k, head).Mark.ID
	})
	if err != nil {
		return nil, fmt.Errorf("list the records in namespace %s: %w", s.namespace, err)
	}
	return ids, nil
}

// Requiring implements lifecycle.Store.
func (s Store) Requiring(ctx context.Context, id string) ([]string, error) {
	return s.ids(ctx, requiresPrefix+idDigest(id), "true")
}

// Claimed implements lifecycle.Store.
func (s Store) Claimed(ctx context.Context, claim string) (string, error) {
	ids, err := s.ids(ctx, claimLabel, idDigest(claim))
	return cmp.Or(ids...), err
}

// Save implements lifecycle.Store.
func (s Store) Save(ctx context.Context, record *lifecycle.Record) error {
	data, err := record.Encode()
	if err != nil {
		return err
	}
	chunks := slices.Collect(slices.Chunk(data, shardSize))
	shards, err := s.writeShards(ctx, record.ID, chunks[1:])
	if err != nil {
		return err
	}
	head := s.secret(RecordName(record.ID), "head", chunks[0])
	head.Data[formatKey] = []byte(strconv.Itoa(lifecycle.RecordFormat))
	head.Annotations = map[string]string{recordAnnotation: s.namespace + "/" + record.ID}
	head.Labels[claimLabel] = idDigest(record.Claim)
	for _, id := range record.Requires {
		head.Labels[requiresPrefix+idDigest(id)] = "true"
	}
	if len(shards) > 0 {
		head.Data[shardsKey] = []byte(strings.Join(shards, "\n"))
	}
	var wasSharded bool
	head.UID, head.ResourceVersion, wasSharded = parseVersion(record.Version)
	// Listed before the swap, these cannot be the shards of a later writer.
	var obsolete []string
	if wasSharded || len(shards) > 0 {
		if obsolete, err = s.names(ctx, labels.Set{shardOfLabel: idDigest(record.ID)}); err != nil {
			return err
		}
	}
	saved, err := request(ctx, s.cluster, func(ctx context.Context) (*corev1.Secret, error) {
		if record.Version == "" {
			return s.cluster.core.Secrets(s.namespace).Create(ctx, head, metav1.CreateOptions{})
		}
		return s.cluster.core.Secrets(s.namespace).Update(ctx, head, metav1.UpdateOptions{})
	})
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || (isAbsent(err) && record.Version != "") {
		return lifecycle.ErrConflict
	}
	if err != nil {
		return err
	}
	record.Version = versionOf(saved)
	return s.deleteShards(ctx, slices.DeleteFunc(obsolete, func(name string) bool { return slices.Contains(shards, name) }))
}

func (s Store) secret(name, role string, data []byte) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: s.namespace, Labels: map[string]string{recordLabel: role}},
		Type:       recordType,
		Data:       map[string][]byte{dataKey: data},
	}
}

func (s Store) writeShards(ctx context.Context, id string, chunks [][]byte) ([]string, error) {
	names := make([]string, len(chunks))
	for i, chunk := range chunks {
		names[i] = "kubelifecycle-shard." + lifecycle.Nonce()
		shard := s.secret(names[i], "shard", chunk)
		shard.Labels[shardOfLabel] = idDigest(id)
		err := s.cluster.do(ctx, func(ctx context.Context) error {
			_, err := s.cluster.core.Secrets(s.namespace).Create(ctx, shard, metav1.CreateOptions{})
			return err
		})
		if err != nil && !apierrors.IsAlreadyExists(err) { // which is the lost reply to our own create
			return nil, err
		}
	}
	return names, nil
}

func (s Store) delete(ctx context.Context, name string, preconditions *metav1.Preconditions) error {
	err := s.cluster.do(ctx, func(ctx context.Context) error {
		return s.cluster.core.Secrets(s.namespace).Delete(ctx, name, metav1.DeleteOptions{Preconditions: preconditions})
	})
	if isAbsent(err) {
		return nil
	}
	return err
}

func (s Store) deleteShards(ctx context.Context, names []string) error {
	return errors.Join(lifecycle.Each(names, func(name string) error { return s.delete(ctx, name, nil) })...)
}

// Remove implements lifecycle.Store. The head goes last, and never refers to a deleted shard.
func (s Store) Remove(ctx context.Context, record *lifecycle.Record) error {
	shards, err := s.names(ctx, labels.Set{shardOfLabel: idDigest(record.ID)})
	if err != nil {
		return err
	}
	if len(shards) > 0 {
		record.Entries, record.Payload = nil, nil
		if err := s.Save(ctx, record); err != nil {
			return err
		}
		if err := s.deleteShards(ctx, shards); err != nil {
			return err
		}
	}
	uid, resourceVersion, _ := parseVersion(record.Version)
	err = s.delete(ctx, RecordName(record.ID), &metav1.Preconditions{UID: &uid, ResourceVersion: &resourceVersion})
	if apierrors.IsConflict(err) {
		return lifecycle.ErrConflict
	}
	return err
}
