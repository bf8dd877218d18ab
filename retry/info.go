package retry

import (
	"context"
	"time"

	"github.com/mulligan/mulligan/internal/infokey"
)

// Info is what a handler can learn of the attempt that it is making.
type Info struct {
	// ID is the one that the message's retries and its dead letter have.
	ID string
	// Attempt is as [Attempt] returns it.
	Attempt int
	// Last is set if no attempt follows this one, should it fail under the same
	// policy or profile as the one before. It knows nothing of expiry.
	Last bool
	// PublishedAt is zero where the broker does not say.
	PublishedAt time.Time
	// FirstFailedAt is zero for a message that has never failed.
	FirstFailedAt time.Time
	// Redrives is how often the message has come back from the dead-letter queue.
	Redrives int
}

// InfoFrom describes the attempt that a message's context belongs to. For a
// context that Mulligan did not make, only Attempt is set.
func InfoFrom(ctx context.Context) Info {
	info, _ := ctx.Value(infokey.Key{}).(Info)
	info.Attempt = Attempt(ctx)
	return info
}

// WithInfo returns a context for which [InfoFrom] returns info, for a handler's unit test.
func WithInfo(ctx context.Context, info Info) context.Context {
	return context.WithValue(WithAttempt(ctx, max(info.Attempt, 1)), infokey.Key{}, info)
}

type attemptKey struct{}

// Attempt returns the number of the attempt that a message's context belongs
// to. It starts at 1, and is 1 for a context that Mulligan did not make.
// Immediate retries share the number of their attempt.
func Attempt(ctx context.Context) int {
	if attempt, ok := ctx.Value(attemptKey{}).(int); ok {
		return attempt
	}
	return 1
}

// WithAttempt returns a context for which [Attempt] returns attempt. It lets
// a handler's unit test stand at any attempt.
func WithAttempt(ctx context.Context, attempt int) context.Context {
	if Attempt(ctx) == attempt {
		return ctx
	}
	return context.WithValue(ctx, attemptKey{}, attempt)
}
