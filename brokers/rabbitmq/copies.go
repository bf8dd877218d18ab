package rabbitmq

import (
	"context"
	"errors"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/publish"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

// destination is what the copies of one batch share.
type destination struct {
	ctx   context.Context
	queue string
	// hasExchange is set for the dead-letter queue, to which an exchange of its name may lead.
	hasExchange bool
	headroom    int

	session *session
	// alone keeps a body that may be refused out of a batch, whose channel the refusal would close.
	alone *delivery
}

// pendingCopy is a message that is to take a delivery's place.
type pendingCopy struct {
	original *delivery
	msg      *amqp.Publishing
	// started is what the original had before it waited for this write.
	started int64
	// ackBy, unless it is zero, is when the original's acknowledgement must have been sent.
	ackBy time.Time
	done  func(error)
}

// replace acknowledges d once c is stored.
func (d *delivery) replace(to destination, c pendingCopy) {
	ours := d.claim()
	if !ours || d.ctx.Err() != nil {
		c.done(context.Cause(d.ctx))
		return
	}
	to.session = d.session
	if len(c.msg.Body) > publish.SafeBodySize {
		to.alone = d
	}
	c.original, c.started = d, d.started.Swap(0)
	d.session.stream.outbox.Add(to, c)
}

// writeCopies ends each of copies, with its own result.
func (s *stream) writeCopies(to destination, copies []pendingCopy) {
	ctx, cancel := context.WithTimeout(to.ctx, conn.CallTimeout)
	defer cancel()
	defer context.AfterFunc(to.session.ctx, cancel)()

	left, err := s.storeByExchange(ctx, to, copies)
	if publish.IsMissing(err) {
		s.waitQueues.noteMissing(to.queue)
	}
	tooLarge := errors.Is(err, driver.ErrTooLarge)
	if tooLarge && len(left) > 1 {
		var halves sync.WaitGroup
		halves.Go(func() { s.writeCopies(to, left[:len(left)/2]) })
		s.writeCopies(to, left[len(left)/2:])
		halves.Wait()
		return
	}
	for _, c := range left {
		if tooLarge {
			c.original.started.Store(c.started)
			c.original.waitsHere.Store(true)
		}
		c.done(err)
	}
}

// storeByExchange goes straight to a queue that has no exchange or no binding, as one that was made by hand may not.
func (s *stream) storeByExchange(ctx context.Context, to destination, copies []pendingCopy) (left []pendingCopy, err error) {
	if to.hasExchange && !s.noExchange.Load() {
		copies, err = s.storeOrProvision(ctx, wire.Address{Exchange: to.queue}, to, copies)
		if !publish.IsMissing(err) {
			return copies, err
		}
		s.noExchange.Store(conn.IsNotFound(err))
	}
	return s.storeOrProvision(ctx, wire.QueueAddress(to.queue), to, copies)
}

// storeOrProvision creates the queue again if that is needed and allowed.
func (s *stream) storeOrProvision(ctx context.Context, address wire.Address, to destination, copies []pendingCopy) (left []pendingCopy, err error) {
	left, err = s.store(ctx, address, to, copies)
	if !publish.IsMissing(err) || !s.broker.provision {
		return left, err
	}
	first := s.provisioning.TryLock()
	if !first {
		return left, err // another write is provisioning
	}
	defer s.provisioning.Unlock()
	if provisionErr := s.broker.endpoint.Administer(ctx, s.provisionAgain); provisionErr != nil {
		return left, errors.Join(err, provisionErr)
	}
	return s.store(ctx, address, to, left)
}

// store ends the copies that the broker confirms, and returns the others.
func (s *stream) store(ctx context.Context, address wire.Address, to destination, copies []pendingCopy) (left []pendingCopy, _ error) {
	msgs := make([]amqp.Publishing, len(copies))
	for i := range copies {
		msgs[i] = *copies[i].msg
	}
	stored, err := s.broker.publisher.PublishEach(ctx, publish.Batch{To: address, Msgs: msgs, Headroom: to.headroom})
	replaced := make([]*pendingCopy, 0, len(copies))
	for i := range copies {
		if c := &copies[i]; stored.Has(i) {
			c.original.Ack()
			replaced = append(replaced, c)
		} else {
			left = append(left, *c)
		}
	}
	to.session.hurryAcks(replaced)
	for _, c := range replaced {
		c.done(nil)
	}
	return left, err
}

// hurryAcks sends the acknowledgements that have no time to linger.
func (s *session) hurryAcks(replaced []*pendingCopy) {
	tags := map[uint64]bool{}
	for _, c := range replaced {
		if !c.ackBy.IsZero() && time.Until(c.ackBy) < hurryWithin {
			tags[c.original.raw.DeliveryTag] = true
		}
	}
	if len(tags) > 0 {
		_ = s.acks.hurry(tags) // it fails only on a channel that is closing, which ends the session
	}
}
