package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
	"github.com/mulligan/mulligan/internal/attempt"
)

// resetCountAt is the delivery count at which a message is replaced by a fresh copy:
// half of the limit that a quorum queue has by default.
const resetCountAt = 10

// redeliveries counts clean stops and lost connections as well as crashes.
//
// A reset clears the count but not the crash log, which goes by the content. So a
// message that kills the process is dead-lettered two crashes later at most.
func redeliveries(d *amqp.Delivery) int {
	if !d.Redelivered {
		return 0
	}
	// From 4.3 on, a return that the broker does not hold against the limit is not counted.
	if count, _ := wire.DeliveryCount(d); count > 0 {
		return int(count)
	}
	return driver.Uncounted
}

func (d *delivery) needsCountReset() bool {
	count, _ := wire.DeliveryCount(&d.raw)
	return d.raw.Redelivered && count >= resetCountAt && !d.alwaysTimesOut()
}

// resetDeliveryCount sends d to the back of its queue with no deliveries counted. Every stop
// and every lost connection counts against all that was prefetched, and the
// queue's limit would in the end take healthy messages.
func (d *delivery) resetDeliveryCount(ctx context.Context) error {
	stream, msg := d.session.stream, d.copyWith(wire.FailureRecord(&d.raw))
	msg.Expiration, msg.Headers[wire.CopyHeader] = d.raw.Expiration, wire.NewCopyHeader(&d.raw)
	for name, value := range d.raw.Headers {
		if wire.IsDeath(name) {
			msg.Headers[name] = value
		}
	}
	result := make(chan error, 1)
	d.replace(destination{ctx: ctx, queue: stream.route.Queue, headroom: wire.CountHeadroom}, pendingCopy{msg: msg, done: func(err error) { result <- err }})
	return <-result
}

// A handler call that outlasts consumer_timeout is, to the subscriber,
// a lost connection, which spends no attempt, so the driver counts them.

var errAlwaysTimesOut = errors.New("the broker took the message back at its consumer_timeout every time: set the consumer's timeout below that, or raise it")

func (d *delivery) alwaysTimesOut() bool {
	return d.timeouts >= d.session.stream.route.Policy.MaxAttempts
}

// timeoutCounts counts how often each message has outlasted consumer_timeout.
type timeoutCounts struct {
	// closes are the timeouts that closed the channel, as up to 4.2. From 4.3 on the
	// broker cancels the consumer and gives no reason, as when a queue's node goes.
	closes, cancels messageCounts
}

// of believes a cancel if the message comes back with the count that only a quorum
// queue of 4.3 gives. Such a queue cancels for nothing else that it survives.
func (t *timeoutCounts) of(d *delivery) int {
	if _, acquired := d.raw.Headers["x-acquired-count"]; acquired {
		return t.closes.of(d) + t.cancels.of(d)
	}
	return t.closes.of(d)
}

func (t *timeoutCounts) forget(d *delivery) {
	t.closes.forget(d)
	t.cancels.forget(d)
}

// countTimeouts is told why the session has ended. It counts a consumer_timeout
// against the deliveries whose handlers had been running for most of it. The
// others were only waiting behind them.
func (s *session) countTimeouts(cause error) {
	counts := &s.stream.timeouts.closes
	if errors.Is(cause, conn.ErrCancelled) {
		counts = &s.stream.timeouts.cancels
	} else if !conn.IsConsumerTimeout(cause) {
		return
	}
	unsettled := s.acks.unsettled()
	var longest time.Duration
	for _, d := range unsettled {
		longest = max(longest, time.Since(d.arrived))
	}
	for _, d := range unsettled {
		started := time.Duration(d.started.Load())
		lasted := time.Since(d.arrived) - started
		if started > 0 && lasted > longest*9/10 && (d.waitsHere.Load() || mayRunFor(s.stream.route, lasted)) {
			counts.add(d)
		}
	}
}

// mayRunFor reports whether one message's own calls can take so long. In a batch it has one beside
// others before it has its own, and for the rest of the time it waits for calls that are not its fault.
func mayRunFor(route driver.Route, lasted time.Duration) bool {
	calls := 1 + attempt.MostImmediateRetries(route.Policy, route.Profiles)
	return route.Timeout == 0 || lasted/time.Duration(3*calls) <= route.Timeout
}

// maxCounted bounds the memory of messages that have since gone elsewhere.
const maxCounted = 1 << 16

// messageCounts counts something of each message, across its deliveries to this process.
type messageCounts struct {
	mu     sync.Mutex
	counts map[fingerprint]int
}

func (t *messageCounts) add(d *delivery) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil || len(t.counts) > maxCounted {
		t.counts = map[fingerprint]int{}
	}
	t.counts[d.fingerprint()]++
}

func (t *messageCounts) of(d *delivery) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.counts) == 0 {
		return 0
	}
	return t.counts[d.fingerprint()]
}

func (t *messageCounts) forget(d *delivery) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.counts, d.fingerprint())
}

// fingerprint recognises a message when it is delivered again. It must be
// quicker to take than a body is to read, or discarded deliveries would pile up.
type fingerprint uint64

var fingerprintSeed = maphash.MakeSeed()

func (d *delivery) fingerprint() fingerprint {
	var hash maphash.Hash
	hash.SetSeed(fingerprintSeed)
	_, _ = fmt.Fprintf(&hash, "%s\x00%q\x00", wire.EncodeHeaders(wire.Sendable(&d.raw).Headers), d.raw.MessageId)
	_, _ = hash.Write(d.raw.Body)
	return fingerprint(hash.Sum64())
}
