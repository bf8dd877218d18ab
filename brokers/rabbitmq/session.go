package rabbitmq

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
	"github.com/mulligan/mulligan/internal/wait"
)

var errStopped = errors.New("the consumer has stopped")

// session is one connection of a stream, with the one channel on which its
// deliveries arrive and are acknowledged. They are all lost when it ends.
type session struct {
	stream  *stream
	conn    *conn.Conn
	channel *amqp.Channel
	closes  <-chan *amqp.Error
	inbox   *inbox
	acks    *ackBatcher

	// ctx ends with the channel, and its cause says why.
	ctx      context.Context
	end      context.CancelCauseFunc
	stopping chan struct{}
	// questions are the monitor's, one at a time: whether the queue has this session's consumer.
	questions chan chan<- bool
	// resets reset the counts of deliveries, which the subscriber is then never given.
	tasks, resets sync.WaitGroup

	// The rest belongs to receiveLoop. incoming is nil while the consumer is cancelled.
	incoming <-chan amqp.Delivery
	tag      string
	tuner    prefetchTuner
	// discarded are deliveries that came with no room for them, and are kept without
	// their bodies. They go back behind any earlier ones, so as to stay in order.
	discarded []*delivery
}

func newSession(stream *stream, c *conn.Conn) *session {
	s := &session{stream: stream, conn: c, inbox: newInbox(), stopping: make(chan struct{}), questions: make(chan chan<- bool, 1)}
	bounds := *stream.bounds.Load()
	s.tuner = prefetchTuner{prefetch: bounds.limit(firstPrefetch), usual: usualPrefetch(stream.route.Concurrency), bounds: bounds}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	return s
}

func (s *session) open() (err error) {
	if s.channel, err = s.conn.Channel(); err != nil {
		return err
	}
	s.closes = s.channel.NotifyClose(make(chan *amqp.Error, 1))
	s.acks = newAckBatcher(s.channel)
	return s.consume()
}

func (s *session) start() {
	s.tasks.Go(func() { s.acks.run(s.ctx) })
	s.tasks.Go(func() { (&monitor{session: s}).run(s.ctx) })
	s.tasks.Go(func() {
		err := s.conn.Explain(s.receiveLoop())
		s.countTimeouts(err)
		s.end(err)
		s.conn.Close()
		s.resets.Wait()
	})
}

func (s *session) wait() { s.tasks.Wait() }

