package brokers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/internal/wait"
)

// flushTimeout bounds the closing of a stream, after the shutdown grace.
const flushTimeout = 4 * time.Second

// subscription carries deliveries from a stream to a router and back:
//
//	receive → schedule → work → acknowledge
//	                       └──→ settle: retry or dead letter
type subscription struct {
	*consumer
	client *Client
	log    *slog.Logger
	// out has room for a message from each worker, so a send never blocks.
	out         chan *message.Message
	withdrawing sync.Mutex

	// values is the parent of every message's context, and never ends. A message's
	// worker cancels it, so that the workers do not contend for one parent.
	values context.Context
	// running ends when the subscription begins to stop.
	running context.Context
	stop    context.CancelFunc
	// patient ends when the shutdown grace does. Writes run under it, since a
	// message's own context is often cancelled by then.
	patient context.Context
	giveUp  context.CancelFunc

	schedule *schedule
	troubles troubles
	chain    chain
	crashLog *crashLog
	suspects suspects
	progress progress
	// outage is nil unless the consumer pauses for outages.
	outage *outage
	// observation is nil unless the client has an observer.
	observation attempt.Observation
	// errands are the goroutines that see to a job while it holds no worker.
	errands sync.WaitGroup
	// writers are the errands that write retries and dead letters.
	writers crew

	ended chan struct{}
	err   error
}

func newSubscription(ctx context.Context, client *Client, cons *consumer) *subscription {
	s := &subscription{
		consumer: cons,
		client:   client,
		log:      client.logger.With("consumer", cons.route.Consumer, "topic", cons.route.Topic),
		out:      make(chan *message.Message, cons.route.Concurrency),
		values:   context.WithoutCancel(ctx),
		ended:    make(chan struct{}),
	}
	s.crashLog = newCrashLog(cons.broker, cons.route.SuspectQueue, s.log)
	s.suspects.company, s.suspects.gate = make(chan struct{}, cons.route.Concurrency), make(chan struct{}, 1)
	if cons.route.MaxPause > 0 {
		s.outage = &outage{sub: s, maxPause: cons.route.MaxPause}
	}
	s.writers.members = &s.errands
	s.running, s.stop = context.WithCancel(ctx)
	s.patient, s.giveUp = context.WithCancel(s.values)
	return s
}

// run returns when the subscription has stopped and every delivery is settled.
func (s *subscription) run(stream driver.Stream) error {
	s.observe(stream)
	if s.observation != nil {
		defer s.observation.Close()
	}
	flow := stream.Flow()
	s.schedule = newSchedule(s.route, flow)
	var receivers, workers sync.WaitGroup
	for range flow.Receivers {
		receivers.Go(func() { s.receive(stream) })
	}
	calls := make([]atomic.Pointer[call], s.route.Concurrency)
	for i := range calls {
		workers.Go(func() { s.work(&calls[i]) })
	}
	receivers.Go(func() { s.watchProgress(stream, calls) })

	<-s.running.Done()
	grace := time.AfterFunc(s.client.shutdownGrace, s.giveUp)
	defer grace.Stop()
	receivers.Wait()
	s.schedule.drain()
	workers.Wait()
	s.errands.Wait()

	ctx, cancel := context.WithTimeout(s.values, flushTimeout)
	defer cancel()
	if err := stream.Close(ctx); err != nil {
		s.log.Error("cannot stop cleanly; some handled messages may be delivered again", "error", err)
		return fmt.Errorf("stop consumer %s: %w", s.route.Consumer, err)
	}
	return nil
}

// end closes the channel last of all, because the router then closes the
// handler's publisher.
func (s *subscription) end(err error) {
	s.stop()
	s.giveUp()
	s.err = err
	close(s.out)
	close(s.ended)
}

// interrupted reports whether j must go back to the broker untouched.
func (s *subscription) interrupted(j *job) bool {
	return j.isLost() || s.running.Err() != nil
}

// sleep waits for d, and returns false if the subscription stops or lost is
// closed first.
func (s *subscription) sleep(d time.Duration, lost <-chan struct{}) bool {
	return wait.SleepUnless(s.running, d, lost)
}

// await waits for event, and returns false if ctx ends or lost is closed first.
func await[T any](ctx context.Context, lost <-chan struct{}, event <-chan T) bool {
	select {
	case <-event:
		return true
	case <-lost:
	case <-ctx.Done():
	}
	return false
}

// repeat calls op until it works, and meanwhile shows its error in the log and
// the health check. It returns false if the subscription stops or lost is closed first.
func (s *subscription) repeat(doing string, lost <-chan struct{}, op func() error, attrs ...any) bool {
	current := &trouble{doing: doing}
	defer s.troubles.clear(current)
	for failures := 1; ; failures++ {
		err := s.troubles.watch(current, op, func() { s.client.logBlocked(s.log, s.broker, current) })
		if err == nil {
			return true
		}
		if s.running.Err() == nil || !errors.Is(err, context.Canceled) {
			s.troubles.set(current, err)
			s.log.Error("cannot "+doing+"; the message stays on the broker", append(attrs, "error", err)...)
		}
		if !s.sleep(wait.Reconnect.Delay(failures), lost) {
			return false
		}
	}
}
