package lifecycle

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// RecordFormat is the newest format that this release reads, and the one that it writes.
const RecordFormat = 1

// Progress is how far the last operation on a record got.
type Progress string

// The values of Progress.
const (
	Applying   Progress = "applying"
	Applied    Progress = "applied"
	Destroying Progress = "destroying"
)

// Record is the write-ahead inventory of one resource. It holds no connection.
type Record struct {
	ID    string `json:"id"`
	Owner string `json:"owner,omitempty"`
	// Claim is written by each Create, here and in Terraform's state. Only its holder may delete.
	Claim string `json:"claim"`
	Stamp string `json:"stamp"`
	// Salt keeps the digests of secrets, which reach plans and state, from being guessed.
	Salt string `json:"salt"`
	// Finished is set once the Create that wrote Claim has succeeded.
	Finished bool     `json:"finished"`
	Progress Progress `json:"progress"`
	// While a resource changes its id, MovedTo is set on the old record and Formerly on the new.
	MovedTo  string   `json:"movedTo,omitempty"`
	Formerly []string `json:"formerly,omitempty"`

	Sites     map[string]string `json:"sites"` // identity by name
	Policy    Policy            `json:"policy"`
	Protected bool              `json:"protected,omitempty"`
	Payload   json.RawMessage   `json:"payload,omitempty"` // the resource's arguments
	Entries   []Entry           `json:"entries"`
	// Requires lists the ids of resources that cannot go before this one.
	Requires []string `json:"requires,omitempty"`
	// Memory is the driver's own.
	Memory map[string]string `json:"memory,omitempty"`
	// BeforeDelete and AfterDelete are stored whole, since a destroy cannot render them again.
	BeforeDelete []Hook `json:"beforeDelete,omitempty"`
	AfterDelete  []Hook `json:"afterDelete,omitempty"`
	// Done names the steps that the teardown under way has finished.
	Done []string `json:"done,omitempty"`
	// KeptBy identifies the selectors under which entries were marked Kept.
	KeptBy string `json:"keptBy,omitempty"`
	// Bequests are the only part that other resources write.
	Bequests []Bequest `json:"bequests,omitempty"`

	// Write is new for each write of the record's holder, which tells a lost reply from a rival run.
	Write string `json:"write"`
	// Version is the store's token for compare-and-swap; it is empty until the first save.
	Version string `json:"-"`

	unsettled string // the Write of a save that may or may not have landed
}

// Entry is one object of a record.
type Entry struct {
	Ref
	// UID is empty from just before the object's creation until the record is next saved.
	UID    string `json:"uid,omitempty"`
	Origin Origin `json:"origin"`

	Digest      string `json:"digest,omitempty"`      // of what was applied
	Fingerprint string `json:"fingerprint,omitempty"` // of the object just after that
	Summary     string `json:"summary,omitempty"`
	First       bool   `json:"first,omitempty"`
	// Held marks an object that is no longer desired, and stays until destroy.
	Held bool `json:"held,omitempty"`
	// Hook marks the object of a hook. Optional, Transient and Once are as in Desired.
	Hook      bool `json:"hook,omitempty"`
	Optional  bool `json:"optional,omitempty"`
	Transient bool `json:"transient,omitempty"`
	Once      bool `json:"once,omitempty"`

	// Owners and Kept are evidence that a teardown destroys as it goes, so it writes them down first.
	Owners []string `json:"owners,omitempty"`
	Kept   bool     `json:"kept,omitempty"`

	// Found says why a driver takes the object for derived or dependent where no site can tell. It
	// counts as that while the object with the UID Cause goes, or always if there is none.
	Found string `json:"found,omitempty"`
	Cause string `json:"cause,omitempty"`
	// OptsOut is as in Object, for where only the object's deliverer says so.
	OptsOut string `json:"optsOut,omitempty"`
}

// Bequest is a namespace that its own resource could not delete because this record has objects in it.
type Bequest struct {
	Ref
	UID         string     `json:"uid"`
	From        string     `json:"from"`
	OwnsContent bool       `json:"ownsContent,omitempty"`
	Keep        []Selector `json:"keep,omitempty"`
	RefuseIf    []Selector `json:"refuseIf,omitempty"`
}

// applied reports whether the resource applied the object, and so marked it.
func (e Entry) applied() bool { return e.Origin == Created || e.Origin == Adopted }

// listed reports whether the object shows in a plan.
func (e Entry) listed() bool { return e.applied() && !e.Held && !e.Hook && !e.Optional && !e.Once }

// Shown is the entry's value in a plan.
func (e Entry) Shown() string { return shown(e.Summary, e.Digest) }

func shown(summary, digest string) string {
	if summary != "" {
		return summary
	}
	return "digest " + digest
}

// is reports whether the live object is the one that the entry means. The stamp counts only while
// no UID is known: a namesake restored from a copy carries the stamp too.
func (r *Record) is(entry Entry, object *Object) bool {
	if entry.UID != "" {
		return entry.UID == object.UID
	}
	return object.Mark.Stamp == r.Stamp || object.Unmarkable
}

// Lookup returns the entry of an object.
func (r *Record) Lookup(ref Ref) (Entry, bool) {
	if i := slices.IndexFunc(r.Entries, func(entry Entry) bool { return entry.Ref == ref }); i >= 0 {
		return r.Entries[i], true
	}
	return Entry{}, false
}

// Holds reports whether the record has an entry of that name, and not of a namesake.
func (r *Record) Holds(ref Ref, uid string) bool {
	entry, recorded := r.Lookup(ref)
	return recorded && (entry.UID == "" || entry.UID == uid)
}

// Digest identifies content without revealing it.
func (r *Record) Digest(content []byte) string {
	mac := hmac.New(sha256.New, []byte(r.Salt))
	mac.Write(content)
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// digestOf salts only secrets, so that a plan can show the others before any record exists.
func (r *Record) digestOf(desired Desired) string {
	if desired.Revision != "" {
		return r.Digest([]byte(desired.Revision))
	}
	content := desired.Body
	if desired.Compared != nil {
		content = desired.Compared
	}
	if desired.Sensitive {
		return r.Digest(content)
	}
	return (&Record{}).Digest(content)
}

// remember adds to the driver's memory.
func (r *Record) remember(values map[string]string) {
	if r.Memory == nil && len(values) > 0 {
		r.Memory = map[string]string{}
	}
	maps.Copy(r.Memory, values)
}

func (r *Record) byRef() map[Ref]Entry {
	entries := make(map[Ref]Entry, len(r.Entries))
	for _, entry := range r.Entries {
		entries[entry.Ref] = entry
	}
	return entries
}

func (r *Record) setEntries(entries map[Ref]Entry) {
	r.Entries = make([]Entry, 0, len(entries))
	for _, entry := range entries {
		r.Entries = append(r.Entries, entry)
	}
	slices.SortFunc(r.Entries, func(a, b Entry) int { return a.Compare(b.Ref) })
}

// Nonce returns a random token that is valid as a label value.
func Nonce() string { return strings.ToLower(rand.Text()) }
