package middleware

import (
	"bytes"
	"context"
	"errors"
	"maps"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/retry"
)

var errExited = errors.New("the handler's goroutine exited without returning")

// caller makes the calls of one handler.
type caller struct {
	handler     message.HandlerFunc
	classifiers []retry.Classifier
	abandoned   abandonedCalls
	watchdog    watchdog
}

func newCaller(handler message.HandlerFunc, opts []Option) *caller {
	c := &caller{handler: handler, abandoned: newAbandonedCalls()}
	for _, opt := range opts {
		opt(c)
	}
	return c
}

// attemptOptions say how one attempt is made.
type attemptOptions struct {
	*attempt.Rules
	// handle is nil without a Mulligan subscriber.
	handle *attempt.Handle
	// preserve leaves the message as it was, whatever the handler does.
	preserve bool
	// repeat is set if the handler may have seen the message before.
	repeat bool
}

// attempt calls the handler until it succeeds or has had its immediate retries.
// There is no output beside an error.
func (c *caller) attempt(ctx context.Context, msg *message.Message, t attemptOptions) (output []*message.Message, err error) {
	for call := 1; ; call++ {
		// A later call must not see this one's changes.
		shared := !t.preserve && !t.MayRetryAtOnce(call)
		own, repeat := copyForCall(ctx, msg, !shared), t.repeat || call > 1
		if t.Timeout > 0 {
			output, err = c.callWithin(t, own, repeat)
		} else {
			output, err = c.call(own, repeat)
		}
		if err == nil {
			return output, nil
		}
		err = c.classify(err, t.Rules)
		_, running := errors.AsType[attempt.AbandonedError](err)
		if running && shared {
			// The call keeps these, so the middleware around it must not touch them.
			msg.Metadata, msg.Payload = message.Metadata{}, nil
		}
		_, policy := t.PolicyFor(err)
		if running || !policy.RetryAtOnce(call, err) || ctx.Err() != nil {
			return nil, err
		}
		allowed := t.AwaitRate(ctx, nil)
		if !allowed {
			return nil, err
		}
	}
}

// copyForCall returns a message that is acked or nacked apart from msg. Its large frame
// stays out from under the handler, whose goroutine starts with a small stack.
func copyForCall(ctx context.Context, msg *message.Message, deep bool) *message.Message {
	own := message.NewMessageWithContext(ctx, msg.UUID, msg.Payload)
	if deep {
		own.Payload = bytes.Clone(msg.Payload)
		maps.Copy(own.Metadata, msg.Metadata)
	} else {
		own.Metadata = msg.Metadata
	}
	return own
}

func (c *caller) call(msg *message.Message, repeat bool) (output []*message.Message, err error) {
	defer func() {
		if err != nil {
			msg.Nack()
			return
		}
		acked := msg.Ack()
		if !acked {
			err = attempt.ErrNacked
		}
	}()
	defer attempt.Recover(&err)
	if !repeat {
		return c.handler(msg)
	}
	deduplicator := &attempt.DeduplicatorWatch{Context: msg.Context()}
	msg.SetContext(deduplicator)
	output, err = c.handler(msg)
	if err == nil && len(output) == 0 && deduplicator.Seen() {
		err = attempt.ErrDropped
	}
	return output, err
}

func (c *caller) classify(failure error, rules *attempt.Rules) (err error) {
	defer attempt.Recover(&err)
	// A nil pointer that is returned as an error often panics when unwrapped.
	// Walking the chain here keeps that panic from the subscriber's worker.
	_, _ = errors.AsType[*attempt.PanicError](failure)
	for _, classifier := range c.classifiers {
		failure = classifier.Classify(failure)
	}
	return rules.Mark(failure)
}
