package subscription

import (
	"fmt"
	"time"

	"github.com/mulligan/mulligan/brokers/internal/digest"
	"github.com/mulligan/mulligan/brokers/internal/outage"
	"github.com/mulligan/mulligan/brokers/internal/quarantine"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

// twinDelay lets all of a suspect's twins be requeued before the first of them can kill the process.
const twinDelay = 5 * time.Second

// admitAndAttempt makes an attempt at j, unless its age, a hold, its original, an outage or a past crash stands in the way.
func (s *Subscription) admitAndAttempt(j *job) outcome {
	switch {
	case s.interrupted(j):
		return interrupted
	case s.isPaused():
		return s.sitOutPause(j)
	case j.envelope.GiveUp != nil:
		return s.failForGood(j, j.envelope.GiveUp, deadletter.ReasonBroker)
	case s.hasExpired(j) && j.crashCase == nil:
		return s.expire(j)
	case !j.envelope.Due.IsZero() && s.keepsKey(j):
		due := j.envelope.Due
		j.envelope.Due, j.wasHeld = time.Time{}, true
		return s.waitInBackground(j, true, func() { s.sleepUntilDue(j, due) })
	}

	if replaced := s.replacements.pendingFor(j); replaced != nil {
		return s.waitInBackground(j, s.keepsKey(j), func() { wait.Event(s.running, replaced, j.Lost()) })
	}

	if pause := s.pauseFor(j); pause != nil {
		verdict := pause.Admit(j.lastFailed(), j.Lost())
		switch verdict {
		case outage.Interrupted:
			return interrupted
		case outage.MakeRoom:
			return s.makeRoom(j, pause)
		case outage.Probe:
			j.probe = true
		case outage.Resumed:
		}
	}

	allowed := s.awaitRate(j)
	if !allowed {
		return interrupted
	}
	leaveTurn := s.cfg.Outlet.takeTurn(s.running, j.Lost(), s.orderedKey(j))
	if leaveTurn == nil {
		return interrupted
	}
	j.leaveTurn = leaveTurn
	defer leaveTurn()

	if s.isPaused() { // j may have waited since the last look
		return s.sitOutPause(j)
	}
	if j.envelope.Redeliveries > 0 {
		return s.admitRedelivery(j)
	}
	entered := s.quarantine.Enter(j.Lost())
	if !entered {
		return interrupted
	}
	defer s.quarantine.Leave()
	if s.isPaused() {
		return s.sitOutPause(j)
	}
	return s.attempt(j)
}

// pauseFor returns the outage pause that j has yet to pass, or nil.
func (s *Subscription) pauseFor(j *job) *outage.Pause {
	if s.outage == nil || j.probe || j.crashCase != nil {
		return nil
	}
	return s.outage.Pause()
}

// makeRoom takes a job that has failed off its worker, with no call.
func (s *Subscription) makeRoom(j *job, pause *outage.Pause) outcome {
	awaitProbe := func() { j.probe = pause.AwaitProbe(j.Lost()) == outage.Probe }
	switch {
	case s.keepsKey(j):
		return s.waitInBackground(j, true, awaitProbe)
	case pause.NeedsProbes() || j.envelope.Last || j.envelope.FewDeliveriesLeft:
		done := pause.Keep()
		return s.waitInBackground(j, false, func() {
			defer done()
			awaitProbe()
		})
	default:
		return s.requeue(j, pause.BrokerWait())
	}
}

// requeue sends j from its worker to wait on the broker.
func (s *Subscription) requeue(j *job, delay time.Duration) outcome {
	s.prepareTracker(j).RetryAt = time.Now().Add(delay).UTC().Truncate(time.Millisecond)
	s.leaveWorker(j, false)
	s.postpone(j)
	return waiting
}

// admitRedelivery is for a message that may have been running when a process died.
func (s *Subscription) admitRedelivery(j *job) outcome {
	if j.crashCase == nil {
		j.crashCase = s.quarantine.Open(s.redelivery(j))
	}
	verdict := j.crashCase.Admit()
	switch verdict {
	case quarantine.Run:
		result := s.attempt(j)
		j.crashCase.End(result == interrupted)
		j.crashCase, j.envelope.Redeliveries = nil, 0
		return result
	case quarantine.WaitWithoutKey, quarantine.WaitWithKey:
		return s.waitInBackground(j, verdict == quarantine.WaitWithKey, j.crashCase.Wait)
	case quarantine.Requeue:
		j.crashCase = nil
		return s.requeue(j, twinDelay)
	case quarantine.DeadLetter:
		return s.failForGood(j, quarantine.ErrCrashed, deadletter.ReasonCrashed)
	default:
		return interrupted
	}
}

func (s *Subscription) redelivery(j *job) quarantine.Redelivery {
	identity, _ := j.Origin()
	if identity == "" {
		identity = fmt.Sprintf("%x", digest.Of(j.Original(), string(j.envelope.Record)))
	}
	r := quarantine.Redelivery{
		Fingerprint: deadletter.NewID(identity), Count: j.envelope.Redeliveries, Arrived: j.arrived, Lost: j.Lost(), KeepsKey: s.keepsKey(j),
	}
	if j.hasRecord() {
		r.ID = j.tracker.ID
	}
	return r
}
