package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

const (
	// requestTimeout is just over the API server's own.
	requestTimeout = 65 * time.Second
	// firstContactTimeout keeps an address that drops packets from holding up a plan.
	firstContactTimeout = 15 * time.Second
)

// request sends one idempotent request, again while its failure may be passing.
// client-go has by then honoured any Retry-After.
func request[T any](ctx context.Context, c *Cluster, send func(context.Context) (T, error)) (T, error) {
	for attempt := 0; ; attempt++ {
		result, err := sendOnce(ctx, c, send)
		if err == nil || ctx.Err() != nil {
			return result, err
		}
		if attempt >= c.retriesFor(err) || pause(ctx, attempt) != nil {
			return result, classify(err)
		}
	}
}

// do is request for a call whose result is of no interest.
func (c *Cluster) do(ctx context.Context, send func(context.Context) error) error {
	_, err := request(ctx, c, func(ctx context.Context) (struct{}, error) { return struct{}{}, send(ctx) })
	return err
}

func sendOnce[T any](ctx context.Context, c *Cluster, send func(context.Context) (T, error)) (T, error) {
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
	timeout := firstContactTimeout
	if c.answered.Load() || c.config.ExecProvider != nil { // a plugin may wait for a person to log in
		timeout = requestTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err := send(ctx)
	if err == nil || statusCode(err) != 0 {
		c.answered.Store(true)
	}
	return result, err
}

func (c *Cluster) retriesFor(err error) int {
	switch code := statusCode(err); {
	case isUntyped(err):
		return 0 // a 500, but for bad input
	case isGateDown(err):
		return 0 // whether to wait for a webhook is the caller's decision
	case code == 401:
		return 2 // a credential plugin is asked again only after a rejection
	case code == 429:
		return 8
	case code >= 500:
		return 4
	case !isSilence(err):
		return 0
	case c.answered.Load():
		return 10 // about 20 s: an API server that was there a moment ago may be restarting
	default:
		return 1
	}
}

// pause backs off before another attempt.
func pause(ctx context.Context, attempt int) error {
	timer := time.NewTimer(wait.Jitter(50*time.Millisecond<<min(attempt, 6), 0.3))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func classify(err error) error {
	switch {
	case isGateDown(err):
		return fmt.Errorf("%w: %w", lifecycle.ErrGateDown, err)
	case isSilence(err):
		return fmt.Errorf("the cluster is %w: %w", lifecycle.ErrUnreachable, err)
	default:
		return err
	}
}

func statusCode(err error) int32 {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code
	}
	return 0
}

// isSilence reports whether nobody answered. A bad certificate, a failed credential plugin and a
// dead proxy all say nothing about the cluster, so they do not count.
func isSilence(err error) bool {
	if statusCode(err) != 0 {
		return false
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Op == "dial" || operation.Op == "read" || operation.Op == "write"
	}
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err) || utilnet.IsTimeout(err) ||
		strings.Contains(err.Error(), "stream error")
}

func isGateDown(err error) bool {
	return statusCode(err) >= 500 && strings.Contains(err.Error(), "failed calling webhook")
}

// isAbsent reports whether the server said that this very object does not exist. A 404 for an API
// version that is no longer served, or from a proxy, says nothing about the object.
func isAbsent(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	return status.Status().Details != nil && status.Status().Details.Name != ""
}
