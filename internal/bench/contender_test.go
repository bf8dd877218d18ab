package bench_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

// envTrial makes the test binary a contender, and holds its trial as JSON.
const envTrial = "MULLIGAN_BENCH_TRIAL"

// A contender hands a queue's messages to the tally until ctx ends, and then
// acknowledges what it has handled.
type contender func(ctx context.Context, tr trial, t *tally) error

const mulligan, stock, plain, springKafka = "Mulligan", "stock", "plain client", "Spring Kafka"

// otherBuild is Mulligan, in the binary of -against.
const otherBuild = "other build"

var contenders = map[string]contender{
	mulligan:    consumeWithMulligan,
	idleFleet:   consumeAsFleet,
	singleRows:  insertEach,
	batchedRows: insertBatches,
	stock:       func(ctx context.Context, tr trial, t *tally) error { return tr.Queue.kind().stock(ctx, tr, t) },
	plain:       func(ctx context.Context, tr trial, t *tally) error { return tr.Queue.kind().plain(ctx, tr, t) },
}

func TestMain(m *testing.M) {
	awsfront.SetEnv()
	if spec := os.Getenv(envTrial); spec == "" {
		m.Run()
	} else if err := contend(spec); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// contend runs a trial until its work is done or standard input closes, and prints the report.
func contend(spec string) error {
	var tr trial
	if err := json.Unmarshal([]byte(spec), &tr); err != nil {
		return err
	}
	if tr.Profile != "" {
		file, err := os.Create(tr.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	t := newTally(tr.Work)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var goroutines atomic.Int64
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		goroutines.Store(int64(runtime.NumGoroutine()))
		stop()
	}()
	go func() {
		<-t.everyone.done
		stop()
	}()
	if err := contenders[tr.Contender](ctx, tr, t); err != nil {
		return err
	}

	r := report{
		Calls: make([]byte, t.Count), Strays: int(t.strays.Load()), Lateness: t.lateness, Slept: time.Duration(t.slept.Load()),
		Rate: t.everyone.rate(), HealthyRate: t.healthy.rate(), OutOfOrder: int(t.outOfOrder.Load()), Goroutines: int(goroutines.Load()),
	}
	for i := range r.Calls {
		r.Calls[i] = byte(t.counts[i].Load())
	}
	var err error
	if r.CPU, r.PeakBytes, err = usage(); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

// usage takes the peak from /proc, because that of getrusage starts at the parent's.
func usage() (cpu time.Duration, peak int, err error) {
	var used syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &used); err != nil {
		return 0, 0, err
	}
	peak, err = peakBytes("self")
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()), peak, err
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+)`)

func peakBytes(pid string) (int, error) {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	if err != nil {
		return 0, fmt.Errorf("the benchmarks need Linux: %w", err)
	}
	match := peakLine.FindSubmatch(status)
	if match == nil {
		return 0, fmt.Errorf("process %s has ended", pid)
	}
	kibibytes, err := strconv.Atoi(string(match[1]))
	return kibibytes << 10, err
}