func (s *session) take(ctx context.Context, limit int) ([]driver.Delivery, error) {
	for s.ctx.Err() == nil {
		taken := s.inbox.take(limit)
		if len(taken) > 0 {
			return taken, nil
		}
		select {
		case <-s.inbox.filled:
		case <-s.ctx.Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, context.Cause(s.ctx)
}

func (s *session) close(ctx context.Context) error {
	lostAlready := s.ctx.Err() != nil
	// A reset writes on another connection, which aborting this one does not reach.
	defer context.AfterFunc(ctx, func() { s.end(ctx.Err()) })()
	return s.conn.Within(ctx, func() error {
		close(s.stopping)
		s.wait()
		if err := context.Cause(s.ctx); !lostAlready && !errors.Is(err, errStopped) {
			return err
		}
		return nil
	})
}

// receiveLoop takes deliveries off the channel, and returns why it no longer can.
func (s *session) receiveLoop() error {
	reviews := time.NewTicker(s.stream.broker.maxIdle / 2)
	defer reviews.Stop()
	for {
		var drained <-chan struct{}
		if s.incoming == nil {
			drained = s.inbox.drained
		}
		var err error
		select {
		case raw, ok := <-s.incoming:
			if !ok {
				return s.explain(conn.ErrCancelled)
			}
			d := s.accept(raw)
			changed := s.tuner.observe(wire.SizeOf(&d.raw), d.arrived)
			if changed {
				// The consumer starts again when what it has prefetched has been taken.
				err = s.cancel()
			}
		case <-s.stream.rebounded:
			changed := s.tuner.bound(*s.stream.bounds.Load())
			if changed {
				err = s.cancel()
			}
		case <-s.stream.pauseChanged:
			err = s.followPause()
		case <-drained:
			err = s.consume()
		case <-reviews.C:
			err = s.review()
		case answer := <-s.questions:
			// The broker confirms a consumer before the queue has it, but answers nothing more until then.
			err = s.channel.Qos(s.tuner.prefetch, 0, false)
			answer <- err == nil && s.incoming != nil
		case cause := <-s.closes:
			return conn.ClosedBy(cause)
		case <-s.stopping:
			return s.finish()
		}
		if err != nil {
			return s.explain(err)
		}
	}
}

// explain replaces err with the reason why the channel closed, if it has.
func (s *session) explain(err error) error {
	select {
	case cause := <-s.closes:
		if cause != nil {
			return cause
		}
	default:
	}
	return err
}

func (s *session) accept(raw amqp.Delivery) *delivery {
	d := newDelivery(s, wire.ParseStored(raw).Delivery)
	d.sender = raw.UserId
	if raw.Redelivered {
		d.timeouts = s.stream.timeouts.of(d)
	}
	s.acks.track(d)
	if d.needsCountReset() {
		d.claim()
		s.resets.Go(func() {
			if err := d.resetDeliveryCount(s.ctx); err != nil && s.ctx.Err() == nil {
				s.stream.broker.log.Warn("cannot move a message that keeps coming back; handling it as it is", "consumer", s.stream.route.Consumer, "error", err)
				s.inbox.put(d)
			}
		})
	} else {
		s.inbox.put(d)
	}
	return d
}

// finish sends the last acknowledgements. Closing the channel releases the rest.
func (s *session) finish() error {
	// A quorum queue's channel holds back acknowledgements while it has many in
	// flight. The cancel goes through the queue's log behind those, so the
	// others are on their way by the time that it is answered.
	if err := errors.Join(s.acks.flush(), s.cancel()); err != nil {
		return s.explain(err)
	}
	s.resets.Wait()
	if err := errors.Join(s.acks.flush(), s.channel.Close()); err != nil {
		return s.explain(err)
	}
	return errStopped
}

func (s *session) consume() (err error) {
	if err := s.release(nil); err != nil || s.stream.paused.Load() {
		return err
	}
	s.acks.setPrefetch(s.tuner.prefetch)
	if err := s.channel.Qos(s.tuner.prefetch, 0, false); err != nil {
		return err
	}
	s.tag = "mulligan-" + rand.Text()
	s.incoming, err = s.channel.Consume(s.stream.route.Queue, s.tag, false, false, false, false, nil)
	return err
}

// cancel stops the consumer. All that the broker has set aside for it still
// arrives, however large, and amqp091 would keep that in memory meanwhile.
func (s *session) cancel() error {
	if s.incoming == nil {
		return nil
	}
	cancelled := make(chan error, 1)
	go func() { cancelled <- s.channel.Cancel(s.tag, false) }()
	room := prefetchBytes
	for raw := range s.incoming {
		room -= wire.SizeOf(&raw)
		if room >= 0 {
			s.accept(raw)
			continue
		}
		d := newDelivery(s, raw)
		d.raw.Body = nil
		d.state.Store(released)
		s.acks.track(d)
		s.discarded = append(s.discarded, d)
	}
	s.incoming = nil
	wait.Signal(s.inbox.filled) // a receiver that is waiting must say again that the inbox is drained
	return <-cancelled
}

// inbox holds the deliveries that are prefetched and not yet received.
type inbox struct {
	// filled follows a put, and drained a take that found nothing.
	filled, drained chan struct{}

	mu      sync.Mutex
	waiting []*delivery
	taken   int
}

func newInbox() *inbox {
	return &inbox{filled: make(chan struct{}, 1), drained: make(chan struct{}, 1)}
}

func (in *inbox) put(d *delivery) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.waiting = append(in.waiting, d)
	wait.Signal(in.filled)
}

func (in *inbox) take(limit int) []driver.Delivery {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := make([]driver.Delivery, min(limit, len(in.waiting)))
	if len(taken) == 0 {
		wait.Signal(in.drained)
	}
	for i := range taken {
		taken[i], in.waiting[i] = in.waiting[i], nil
	}
	in.waiting = in.waiting[len(taken):]
	in.taken += len(taken)
	return taken
}

// review returns how many deliveries were taken since the last review, and how
// long the first of the rest has waited.
func (in *inbox) review() (taken int, waited time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken, in.taken = in.taken, 0
	if len(in.waiting) > 0 {
		waited = time.Since(in.waiting[0].arrived)
	}
	return taken, waited
}

// empty removes what is waiting, and forgets that it was drained before. A receiver
// that is waiting now is woken to say so again.
func (in *inbox) empty() (removed []*delivery) {
	in.mu.Lock()
	defer in.mu.Unlock()
	select {
	case <-in.drained:
	default:
	}
	wait.Signal(in.filled)
	removed, in.waiting = in.waiting, nil
	return removed
}
