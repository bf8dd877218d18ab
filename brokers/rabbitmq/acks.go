package rabbitmq

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/internal/wait"
)

// Each frame of acknowledgement costs a quorum queue an entry in its log.
const (
	// ackLinger is how long an acknowledgement waits for others to share its frame.
	ackLinger = 4 * time.Millisecond
	// gapLinger is how long it waits for the unsettled deliveries below it, which
	// keep it from sharing one. That is time enough to write a retry.
	gapLinger = 50 * time.Millisecond
	// An acknowledgement that must be sent within hurryWithin does not linger.
	hurryWithin = 5 * gapLinger
)

// ackBatcher knows which deliveries of a channel are unsettled, and acknowledges
// the others in as few frames as is safe.
type ackBatcher struct {
	channel amqp.Acknowledger
	// due says that there is something to send, and urgent that it should not linger.
	due, urgent chan struct{}
	// flushing keeps flushes in order: a tag that is acknowledged twice closes the channel.
	flushing sync.Mutex

	mu sync.Mutex
	// open has the unsettled deliveries, by tag.
	open map[uint64]*delivery
	last uint64
	// acked are yet to be sent, oldest first. The last fresh of them are new since a flush.
	acked []acknowledgement
	fresh int
	// flushAt is how many acknowledgements, unsent, would keep the broker from delivering.
	flushAt  int
	prefetch int
}

type acknowledgement struct {
	tag uint64
	at  time.Time
}

func newAckBatcher(channel amqp.Acknowledger) *ackBatcher {
	return &ackBatcher{channel: channel, due: make(chan struct{}, 1), urgent: make(chan struct{}, 1), open: map[uint64]*delivery{}}
}

func (b *ackBatcher) setPrefetch(prefetch int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.prefetch, b.flushAt = prefetch, prefetch/4
}

// full reports whether nearly all of the prefetch is unsettled.
func (b *ackBatcher) full() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.open) >= b.prefetch-b.prefetch/4
}

// track must be given every delivery of the channel, in order.
func (b *ackBatcher) track(d *delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open[d.raw.DeliveryTag], b.last = d, d.raw.DeliveryTag
}

func (b *ackBatcher) lastTag() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.last
}

func (b *ackBatcher) unsettled() []*delivery {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.open))
}

func (b *ackBatcher) ack(d *delivery) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.open, d.raw.DeliveryTag)
	b.acked = append(b.acked, acknowledgement{d.raw.DeliveryTag, time.Now()})
	wait.Signal(b.due)
	b.fresh++
	if b.fresh >= b.flushAt {
		wait.Signal(b.urgent)
	}
}

func (b *ackBatcher) release(deliveries []*delivery) error {
	for _, d := range deliveries {
		// It stays open until the nack is sent, or an acknowledgement could cover it.
		if err := b.channel.Nack(d.raw.DeliveryTag, false, true); err != nil {
			return err
		}
		b.mu.Lock()
		delete(b.open, d.raw.DeliveryTag)
		b.mu.Unlock()
	}
	return nil
}

// run returns at the first error, which means that the channel is closing.
func (b *ackBatcher) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.due:
		}
		select {
		case <-b.urgent:
		case <-time.After(ackLinger):
		}
		if err := b.send(gapLinger); err != nil {
			return
		}
	}
}

// hurry sends the acknowledgements of these tags now, and lets the others linger.
func (b *ackBatcher) hurry(tags map[uint64]bool) error {
	b.mu.Lock()
	for i := range b.acked {
		if tags[b.acked[i].tag] {
			b.acked[i].at = time.Time{}
		}
	}
	slices.SortStableFunc(b.acked, func(x, y acknowledgement) int { return x.at.Compare(y.at) })
	b.mu.Unlock()
	return b.send(gapLinger)
}

// flush sends every acknowledgement.
func (b *ackBatcher) flush() error { return b.send(0) }

// send acknowledges with one frame all that is below the lowest unsettled
// delivery, and one by one what is above it and has waited for linger.
func (b *ackBatcher) send(linger time.Duration) error {
	b.flushing.Lock()
	defer b.flushing.Unlock()
	upTo, singles := b.collect(linger)
	if upTo > 0 {
		if err := b.channel.Ack(upTo, true); err != nil {
			return err
		}
	}
	for _, tag := range singles {
		if err := b.channel.Ack(tag, false); err != nil {
			return err
		}
	}
	return nil
}

func (b *ackBatcher) collect(linger time.Duration) (upTo uint64, singles []uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	lowestOpen := uint64(math.MaxUint64)
	for tag := range b.open {
		lowestOpen = min(lowestOpen, tag)
	}
	b.acked = slices.DeleteFunc(b.acked, func(a acknowledgement) bool {
		if a.tag < lowestOpen {
			upTo = max(upTo, a.tag)
		}
		return a.tag < lowestOpen
	})
	for len(b.acked) > 0 && (len(b.acked) > 3*b.flushAt || time.Since(b.acked[0].at) >= linger) {
		singles, b.acked = append(singles, b.acked[0].tag), b.acked[1:]
	}
	b.fresh = 0
	if len(b.acked) > 0 {
		wait.Signal(b.due)
	}
	return upTo, singles
}
