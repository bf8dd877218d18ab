package faulttest

import (
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
	"github.com/mulligan/mulligan/internal/testbrokers/tcpproxy"
)

// A fault breaks something and repairs it. It does not wait for the workers to
// recover, so the next one often finds them still at it.
type fault struct {
	name string
	// weight is how often it is drawn, beside the others.
	weight int
	inject func(*run)
}

const fewestWorkers, mostWorkers = 2, 4

var (
	killWorker = fault{"kill -9 to a worker", 6, func(r *run) {
		w := r.anyWorker()
		r.logf("SIGKILL to %s", w.name)
		w.kill()
		r.startWorker()
	}}
	terminateWorker = fault{"SIGTERM to a worker", 3, func(r *run) {
		r.anyWorker().terminate()
		r.startWorker()
	}}
)

var commonFaults = []fault{
	killWorker,
	terminateWorker,
	{"a worker joins", 2, func(r *run) {
		if len(r.workers) == mostWorkers {
			r.anyWorker().terminate()
		}
		r.startWorker()
	}},
	{"a worker leaves", 2, func(r *run) {
		if len(r.workers) == fewestWorkers {
			r.startWorker()
		}
		r.anyWorker().terminate()
	}},
	{"connections are cut and refused", 3, func(r *run) {
		proxies := r.someProxies()
		for _, proxy := range proxies {
			proxy.Refuse(true)
			proxy.Cut()
		}
		r.sleepBetween(0, 2*time.Second)
		for _, proxy := range proxies {
			proxy.Refuse(false)
		}
	}},
	// Calls take effect or not, and nobody learns which.
	{"connections stall and are cut", 3, func(r *run) {
		proxies := r.someProxies()
		for _, proxy := range proxies {
			proxy.Stall(true)
		}
		r.sleepBetween(200*time.Millisecond, 1500*time.Millisecond)
		for _, proxy := range proxies {
			proxy.Cut()
			proxy.Stall(false)
		}
	}},
	// What it sent arrives after its messages have gone to another worker.
	{"a worker stalls beyond its lease", 2, func(r *run) {
		w := r.anyWorker()
		r.logf("stalling %s", w.name)
		w.proxy.Stall(true)
		r.sleepBetween(lease+time.Second, lease+3*time.Second)
		w.proxy.Stall(false)
	}},
}

func restart(s *server.Server) fault {
	return fault{"the broker is killed and restarted", 1, func(r *run) { require.NoError(r, s.Restart(r.ctx)) }}
}

func memoryAlarm(s *server.Server) fault {
	return fault{"memory alarm", 1, func(r *run) {
		setWatermark := func(fraction string) {
			_, err := s.RabbitMQCtl(r.ctx, "set_vm_memory_high_watermark", fraction)
			require.NoError(r, err)
		}
		setWatermark("0")
		r.sleepBetween(2*time.Second, 4*time.Second)
		setWatermark("0.6")
	}}
}

func awsFaults(front *awsfront.Front) []fault {
	// failSome has calls go wrong with probability p, for a while and at least once.
	failSome := func(p float64, choose func(call awsfront.Call, unlucky func() bool) awsfront.Fault) func(*run) {
		return func(r *run) {
			var mu sync.Mutex
			random, failedOne := rand.New(rand.NewPCG(r.random.Uint64(), 0)), false
			front.SetHook(func(_ context.Context, call awsfront.Call) awsfront.Fault {
				mu.Lock()
				defer mu.Unlock()
				return choose(call, func() bool {
					unlucky := random.Float64() < p
					failedOne = failedOne || unlucky
					return unlucky
				})
			})
			defer front.SetHook(nil)
			r.sleepBetween(time.Second, 3*time.Second)
			r.await("a call to go wrong", func() bool {
				mu.Lock()
				defer mu.Unlock()
				return failedOne
			})
		}
	}
	return []fault{
		{"throttling", 3, failSome(0.55, func(_ awsfront.Call, unlucky func() bool) (f awsfront.Fault) {
			if unlucky() {
				f.Err = awsfront.Throttled
			}
			return f
		})},
		{"batches fail in part", 3, failSome(0.33, func(call awsfront.Call, unlucky func() bool) awsfront.Fault {
			f := awsfront.Fault{Entries: map[string]*awsfront.Error{}}
			for _, e := range call.Entries {
				if strings.HasSuffix(call.Action, "Batch") && unlucky() {
					f.Entries[e.ID] = awsfront.InternalError
				}
			}
			return f
		})},
		{"replies are lost", 2, failSome(0.33, func(_ awsfront.Call, unlucky func() bool) awsfront.Fault {
			return awsfront.Fault{LoseReply: unlucky()}
		})},
	}
}

// plan returns every kind of fault once, and more until there are n, shuffled.
func (r *run) plan(kinds []fault, n int) []fault {
	faults := slices.Clone(kinds)
	var weighted []fault
	for _, f := range faults {
		weighted = append(weighted, slices.Repeat([]fault{f}, f.weight)...)
	}
	for len(faults) < n {
		faults = append(faults, weighted[r.random.IntN(len(weighted))])
	}
	r.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

func (r *run) anyWorker() *worker { return r.workers[r.random.IntN(len(r.workers))] }

// someProxies returns the publishers' proxy, and one worker's or every worker's.
func (r *run) someProxies() []*tcpproxy.Proxy {
	proxies, workers := []*tcpproxy.Proxy{r.publisherProxy}, r.workers
	if r.random.IntN(2) == 0 {
		workers = []*worker{r.anyWorker()}
	}
	for _, w := range workers {
		r.logf("breaking the proxy of %s", w.name)
		proxies = append(proxies, w.proxy)
	}
	return proxies
}

// sleepBetween sleeps for a random time, which the seed fixes.
func (r *run) sleepBetween(least, most time.Duration) {
	time.Sleep(least + time.Duration(r.random.Int64N(int64(most-least))))
}
