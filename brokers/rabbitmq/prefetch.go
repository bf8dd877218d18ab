package rabbitmq

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

const (
	// firstPrefetch is enough to learn how large the messages are.
	firstPrefetch = 8
	// fastPrefetch keeps the broker busy for a consumer that gets through
	// fastRate messages a second. A slower one would only keep them from others.
	fastPrefetch, fastRate = 1024, 2000
	// prefetchBytes is about the most to have prefetched. RabbitMQ takes a
	// limit only as a count.
	prefetchBytes = 32 << 20
)

// usualPrefetch leaves room beside the running messages for those that wait for a key or a write.
func usualPrefetch(concurrency int) int { return max(256, 4*concurrency) }

// prefetchBounds are those of [driver.Prefetcher].
type prefetchBounds struct{ least, most int }

func (b prefetchBounds) limit(prefetch int) int { return min(prefetch, cmp.Or(b.most, prefetch)) }

// prefetchTuner chooses a consumer's prefetch by the size and the rate of its
// deliveries, once for each sample of them.
type prefetchTuner struct {
	prefetch, usual int
	// ceiling, unless it is 0, is the most for a consumer that has had to release deliveries.
	ceiling int
	bounds  prefetchBounds
	// byRate and bySize are what the last sample called for, and 0 before the first.
	byRate, bySize int

	count, bytes int
	// began is zero in a consumer's first sample, which the broker sends at once
	// however slow the handlers are.
	began time.Time
}

// observe counts a delivery, and reports whether the prefetch has changed.
func (t *prefetchTuner) observe(size int, now time.Time) (changed bool) {
	t.count, t.bytes = t.count+1, t.bytes+size
	if t.count < t.sampleSize() && t.bytes < prefetchBytes {
		return false
	}
	t.byRate, t.bySize = t.forRate(now), max(prefetchBytes*t.count/max(t.bytes, 1), 1)
	t.count, t.bytes, t.began = 0, 0, now
	return t.choose()
}

// bound is like observe, for new bounds.
func (t *prefetchTuner) bound(bounds prefetchBounds) (changed bool) {
	t.bounds = bounds
	if t.bySize == 0 {
		return false
	}
	return t.choose()
}

func (t *prefetchTuner) choose() (changed bool) {
	wanted := cmp.Or(t.ceiling, max(t.byRate, t.bounds.least))
	wanted = t.bounds.limit(min(wanted, t.bySize))
	// Each change cancels the consumer, so a small one is not worth it.
	if wanted > t.prefetch*2/3 && wanted < t.prefetch*3/2 || wanted == t.prefetch {
		return false
	}
	t.set(wanted)
	return true
}

// sampleSize is as long as the prefetch until there is a rate to measure, which a
// short burst must not sway.
func (t *prefetchTuner) sampleSize() int {
	if t.began.IsZero() {
		return t.prefetch
	}
	return 4 * t.prefetch
}

func (t *prefetchTuner) forRate(now time.Time) int {
	switch rate := float64(t.count) / now.Sub(t.began).Seconds(); {
	case t.ceiling > 0:
		return t.ceiling
	case t.began.IsZero() || rate > fastRate/4 && rate < fastRate:
		return max(t.usual, t.prefetch)
	case rate >= fastRate:
		return max(t.usual, fastPrefetch)
	default:
		return t.usual
	}
}

// set is for a consumer that is about to start.
func (t *prefetchTuner) set(prefetch int) {
	t.prefetch, t.count, t.bytes, t.began = prefetch, 0, 0, time.Time{}
}

// pausedIdleFactor times maxIdle is how long a paused consumer may keep an idle delivery.
const pausedIdleFactor = 3

var errReleased = errors.New("the message was released before consumer_timeout could take it")

// idleTooLong reports whether a consumer that may pause has left a delivery idle
// for long. A pause can outlast consumer_timeout, which would close the channel.
func (s *session) idleTooLong() bool {
	return s.stream.route.MaxPause > 0 && slices.ContainsFunc(s.acks.unsettled(), func(d *delivery) bool {
		return d.state.Load() == idle && time.Since(d.arrived) > pausedIdleFactor*s.stream.broker.maxIdle
	})
}

// takeIdle takes back every idle delivery, received or not, and returns them in order.
func (s *session) takeIdle() []*delivery {
	// One whose count could not be reset is in the inbox, and claimed.
	for _, d := range s.inbox.empty() {
		d.state.Store(idle)
	}
	taken := slices.DeleteFunc(s.acks.unsettled(), func(d *delivery) bool { return !d.state.CompareAndSwap(idle, released) })
	slices.SortFunc(taken, func(a, b *delivery) int { return cmp.Compare(a.raw.DeliveryTag, b.raw.DeliveryTag) })
	return taken
}

// review keeps prefetched deliveries from waiting until consumer_timeout, when
// the broker would close the channel under the running handlers. It releases
// them, and prefetches little until the subscriber has shown that it is fast.
func (s *session) review() error {
	taken, waited := s.inbox.review()
	switch {
	case s.idleTooLong():
		return s.slowDown(s.takeIdle)
	case waited > s.stream.broker.maxIdle, len(s.discarded) > 0 && time.Since(s.discarded[0].arrived) > s.stream.broker.maxIdle:
		return s.slowDown(s.inbox.empty)
	case taken >= s.tuner.usual:
		s.tuner.ceiling = 0
	}
	return nil
}

// slowDown cancels the consumer, lowers its prefetch, and releases the deliveries that collect then returns.
func (s *session) slowDown(collect func() []*delivery) error {
	if err := s.cancel(); err != nil {
		return err
	}
	s.tuner.set(min(s.tuner.prefetch, s.stream.route.Concurrency))
	s.tuner.ceiling = s.stream.route.Concurrency
	return s.release(collect())
}

func (s *session) release(deliveries []*delivery) error {
	deliveries, s.discarded = append(deliveries, s.discarded...), nil
	for _, d := range deliveries {
		d.end(errReleased)
	}
	return s.acks.release(deliveries)
}
