// Package middleware connects a Watermill handler to the retry policy: [Retry]
// for the subscribers of package brokers, [InProcess] for any other.
//
// It runs the handler and judges its result. It knows no broker.
package middleware

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/internal/wait"
	"github.com/mulligan/mulligan/retry"
)

// ErrForeignSubscriber is what [Retry] returns, without calling the handler,
// for a message that did not come from a Mulligan subscriber.
var ErrForeignSubscriber = errors.New("middleware.Retry: the message did not come from a Mulligan subscriber, " +
	"or an outer middleware replaced its context: subscribe through brokers.Client.Subscriber, or use middleware.InProcess")

// Option changes how [Retry] or [InProcess] judges a handler.
type Option func(*caller)

// WithClassifier marks errors that the handler passes on from other packages.
// Classifiers are asked in order, until one marks the error.
func WithClassifier(classifier retry.Classifier) Option {
	return func(c *caller) { c.classifiers = append(c.classifiers, classifier) }
}

// Retry hands the handler's errors and panics to the subscriber, which retries
// or dead-letters the message by its consumer's policy. It also makes the
// policy's immediate retries and enforces the consumer's timeout.
//
// Middleware that is added before Retry sees a failed attempt as a success,
// since the failure is in hand: add what counts or logs errors after it.
//
// The handler works on a message of its own, so an Ack or a Nack that it
// calls takes effect when it returns, and an error outranks an Ack.
func Retry(opts ...Option) message.HandlerMiddleware {
	return func(handler message.HandlerFunc) message.HandlerFunc {
		c := newCaller(handler, opts)
		return func(msg *message.Message) ([]*message.Message, error) {
			growStack(0)
			handle := attempt.From(msg.Context())
			if handle == nil {
				return nil, ErrForeignSubscriber
			}
			ctx := msg.Context()
			late := handle.Enter(wait.IsClosed(msg.Acked()))
			if late {
				ctx = context.WithoutCancel(ctx) // it ended when the subscriber took the ack
			}
			returned := false
			defer func() {
				if !returned { // runtime.Goexit, after which the router settles nothing
					handle.Report(errExited)
					msg.Nack()
				}
			}()
			output, err := c.attempt(ctx, msg, attemptOptions{Rules: handle.Rules, handle: handle, repeat: handle.Repeat})
			returned = true
			if len(output) > 0 {
				handle.ExpectOutput(message.PublishTopicFromCtx(ctx), output)
			}
			handle.Report(err)
			return output, nil
		}
	}
}

// growStack is for the goroutine that the router starts for each message, whose first stack
// is too small. Growing it costs by the frames that are on it, which now are few.
//
//go:noinline
func growStack(i int) byte {
	var frame [1024]byte
	return frame[i]
}
