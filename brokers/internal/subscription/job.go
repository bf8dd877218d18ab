package subscription

import (
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/quarantine"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/internal/wait"
)

// job is a delivery on its way through a subscription. It belongs to one
// goroutine at a time.
type job struct {
	driver.Delivery
	envelope driver.Envelope
	arrived  time.Time
	// tracker is nil for a message that has no failure record and has not failed, so
	// that a healthy message pays for none.
	tracker *attempt.Tracker
	// recorded is the count of attempts in the record that came with the message.
	recorded int
	// identify makes id, for a message whose record has none.
	identify sync.Once
	id       string

	// crashCase is set from when a redelivery is first admitted until its attempt has ended.
	crashCase *quarantine.Case
	// probe makes the next attempt one of an outage's probes.
	probe bool
	// wasHeld is set if an earlier process held the message in its place.
	wasHeld bool
	// worker has the job, and leaveTurn gives up its turn at the outlet.
	worker    *worker
	leaveTurn func()

	// These are the schedule's. next is the job that waits behind this one for the same key.
	state     jobState
	next      *job
	unstarted bool
}

func (s *Subscription) newJob(delivery driver.Delivery, arrived time.Time) *job {
	j := &job{Delivery: delivery, envelope: delivery.Envelope(), arrived: arrived}
	// Where a broker counts a crash as an attempt, only a stop or a crash lets a
	// message outlive its last one.
	if j.envelope.Spent >= max(s.cfg.Route.Policy.MaxAttempts, 2) {
		j.envelope.Redeliveries = driver.Uncounted
	}
	if j.envelope.Record != nil {
		j.tracker = attempt.Resume(j.envelope.Record, s.cfg.Route.Topic, s.cfg.Route.Consumer)
		j.recorded = j.tracker.Attempts
	}
	return j
}

// nextAttempt returns its number.
func (j *job) nextAttempt() int {
	if j.tracker == nil {
		return 1 + j.envelope.Spent
	}
	return 1 + j.envelope.Spent + j.tracker.Attempts
}

// hasRecord reports whether the message has failed for this consumer, in any round.
func (j *job) hasRecord() bool {
	return j.tracker != nil && (j.tracker.ID != "" || j.tracker.Redrives > 0)
}

func (j *job) isCanary() bool { return j.tracker != nil && j.tracker.Probe == deadletter.ProbeCanary }

// isFinal reports whether j gets no attempt after the next, whatever the policy.
func (j *job) isFinal() bool { return j.envelope.Last || j.isCanary() }

// publishedAt is zero where the broker does not say.
func (j *job) publishedAt() time.Time {
	if j.tracker != nil && !j.tracker.FirstFailedAt.IsZero() {
		return j.tracker.Origin.PublishedAt
	}
	_, origin := j.Origin()
	return origin.PublishedAt
}

// deferredSince is when the deferrals began that a further one would continue, or zero. A message
// that waited in its place has lost that time, and an earlier one stands in, so that they still end.
func (j *job) deferredSince() time.Time {
	switch {
	case j.envelope.Spent > 0 && !j.envelope.FirstDelivered.IsZero():
		return j.envelope.FirstDelivered
	case j.tracker != nil && j.tracker.IsDeferred():
		return j.tracker.Tally.DeferredSince
	case j.wasHeld:
		return j.publishedAt()
	default:
		return time.Time{}
	}
}

// failingSince is when j first failed since its last redrive, or zero.
func (j *job) failingSince() time.Time {
	if j.envelope.Spent > 0 && !j.envelope.FirstDelivered.IsZero() {
		return j.envelope.FirstDelivered
	}
	if j.tracker == nil {
		return time.Time{}
	}
	return j.tracker.FailingSince()
}

// lastFailed is just after j last failed since its last redrive, or zero.
func (j *job) lastFailed() time.Time {
	switch {
	case j.envelope.Spent > 0:
		return time.Now().Add(time.Millisecond) // the broker does not say when
	case j.failingSince().IsZero():
		return time.Time{}
	default:
		return j.tracker.FailedAt.Add(time.Millisecond) // stored times are rounded down
	}
}

func (j *job) isLost() bool { return wait.IsClosed(j.Lost()) }

// interrupted reports whether j must go back to the broker untouched.
func (s *Subscription) interrupted(j *job) bool {
	return j.isLost() || s.running.Err() != nil
}

// orderedKey is j's key, or "" where keys have no order.
func (s *Subscription) orderedKey(j *job) string {
	if s.cfg.Route.Ordering == driver.OrderNone {
		return ""
	}
	return j.envelope.Key
}

// keepsKey reports whether j's key must wait with it, under strict ordering on a
// broker that does not see to that itself. Its delivery is then a [driver.Holder].
func (s *Subscription) keepsKey(j *job) bool {
	if s.cfg.Route.Ordering != driver.OrderStrict || j.envelope.Key == "" {
		return false
	}
	_, ok := j.Delivery.(driver.Holder)
	return ok
}
