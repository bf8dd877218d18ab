package subscription

import (
	"errors"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
)

// shortWait is the longest that an early retry waits in the process. A broker's
// clock runs a little apart from ours, and another hop would overshoot.
const shortWait = 250 * time.Millisecond

// longestStay is how long a deferred message may stay in the process, well within what any lease can be renewed for.
const longestStay = 6 * time.Hour

// retryWrite is how the writing of a retry ended.
type retryWrite int

const (
	stored retryWrite = iota
	// noRoom: the message is too large with even the minimal failure record.
	noRoom
	// givenUp: the job was interrupted first.
	givenUp
)

// scheduleRetry leaves a job that has failed to wait for its next attempt.
func (s *Subscription) scheduleRetry(j *job) {
	if s.keepsKey(j) {
		s.hold(j)
		return
	}
	if j.envelope.InPlace && j.tracker.IsDeferred() {
		waited := s.deferInProcess(j)
		if waited {
			return
		}
	}
	result := s.writeRetry(j)
	if result != givenUp {
		s.announceRetry(j)
	}
	s.finishRetry(j, result)
}

// hold is for strict ordering. The message stays in its place on the broker, which notes only its count.
func (s *Subscription) hold(j *job) {
	noted := s.repeatUntilDone("note a failed attempt", j.Lost(), func() error {
		return j.Delivery.(driver.Holder).Hold(s.graceCtx, j.tracker.Attempts-j.recorded, j.tracker.RetryAt)
	})
	if noted {
		s.announceRetry(j)
	}
	s.waitInProcess(j)
}

// deferInProcess is for a message whose next delivery would count as an attempt. Such
// messages may take half of the window, so that others are never kept out.
func (s *Subscription) deferInProcess(j *job) (waited bool) {
	here := s.deferredHere.Add(1)
	defer s.deferredHere.Add(-1)
	if int(here) > s.flow.Window/2 || j.tracker.RetryAt.Sub(j.arrived) > longestStay {
		return false
	}
	s.announceRetry(j)
	s.waitInProcess(j)
	return true
}

// postponeEarlyRetry sees to one that came back before it was due.
func (s *Subscription) postponeEarlyRetry(j *job) {
	if time.Until(j.tracker.RetryAt) <= shortWait {
		s.waitInProcess(j)
	} else {
		s.postpone(j)
	}
}

// postpone sends j to wait on the broker, with no attempt made.
func (s *Subscription) postpone(j *job) {
	result := s.writeRetry(j)
	s.finishRetry(j, result)
}

func (s *Subscription) writeRetry(j *job) retryWrite {
	result := stored
	done := s.writeUntilDone(j, "write a retry", func() error {
		record := j.tracker.Encode(deadletter.MaxRecordSize)
		for record != nil {
			err := j.Retry(s.graceCtx, record, j.tracker.RetryAt)
			if !errors.Is(err, driver.ErrTooLarge) {
				return err
			}
			record = attempt.ShorterRecord(&j.tracker.Record, record)
		}
		result = noRoom
		return nil
	})
	if !done {
		return givenUp
	}
	return result
}

func (s *Subscription) finishRetry(j *job, result retryWrite) {
	switch result {
	case stored:
		s.schedule.finish(j)
	case noRoom:
		// A copy without the record would lose its count, and loop for ever.
		s.log.Warn("the message has no room for a record, so it waits in this process", "id", j.tracker.ID)
		s.waitInProcess(j)
	case givenUp:
		s.release(j)
	}
}

// waitInProcess gives j a worker again when it is due. If the wait is cut short, that finds it interrupted.
func (s *Subscription) waitInProcess(j *job) {
	j.yieldWriter()
	s.sleepUntilDue(j, j.tracker.RetryAt)
	s.schedule.resume(j)
}
