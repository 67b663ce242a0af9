package kube

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// Fields that a controller may rightly take over.
const (
	replicasField = "replicas"
	caBundleField = "caBundle"
)

// fieldSet is managedFields' tree of field names.
type fieldSet map[string]fieldSet

func parseFieldSet(raw []byte) fieldSet {
	var set fieldSet
	_ = json.Unmarshal(raw, &set) // the API server wrote it
	return set
}

// remove takes out a path, or the list around it if that is owned as a whole. The set knows a list's
// items by key and not by index, so an index stands for all of them.
func (s fieldSet) remove(path []string) {
	if len(path) == 0 {
		return
	}
	step, rest := path[0], path[1:]
	for key, inner := range s {
		isItem := key != "." && !strings.HasPrefix(key, "f:")
		if key == "f:"+step || (isItem && isIndex(step)) {
			if inner.remove(rest); len(rest) == 0 || len(inner) == 0 {
				delete(s, key)
			}
		}
	}
}

func (s fieldSet) removeEverywhere(name string) {
	delete(s, name)
	for key, inner := range s {
		had := len(inner) > 0
		if inner.removeEverywhere(name); had && len(inner) == 0 {
			delete(s, key)
		}
	}
}

// fingerprint detects drift from metadata alone. Whoever changes or removes a field that we applied
// takes it out of our managedFields entry, so a digest of that entry changes exactly when they do.
// That needs no dry run, no knowledge of defaults, and never reads a Secret's values.
func fingerprint(object *lifecycle.Object, entries []metav1.ManagedFieldsEntry, ignored [][]string) {
	var ours []byte
	autoscaled, injected := false, false
	for _, entry := range entries {
		if entry.FieldsV1 == nil {
			continue
		}
		raw := entry.FieldsV1.GetRawBytes()
		if entry.Manager == fieldManager && entry.Operation == metav1.ManagedFieldsOperationApply {
			ours = raw
			continue
		}
		// A person who scales by hand causes drift; an autoscaler does its job.
		autoscaled = autoscaled || (entry.Subresource == "scale" && !strings.HasPrefix(entry.Manager, "kubectl"))
		injected = injected || (entry.Subresource == "" && bytes.Contains(raw, []byte("f:"+caBundleField)))
	}
	set := parseFieldSet(ours)
	for _, path := range ignored {
		set.remove(path)
	}
	_, ownsReplicas := set["f:spec"]["f:"+replicasField]
	set.remove([]string{"spec", replicasField})
	if bytes.Contains(ours, []byte("f:"+caBundleField)) {
		set.removeEverywhere("f:" + caBundleField)
	}
	ours, _ = json.Marshal(set)
	digest := sha256.Sum256(ours)
	object.Fingerprint = hex.EncodeToString(digest[:8])
	if ownsReplicas {
		object.Fingerprint += "+" + replicasField
	} else if autoscaled {
		object.Unceded = object.Fingerprint + "+" + replicasField
	}
	if autoscaled {
		object.Ceded = append(object.Ceded, replicasField)
	}
	if injected {
		object.Ceded = append(object.Ceded, caBundleField)
	}
}
