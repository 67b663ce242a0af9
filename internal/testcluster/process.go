package testcluster

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"
)

// Process is a server that a test has started.
type Process struct {
	command *exec.Cmd
	log     string
	exited  chan struct{}
}

// StartProcess runs a program, with its output in a log in dir. It has only the environment given,
// so that it can find no credentials of the user's.
func StartProcess(dir, path string, env []string, args ...string) (*Process, error) {
	p := &Process{log: filepath.Join(dir, filepath.Base(path)+".log"), exited: make(chan struct{})}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p.command = exec.Command(path, args...) //nolint:noctx // it outlives the call, until Stop
	p.command.Dir, p.command.Stdout, p.command.Stderr = dir, log, log
	p.command.Env = append([]string{"HOME=" + dir, "TMPDIR=" + dir, "PATH=" + os.Getenv("PATH")}, env...)
	p.command.SysProcAttr = ownGroup()
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.command.Wait() // Err reports any exit
		close(p.exited)
	}()
	return p, nil
}

// Stop kills the process and waits for it. Its data is throwaway, so it needs no orderly end.
func (p *Process) Stop() {
	_ = p.command.Process.Kill() // it may have exited
	<-p.exited
}

// Err returns the end of the log if the process has exited.
func (p *Process) Err() error {
	select {
	case <-p.exited:
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s exited:\n%s", p.command.Path, log[max(0, len(log)-2000):])
	default:
		return nil
	}
}

// The ports that tests listen on lie below those that the system picks by itself, or any connection
// or listener could take one between its choice and its use. Each process starts somewhere else.
const firstPort, portCount = 10000, 20000

var portsTaken atomic.Int64

// FreePorts returns ports on loopback that are free, and that no earlier call has returned.
func FreePorts(ctx context.Context, n int) ([]string, error) {
	var ports []string
	for tries := 0; len(ports) < n; tries++ {
		port := strconv.FormatInt(firstPort+(int64(os.Getpid())*997+portsTaken.Add(1))%portCount, 10)
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:"+port)
		if err == nil {
			ports, err = append(ports, port), listener.Close()
		}
		if err != nil && tries > 100 {
			return nil, err
		}
	}
	return ports, nil
}

// Eventually calls check until it returns nil, and returns its last error if time runs out.
func Eventually(ctx context.Context, timeout time.Duration, check func() error) error {
	deadline := time.Now().Add(timeout)
	for pause := 20 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		if err := check(); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}
