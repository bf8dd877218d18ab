package conn

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/mulligan/mulligan/internal/wait"
	"github.com/mulligan/mulligan/retry"
)

// MaxBatch is the most entries that any call takes or returns.
const MaxBatch = 10

// QuickRetry paces the few quick tries that a call, or an entry of one, is given.
var QuickRetry = retry.Policy{MaxAttempts: 5, InitialDelay: 50 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second, Jitter: 0.5}

// entryThrottleTimeout is how long an entry is repeated while it, or its call, is throttled.
const entryThrottleTimeout = 10 * time.Second

// MayRepeat reports whether an entry that has failed with err gets another try.
func MayRepeat(err error, tries int, began time.Time) bool {
	if isThrottled(err) {
		return time.Since(began) < entryThrottleTimeout
	}
	return IsTransient(err) && tries < QuickRetry.MaxAttempts
}

// Batcher gathers the entries of concurrent callers into shared calls.
type Batcher[T any] struct {
	group *wait.Group
	// call returns an error, or nil, for each entry.
	call func(context.Context, []T) []error
	// linger is how long a batch waits to be filled.
	linger time.Duration
	// fits, if set, reports whether one call can take all these entries.
	fits func([]T) bool

	mu   sync.Mutex
	open *batch[T]
}

// NewBatcher returns a Batcher whose calls run in group. fits may be nil.
func NewBatcher[T any](group *wait.Group, linger time.Duration, fits func([]T) bool, call func(context.Context, []T) []error) *Batcher[T] {
	return &Batcher[T]{group: group, call: call, linger: linger, fits: fits}
}

type batch[T any] struct {
	entries    []T
	errs       []error
	full, done chan struct{}
}

// Do returns the result for entry. If ctx ends first, it may still take effect.
func (b *Batcher[T]) Do(ctx context.Context, entry T) error {
	for tries, began := 1, time.Now(); ctx.Err() == nil; tries++ {
		joined, place := b.join(entry)
		if joined == nil {
			return b.group.Context().Err()
		}
		select {
		case <-joined.done:
		case <-ctx.Done():
			return ctx.Err()
		}
		err := joined.errs[place]
		if !MayRepeat(err, tries, began) {
			return err
		}
		if !wait.Sleep(ctx, QuickRetry.Delay(tries)) {
			return err
		}
	}
	return ctx.Err()
}

// join returns no batch once the group has stopped.
func (b *Batcher[T]) join(entry T) (joined *batch[T], place int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open != nil && b.fits != nil && !b.fits(append(b.open.entries, entry)) {
		b.seal()
	}
	if b.open == nil {
		opened := &batch[T]{full: make(chan struct{}), done: make(chan struct{})}
		started := b.group.Go(func() { b.flush(opened) })
		if !started {
			return nil, 0
		}
		b.open = opened
	}
	joined = b.open
	joined.entries = append(joined.entries, entry)
	if len(joined.entries) == MaxBatch {
		b.seal()
	}
	return joined, len(joined.entries) - 1
}

func (b *Batcher[T]) seal() {
	close(b.open.full)
	b.open = nil
}

func (b *Batcher[T]) flush(due *batch[T]) {
	wait.SleepUnless(b.group.Context(), b.linger, due.full)
	b.mu.Lock()
	if b.open == due {
		b.seal()
	}
	b.mu.Unlock()

	ctx, cancel := context.WithTimeout(b.group.Context(), CallTimeout)
	defer cancel()
	due.errs = b.call(ctx, due.entries)
	close(due.done)
}

// AtOnce calls do for each item, with enough calls under way to fill several batches.
func AtOnce[T any](items []T, do func(place int, item T)) {
	var calls sync.WaitGroup
	room := make(chan struct{}, 8*MaxBatch)
	for place, item := range items {
		room <- struct{}{}
		calls.Go(func() {
			defer func() { <-room }()
			do(place, item)
		})
	}
	calls.Wait()
}

// batchResults has an error, or nil, for each entry of a call. An entry's id is its place.
type batchResults []error

var errUnanswered = errors.New("the reply to a batch does not mention this entry")

func entryID(place int) *string { return new(strconv.Itoa(place)) }

// allFailed is also where reading a reply starts: only an entry that is listed
// as successful has succeeded.
func allFailed(entries int, err error) batchResults { return slices.Repeat(batchResults{err}, entries) }

func (r batchResults) set(id *string, err error) {
	if id == nil {
		return
	}
	if place, bad := strconv.Atoi(*id); bad == nil && place >= 0 && place < len(r) {
		r[place] = err
	}
}

func withFailures(entries int, failed []types.BatchResultErrorEntry) batchResults {
	results := allFailed(entries, errUnanswered)
	for _, entry := range failed {
		results.set(entry.Id, &entryError{aws.ToString(entry.Code), aws.ToString(entry.Message), entry.SenderFault})
	}
	return results
}
