package bench_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var profiles = flag.String("profiles", "", "a directory for a CPU profile of each contender's last trial")

// trialLimit ends a trial whose messages never all arrive.
const trialLimit = 20 * time.Minute

// trial is one contender's turn at some work.
type trial struct {
	Contender string
	Queue     queue
	Work      work
	// Waiting is how many retries should be left.
	Waiting int
	Profile string
	// Database is the URL of a PostgreSQL with the table ledger, for the contenders that insert.
	Database string
	// Fleet is how many consumers the contender idleFleet has.
	Fleet int
}

// report is what a contender says of its trial.
type report struct {
	// Calls counts the handler's calls for each message.
	Calls  []byte
	Strays int
	// OutOfOrder counts the successes that followed a later one of their key, where the work is ordered.
	OutOfOrder int
	// Rate and HealthyRate are outcomes a second, of all messages and of those that never fail.
	Rate, HealthyRate float64
	// Slept is the time in all the handler's calls.
	Slept     time.Duration
	Lateness  []time.Duration
	CPU       time.Duration
	PeakBytes int
	// Goroutines is how many there were when standard input closed.
	Goroutines int
}

func (r report) megabytes() float64 { return float64(r.PeakBytes) / 1e6 }

// meanCall is the measured duration of a call, where all of them sleep.
func (r report) meanCall() time.Duration {
	var calls time.Duration
	for _, n := range r.Calls {
		calls += time.Duration(n)
	}
	return r.Slept / calls
}

// process is a trial that is running.
type process struct {
	cmd    *exec.Cmd
	stdin  io.Closer
	stdout bytes.Buffer
}

func (tr trial) start(b *testing.B) *process {
	if *profiles != "" {
		tr.Profile = filepath.Join(*profiles, strings.NewReplacer("/", "-", " ", "-").Replace(b.Name()+"-"+tr.Contender)+".pprof")
	}
	program := os.Args[0]
	if tr.Contender == otherBuild {
		program, tr.Contender = *against, mulligan
	}
	spec, err := json.Marshal(tr)
	require.NoError(b, err)
	ctx, cancel := context.WithTimeout(b.Context(), trialLimit)
	b.Cleanup(cancel)

	p := &process{cmd: exec.CommandContext(ctx, program)}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = append(os.Environ(), envTrial+"="+string(spec)), &p.stdout, os.Stderr
	p.stdin, err = p.cmd.StdinPipe()
	require.NoError(b, err)
	require.NoError(b, p.cmd.Start())
	return p
}

func (p *process) wait(b *testing.B) (r report) {
	require.NoError(b, p.cmd.Wait())
	require.NoError(b, json.Unmarshal(p.stdout.Bytes(), &r))
	return r
}

func (p *process) stop(b *testing.B) report {
	require.NoError(b, p.stdin.Close())
	return p.wait(b)
}

func (tr trial) run(b *testing.B) report {
	r := tr.start(b).wait(b)
	tr.account(b, r)
	return r
}

// account checks that each message had just the calls that it should, that the
// dead letters are on the broker, and that nothing else is left there.
func (tr trial) account(b *testing.B, reports ...report) {
	for i := range tr.Work.Count {
		var calls byte
		for _, r := range reports {
			calls += r.Calls[i]
		}
		if want := tr.Work.calls(i); calls != want {
			b.Fatalf("%s: message %d had %d calls, not %d", tr.Contender, i, calls, want)
		}
	}
	for _, r := range reports {
		require.Zero(b, r.Strays, "%s: messages from outside the trial", tr.Contender)
		require.Zero(b, r.OutOfOrder, "%s: messages that succeeded out of their key's order", tr.Contender)
	}
	deadLetters := tr.Work.deadLetters()
	if tr.Contender == parallelConsumer {
		deadLetters = 0 // it writes none
	}
	// A quorum queue's count can lag its log.
	var found depths
	for range 100 {
		if found = tr.Queue.depths(b); found == (depths{deadLetters: deadLetters}) {
			require.Equal(b, &tr.Waiting, tr.Queue.stats(b).Waiting, "%s: waiting retries", tr.Contender)
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	b.Fatalf("%s left %+v, and should have left only %d dead letters", tr.Contender, found, deadLetters)
}

// percentile returns the value that the given share of values do not exceed.
func percentile[T cmp.Ordered](values []T, share float64) T {
	return slices.Sorted(slices.Values(values))[int(share*float64(len(values)-1)+0.5)]
}

func median[T cmp.Ordered](values []T) T { return percentile(values, 0.5) }
