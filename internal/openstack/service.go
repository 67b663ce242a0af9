package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
)

// resource is what is read or written of any object of Keystone or Neutron. gophercloud has a type
// and a list call for each kind, but those drop an empty filter and miss a truncated list.
type resource struct {
	ID          string   `json:"id,omitempty"`
	Name        string   `json:"name,omitempty"`
	Description *string  `json:"description,omitempty"`
	ProjectID   string   `json:"project_id,omitempty"`
	DomainID    string   `json:"domain_id,omitempty"`
	ParentID    string   `json:"parent_id,omitempty"`
	Tags        []string `json:"tags,omitempty"`
	Enabled     *bool    `json:"enabled,omitempty"`
	Password    string   `json:"password,omitempty"`
	UserMark    *string  `json:"kubelifecycle,omitempty"`
	Options     struct {
		Immutable bool `json:"immutable"`
	} `json:"options,omitzero"`

	NetworkID   string `json:"network_id,omitempty"`
	SubnetID    string `json:"subnet_id,omitempty"`
	RouterID    string `json:"router_id,omitempty"`
	PortID      string `json:"port_id,omitempty"`
	DeviceID    string `json:"device_id,omitempty"`
	DeviceOwner string `json:"device_owner,omitempty"`
	CIDR        string `json:"cidr,omitempty"`
	IPVersion   int    `json:"ip_version,omitempty"`
	GatewayIP   string `json:"gateway_ip,omitempty"`
	Pools       []pool `json:"allocation_pools,omitempty"`
	FixedIPs    []struct {
		SubnetID string `json:"subnet_id"`
	} `json:"fixed_ips,omitempty"`
	Routes  *[]route `json:"routes,omitempty"`
	Gateway *gateway `json:"external_gateway_info,omitempty"`

	// Of a role assignment.
	Role  struct{ ID string }                   `json:"role,omitzero"`
	Scope struct{ Project struct{ ID string } } `json:"scope,omitzero"`
}

type route struct {
	Destination string `json:"destination"`
	NextHop     string `json:"nexthop"`
}

type pool struct {
	Start string `json:"start"`
	End   string `json:"end"`
}

type gateway struct {
	NetworkID string `json:"network_id,omitempty"`
}

// service is Keystone or Neutron.
type service struct {
	client *gophercloud.ServiceClient
	slots  chan struct{}
}

// at is a path under a service's URL.
type at []string

// errEmptyID is a fault of ours that must never reach the server: to an administrator, an empty
// filter lists the objects of every project, and an empty id names the whole collection.
var errEmptyID = errors.New("refusing to send an empty id to OpenStack")

// send sends a request, and again after a passing failure unless it creates something.
func (s service) send(ctx context.Context, method string, path at, query url.Values, body json.RawMessage) (answer map[string]json.RawMessage, err error) {
	if slices.Contains(path, "") || slices.ContainsFunc(slices.Collect(maps.Values(query)), func(values []string) bool { return slices.Contains(values, "") }) {
		return nil, errEmptyID
	}
	escaped := make([]string, len(path))
	for i, step := range path {
		escaped[i] = url.PathEscape(step)
	}
	address := strings.TrimSuffix(s.client.ServiceURL(escaped...)+"?"+query.Encode(), "?")
	for attempt := 0; ; attempt++ {
		answer, err = s.sendOnce(ctx, method, address, body)
		if method == http.MethodPost || !tryAgain(ctx, attempt, err) {
			return answer, err
		}
	}
}

// tryAgain reports, after a pause, whether there was a failure that may be passing.
func tryAgain(ctx context.Context, attempt int, err error) bool {
	if code := statusOf(err); err == nil || attempt == 4 || (code != 0 && code < 500 && code != http.StatusTooManyRequests) {
		return false
	}
	select {
	case <-ctx.Done():
		return false
	case <-time.After(200 * time.Millisecond << attempt):
		return true
	}
}

func (s service) sendOnce(ctx context.Context, method, address string, body json.RawMessage) (answer map[string]json.RawMessage, err error) {
	s.slots <- struct{}{}
	defer func() { <-s.slots }()
	options := &gophercloud.RequestOpts{JSONResponse: &answer, OkCodes: []int{200, 201, 202, 204}}
	if body != nil {
		options.JSONBody = body
	}
	response, err := s.client.Request(ctx, method, address, options)
	if err != nil {
		return nil, explain(err)
	}
	return answer, response.Body.Close()
}

// refusal is an answer that is not a success.
type refusal struct {
	code    int
	message string
	// genuine is set if the service itself has answered, as opposed to a proxy or a router.
	genuine bool
}

func (r *refusal) Error() string {
	return fmt.Sprintf("%d %s %s", r.code, http.StatusText(r.code), r.message)
}

