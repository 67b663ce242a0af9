package testcluster

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

const lagVariable = "KUBELIFECYCLE_TEST_LAG"

// controllersKubeconfig returns the path of the controllers' access. With a lag set, they hear of
// each change that much later, so a test that races them fails on every machine, not only on a busy one.
func (l *local) controllersKubeconfig() (string, error) {
	setting := os.Getenv(lagVariable)
	if setting == "" {
		return l.Kubeconfig, nil
	}
	lag, err := time.ParseDuration(setting)
	if err != nil {
		return "", fmt.Errorf("%s: %w", lagVariable, err)
	}
	proxy, err := l.NewProxy()
	if err != nil {
		return "", err
	}
	l.stop = func() { l.stopAll(); proxy.Close() }
	proxy.Intercept(delayWatches(lag))
	path := filepath.Join(l.dir, "lagging-kubeconfig")
	return path, WriteKubeconfig(path, proxy.Config)
}

// delayWatches passes each event on after the lag. The delays of successive events do not add up.
func delayWatches(lag time.Duration) Interceptor {
	return func(request Request, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if !request.Watches() {
			forward(w)
			return
		}
		late := lateWriter{w, lag, make(chan lateChunk, 1024)}
		delivered := make(chan struct{})
		go func() { defer close(delivered); late.deliver() }()
		defer func() { close(late.queue); <-delivered }() // forward panics when a client hangs up
		forward(late)
	}
}

// lateWriter writes its header at once, and its body late.
type lateWriter struct {
	http.ResponseWriter
	lag   time.Duration
	queue chan lateChunk
}

type lateChunk struct {
	due  time.Time
	data []byte
}

func (w lateWriter) WriteHeader(status int) {
	w.ResponseWriter.WriteHeader(status)
	_ = http.NewResponseController(w.ResponseWriter).Flush() // the client may have gone
}

func (w lateWriter) Write(data []byte) (int, error) {
	w.queue <- lateChunk{time.Now().Add(w.lag), bytes.Clone(data)}
	return len(data), nil
}

func (w lateWriter) deliver() {
	for chunk := range w.queue {
		time.Sleep(time.Until(chunk.due))
		if _, err := w.ResponseWriter.Write(chunk.data); err == nil {
			_ = http.NewResponseController(w.ResponseWriter).Flush() // the client may have gone
		}
	}
}
