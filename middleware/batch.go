package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/middleware/internal/batching"
	"github.com/mulligan/mulligan/retry"
)

// MaxBatchSize is the largest size that [Batch] takes.
const MaxBatchSize = attempt.MaxBatched / 2

// longestWait keeps well within the time for which a broker leaves a message with its consumer.
const longestWait = 5 * time.Minute

// foreignConcurrency bounds the calls for a subscriber that is not Mulligan's.
const foreignConcurrency = 16

var errBatchInInbox = errors.New("middleware.Batch: the inbox has a transaction for each message, and a batch has one call for many: " +
	"leave the inbox out, and have the batch's statement skip the rows that exist")

// BatchFunc handles several messages in one call. It returns nil if all are done,
// [BatchErrors] if it knows which are not, and any other error if it does not know.
type BatchFunc func(ctx context.Context, msgs []*message.Message) error

// BatchErrors has, by their index, the messages of a batch that failed. The others are done.
type BatchErrors map[int]error

func (e BatchErrors) Error() string {
	if len(e) == 0 {
		return "no message of the batch failed"
	}
	first := slices.Min(slices.Collect(maps.Keys(e)))
	return fmt.Sprintf("%d of the batch's messages failed, the first at index %d: %v", len(e), first, e[first])
}

// Batch returns a handler that calls handle once for up to size messages, or for those
// that have come within wait of the first. Add [Retry] to it, as to any handler.
//
// If a call fails with anything but [BatchErrors], its messages are tried again in halves,
// so handle must be safe to repeat. Only a message that fails alone spends an attempt.
// A batch of n takes at most 2n-1 calls. One that takes far longer than
// others is cancelled before its timeout, and each of its keys is tried alone.
//
// The consumer's concurrency and timeout apply to the calls of handle. Messages with one
// key are in order within a batch, and are never in two calls at once.
//
// Batch panics unless size is from 1 to [MaxBatchSize] and wait from 0 to 5 minutes.
func Batch(size int, wait time.Duration, handle BatchFunc) message.NoPublishHandlerFunc {
	if size < 1 || size > MaxBatchSize || wait < 0 || wait > longestWait {
		panic(fmt.Sprintf("middleware.Batch: size %d or wait %v is out of range: use 1 to %d messages, and a wait of 0 to 5 minutes", size, wait, MaxBatchSize))
	}
	b := &batchHandler{size: size, wait: wait, handle: handle, abandoned: newAbandonedCalls()}
	return b.join
}

type batchHandler struct {
	size      int
	wait      time.Duration
	handle    BatchFunc
	abandoned abandonedCalls
	// batchers has a *batching.Batcher for each consumer's *attempt.Rules.
	batchers sync.Map
}

// noRules are for a message that has come through neither a Mulligan subscriber nor a timeout.
var noRules attempt.Rules

// join returns the verdict on msg, once a batch has given one.
func (b *batchHandler) join(msg *message.Message) error {
	ctx, rules := msg.Context(), &noRules
	if attempt.InTransaction(ctx) {
		return retry.Permanent(errBatchInInbox)
	}
	entry := batching.Entry{Message: msg, Key: msg.Metadata[deadletter.KeyHeader]}
	if call := timedCallOf(ctx); call != nil {
		// One message that hangs would otherwise time out all that were beside it.
		ctx, rules = call.untime(), call.rules
	}
	if handle := attempt.From(ctx); handle != nil {
		handle.Host.Yield(b.size, b.wait)
		rules, entry.Key, entry.Expires = handle.Rules, handle.Host.Key(), handle.Host.Expires()
		entry.PassKey, entry.Interrupted = handle.Host.PassKey, handle.Host.Interrupted
	}
	verdict := b.batcherFor(rules).Do(ctx, entry)
	if errors.Is(verdict, batching.ErrExpired) {
		return retry.Defer(verdict, 0) // which spends no attempt, and ends as expired
	}
	return verdict
}

func (b *batchHandler) batcherFor(rules *attempt.Rules) *batching.Batcher {
	batcher, ok := b.batchers.Load(rules)
	if !ok {
		batcher, _ = b.batchers.LoadOrStore(rules, batching.New(batching.Config{
			Size: b.size, Wait: b.wait, Concurrency: cmp.Or(rules.Concurrency, foreignConcurrency), Timeout: rules.Timeout,
			// The first call is paid for: each of its messages has waited for the rate limit.
			AwaitRepeat: func(ctx context.Context) bool { return rules.AwaitRate(ctx, nil) },
			Call: func(ctx context.Context, msgs []*message.Message) ([]error, error) {
				return b.call(ctx, rules.Timeout, msgs)
			},
		}))
	}
	return batcher.(*batching.Batcher)
}

// call returns a verdict for each message, or the failure of them all.
func (b *batchHandler) call(ctx context.Context, timeout time.Duration, msgs []*message.Message) ([]error, error) {
	var overdue <-chan time.Time
	if timeout > 0 {
		overdue = time.After(timeout + attempt.UnwindGrace)
	}
	copies := make([]*message.Message, len(msgs))
	for i, msg := range msgs {
		copies[i] = copyForCall(memberContext{ctx, msg.Context()}, msg, true)
	}

	var verdicts []error
	err, returned := errExited, make(chan struct{})
	go func() {
		defer close(returned)
		defer attempt.Recover(&err)
		verdicts, err = verdictsOf(copies, b.handle(ctx, slices.Clone(copies)))
	}()
	select {
	case <-returned:
	case <-overdue:
		if b.abandoned.abandon(returned) {
			return nil, attempt.AbandonedError{Timeout: timeout}
		}
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = attempt.TimedOut(timeout, err)
	}
	return verdicts, err
}

func verdictsOf(msgs []*message.Message, err error) ([]error, error) {
	failed, known := asBatchErrors(err)
	if err != nil && !known {
		return nil, err
	}
	verdicts := make([]error, len(msgs))
	for i, failure := range failed {
		if i < 0 || i >= len(msgs) {
			return nil, fmt.Errorf("BatchErrors has the index %d, and the batch has %d messages: %w", i, len(msgs), failure)
		}
		verdicts[i] = failure
	}
	for i, msg := range msgs {
		if verdicts[i] == nil && !msg.Ack() {
			verdicts[i] = attempt.ErrNacked
		}
	}
	return verdicts, nil
}

// asBatchErrors does not look into joined errors. Beside another failure, such as
// that of a commit, it is not known that the other messages are done.
func asBatchErrors(err error) (BatchErrors, bool) {
	for ; err != nil; err = errors.Unwrap(err) {
		if failed, ok := err.(BatchErrors); ok { //nolint:errorlint // errors.As would look into joined errors
			return failed, true
		}
	}
	return nil, false
}

// memberContext ends with a batch's call, and has the values of one of its messages.
type memberContext struct {
	context.Context
	values context.Context
}

func (c memberContext) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}
