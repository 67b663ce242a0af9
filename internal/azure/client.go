// Package azure is the site of Azure's Flux extension and its configurations, on AKS and Arc clusters.
package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// SiteName is the site's name in refs and records.
const SiteName = "azure"

// The kinds of the site.
const (
	ExtensionKind     = "Extension"
	ConfigurationKind = "FluxConfiguration"
)

// ExtensionType is the type of the Flux extension.
const ExtensionType = "microsoft.flux"

// collections has each kind's path and API version.
var collections = map[string]struct{ path, version string }{
	ExtensionKind:     {"extensions", "2025-03-01"},
	ConfigurationKind: {"fluxConfigurations", "2025-04-01"},
}

// Ref names a resource of the site.
func Ref(kind, name string) lifecycle.Ref {
	return lifecycle.Ref{Site: SiteName, Kind: kind, Name: name}
}

var clusterIDPattern = regexp.MustCompile(`(?i)^/subscriptions/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/resourceGroups/[-\pL\pN_.()]*[-\pL\pN_()]/providers/` +
	`(Microsoft\.ContainerService/managedClusters|Microsoft\.Kubernetes/connectedClusters)/[a-z0-9][-a-z0-9_]*$`)

// CheckClusterID refuses what is not the resource id of an AKS or Arc cluster.
func CheckClusterID(id string) error {
	if !clusterIDPattern.MatchString(id) {
		return fmt.Errorf("%q is not /subscriptions/<id>/resourceGroups/<group>/providers/ followed by "+
			"Microsoft.ContainerService/managedClusters/<name> or Microsoft.Kubernetes/connectedClusters/<name>", id)
	}
	return nil
}

// IsArc reports whether the id is that of an Arc cluster.
func IsArc(clusterID string) bool {
	return strings.Contains(strings.ToLower(clusterID), "/connectedclusters/")
}

// Resource is an extension or a configuration: the fields that are read of either.
type Resource struct {
	Name       string
	SystemData struct{ CreatedAt string }
	Properties struct {
		ProvisioningState string
		ErrorInfo         struct{ Message string }
		ErrorMessage      string

		ExtensionType           string
		Version                 string
		AutoUpgradeMinorVersion bool

		Namespace      string
		Suspend        bool
		GitRepository  GitRepository
		Kustomizations map[string]Kustomization
	}
}

// GitRepository is a configuration's source.
type GitRepository struct {
	URL           string `json:"url"`
	RepositoryRef struct {
		Branch string `json:"branch,omitempty"`
		Tag    string `json:"tag,omitempty"`
		Commit string `json:"commit,omitempty"`
	} `json:"repositoryRef"`
	LocalAuthRef          string `json:"localAuthRef,omitempty"`
	SyncIntervalInSeconds int    `json:"syncIntervalInSeconds"`
}

// Kustomization is one path that a configuration applies.
type Kustomization struct {
	Path                  string `json:"path"`
	Prune                 bool   `json:"prune"`
	SyncIntervalInSeconds int    `json:"syncIntervalInSeconds"`
}

// client speaks to Resource Manager about one cluster. azcore retries, honours Retry-After and polls.
type client struct {
	pipeline runtime.Pipeline
	base     string
}

func newClient(connection Connection, clusterID string) (*client, error) {
	configuration, err := connection.cloud()
	if err = cmp.Or(CheckClusterID(clusterID), err); err != nil {
		return nil, err
	}
	options := azcore.ClientOptions{Cloud: configuration, Retry: policy.RetryOptions{MaxRetries: 6, MaxRetryDelay: 2 * time.Minute}}
	credential, err := connection.credential(options)
	if err != nil {
		return nil, fmt.Errorf("the Azure credential: %w", err)
	}
	manager, err := arm.NewClient("kubelifecycle", "v1.0.0", credential, &arm.ClientOptions{ClientOptions: options, DisableRPRegistration: true})
	if err != nil {
		return nil, err
	}
	base := strings.TrimSuffix(manager.Endpoint(), "/") + (&url.URL{Path: clusterID}).EscapedPath() + "/providers/Microsoft.KubernetesConfiguration/"
	return &client{manager.Pipeline(), base}, nil
}

// address is that of a resource, or of its collection if the name is empty.
func (c *client) address(kind, name string) string {
	return c.base + strings.TrimSuffix(collections[kind].path+"/"+url.PathEscape(name), "/") + "?api-version=" + collections[kind].version
}

func (c *client) send(ctx context.Context, method, address string, body json.RawMessage) (*http.Response, error) {
	request, err := runtime.NewRequest(ctx, method, address)
	if err == nil && body != nil {
		err = runtime.MarshalAsJSON(request, body)
	}
	if err != nil {
		return nil, err
	}
	response, err := c.pipeline.Do(request)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = runtime.NewResponseError(response)
	}
	return response, explain(err)
}

// list fails on a 404 too: that is about the cluster, and says nothing of what is on it.
func (c *client) list(ctx context.Context, kind string) ([]Resource, error) {
	var resources []Resource
	for address := c.address(kind, ""); address != ""; {
		response, err := c.send(ctx, http.MethodGet, address, nil) //nolint:bodyclose // azcore has read it
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", collections[kind].path, err)
		}
		var page struct {
			Value    []Resource
			NextLink string
		}
		if err := runtime.UnmarshalAsJSON(response, &page); err != nil {
			return nil, err
		}
		if next, err := url.Parse(page.NextLink); page.NextLink != "" && (err != nil || next.Hostname() != response.Request.URL.Hostname()) {
			return nil, errors.New("the next page of a list is on another host, which gets no token")
		}
		resources, address = append(resources, page.Value...), page.NextLink
	}
	return resources, nil
}

// begin starts a long-running operation, and returns the function that waits for its end.
func (c *client) begin(ctx context.Context, method string, ref lifecycle.Ref, body json.RawMessage) (func(context.Context) error, error) {
	response, err := c.send(ctx, method, c.address(ref.Kind, ref.Name), body) //nolint:bodyclose // azcore has read it
	if err != nil {
		return nil, err
	}
	poller, err := runtime.NewPoller[struct{}](response, c.pipeline, nil)
	return func(ctx context.Context) error {
		_, err := poller.PollUntilDone(ctx, &runtime.PollUntilDoneOptions{Frequency: 2 * time.Second})
		return explain(err)
	}, explain(err)
}

// explain replaces azcore's page of text with Azure's code and message.
func explain(err error) error {
	failure, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return err
	}
	var answer struct {
		Error struct{ Code, Message string }
	}
	_ = runtime.UnmarshalAsJSON(failure.RawResponse, &answer) // without them, the status will do
	what := "Azure answers " + failure.RawResponse.Status
	if failure.StatusCode < http.StatusMultipleChoices {
		what = "Azure's operation failed"
	}
	return &answerError{failure.StatusCode, strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", what, cmp.Or(answer.Error.Code, failure.ErrorCode), answer.Error.Message), ": ")}
}

type answerError struct {
	status int
	text   string
}

func (e *answerError) Error() string { return e.text }

// Is makes every answer final but a conflict with another operation, and those that azcore retries.
func (e *answerError) Is(target error) bool {
	return target == lifecycle.ErrFinal && e.status != http.StatusConflict && e.status != http.StatusTooManyRequests && e.status < http.StatusInternalServerError
}
