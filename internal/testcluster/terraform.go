package testcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

// ProviderAddress is how configurations name the provider.
const ProviderAddress = "kubelifecycle/kubelifecycle"

// BuildProvider builds the provider into a folder.
func BuildProvider(ctx context.Context, dir string) error {
	return programs.GoBuild(ctx, programs.Root(), filepath.Join(dir, "terraform-provider-kubelifecycle"), ".")
}

// WriteCLIConfig writes a CLI configuration that takes providers, by address, from folders, and
// none from anywhere else.
func WriteCLIConfig(path string, providers map[string]string) error {
	var overrides strings.Builder
	for address, dir := range providers {
		fmt.Fprintf(&overrides, "    %q = %q\n", address, dir)
	}
	return os.WriteFile(path, fmt.Appendf(nil, "disable_checkpoint = true\nprovider_installation {\n  dev_overrides {\n%s  }\n}\n", &overrides), 0o600)
}

// Workspace is a folder in which the real Terraform or OpenTofu CLI runs.
type Workspace struct {
	CLI       string
	CLIConfig string
	Dir       string
	// Env is all of the environment but for PATH, so that no variable of the user's can name a cluster.
	Env []string
}

// Write replaces the configuration.
func (w *Workspace) Write(configuration string) error {
	return os.WriteFile(filepath.Join(w.Dir, "main.tf"), []byte(configuration), 0o600)
}

// WriteFiles writes texts, by path.
func (w *Workspace) WriteFiles(texts map[string]string) error {
	for name, text := range texts {
		path := filepath.Join(w.Dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			return err
		}
	}
	return nil
}

// Command prepares a run that asks no questions.
func (w *Workspace) Command(ctx context.Context, args ...string) *exec.Cmd {
	if args[0] == "apply" || args[0] == "destroy" {
		args = slices.Insert(slices.Clone(args), 1, "-auto-approve")
	}
	command := exec.CommandContext(ctx, w.CLI, args...)
	command.Dir, command.SysProcAttr = w.Dir, ownGroup()
	command.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + w.Dir, "TF_CLI_CONFIG_FILE=" + w.CLIConfig,
		"CHECKPOINT_DISABLE=1", "TF_IN_AUTOMATION=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color",
	}, w.Env...)
	return command
}

// Run runs the CLI and returns all that it printed.
func (w *Workspace) Run(ctx context.Context, args ...string) (string, error) {
	output, err := w.Command(ctx, args...).CombinedOutput()
	return string(withoutOverrideWarning(output)), err
}

// withoutOverrideWarning drops what the CLI says of dev_overrides at the start of every run.
func withoutOverrideWarning(output []byte) []byte {
	before, rest, found := bytes.Cut(output, []byte("\nWarning: Provider development overrides"))
	if _, after, ended := bytes.Cut(rest, []byte("releases.\n")); found && ended {
		return append(before, after...)
	}
	return output
}
