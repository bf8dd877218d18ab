package faulttest

import (
	"context"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/testbrokers/tcpproxy"
)

var seed = flag.Uint64("seed", 1, "chooses the messages and the faults")

// waitLimit is how long nothing may happen before that counts as a hang.
const waitLimit = 90 * time.Second

// A run is one topic with its publishers, its workers and its ledger.
type run struct {
	*testing.T
	// ctx ends at an interrupt, so that the private brokers are still stopped.
	ctx     context.Context
	site    site
	load    load
	service service
	random  *rand.Rand

	ledger   *ledger
	entries  entryFile
	faultLog *log.Logger

	publisher      message.Publisher
	publisherProxy *tcpproxy.Proxy
	producers      []*producer
	// stopPublishing is set by startPublishing.
	stopPublishing func()

	// operator is nil until [run.steer] needs it.
	operator *brokers.Client

	workers []*worker
	started int
}

func newRun(t *testing.T, s site, ld load) *run {
	dir, err := os.MkdirTemp("", "mulligan-faults-")
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("seed %d; the ledger and the logs are in %s", *seed, dir)
			return
		}
		require.NoError(t, os.RemoveAll(dir))
	})
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt)
	t.Cleanup(stop)
	r := &run{
		T: t, ctx: ctx, site: s, load: ld, ledger: newLedger(), random: rand.New(rand.NewPCG(*seed, producers)),
		service: service{Dir: dir, Topic: fmt.Sprintf("faults-%x", rand.Uint64())},
	}
	if s.cluster == nil {
		r.service.Consumer.Lease = lease
	}
	if s.createTopic != nil {
		s.createTopic(r.service.Topic)
	}
	r.service.Orderings = s.orderings()
	for _, c := range s.consumers {
		if s.createQueue != nil {
			s.createQueue(r.queue(c))
		}
	}
	for i := range producers {
		r.producers = append(r.producers, &producer{number: i, random: rand.New(rand.NewPCG(*seed, uint64(i)))})
	}
	r.faultLog = log.New(r.createLog("faults"), "", log.Lmicroseconds)
	r.entries, err = openEntryFile(dir, "test")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.entries.Close()) })
	r.openPublisher("publisher")
	return r
}

// openPublisher gives the producers a new client. They must be at rest.
func (r *run) openPublisher(name string) *brokers.Client {
	var publishing service
	publishing, r.publisherProxy = r.connect(name)
	client, err := publishing.open(r.ctx, r.createLog(name))
	require.NoError(r, err)
	r.Cleanup(func() { require.NoError(r, client.Close()) })
	require.NoError(r, client.Prepare(r.ctx))
	r.publisher, err = client.Publisher("main")
	require.NoError(r, err)
	return client
}

// connect gives the service a new proxy to the broker. A cluster is reached without one.
func (r *run) connect(name string) (service, *tcpproxy.Proxy) {
	if r.site.cluster != nil {
		s := r.service
		s.Name, s.URL = name, r.site.url
		return s, nil
	}
	proxy, s := tcpproxy.New(r, r.site.addr), r.service
	s.Name, s.Proxy, s.URL = name, proxy.Addr(), strings.Replace(r.site.url, r.site.addr, proxy.Addr(), 1)
	return s, proxy
}

func (r *run) createLog(name string) *os.File {
	f, err := os.Create(filepath.Join(r.service.Dir, name+".log"))
	require.NoError(r, err)
	r.Cleanup(func() { _ = f.Close() })
	return f
}

func (r *run) logf(format string, args ...any) { r.faultLog.Printf(format, args...) }

// readLedger reads the ledger, and fails if a worker has died of its own accord.
func (r *run) readLedger() {
	require.NoError(r, r.ctx.Err())
	require.NoError(r, r.ledger.readFiles(r.service.Dir))
	for _, w := range r.workers {
		select {
		case <-w.gone:
			r.Fatalf("%s ended by itself: %s", w.name, w.cmd.ProcessState)
		default:
		}
	}
}

func (r *run) await(what string, done func() bool) {
	r.awaitWithin(waitLimit, what, done)
}

func (r *run) awaitWithin(limit time.Duration, what string, done func() bool) {
	deadline := time.Now().Add(limit)
	for r.readLedger(); !done(); r.readLedger() {
		if time.Now().After(deadline) {
			for _, w := range r.workers {
				w.dump()
			}
			r.Fatalf("waited %s for %s", limit, what)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// drain waits until nothing is owed, or until what is owed has not shrunk for quiet.
func (r *run) drain(quiet time.Duration) {
	r.logf("draining")
	for least, since := -1, time.Now(); least != 0 && time.Since(since) < quiet; time.Sleep(500 * time.Millisecond) {
		r.collectLetters()
		owed := 0
		for _, c := range r.site.consumers {
			owed += len(r.ledger.owed(c.consumer))
		}
		if owed != least {
			least, since = owed, time.Now()
		}
	}
}

func (r *run) collectLetters() {
	for _, c := range r.site.consumers {
		for _, payload := range r.site.newLetters(r.queue(c) + "-dlq") {
			r.entries.note(entry{event: deadLettered, id: mustParseTask(payload).ID, consumer: c.consumer})
		}
	}
	r.readLedger()
}

func (r *run) terminateAll() {
	for _, w := range slices.Clone(r.workers) {
		w.terminate()
	}
}

// finish stops the workers, and returns a verdict for each consumer.
func (r *run) finish() (verdicts []verdict) {
	r.terminateAll()
	r.collectLetters()
	for _, c := range r.site.consumers {
		verdicts = append(verdicts, r.ledger.audit(c))
	}
	return verdicts
}

// assertNoneBroken fails the test for each broken promise, with a few of the messages' histories.
func (r *run) assertNoneBroken(c promise, v verdict) {
	for broken, ids := range map[string][]int{"lost": v.lost, "wrongly dead-lettered": v.wronglyDead, "early": v.early, "out of order": v.outOfOrder} {
		for _, id := range ids[:min(len(ids), 3)] {
			r.Errorf("consumer %s: one of %d %s: %v\n%q", c.consumer, len(ids), broken, r.ledger.offers[id], r.ledger.histories[subject{c.consumer, id}])
		}
	}
}
