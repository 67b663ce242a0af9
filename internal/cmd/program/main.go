// Command program prints the path of a pinned program, which it installs first if need be.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: program NAME")
	}
	path, err := programs.Pinned(context.Background(), os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(path)
}
