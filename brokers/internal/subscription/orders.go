package subscription

import (
	"fmt"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/control"
	"github.com/mulligan/mulligan/brokers/internal/outage"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

// followOrders passes an operator's orders on to stream, until the subscription stops.
func (s *Subscription) followOrders(stream driver.Stream) {
	var hastened time.Time
	for {
		state := s.cfg.Orders.State()
		if s.outage != nil {
			s.outage.Suspend(state.Pause != nil)
		}
		if pausable, ok := stream.(driver.Pausable); ok {
			pausable.Pause(state.Pause != nil)
		}
		if hastener, ok := stream.(driver.Hastener); ok && state.Hasten.After(hastened) {
			hastened = state.Hasten
			hastener.Hasten(hastened)
		}
		if !wait.Event(s.running, state.Outdated, nil) {
			return
		}
	}
}

func (s *Subscription) isPaused() bool { return s.cfg.Orders.State().Pause != nil }

// pauseErr is nil unless an operator has paused the consumer.
func (s *Subscription) pauseErr() error {
	pause := s.cfg.Orders.State().Pause
	if pause == nil {
		return nil
	}
	return fmt.Errorf("%w by %q until %s: %q", outage.ErrPaused, pause.By, pause.Until.UTC().Format(time.RFC3339), pause.Reason)
}

// awaitResume also returns when the subscription stops or abort is closed.
func (s *Subscription) awaitResume(abort <-chan struct{}) {
	for {
		state := s.cfg.Orders.State()
		if state.Pause == nil || !wait.Event(s.running, state.Outdated, abort) {
			return
		}
	}
}

// sitOutPause keeps j, and its place in its key, with no attempt and no entry in the crash log.
func (s *Subscription) sitOutPause(j *job) outcome {
	if j.crashCase != nil {
		j.crashCase.Abandon()
		j.crashCase = nil
	}
	return s.waitInBackground(j, true, func() { s.awaitResume(j.Lost()) })
}

// sleepUntilDue ends early for an order to retry j now, or if j is interrupted.
func (s *Subscription) sleepUntilDue(j *job, due time.Time) {
	alarm := time.NewTimer(time.Until(due))
	defer alarm.Stop()
	for {
		state := s.cfg.Orders.State()
		if s.hasten(j, state, due) {
			return
		}
		select {
		case <-state.Outdated:
			continue
		case <-alarm.C:
		case <-j.Lost():
		case <-s.running.Done():
		}
		return
	}
}

// hasten reports whether an order makes j due now, and notes that it is.
func (s *Subscription) hasten(j *job, state *control.State, due time.Time) bool {
	if len(state.Retries) == 0 {
		return false
	}
	own := deadletter.Letter{Message: j.Original()}
	if j.tracker != nil {
		own.Record = j.tracker.Record
	}
	if !own.RetryAt.Equal(due) { // an earlier process saw the failure
		own.Attempts, own.FailedAt, own.RetryAt = j.nextAttempt()-1, time.Time{}, due
	}
	// An operator sees less of a message that is held, and may have chosen it by that.
	held := own
	if s.keepsKey(j) {
		held.Error, held.Build = control.HeldError, ""
		if held.ID == "" {
			held.ID = s.newID(j)
		}
	}
	if !state.MakesDue(&own) && !state.MakesDue(&held) {
		return false
	}
	if j.tracker != nil {
		j.tracker.RetryAt = time.Now().UTC().Truncate(time.Millisecond)
	}
	return true
}
