package rabbitmq

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/outbox"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/internal/wait"
)

// stream reads a route through one session after another.
type stream struct {
	broker *broker
	route  driver.Route
	// session is nil from its loss until the next connects. Only Receive and Close use it.
	session *session
	// acks is that of the latest session.
	acks     atomic.Pointer[ackBatcher]
	timeouts timeoutCounts
	outbox   *outbox.Outbox[destination, pendingCopy]
	// bounds are the subscription's on the prefetch, and rebounded says that they have changed.
	bounds       atomic.Pointer[prefetchBounds]
	rebounded    chan struct{}
	paused       atomic.Bool
	pauseChanged chan struct{}
	majority     *conn.MajorityCheck

	waitQueues *waitQueues
	// noExchange is set while the dead-letter queue is known to have no exchange.
	noExchange   atomic.Bool
	provisioning sync.Mutex

	// unreachable is why an open session can get no deliveries, and degraded why some may be late.
	unreachable, degraded condition
	// failedAt is when the stream last met a failure that a silent node may have caused.
	failedAt atomic.Pointer[time.Time]
	// replaced is set from giving up a channel that does not answer until one does.
	replaced atomic.Bool
}

func (b *broker) Consume(ctx context.Context, route driver.Route) (driver.Stream, error) {
	s := &stream{broker: b, route: route, majority: topology.NewMajorityCheck(route), rebounded: make(chan struct{}, 1), pauseChanged: make(chan struct{}, 1)}
	s.outbox = outbox.New(s.writeCopies)
	s.waitQueues = newWaitQueues(b, route)
	s.paused.Store(route.Paused)
	s.bounds.Store(&prefetchBounds{most: route.MostPrefetched})
	err := conn.UntilAvailable(ctx, func() error {
		return s.connect(ctx, func(c *conn.Conn) error {
			if err := s.findOptional(c); err != nil {
				return err
			}
			return s.testWrites(ctx)
		})
	})
	if err != nil {
		return nil, err
	}
	s.waitQueues.start()
	b.streams.Store(s, struct{}{})
	return s, nil
}

func (s *stream) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	if s.session == nil {
		return nil, s.connect(ctx, s.provisionAgain)
	}
	deliveries, err := s.session.take(ctx, limit)
	if err == nil || ctx.Err() != nil {
		return deliveries, err
	}
	s.session.wait()
	s.session = nil
	s.noteFailure()
	return nil, s.failure(err)
}

func (s *stream) Flow() driver.Flow {
	workers := s.route.Concurrency
	return driver.Flow{Batch: max(workers/4, 1), ReadAhead: workers, Window: max(fastPrefetch, usualPrefetch(workers)), Receivers: 1, TimeStep: time.Second}
}

// Prefetch implements [driver.Prefetcher].
func (s *stream) Prefetch(least, most int) {
	s.bounds.Store(&prefetchBounds{least, most})
	wait.Signal(s.rebounded)
}

// Full implements [driver.Throttled].
func (s *stream) Full() bool { return s.acks.Load().full() }

func (s *stream) Close(ctx context.Context) error {
	s.broker.streams.Delete(s)
	defer s.outbox.Wait()
	s.waitQueues.stop()
	if s.session == nil {
		return nil
	}
	if err := s.session.close(ctx); err != nil {
		return s.failure(err)
	}
	return nil
}

func (s *stream) connect(ctx context.Context, first func(*conn.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, conn.CallTimeout)
	defer cancel()
	c, err := s.broker.endpoint.Dial(ctx, "consumer "+s.route.Consumer)
	if err != nil {
		return s.failure(err)
	}
	session := newSession(s, c)
	err = c.Within(ctx, func() error {
		// A consumer that starts with no leader waits unseen, long past the election.
		if err := c.CheckAvailable(s.majority); err != nil {
			c.Avoid()
			s.noteFailure()
			return err
		}
		if err := first(c); err != nil {
			return err
		}
		return session.open()
	})
	if err != nil {
		c.Close()
		return s.failure(err)
	}
	session.start()
	s.session = session
	s.acks.Store(session.acks)
	return nil
}

// findOptional finds out whether the dead-letter exchange exists, and which wait queues do.
func (s *stream) findOptional(c *conn.Conn) error {
	missing, err := topology.FindMissing(c, []topology.Spec{{Name: s.route.DeadLetterQueue, ExchangeKind: amqp.ExchangeFanout}})
	if err != nil {
		return err
	}
	s.noExchange.Store(len(missing) > 0)
	return s.waitQueues.find(c)
}

// provisionAgain creates again what has been deleted, where that is allowed.
func (s *stream) provisionAgain(c *conn.Conn) error {
	if !s.broker.provision {
		return nil
	}
	_, err := topology.Provision(c, s.broker.names.RouteSpecs(s.route, c.MajorVersion()))
	if err == nil {
		s.noExchange.Store(false)
	}
	return err
}

// testWrites returns an error if the user may not write a retry or a dead
// letter, which would otherwise come to light with the first failed message.
// Any other error is left for the real writes to meet.
func (s *stream) testWrites(ctx context.Context) error {
	c, err := s.broker.endpoint.Dial(ctx, "permissions")
	if err != nil {
		return err
	}
	defer c.Close()
	// An alarm holds up whoever publishes, and must not keep a consumer from starting.
	c.FailOnAlarm()
	defer context.AfterFunc(ctx, c.Abort)()

	if err := c.TestPublish(""); conn.IsDenied(err) {
		return fmt.Errorf("a retry could not be written: %w", err)
	}
	if !s.noExchange.Load() {
		if err := c.TestPublish(s.route.DeadLetterQueue); conn.IsDenied(err) {
			return fmt.Errorf("a dead letter could not be written: %w", err)
		}
	}
	return nil
}

func (s *stream) noteFailure() { s.failedAt.Store(new(time.Now())) }

func (s *stream) failure(err error) error { return fmt.Errorf("read queue %q: %w", s.route.Queue, err) }
