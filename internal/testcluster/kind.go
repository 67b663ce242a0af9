package testcluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

// startKind creates a kind cluster with a name and a kubeconfig of its own. $KIND_IMAGE picks its version.
func startKind(ctx context.Context, c *Cluster) error {
	kind, err := exec.LookPath("kind")
	if err != nil {
		if kind, err = programs.GoTool(ctx, "kind", "kind", "sigs.k8s.io/kind"); err != nil {
			return err
		}
	}
	which := []string{"cluster", "--name=kubelifecycle-" + strings.ToLower(rand.Text()[:8]), "--kubeconfig=" + c.Kubeconfig}
	c.stop = func() {
		_ = exec.CommandContext(context.WithoutCancel(ctx), kind, append([]string{"delete"}, which...)...).Run() // nothing more can be done
	}
	args := append(append([]string{"create"}, which...), "--wait=3m")
	if image := os.Getenv("KIND_IMAGE"); image != "" {
		args = append(args, "--image="+image)
	}
	if output, err := exec.CommandContext(ctx, kind, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("kind, which needs Docker or Podman: %w\n%s", err, output)
	}
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	if err != nil {
		return err
	}
	if err := c.connect(config); err != nil {
		return err
	}
	return Eventually(ctx, 2*time.Minute, func() error { return c.settled(ctx) })
}
