package scan

import (
	"context"
	"fmt"
	"strings"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"golang.org/x/time/rate"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/internal/sharedlock"
	"github.com/mulligan/mulligan/internal/wait"
)

const lockTagPrefix = "mulligan-lock-"

// Lock is [driver.Operator.Lock], and is kept in the queue's tags. Where it may not be, it
// keeps nobody out: a scan hides its letters, so two scans do not take the same one,
// and a scan that meets hidden letters reports a shortfall.
func (s *Scanner) Lock(ctx context.Context, name string) (driver.Lock, error) {
	api, q, err := s.require(ctx, name)
	if err != nil {
		return nil, err
	}
	// SQS allows an account 30 tagging calls a second, and one who waits must leave
	// the holder enough of them.
	store := lockTags{api: api, queue: q, reads: rate.NewLimiter(2, 2)}
	var lock *sharedlock.Lock
	// A claim that may be written and not erased would make every later change wait.
	err = store.Erase(ctx, "check")
	if err == nil {
		lock, err = sharedlock.Acquire(ctx, store)
	}
	switch {
	case err == nil:
		return lock, nil
	case conn.IsDenied(err) || hasNoRoomForTag(err):
		first := s.unlockable.Put(name, struct{}{})
		if first {
			s.log.Warn("cannot lock the dead-letter queue by a tag, so two changes at once share its letters instead of taking turns; "+
				"allow sqs:ListQueueTags, sqs:TagQueue and sqs:UntagQueue, and leave room for a tag", "queue", name, "error", err)
		}
		return noLock{}, nil
	default:
		return nil, fmt.Errorf("lock queue %q: %w", name, err)
	}
}

// hasNoRoomForTag goes by the text too, since AWS has no code for it.
func hasNoRoomForTag(err error) bool {
	return conn.HasCode(err, "InvalidParameterValue") && strings.Contains(err.Error(), "Too many tags")
}

type noLock struct{}

func (noLock) Err() error { return nil }

func (noLock) Unlock(context.Context) error { return nil }

// lockTags keeps each claim in a tag of its own, so that no write replaces another's.
type lockTags struct {
	api   *conn.API
	queue topology.Queue
	reads *rate.Limiter
}

func (t lockTags) Read(ctx context.Context) (map[string]string, error) {
	// The limiter's own Wait gives up ahead of a deadline, which would not read as a busy lock.
	if !wait.Sleep(ctx, t.reads.Reserve().Delay()) {
		return nil, ctx.Err()
	}
	claims := map[string]string{}
	err := untilUnthrottled(ctx, func() error {
		out, err := t.api.SQS.ListQueueTags(ctx, &awssqs.ListQueueTagsInput{QueueUrl: &t.queue.URL})
		if err != nil {
			return err
		}
		for key, value := range out.Tags {
			if name, ok := strings.CutPrefix(key, lockTagPrefix); ok {
				claims[name] = value
			}
		}
		return nil
	})
	return claims, err
}

// Write waits until it can read its claim, since AWS does not promise that it can at once.
func (t lockTags) Write(ctx context.Context, name, value string) error {
	err := untilUnthrottled(ctx, func() error {
		_, err := t.api.SQS.TagQueue(ctx, &awssqs.TagQueueInput{QueueUrl: &t.queue.URL, Tags: map[string]string{lockTagPrefix + name: value}})
		return err
	})
	for claims := map[string]string{}; err == nil && claims[name] != value; {
		claims, err = t.Read(ctx)
	}
	return err
}

func (t lockTags) Erase(ctx context.Context, name string) error {
	return untilUnthrottled(ctx, func() error {
		_, err := t.api.SQS.UntagQueue(ctx, &awssqs.UntagQueueInput{QueueUrl: &t.queue.URL, TagKeys: []string{lockTagPrefix + name}})
		return err
	})
}

// untilUnthrottled repeats a call for longer than the SDK does.
func untilUnthrottled(ctx context.Context, call func() error) error {
	for tries := 1; ; tries++ {
		err := call()
		if !conn.HasCode(err, "RequestThrottled", "ThrottlingException", "Throttling") {
			return err
		}
		if !wait.Sleep(ctx, conn.QuickRetry.Delay(tries)) {
			return err
		}
	}
}
