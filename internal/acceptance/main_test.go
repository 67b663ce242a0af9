// Package acceptance tests the provider as users run it: its binary, under the real CLI, against a
// real API server. Each test has a cluster to itself.
package acceptance

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

var (
	pool      testcluster.Pool
	cliConfig string
	// providerDir has the provider's binary.
	providerDir string
)

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() {
		fmt.Println("acceptance tests need a cluster, and do not run with -short")
		return
	}
	code, err := run(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func run(m *testing.M) (int, error) {
	dir, err := os.MkdirTemp("", "kubelifecycle-provider-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	if err := testcluster.BuildProvider(context.Background(), dir); err != nil {
		return 0, err
	}
	providerDir, cliConfig = dir, filepath.Join(dir, "cli.tfrc")
	if err := testcluster.WriteCLIConfig(cliConfig, map[string]string{testcluster.ProviderAddress: dir}); err != nil {
		return 0, err
	}
	// Built beside running tests, these would starve them.
	if flag.Lookup("test.run").Value.String() == "" && testcluster.IsLocal() {
		if _, err := fluxPrograms(); err != nil {
			return 0, err
		}
	}
	if err := os.Setenv("TF_DATA_DIR", filepath.Join(dir, "data")); err != nil { // for the providers that run in this process
		return 0, err
	}
	defer pool.Close()
	return m.Run(), nil
}
