package subscription

import (
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/internal/outage"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/retry"
)

// attempt has the handler called once, and decides what follows.
func (s *Subscription) attempt(j *job) outcome {
	if s.hasExpired(j) { // it may have waited since it was admitted
		return s.expire(j)
	}
	number, probe := j.nextAttempt(), j.probe
	j.probe = false
	msg, err := decode(j)
	if err != nil {
		return s.failForGood(j, err, deadletter.ReasonUndecodable)
	}
	var start outage.Start
	if s.outage != nil {
		start = s.outage.Begin(j.failingSince(), probe)
	}

	ctx := s.observeBegin(j, msg, number)
	err = s.rules.Mark(s.dispatch(ctx, j, msg, number))
	var result outcome
	switch {
	case err == nil:
		result = handled
	case s.interrupted(j):
		result = interrupted // whatever the handler says, the cause may be its cancelled context
	case retry.IsDiscarded(err):
		result = discarded
		attempt.LogDiscard(s.log, s.prepareTracker(j).ID, number, err)
	default:
		result = s.recordFailure(j, number, err, start)
	}
	s.observeEnd(ctx, j, result)
	if result == handled && s.outage != nil {
		s.outage.Succeeded(start)
	}
	return result
}

// decode survives a user's own codec, which may panic on a stranger's message.
func decode(j *job) (msg *message.Message, err error) {
	defer attempt.Recover(&err)
	var first *deadletter.Origin
	if j.hasRecord() {
		first = &j.tracker.Origin
	}
	msg, err = j.Decode(first)
	if err != nil {
		return nil, err
	}
	if msg.Metadata == nil {
		msg.Metadata = message.Metadata{}
	}
	if j.tracker != nil {
		j.tracker.HideRecord(msg)
	}
	return msg, nil
}

// recordFailure enters a failed attempt in j's failure record, and applies the retry policy.
func (s *Subscription) recordFailure(j *job, number int, err error, start outage.Start) outcome {
	failure := attempt.Failure{Number: number, Err: err, Final: j.isFinal(), Expires: s.expiry(j)}
	_, deferred := retry.DeferredFor(err)
	since := j.deferredSince()
	tracker := s.prepareTracker(j)
	switch {
	case deferred:
		tracker.Tally.DeferredSince = since
	case s.outage != nil && !failure.Final && !retry.IsPermanent(err):
		failure.Uncounted = !s.outage.Failed(outage.Failure{
			Start: start, ID: tracker.ID, Redriven: tracker.Redrives > 0, LastAttempt: tracker.IsLast(s.rules, number, retry.ProfileOf(err)),
		})
		failure.LeastWait = s.outage.LeastWait(start)
	}
	tracker.Fail(s.rules, failure, s.log)
	if tracker.Reason == "" {
		return toRetry
	}
	return toDeadLetter
}

// failForGood enters a failure that ends in a dead letter whatever the policy.
func (s *Subscription) failForGood(j *job, err error, reason deadletter.Reason) outcome {
	number := j.nextAttempt()
	s.prepareTracker(j).FailForGood(number, err, reason)
	return toDeadLetter
}

// prepareTracker returns j's tracker, ready for a failure to be entered. It forgets
// the attempts that only the broker has counted, so take the attempt's number first.
func (s *Subscription) prepareTracker(j *job) *attempt.Tracker {
	if j.tracker == nil {
		j.tracker = attempt.NewTracker(s.cfg.Route.Topic, s.cfg.Route.Consumer)
	}
	if j.tracker.ID == "" {
		identity, origin := j.Origin()
		j.tracker.Identify(s.idFor(j, identity), origin)
	}
	j.tracker.ReturnTo, j.tracker.OwnBuild = s.cfg.ReturnTo(), s.cfg.Build
	j.envelope.Spent = 0 // the tracker is about to count them
	return j.tracker
}

// newID is for a job whose failure record has none. It may be random, and a handler may ask for it, so it is made once.
func (s *Subscription) newID(j *job) string {
	identity, _ := j.Origin()
	return s.idFor(j, identity)
}

func (s *Subscription) idFor(j *job, identity string) string {
	j.identify.Do(func() { j.id = attempt.NewID(s.cfg.Route.Topic, s.cfg.Route.Consumer, identity) })
	return j.id
}
