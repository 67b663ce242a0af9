package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster"
	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/testcluster/programs"
)

type bench struct {
	*testcluster.Rig
	lives int
}

// life is what apply, an empty plan and destroy took.
type life struct {
	seconds [3]float64
	// peakMiB is the most memory that a provider's process had.
	peakMiB float64
}

// live takes a workload through its life, with the peer that is named or with this provider.
func (b *bench) live(ctx context.Context, files func(string, int) map[string]string, size int, peer, kubeconfig string) (l life, err error) {
	peers := map[string]string{}
	if peer != "" {
		if peers["hashicorp/"+peer], err = programs.Peer(ctx, peer); err != nil {
			return l, err
		}
	}
	workspace, err := b.Workspace("", peers)
	if err != nil {
		return l, err
	}
	workspace.Env = append(workspace.Env, "KUBE_CONFIG_PATH="+cmp.Or(kubeconfig, b.Kubeconfig))
	// Each life has new names: the namespace controller's delay may still be running for an old one.
	b.lives++
	if err := workspace.WriteFiles(files(fmt.Sprint("life", b.lives), size)); err != nil {
		return l, err
	}
	for i, args := range [][]string{{"apply"}, {"plan", "-detailed-exitcode"}, {"destroy"}} {
		time.Sleep(time.Second) // for the controllers, whose work would otherwise count for the next step
		command := workspace.Command(ctx, args...)
		var printed bytes.Buffer
		command.Stdout, command.Stderr = &printed, &printed
		began := time.Now()
		if err := command.Start(); err != nil {
			return l, err
		}
		peak := watchMemory(command.Process.Pid)
		err := command.Wait()
		if l.seconds[i], l.peakMiB = time.Since(began).Seconds(), max(l.peakMiB, peak()); err != nil {
			return l, fmt.Errorf("terraform %s: %w\n%s", args[0], err, printed.Bytes()[max(0, printed.Len()-4000):])
		}
	}
	return l, nil
}

// median is of each step on its own.
func (b *bench) median(ctx context.Context, w workload, kubeconfig string) (middle life, err error) {
	lives := make([]life, *rounds)
	for i := range lives {
		if lives[i], err = b.live(ctx, w.ours, w.size, "", kubeconfig); err != nil {
			return middle, err
		}
	}
	for step := range middle.seconds {
		slices.SortFunc(lives, func(a, b life) int { return cmp.Compare(a.seconds[step], b.seconds[step]) })
		middle.seconds[step], middle.peakMiB = lives[len(lives)/2].seconds[step], max(middle.peakMiB, lives[0].peakMiB)
	}
	return middle, nil
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// watchMemory follows the children of a process, where there is a /proc. The function returned
// stops that, and gives the highest peak of any of them, in MiB.
func watchMemory(pid int) func() float64 {
	stop, result := make(chan struct{}), make(chan float64)
	go func() {
		for peak := 0.0; ; {
			lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
			for _, list := range lists {
				children, _ := os.ReadFile(list) // any of them may have ended
				for child := range strings.FieldsSeq(string(children)) {
					status, _ := os.ReadFile("/proc/" + child + "/status")
					if match := highWaterMark.FindSubmatch(status); match != nil && bytes.Contains(status, []byte("terraform-prov")) {
						kib, _ := strconv.ParseFloat(string(match[1]), 64)
						peak = max(peak, kib/1024)
					}
				}
			}
			select {
			case <-stop:
				result <- peak
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	}()
	return func() float64 {
		close(stop)
		return <-result
	}
}

func heading(title string) {
	fmt.Printf("\n%-52s %9s %9s %9s %9s\n", title, "apply", "plan", "destroy", "peak")
}

func (l life) print(label string) {
	fmt.Printf("  %-50s %7.2f s %7.2f s %7.2f s %5.0f MiB\n", label, l.seconds[0], l.seconds[1], l.seconds[2], l.peakMiB)
}

func (l life) printRatioTo(other life) {
	fmt.Printf("  %-50s %9.2f %9.2f %9.2f\n", "ratio", l.seconds[0]/other.seconds[0], l.seconds[1]/other.seconds[1], l.seconds[2]/other.seconds[2])
}
