package subscription

import (
	"cmp"
	"time"
)

// hasExpired reports whether j is too old for a call.
func (s *Subscription) hasExpired(j *job) bool {
	return s.rules.ExpiresAfter > 0 && !time.Now().Before(s.expiry(j))
}

// expiry is when j may get no more calls, or zero for never.
func (s *Subscription) expiry(j *job) time.Time {
	if s.rules.ExpiresAfter == 0 {
		return time.Time{}
	}
	since := cmp.Or(j.failingSince(), j.arrived)
	switch published := j.publishedAt(); {
	case j.tracker != nil && j.tracker.Redrives > 0: // a redrive asks for a call however old the letter is
	case published.IsZero():
		s.noPublishTime.Do(func() {
			s.log.Warn("a message does not say when it was published, so expires_after counts from when it first came here: have its producer set a timestamp")
		})
	case published.Add(s.flow.TimeStep).Before(since): // a producer's clock may be far ahead
		since = published.Add(s.flow.TimeStep)
	}
	return since.Add(s.rules.ExpiresAfter)
}

// expire enters that j gets no further call.
func (s *Subscription) expire(j *job) outcome {
	number := j.nextAttempt()
	s.prepareTracker(j).Expire(number, s.rules.ExpiresAfter)
	return toDeadLetter
}
