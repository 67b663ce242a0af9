// Command terraform-provider-kubelifecycle is a Terraform provider whose destroy can be trusted.
package main

import (
	"context"
	"flag"
	"log"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/provider"
)

// version is stamped in by the release build.
var version = "dev"

func main() {
	debug := flag.Bool("debug", false, "serve for a debugger, and print how to attach Terraform")
	flag.Parse()
	err := providerserver.Serve(context.Background(), provider.New(version), providerserver.ServeOpts{
		Address: "registry.terraform.io/kubelifecycle/kubelifecycle",
		Debug:   *debug,
	})
	if err != nil {
		log.Fatal(err)
	}
}
