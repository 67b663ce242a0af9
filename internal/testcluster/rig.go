package testcluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

// Rig is a cluster, and a Terraform that uses the provider as built from this checkout.
type Rig struct {
	*Cluster
	terraform, scratch string
}

// Main is the main function of a command that needs a Rig. All is stopped when it ends, also by Ctrl-C.
func Main(run func(context.Context, *Rig) error) {
	if err := withRig(run); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withRig(run func(context.Context, *Rig) error) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var rig Rig
	if rig.scratch, err = os.MkdirTemp("", "kubelifecycle-"); err != nil {
		return err
	}
	defer os.RemoveAll(rig.scratch)
	fmt.Println("Building the provider and starting a throwaway cluster. The first run installs what it lacks.")
	rig.terraform, err = programs.Find(ctx, "terraform")
	if err = errors.Join(err, BuildProvider(ctx, rig.scratch)); err != nil {
		return err
	}
	if rig.Cluster, err = Start(ctx); err != nil {
		return err
	}
	defer rig.Stop()
	return run(ctx, &rig)
}

// Workspace returns a new workspace whose providers, this one and the peers given, reach the cluster.
func (r *Rig) Workspace(configuration string, peers map[string]string) (*Workspace, error) {
	dir, err := os.MkdirTemp(r.scratch, "workspace-")
	if err != nil {
		return nil, err
	}
	w := &Workspace{CLI: r.terraform, CLIConfig: filepath.Join(dir, "cli.tfrc"), Dir: dir, Env: []string{"KUBE_CONFIG_PATH=" + r.Kubeconfig}}
	providers := map[string]string{ProviderAddress: r.scratch}
	maps.Copy(providers, peers)
	return w, errors.Join(WriteCLIConfig(w.CLIConfig, providers), w.Write(configuration))
}
