package brokers

import (
	"cmp"
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
)

// observe starts the subscription's observation, if the client has an observer.
func (s *subscription) observe(stream driver.Stream) {
	if s.client.observer == nil {
		return
	}
	missed := func() int64 { return 0 }
	if expiring, ok := stream.(driver.Expiring); ok {
		missed = expiring.Missed
	}
	s.observation = s.client.observer.Observe(attempt.Subject{
		Scheme: brokerurl.Scheme(s.broker.address), Topic: s.route.Topic, Consumer: s.route.Consumer, Queue: s.route.Queue,
		Holdups: s.holdups, Missed: missed,
	})
}

func (s *subscription) beginAttempt(j *job, msg *message.Message, number int) context.Context {
	if s.observation == nil {
		return s.values
	}
	var past *deadletter.Record
	if j.account != nil {
		past = &j.account.Record
	}
	return s.observation.Begin(s.values, msg, number, past)
}

func (s *subscription) endAttempt(ctx context.Context, outcome attempt.Outcome) {
	if s.observation != nil {
		s.observation.End(ctx, outcome, nil)
	}
}

// endFailedAttempt follows the verdict, and comes before the record is written.
func (s *subscription) endFailedAttempt(ctx context.Context, j *job) {
	if s.observation == nil {
		return
	}
	j.account.Trace = cmp.Or(j.account.Trace, s.observation.Trace(ctx))
	outcome := attempt.Retried
	if j.account.Reason != "" {
		outcome = attempt.DeadLettered
	}
	s.observation.End(ctx, outcome, &j.account.Record)
}

// Scheme implements [attempt.Destination].
func (p *publisher) Scheme() string { return brokerurl.Scheme(p.broker.address) }
