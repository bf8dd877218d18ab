package faulttest

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/tcpproxy"
)

// A worker is a process that runs the service, through a proxy of its own.
type worker struct {
	run   *run
	name  string
	proxy *tcpproxy.Proxy
	cmd   *exec.Cmd
	// subscribed is closed too if the worker ends first.
	subscribed, gone chan struct{}
}

// startWorker returns once the worker has subscribed.
func (r *run) startWorker() *worker {
	w := r.launchWorker()
	w.await("start", w.subscribed)
	return w
}

// launchWorker returns as soon as the process exists.
func (r *run) launchWorker() *worker {
	r.started++
	w := &worker{run: r, name: fmt.Sprintf("worker-%d", r.started), subscribed: make(chan struct{}), gone: make(chan struct{})}
	var s service
	s, w.proxy = r.connect(w.name)
	spec, err := json.Marshal(s)
	require.NoError(r, err)
	binary, err := os.Executable()
	require.NoError(r, err)

	w.cmd = exec.Command(binary)
	// The race detector would otherwise sleep for a second at each exit.
	w.cmd.Env = append(os.Environ(), serviceVariable+"="+string(spec), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	w.cmd.Stderr = r.createLog(w.name)
	_, err = w.cmd.StdinPipe()
	require.NoError(r, err)
	stdout, err := w.cmd.StdoutPipe()
	require.NoError(r, err)
	require.NoError(r, w.cmd.Start())
	go func() {
		defer close(w.gone)
		_, _ = io.Copy(io.Discard, stdout)
		close(w.subscribed)
		_ = w.cmd.Wait() // the state is read by whoever ended it
	}()
	r.workers = append(r.workers, w)
	r.Cleanup(w.kill)
	return w
}

func (w *worker) kill() {
	_ = w.cmd.Process.Kill() // it may have ended already
	<-w.gone
	w.forget()
}

// terminate sends SIGTERM, and demands a clean exit.
func (w *worker) terminate() {
	w.run.logf("SIGTERM to %s", w.name)
	require.NoError(w.run, w.cmd.Process.Signal(syscall.SIGTERM), w.name)
	w.await("stop", w.gone)
	w.forget()
	if !w.cmd.ProcessState.Success() {
		w.run.Errorf("%s did not stop cleanly: %s", w.name, w.cmd.ProcessState)
	}
}

// ledger has only this worker's entries.
func (w *worker) ledger() *ledger {
	own := newLedger()
	require.NoError(w.run, own.readFile(filepath.Join(w.run.service.Dir, w.name+entryFileSuffix)))
	return own
}

func (w *worker) log() string {
	text, err := os.ReadFile(filepath.Join(w.run.service.Dir, w.name+".log"))
	require.NoError(w.run, err)
	return string(text)
}

func (w *worker) forget() {
	w.run.workers = slices.DeleteFunc(w.run.workers, func(other *worker) bool { return other == w })
}

func (w *worker) await(what string, done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(waitLimit):
		w.dump()
		w.run.Fatalf("%s did not %s within %s", w.name, what, waitLimit)
	}
}

// dump ends the worker, and leaves the stacks of its goroutines in its log.
func (w *worker) dump() {
	_ = w.cmd.Process.Signal(syscall.SIGQUIT)
	<-w.gone
}
