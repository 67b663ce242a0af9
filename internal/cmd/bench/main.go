// Command bench measures the provider beside its peers, on one cluster in one run, and prints ratios.
// Its arguments name the parts to run; the default is all.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"slices"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
)

// part is one table of the result.
type part struct {
	name string
	run  func(*bench, context.Context) error
}

var parts = []part{
	{"peers", (*bench).peers}, {"latency", (*bench).latency}, {"floors", (*bench).floors}, {"single", (*bench).single},
	{"requests", (*bench).requests}, {"scale", (*bench).scale}, {"crowd", (*bench).crowd},
}

var (
	rounds = flag.Int("rounds", 3, "how often to measure this provider beside its peers; the median counts")
	only   = flag.String("only", "", "measure only the workload with this name: tenants or objects")
	alone  = flag.Bool("alone", false, "leave the peers out")
)

func main() {
	flag.Parse()
	for _, name := range flag.Args() {
		if !slices.ContainsFunc(parts, func(p part) bool { return p.name == name }) {
			log.Fatalf("there is no part %q", name)
		}
	}
	testcluster.Main(func(ctx context.Context, rig *testcluster.Rig) error {
		b := &bench{Rig: rig}
		for _, p := range parts {
			if flag.NArg() == 0 || slices.Contains(flag.Args(), p.name) {
				if err := p.run(b, ctx); err != nil {
					return fmt.Errorf("%s: %w", p.name, err)
				}
			}
		}
		return nil
	})
}
