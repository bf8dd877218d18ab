// Package subscription carries deliveries from a driver's stream to Watermill's
// router, and settles each by the result. It knows no broker and no config file.
//
// The files follow the way of a message:
//
//	receive → schedule → work → admit → attempt → dispatch
//	                       └──→ retry or deadletter → write, if it has failed
package subscription

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/control"
	"github.com/mulligan/mulligan/brokers/internal/failing"
	"github.com/mulligan/mulligan/brokers/internal/outage"
	"github.com/mulligan/mulligan/brokers/internal/quarantine"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/internal/wait"
	"github.com/mulligan/mulligan/retry"
)

// flushTimeout bounds the closing of a stream, after the shutdown grace.
const flushTimeout = 4 * time.Second

// Config is what a subscription needs of its client.
type Config struct {
	Route driver.Route
	// Rules, Outlet and Orders are the consumer's, on whichever broker.
	Orders *control.Watcher
	Rules  *attempt.Rules
	Outlet *Outlet
	// Broker takes the receipts and the crash log. Scheme is that of its URL.
	Broker driver.Operator
	Scheme string
	// DrainFrom is the broker's name, if the consumer only drains it.
	DrainFrom string
	Process   *quarantine.Process
	Logger    *slog.Logger
	// Build is the service's version, for failure records.
	Build string
	// Observer may be nil.
	Observer              attempt.Observer
	OnRetry, OnDeadLetter []Hook
	ShutdownGrace         time.Duration

	// ReturnTo gives a failure record the place to which a redrive sends its message.
	ReturnTo func() string
	// LogBlocked logs an operation that the broker does not answer, with the cause if that can be learnt.
	LogBlocked func(log *slog.Logger, doing string)
	// SendLate is the broker's Send for a time when the subscription may have ended.
	SendLate func(ctx context.Context, to driver.Address, parcels []driver.Parcel) []error
}

// Subscription is a consumer at work in this process.
type Subscription struct {
	cfg   Config
	rules *attempt.Rules
	log   *slog.Logger
	flow  driver.Flow

	// baseCtx is the parent of every message's context, and never ends. Each worker
	// cancels its own message's, so that the workers do not contend for one parent.
	baseCtx context.Context
	// running ends when the subscription begins to stop.
	running context.Context
	stop    context.CancelFunc
	// graceCtx ends when the shutdown grace does. Writes run under it, since a
	// message's own context is often cancelled by then.
	graceCtx context.Context
	endGrace context.CancelFunc

	schedule *schedule
	prefetch prefetchBounds
	workers  sync.WaitGroup
	// freeSlots has the places in which the watch for stalls looks for calls, and that no worker has.
	freeSlots  chan *atomic.Pointer[call]
	quarantine *quarantine.Quarantine
	// outage is nil unless the consumer pauses for outages.
	outage  *outage.Detector
	failing failing.Ops
	chain   middlewareChain
	stalls  stalls
	// otherConsumer and noPublishTime each log one warning.
	otherConsumer, noPublishTime sync.Once
	// deferredHere counts the deferred messages that wait in the process.
	deferredHere atomic.Int64
	// batchWait is how long the handler gathers a batch, in nanoseconds.
	batchWait atomic.Int64
	// lastBusy is when the watch for stalls last saw work, in Unix nanoseconds.
	lastBusy atomic.Int64
	// observation is nil unless there is an observer.
	observation attempt.Observation
	// background has the goroutines that see to a job while it has no worker.
	background sync.WaitGroup
	// followUps are those of them that announce the retries and dead letters which are stored.
	followUps taskPool
	// writing counts the writes in their first try or their follow-up.
	writing      atomic.Int64
	replacements replacements

	ended chan struct{}
	err   error
}

