package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/internal/wait"
	"github.com/mulligan/mulligan/retry"
)

// NoTimeout is the [InProcessConfig.Timeout] that lets a handler call run for ever.
const NoTimeout = attempt.NoTimeout

// InProcessConfig configures [InProcess]. Only Publisher is required.
type InProcessConfig struct {
	// Publisher writes the dead letters. Its Publish must return nil only once
	// the message is stored.
	Publisher message.Publisher
	// Consumer defaults to the handler's name in the router.
	Consumer string
	// DeadLetterTopic defaults to TOPIC-CONSUMER-dlq.
	DeadLetterTopic string
	// Policy defaults to [retry.DefaultPolicy].
	Policy retry.Policy
	// Profiles are the policies that [retry.Using] can name.
	Profiles map[string]retry.Policy
	// Timeout bounds one handler call. The default is five minutes, and [NoTimeout] is none.
	Timeout time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// InProcess gives the handler of any Watermill subscriber, such as NATS, SQL
// or Redis, the same policy and the same failure record as [Retry].
//
// It promises less. The waits happen in memory with the message unacknowledged,
// so they hold up a subscriber that delivers one message at a time, and must
// be shorter than its acknowledgement deadline. The count starts again after
// a restart, and after the router fails to publish the handler's output. If the
// message's context reaches a deadline, the message is dead-lettered with the
// attempts that it has had.
func InProcess(cfg InProcessConfig, opts ...Option) (message.HandlerMiddleware, error) {
	if cfg.Publisher == nil {
		return nil, errors.New("middleware.InProcess: Publisher is nil: give it one for the dead letters")
	}
	if cfg.Timeout < 0 && cfg.Timeout != NoTimeout {
		return nil, fmt.Errorf("middleware.InProcess: Timeout %v is negative: use middleware.NoTimeout for none", cfg.Timeout)
	}
	if reflect.ValueOf(cfg.Policy).IsZero() {
		cfg.Policy = retry.DefaultPolicy()
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	if err := cfg.Policy.Validate(); err != nil {
		return nil, fmt.Errorf("middleware.InProcess: Policy: %w", err)
	}
	for name, profile := range cfg.Profiles {
		if err := profile.Validate(); err != nil {
			return nil, fmt.Errorf("middleware.InProcess: Profiles[%q]: %w", name, err)
		}
	}
	rules := attempt.Rules{Policy: cfg.Policy, Profiles: maps.Clone(cfg.Profiles), Timeout: attempt.Timeout(cfg.Timeout)}
	return func(handler message.HandlerFunc) message.HandlerFunc {
		p := &inProcess{cfg, newCaller(handler, opts), rules}
		return p.handle
	}, nil
}

var errInProcessInInbox = errors.New("middleware.InProcess: add it before the inbox's middleware, which would otherwise commit failed attempts")

type inProcess struct {
	InProcessConfig
	caller *caller
	rules  attempt.Rules
}

func (p *inProcess) handle(msg *message.Message) ([]*message.Message, error) {
	ctx := msg.Context()
	if attempt.InTransaction(ctx) {
		return nil, errInProcessInInbox
	}
	topic, consumer := message.SubscribeTopicFromCtx(ctx), cmp.Or(p.Consumer, message.HandlerNameFromCtx(ctx))
	tracker := attempt.NewTracker(topic, consumer)
	if header, ok := msg.Metadata[deadletter.RecordHeader]; ok {
		tracker = attempt.Resume([]byte(header), topic, consumer)
		msg = msg.Copy() // the subscriber may deliver the same one again
		tracker.HideRecord(msg)
	}

	if tracker.ID == "" {
		tracker.Identify(deadletter.NewID(""), deadletter.Origin{})
	}

	for {
		number := tracker.Attempts + 1
		options := attemptOptions{Rules: &p.rules, preserve: true, repeat: len(tracker.History) > 0 || number > 1 || tracker.Redrives > 0}
		output, err := p.caller.attempt(retry.WithInfo(ctx, tracker.Info(&p.rules, number)), msg, options)
		if err == nil || stopping(ctx) {
			return output, err
		}
		log := p.Logger.With("consumer", consumer, "topic", topic)
		if retry.IsDiscarded(err) {
			attempt.LogDiscard(log, tracker.ID, number, err)
			return nil, nil
		}
		tracker.Fail(&p.rules, attempt.Failure{Number: number, Err: err}, log)
		if tracker.Reason == "" {
			tracker.LogRetry(log)
			wait.Sleep(ctx, time.Until(tracker.RetryAt))
			if ctx.Err() == nil {
				continue
			}
			if stopping(ctx) {
				return nil, ctx.Err()
			}
			// A nack would start the count again, for ever.
			tracker.Reason, tracker.RetryAt = deadletter.ReasonExhausted, time.Time{}
		}
		return nil, p.deadLetter(ctx, msg, tracker, log.With("id", tracker.ID))
	}
}

// Watermill's publishers have no common error for a message that is too large.
// That is taken to be the cause when a large one has been refused a few times.
const refusalsOfSize, largePayload = 3, 32 << 10

// deadLetter publishes until it succeeds or ctx ends, when the error makes the router nack.
func (p *inProcess) deadLetter(ctx context.Context, msg *message.Message, tracker *attempt.Tracker, log *slog.Logger) error {
	topic := p.deadLetterTopic(tracker, log)
	publish := func(record []byte) error {
		letter := msg.Copy()
		letter.SetContext(context.WithoutCancel(ctx))
		if record != nil {
			letter.Metadata.Set(deadletter.RecordHeader, string(record))
		}
		return p.Publisher.Publish(topic, letter)
	}
	for failures := 1; ; failures++ {
		record := tracker.Encode(deadletter.MaxRecordSize)
		err := publish(record)
		mayBeTooLarge := failures >= refusalsOfSize && len(msg.Payload) >= largePayload
		refusal := err
		for err != nil && mayBeTooLarge && record != nil {
			record = attempt.ShorterRecord(&tracker.Record, record)
			err = publish(record)
			if err == nil {
				log.Warn("the dead letter went without its full record, for which it seems to have no room", "error", refusal)
			}
		}
		if err == nil {
			log.Warn("message dead-lettered", "attempt", tracker.Attempts, "error", tracker.Error, "reason", tracker.Reason, "queue", topic)
			return nil
		}
		log.Error("cannot write a dead letter; the message stays on the broker", "error", err)
		wait.Sleep(ctx, wait.Reconnect.Delay(failures))
		if ctx.Err() != nil {
			return fmt.Errorf("write a dead letter to %q: %w", topic, err)
		}
	}
}

func (p *inProcess) deadLetterTopic(tracker *attempt.Tracker, log *slog.Logger) string {
	byDefault := tracker.Topic + "-" + tracker.Consumer + attempt.DeadLetterSuffix
	if p.DeadLetterTopic != "" && p.DeadLetterTopic == tracker.Topic {
		log.Error("DeadLetterTopic is the handler's own topic, where dead letters would loop: choose another", "using", byDefault)
		return byDefault
	}
	return cmp.Or(p.DeadLetterTopic, byDefault)
}

// stopping tells a shutdown, which cancels, from a deadline.
func stopping(ctx context.Context) bool {
	return errors.Is(ctx.Err(), context.Canceled)
}
