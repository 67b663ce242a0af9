package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// judgeWebhooks wants a ready endpoint behind each webhook's Service, and an answer to a call.
func (c *Cluster) judgeWebhooks(ctx context.Context, body *unstructured.Unstructured) (string, error) {
	for _, webhook := range As[webhookConfiguration](body).Webhooks {
		service := webhook.ClientConfig.Service
		if service == nil {
			continue
		}
		selector := labels.Set{discoveryv1.LabelServiceName: service.Name}.String()
		endpointSlices, err := c.List(ctx, lifecycle.GroupKind{Group: discoveryv1.GroupName, Kind: "EndpointSlice"}, service.Namespace, selector)
		if err != nil {
			return "", err
		}
		if !slices.ContainsFunc(endpointSlices, hasReadyEndpoint) {
			return fmt.Sprintf("webhook %s cannot answer: Service %s/%s has no ready endpoint", webhook.Name, service.Namespace, service.Name), nil
		}
		switch err := c.probe(ctx, webhook.Rules, service.Namespace); {
		case errors.Is(err, lifecycle.ErrGateDown) && strings.Contains(err.Error(), strconv.Quote(webhook.Name)):
			return err.Error(), nil
		case err != nil && statusCode(err) == 0: // no verdict from the server
			return "", err
		}
	}
	return "", nil
}

func hasReadyEndpoint(slice *unstructured.Unstructured) bool {
	return slices.ContainsFunc(As[discoveryv1.EndpointSlice](slice).Endpoints, func(endpoint discoveryv1.Endpoint) bool {
		return endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready
	})
}

// probe has the API server call a webhook, by a dry run of creating an empty object that its rules
// match. Only the server's own path tests the certificate and the network. Any refusal but a failed
// call says nothing against the webhook.
func (c *Cluster) probe(ctx context.Context, rules []admissionv1.RuleWithOperations, namespace string) error {
	cat, err := c.catalog(ctx, time.Now().Add(-time.Second))
	if err != nil {
		return err
	}
	matches := func(patterns []string, value string) bool {
		return slices.Contains(patterns, value) || slices.Contains(patterns, "*") || slices.Contains(patterns, "*/*")
	}
	for _, rule := range rules {
		if !slices.Contains(rule.Operations, admissionv1.Create) && !slices.Contains(rule.Operations, admissionv1.OperationAll) {
			continue
		}
		for _, k := range cat.kinds {
			if k.surveyable && matches(rule.APIGroups, k.Group) && matches(rule.Resources, k.resource) {
				return c.dryCreate(ctx, k, namespace)
			}
		}
	}
	return nil
}

func (c *Cluster) dryCreate(ctx context.Context, k *kind, namespace string) error {
	if !k.namespaced {
		namespace = ""
	}
	resource := k.at(k.versions[0])
	empty := &unstructured.Unstructured{}
	empty.SetGroupVersionKind(resource.GroupVersion().WithKind(k.Kind))
	empty.SetName("kubelifecycle-probe")
	return c.do(ctx, func(ctx context.Context) error {
		_, err := c.dynamic.Resource(resource).Namespace(namespace).Create(ctx, empty, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
}
