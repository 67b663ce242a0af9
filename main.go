// Command terraform-provider-kubelifecycle is a Terraform provider whose destroy can be trusted.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/provider"
)

// version is stamped in by the release build.
var version = "dev"

func main() {
	debug := flag.Bool("debug", false, "serve for a debugger, and print how to attach Terraform")
	printVersion := flag.Bool("version", false, "print the version")
	if flag.Parse(); *printVersion {
		fmt.Println(version)
		return
	}
	silenceUnreadLogs()
	// A run is over in seconds, and would spend a fifth of them collecting a heap of a few megabytes.
	// This block makes the collector start later. It is never touched, so it takes no memory.
	defer runtime.KeepAlive(make([]byte, 32<<20))
	err := providerserver.Serve(context.Background(), provider.New(version), providerserver.ServeOpts{
		Address: "registry.terraform.io/kubelifecycle/kubelifecycle",
		Debug:   *debug,
	})
	if err != nil {
		log.Fatal(err) //nolint:gocritic // nothing that is deferred needs to run
	}
}

// silenceUnreadLogs turns the plugin SDK's trace off unless a log was asked for. It would write
// hundreds of lines for each resource, which Terraform parses only to drop them.
func silenceUnreadLogs() {
	if !slices.ContainsFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TF_LOG") }) {
		for _, name := range []string{"TF_LOG_SDK", "TF_LOG_SDK_PROTO", "TF_LOG_SDK_FRAMEWORK"} {
			_ = os.Setenv(name, "OFF") // a valid name cannot fail
		}
	}
}
