package subscription

import (
	"cmp"
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
)

// observe starts the subscription's observation, if there is an observer.
func (s *Subscription) observe(stream driver.Stream) {
	if s.cfg.Observer == nil {
		return
	}
	missed := func() int64 { return 0 }
	if expiring, ok := stream.(driver.Expiring); ok {
		missed = expiring.Missed
	}
	s.observation = s.cfg.Observer.Observe(attempt.Subject{
		Scheme: s.cfg.Scheme, Topic: s.cfg.Route.Topic, Consumer: s.cfg.Route.Consumer, Queue: s.cfg.Route.Queue,
		DrainFrom: s.cfg.DrainFrom, Holdups: s.holdups, Missed: missed,
	})
}

func (s *Subscription) observeBegin(j *job, msg *message.Message, number int) context.Context {
	if s.observation == nil {
		return s.baseCtx
	}
	var past *deadletter.Record
	if j.tracker != nil {
		past = &j.tracker.Record
	}
	return s.observation.Begin(s.baseCtx, msg, number, past)
}

// observeEnd comes before the failure record is written, which takes the attempt's trace.
func (s *Subscription) observeEnd(ctx context.Context, j *job, result outcome) {
	if s.observation == nil {
		return
	}
	var record *deadletter.Record
	if result == toRetry || result == toDeadLetter {
		record = &j.tracker.Record
		record.Trace = cmp.Or(record.Trace, s.observation.Trace(ctx))
	}
	if result == toRetry && j.tracker.IsDeferred() {
		s.observation.End(ctx, attempt.Deferred, nil)
	} else {
		s.observation.End(ctx, observedOutcomes[result], record)
	}
}

var observedOutcomes = [...]attempt.Outcome{
	handled: attempt.Handled, discarded: attempt.Discarded,
	toRetry: attempt.Retried, toDeadLetter: attempt.DeadLettered, interrupted: attempt.Interrupted,
}
