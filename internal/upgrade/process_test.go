package upgrade

import (
	"encoding/json"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/syncbuffer"
)

const patience = 2 * time.Minute

// process is a program that runs beside the test, and is killed if it outlasts it.
type process struct {
	*testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr syncbuffer.Buffer
	ended          chan struct{}
	// err is set before ended is closed.
	err error
}

func start(t *testing.T, program string, args ...string) *process {
	t.Helper()
	p := &process{T: t, cmd: exec.CommandContext(t.Context(), program, args...), ended: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	var err error
	p.stdin, err = p.cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, p.cmd.Start())
	go func() {
		p.err = p.cmd.Wait()
		close(p.ended)
	}()
	t.Cleanup(func() { <-p.ended })
	return p
}

func (p *process) String() string {
	return p.cmd.String() + "\n" + p.stdout.String() + p.stderr.String()
}

// finish closes the input, and requires status 0.
func (p *process) finish() {
	p.Helper()
	_ = p.stdin.Close() // it is closed already if the process has ended
	select {
	case <-p.ended:
		require.NoError(p, p.err, "%s", p)
	case <-time.After(patience):
		p.Fatalf("it does not end: %s", p)
	}
}

func (p *process) terminate() {
	p.Helper()
	require.NoError(p, p.cmd.Process.Signal(syscall.SIGTERM), "%s", p)
	p.finish()
}

// await polls for what the process is to bring about.
func (p *process) await(what string, holds func() bool) {
	p.Helper()
	for deadline := time.After(patience); !holds(); {
		select {
		case <-time.After(50 * time.Millisecond):
		case <-p.ended:
			p.Fatalf("it ended (%v) before %s: %s", p.err, what, p)
		case <-deadline:
			p.Fatalf("waited in vain for %s: %s", what, p)
		}
	}
}

// decodeLines leaves out a last line that is still being written.
func decodeLines[T any](t *testing.T, text string) []T {
	t.Helper()
	var values []T
	for line := range strings.Lines(text[:strings.LastIndex(text, "\n")+1]) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}
