package subscription

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/retry"
)

// entryGrace is how long an acked message may take to reach middleware.Retry.
const entryGrace = 100 * time.Millisecond

// middlewareChain is what a subscription has learnt of the middleware around its handler.
// An ack need not mean that the handler has succeeded: InstantAck sends one
// before the handler runs, and Deduplicator in its place.
type middlewareChain struct {
	// known is set once a message has reached middleware.Retry, or has had the time to.
	known, hasRetry, acksEarly atomic.Bool
}

// resultOfAck returns the result of an attempt whose message has been acked.
func (s *Subscription) resultOfAck(j *job, c *call) error {
	stage, early := c.Stage()
	if stage == attempt.NotEntered && (!s.chain.known.Load() || s.chain.acksEarly.Load()) {
		stage, early = awaitEntry(c)
	}
	s.learn(stage, early)
	if stage == attempt.Reported && !early {
		return c.Result(true)
	}

	for changes := c.Changes(); stage == attempt.Entered; {
		stage, _ = c.Stage()
		if stage != attempt.Entered {
			break
		}
		changed := s.awaitCall(j, c, changes, nil)
		if !changed {
			return errInterrupted
		}
	}
	if stage == attempt.NotEntered && c.Repeat {
		if c.deduplicator.Seen() {
			return attempt.ErrDropped
		}
		// The service's own middleware may rightly do so, as for a message that has expired.
		if s.chain.hasRetry.Load() && j.hasRecord() {
			s.log.Warn("middleware has acknowledged a message that had failed, without calling the handler", "id", j.tracker.ID)
		}
	}
	return c.Detach(func(err error) { s.deadLetterLate(j, err) })
}

func awaitEntry(c *call) (attempt.Stage, bool) {
	changes := c.Changes()
	if stage, _ := c.Stage(); stage == attempt.NotEntered {
		select {
		case <-changes:
		case <-time.After(entryGrace):
		}
	}
	return c.Stage()
}

func (s *Subscription) learn(stage attempt.Stage, ackedEarly bool) {
	if stage != attempt.NotEntered && !s.chain.hasRetry.Load() {
		s.chain.hasRetry.Store(true)
	}
	if !s.chain.known.Load() {
		s.chain.known.Store(true)
	}
	if !ackedEarly {
		return
	}
	warned := s.chain.acksEarly.Swap(true)
	if !warned {
		s.log.Warn("middleware such as InstantAck acknowledges messages before middleware.Retry has them: remove it")
	}
}

// deadLetterLate keeps a message that failed after the subscriber had taken its
// ack for a success. It is no longer on the broker, so it cannot be retried.
func (s *Subscription) deadLetterLate(acked *job, err error) {
	s.learn(attempt.Reported, true)
	if retry.IsDiscarded(err) {
		return
	}
	j := s.newJob(ackedDelivery{acked.Delivery, s}, time.Now())
	s.failForGood(j, attempt.AckedEarly(err), deadletter.ReasonPermanent)
	result := s.newWrite(j, toDeadLetter).untilDone(nil)
	if result == givenUp {
		s.log.Error("a message is lost: middleware such as InstantAck had acknowledged it, and its dead letter cannot be written")
		return
	}
	s.logDeadLetter(j)
	s.announceDeadLetter(j)
}

// ackedDelivery can only be dead-lettered, as a copy. Its one caller waits for that.
type ackedDelivery struct {
	driver.Delivery
	sub *Subscription
}

func (ackedDelivery) Lost() <-chan struct{} { return nil }

func (d ackedDelivery) DeadLetter(ctx context.Context, record []byte, done func(error)) {
	to, parcel := driver.Address{Queue: d.sub.cfg.Route.DeadLetterQueue}, driver.Parcel{Message: d.Original(), Record: record}
	done(d.sub.cfg.SendLate(context.WithoutCancel(ctx), to, []driver.Parcel{parcel})[0])
}
