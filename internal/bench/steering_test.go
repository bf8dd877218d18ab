package bench_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkSteering leaves many retries waiting, and has the command line list them, make the last
// one due, and then all the others. A time runs from the command's start to the last handler call.
func BenchmarkSteering(b *testing.B) {
	const waiting = 100_000
	program := filepath.Join(b.TempDir(), "mulligan")
	out, err := exec.CommandContext(b.Context(), "go", "build", "-o", program, "../../cmd/mulligan").CombinedOutput()
	require.NoError(b, err, "%s", out)

	onEachBroker(b, func(b *testing.B, k kind) {
		for b.Loop() {
			q := newQueue(b, k, time.Hour)
			afterFilling(b, q, work{Count: waiting, Every: 1, Fault: stranded}, waiting)
			began := time.Now()
			b.ReportMetric(float64(q.command(b, program, "waiting", "--json"))/1e6, "list-MB")
			b.ReportMetric(time.Since(began).Seconds(), "list-s")

			retryNow := func(w work, filter ...string) float64 {
				p := trial{Contender: mulligan, Queue: q, Work: w}.start(b)
				time.Sleep(settling)
				began, handled := time.Now(), make(chan time.Time, 1)
				go func() {
					_ = p.cmd.Wait() // its state is checked below
					handled <- time.Now()
				}()
				q.command(b, program, "retry-now", append(filter, "--yes")...)
				took := (<-handled).Sub(began)
				require.True(b, p.cmd.ProcessState.Success())
				return took.Seconds()
			}
			b.ReportMetric(retryNow(work{From: waiting - 1, Count: 1}, "--key", strconv.Itoa(waiting-1)), "one-s")
			b.ReportMetric(retryNow(work{Count: waiting - 1}, "--all"), "all-s")
		}
	})
}

// command runs one of the command line's on q's consumer, and returns its peak memory in bytes.
func (q queue) command(b *testing.B, program, name string, args ...string) (peak int) {
	config := filepath.Join(b.TempDir(), "mulligan.yaml")
	require.NoError(b, os.WriteFile(config, fmt.Appendf(nil, "brokers: {main: {url: %q}}\nconsumers: {%s: {topic: %s}}\n", q.URL, q.Consumer, q.Topic), 0o600))
	cmd := exec.CommandContext(b.Context(), program, append([]string{name, q.Consumer, "--config", config}, args...)...)
	cmd.Stderr = os.Stderr
	require.NoError(b, cmd.Start())
	for ; ; time.Sleep(10 * time.Millisecond) {
		latest, err := peakBytes(strconv.Itoa(cmd.Process.Pid))
		if err != nil { // it has ended
			break
		}
		peak = latest
	}
	require.NoError(b, cmd.Wait())
	return peak
}