// explain reduces an error to the service's own words, less any secrets that they quote.
func explain(err error, secrets ...string) error {
	r, ok := errors.AsType[*refusal](err)
	if unexpected, isAnswer := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err); !ok && isAnswer {
		var body struct {
			NeutronError, Error struct{ Type, Message string }
		}
		_ = json.Unmarshal(unexpected.Body, &body) // a proxy's page says nothing of use
		message := cmp.Or(body.NeutronError.Message, body.Error.Message)
		r = &refusal{unexpected.Actual, message, message != "" && body.NeutronError.Type != "HTTPNotFound"}
	} else if !ok {
		return err
	}
	for _, secret := range secrets {
		if secret != "" && strings.Contains(r.message, secret) {
			r.message = "(the message is withheld, since it quotes a secret)"
		}
	}
	return r
}

func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code
	}
	return 0
}

func isAbsent(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.code == http.StatusNotFound && r.genuine
}

// keyOf returns the name under which a collection's objects are sent.
func keyOf(collection string) string { return strings.ReplaceAll(collection, "-", "_") }

func singular(collection string) string { return strings.TrimSuffix(keyOf(collection), "s") }

// get returns nil if the object is certainly absent.
func (s service) get(ctx context.Context, collection, id string) (*resource, error) {
	found, err := s.write(ctx, http.MethodGet, at{collection, id}, nil)
	if isAbsent(err) {
		return nil, nil
	}
	return found, err
}

// write sends an object, if it is given one, and returns the object that the service answers with.
func (s service) write(ctx context.Context, method string, path at, object *resource) (*resource, error) {
	var body json.RawMessage
	key, password := singular(path[0]), ""
	if object != nil {
		body, _ = json.Marshal(map[string]*resource{key: object}) //nolint:gosec // the password is meant to be sent
		password = object.Password
	}
	answer, err := s.send(ctx, method, path, nil, body)
	if err != nil {
		return nil, explain(err, password)
	}
	var written resource
	if err := json.Unmarshal(answer[key], &written); err != nil {
		return nil, fmt.Errorf("the answer holds no %s: %w", key, err)
	}
	return &written, nil
}

// do sends a request whose object may be gone already.
func (s service) do(ctx context.Context, method string, path at, body json.RawMessage) error {
	if _, err := s.send(ctx, method, path, nil, body); !isAbsent(err) {
		return err
	}
	return nil
}

// list returns a whole list. The filters come in pairs of name and value.
func (s service) list(ctx context.Context, collection string, filters ...string) ([]resource, error) {
	query := url.Values{}
	for pair := range slices.Chunk(filters, 2) {
		query.Set(pair[0], pair[1])
	}
	var all []resource
	for {
		answer, err := s.send(ctx, http.MethodGet, at{collection}, query, nil)
		if err != nil {
			return nil, fmt.Errorf("list OpenStack's %s: %w", collection, err)
		}
		var page []resource
		if err := json.Unmarshal(answer[keyOf(collection)], &page); err != nil {
			return nil, fmt.Errorf("the list of %s cannot be read: %w", collection, err)
		}
		if all = append(all, page...); string(answer["truncated"]) == "true" {
			return all, fmt.Errorf("list OpenStack's %s: %w", collection, errTruncated)
		}
		var links []struct{ Rel string }
		_ = json.Unmarshal(answer[keyOf(collection)+"_links"], &links) // only Neutron has them
		if len(page) == 0 || !slices.ContainsFunc(links, func(link struct{ Rel string }) bool { return link.Rel == "next" }) {
			return all, nil
		}
		query.Set("marker", page[len(page)-1].ID) // the link itself may name an internal host
	}
}

var errTruncated = errors.New("Keystone has cut the list short") //nolint:staticcheck // a name

// where lists by one field, and checks each result: both services can ignore a filter.
func (s service) where(ctx context.Context, collection, field, value string, of func(*resource) string) ([]resource, error) {
	listed, err := s.list(ctx, collection, field, value)
	return slices.DeleteFunc(listed, func(r resource) bool { return of(&r) != value }), err
}

func (s service) inProject(ctx context.Context, collection, project string) ([]resource, error) {
	return s.where(ctx, collection, "project_id", project, func(r *resource) string { return r.ProjectID })
}

// named returns Keystone's object of that name, or nil. Whether letter case counts is up to its database.
func (s service) named(ctx context.Context, collection, name, domain string) (*resource, error) {
	filters := []string{"name", name}
	if domain != "" {
		filters = append(filters, "domain_id", domain)
	}
	listed, err := s.list(ctx, collection, filters...)
	for i := range listed {
		if strings.EqualFold(listed[i].Name, name) && listed[i].DomainID == domain {
			return &listed[i], nil
		}
	}
	return nil, err
}
