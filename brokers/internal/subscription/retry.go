package subscription

import (
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
)

// shortWait is the longest that an early retry waits in the process. A broker's
// clock runs a little apart from ours, and another hop would overshoot.
const shortWait = 250 * time.Millisecond

// longestStay is how long a deferred message may stay in the process, well within what any lease can be renewed for.
const longestStay = 6 * time.Hour

// scheduleRetry leaves a job that has failed to wait for its next attempt.
func (s *Subscription) scheduleRetry(j *job) {
	keepsKey := s.keepsKey(j)
	s.leaveWorker(j, keepsKey)
	switch {
	case keepsKey:
		s.background.Go(func() { s.hold(j) })
	case j.envelope.InPlace && j.tracker.IsDeferred():
		s.background.Go(func() { s.deferInProcess(j) })
	default:
		s.writeRetry(j)
	}
}

func (s *Subscription) writeRetry(j *job) {
	s.newWrite(j, toRetry).start(func(j *job, result writeResult) {
		if result != givenUp {
			s.announceRetry(j)
		}
		s.finishRetry(j, result)
	})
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
func (s *Subscription) deferInProcess(j *job) {
	here := s.deferredHere.Add(1)
	defer s.deferredHere.Add(-1)
	if int(here) > s.flow.Window/2 || j.tracker.RetryAt.Sub(j.arrived) > longestStay {
		s.writeRetry(j)
		return
	}
	s.announceRetry(j)
	s.waitInProcess(j)
}

// postponeEarlyRetry sees to one that came back before it was due.
func (s *Subscription) postponeEarlyRetry(j *job) {
	if time.Until(j.tracker.RetryAt) <= shortWait {
		s.background.Go(func() { s.waitInProcess(j) })
	} else {
		s.postpone(j)
	}
}

// postpone sends j to wait on the broker, with no attempt made.
func (s *Subscription) postpone(j *job) { s.newWrite(j, toRetry).start(s.finishRetry) }

func (s *Subscription) finishRetry(j *job, result writeResult) {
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
	s.sleepUntilDue(j, j.tracker.RetryAt)
	s.schedule.resume(j)
}
