package bench_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const (
	// settling lets a process connect and join its group.
	settling = 5 * time.Second
	idling   = time.Minute
)

// BenchmarkIdle reports the share of a core that a consumer with nothing to do uses.
func BenchmarkIdle(b *testing.B) {
	onEachBroker(b, func(b *testing.B, k kind) {
		for b.Loop() {
			idle(b, newQueue(b, k, retryDelay), func() {})
		}
	})
}

// idle calls settled just before it starts to measure. With -against, the other build idles beside this one.
func idle(b *testing.B, q queue, settled func()) {
	processes := []*process{trial{Contender: mulligan, Queue: q, Work: work{Count: 1}}.start(b)}
	if *against != "" && !strings.HasPrefix(q.URL, "sqs:") {
		processes = append(processes, trial{Contender: otherBuild, Queue: newQueue(b, q.kind(), retryDelay), Work: work{Count: 1}}.start(b))
	}
	time.Sleep(settling)
	settled()
	used := make([]time.Duration, len(processes))
	for i, p := range processes {
		used[i] = p.cpu(b)
	}
	time.Sleep(idling)
	for i, p := range processes {
		used[i] = p.cpu(b) - used[i]
	}
	b.ReportMetric(100*used[0].Seconds()/idling.Seconds(), "%-of-a-core")
	if len(used) > 1 {
		b.ReportMetric(float64(used[0])/float64(used[1]), "of-the-other-build")
	}
	for _, p := range processes {
		p.stop(b)
	}
}

// cpu adds up the time that the process's threads have run.
func (p *process) cpu(b *testing.B) (total time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.cmd.Process.Pid))
	require.NoError(b, err)
	require.NotEmpty(b, threads)
	for _, thread := range threads {
		stat, err := os.ReadFile(thread)
		require.NoError(b, err)
		var ran time.Duration
		_, err = fmt.Sscan(string(stat), &ran)
		require.NoError(b, err)
		total += ran
	}
	return total
}
