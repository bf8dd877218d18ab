//go:build unix

package manual_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/syncbuffer"
	"github.com/mulligan/mulligan/internal/testbrokers"
)

// outputTimeout leaves time for `go run` to compile with a cold cache.
const outputTimeout = 5 * time.Minute

// terminal runs shell blocks as a reader would, in a home directory of its own.
type terminal struct {
	home string
	env  []string
}

func newTerminal(t *testing.T) terminal {
	t.Helper()
	term := terminal{home: t.TempDir()}
	term.env = append(os.Environ(), "HOME="+term.home, "MULLIGAN_CONFIG=", "GOWORK=off", "GOPROXY=off", "GOSUMDB=off")

	// Go keeps its real settings and caches, so that it needs no network and writes nothing to the new home.
	out, err := exec.CommandContext(t.Context(), "go", "env", "-json", "GOENV", "GOPATH", "GOCACHE", "GOMODCACHE").Output()
	require.NoError(t, err)
	env := testbrokers.AWSEnv()
	require.NoError(t, json.Unmarshal(out, &env))
	env["XDG_CONFIG_HOME"], err = os.UserConfigDir()
	require.NoError(t, err)
	for name, value := range env {
		term.env = append(term.env, name+"="+value)
	}
	return term
}

// module is the directory in which Getting started has its reader work.
func (term terminal) module() string { return filepath.Join(term.home, "cafe") }

func (term terminal) save(t *testing.T, name, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(term.module(), name), []byte(text), 0o600))
}

// command gives script a process group, so that a signal reaches what `go run` starts, as Ctrl-C does.
func (term terminal) command(t *testing.T, dir, script string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, term.env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// run returns all that script prints.
func (term terminal) run(t *testing.T, dir, script string) string {
	t.Helper()
	out, err := term.command(t, dir, script).CombinedOutput()
	require.NoError(t, err, "%s%s", script, out)
	return string(out)
}

// service is a script that runs until it is interrupted.
type service struct {
	pid    int
	output syncbuffer.Buffer
	// expected is all that the script should have printed so far.
	expected string
	ended    chan struct{}
}

func (term terminal) start(t *testing.T, script string) *service {
	t.Helper()
	s := &service{ended: make(chan struct{})}
	cmd := term.command(t, term.module(), script)
	cmd.Stdout, cmd.Stderr = &s.output, &s.output
	require.NoError(t, cmd.Start())
	s.pid = cmd.Process.Pid
	go func() {
		defer close(s.ended)
		_ = cmd.Wait() // the shell dies of the interrupt, so the output is judged and not the status
	}()
	t.Cleanup(func() { <-s.ended })
	return s
}

// awaitOutput waits for as many more lines as there are in lines, and requires them to be those.
func (s *service) awaitOutput(t *testing.T, lines string) {
	t.Helper()
	s.expected += lines
	timeout := time.After(outputTimeout)
	for strings.Count(s.output.String(), "\n") < strings.Count(s.expected, "\n") {
		select {
		case <-s.ended:
			t.Fatalf("the service ended after:\n%s", s.output.String())
		case <-timeout:
			t.Fatalf("the service printed only:\n%s", s.output.String())
		case <-time.After(20 * time.Millisecond):
		}
	}
	s.requireExpectedOutput(t)
}

// interrupt presses Ctrl-C, and requires the service to stop with nothing more to say.
func (s *service) interrupt(t *testing.T) {
	t.Helper()
	require.NoError(t, syscall.Kill(-s.pid, syscall.SIGINT))
	select {
	case <-s.ended:
	case <-time.After(time.Minute):
		t.Fatalf("the service did not stop:\n%s", s.output.String())
	}
	s.requireExpectedOutput(t)
}

func (s *service) requireExpectedOutput(t *testing.T) {
	t.Helper()
	require.ElementsMatch(t, steadyLines(s.expected), steadyLines(s.output.String()))
}