// New returns a subscription that stops when ctx ends. [Subscription.End] must
// follow, whether or not it has run.
func New(ctx context.Context, cfg Config) *Subscription {
	route := cfg.Route
	s := &Subscription{
		cfg:     cfg,
		rules:   cfg.Rules,
		log:     cfg.Logger.With("consumer", route.Consumer, "topic", route.Topic),
		baseCtx: retry.WithAttempt(context.WithoutCancel(ctx), 1),
		ended:   make(chan struct{}),
	}
	if cfg.DrainFrom != "" {
		s.log = s.log.With("drain_from", cfg.DrainFrom)
	}
	s.running, s.stop = context.WithCancel(ctx)
	s.graceCtx, s.endGrace = context.WithCancel(s.baseCtx)
	s.followUps.goroutines = &s.background
	s.replacements.byID = map[string]replacement{}
	s.quarantine = quarantine.New(quarantine.Config{
		Process: cfg.Process, Broker: cfg.Broker, Route: route,
		Running: s.running, Grace: s.graceCtx, Background: &s.background, Log: s.log,
		RepeatUntilDone: func(doing string, abort <-chan struct{}, op func() error) bool {
			return s.repeatUntilDone(doing, abort, op)
		},
	})
	if route.MaxPause > 0 {
		s.outage = outage.New(outage.Config{
			MaxPause: route.MaxPause, Concurrency: route.Concurrency, Running: s.running, Background: &s.background, Log: s.log,
		})
	}
	return s
}

// Context ends when the subscription begins to stop.
func (s *Subscription) Context() context.Context { return s.running }

// Ended is closed by [Subscription.End].
func (s *Subscription) Ended() <-chan struct{} { return s.ended }

// Run returns when the subscription has stopped, every delivery is settled and stream is closed.
func (s *Subscription) Run(stream driver.Stream) error {
	s.observe(stream)
	if s.observation != nil {
		defer s.observation.Close()
	}
	s.flow = stream.Flow()
	s.schedule = newSchedule(s.cfg.Route, s.flow, s.addWorker)
	s.prefetch.stream, _ = stream.(driver.Prefetcher)
	s.prefetch.most = s.cfg.Route.MostPrefetched
	calls := make([]atomic.Pointer[call], s.cfg.Route.Concurrency)
	s.freeSlots = make(chan *atomic.Pointer[call], len(calls))
	for i := range calls {
		s.freeSlots <- &calls[i]
	}
	var receivers sync.WaitGroup
	for range s.flow.Receivers {
		receivers.Go(func() { s.receive(stream) })
	}
	receivers.Go(func() { s.watchForStalls(stream, calls) })
	receivers.Go(func() { s.followOrders(stream) })

	<-s.running.Done()
	grace := time.AfterFunc(s.cfg.ShutdownGrace, s.endGrace)
	defer grace.Stop()
	receivers.Wait()
	s.schedule.drain()
	s.workers.Wait()
	s.background.Wait()

	ctx, cancel := context.WithTimeout(s.baseCtx, flushTimeout)
	defer cancel()
	if err := stream.Close(ctx); err != nil {
		s.log.Error("cannot stop cleanly; some handled messages may be delivered again", "error", err)
		return fmt.Errorf("stop consumer %s: %w", s.cfg.Route.Consumer, err)
	}
	return nil
}

// Stop begins the stop that [Subscription.Run] sees through.
func (s *Subscription) Stop() { s.stop() }

// IdleFor is about how long the subscription has had no message.
func (s *Subscription) IdleFor() time.Duration { return time.Since(time.Unix(0, s.lastBusy.Load())) }

// End makes err the result of [Set.Close].
func (s *Subscription) End(err error) {
	s.stop()
	s.endGrace()
	s.err = err
	close(s.ended)
}

// Failing says what the subscription cannot do on its broker now, or is nil.
func (s *Subscription) Failing() error { return s.named(s.failing.Err()) }

// HeldUp says what keeps its messages waiting now, or is nil.
func (s *Subscription) HeldUp() error {
	var errs []error
	for _, holdup := range s.holdups() {
		errs = append(errs, s.named(holdup))
	}
	return errors.Join(errs...)
}

// holdups has nil for each kind that does not apply now.
func (s *Subscription) holdups() (all [attempt.Holdups]error) {
	all[attempt.Stalled], all[attempt.BusyKey] = s.stalls.errs()
	all[attempt.Suspects] = s.quarantine.Err()
	all[attempt.Paused] = s.pauseErr()
	if s.outage != nil {
		all[attempt.Paused] = cmp.Or(all[attempt.Paused], s.outage.Err())
	}
	return all
}

func (s *Subscription) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("consumer %s: %w", s.cfg.Route.Consumer, err)
}

// sleep waits for d, and returns false if the subscription stops or abort is closed first.
func (s *Subscription) sleep(d time.Duration, abort <-chan struct{}) bool {
	return wait.SleepUnless(s.running, d, abort)
}
