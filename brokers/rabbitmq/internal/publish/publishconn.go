package publish

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

// SafeBodySize is a size that is taken to be within any broker's limit.
const SafeBodySize = 256 << 10

// maxOwnChannels is how many batches may be on channels of their own at once.
const maxOwnChannels = 16

// publishConn is one connection of a publisher.
//
// The broker refuses a message by closing its channel, which leaves the fate of
// all the others on it unknown. So batches share a channel only when their like
// has been stored before, and any other is tried on a channel of its own.
type publishConn struct {
	*conn.Conn
	tasks sync.WaitGroup
	// ownChannels has a value for each batch that is on a channel of its own.
	ownChannels chan struct{}
	opened      time.Time
	// stalls counts the connections before this one that were given up for want of confirms,
	// and stalled is set if this one is.
	stalls  int
	stalled atomic.Bool

	opening sync.Mutex
	shared  *confirmChannel

	mu sync.Mutex
	// accepted has the largest body that each exchange is known to take.
	accepted map[string]int
	// bodyLimit is 0 until the broker has named it in a refusal.
	bodyLimit int
	channels  map[*confirmChannel]struct{}
}

// newPublishConn follows previous, which may be nil.
func newPublishConn(c *conn.Conn, previous *publishConn) *publishConn {
	pc := &publishConn{Conn: c, ownChannels: make(chan struct{}, maxOwnChannels), opened: time.Now(), accepted: map[string]int{}, channels: map[*confirmChannel]struct{}{}}
	if previous != nil && previous.stalled.Load() {
		pc.stalls = 1
		if time.Since(previous.opened) < stallsForgottenAfter {
			pc.stalls += previous.stalls
		}
	}
	pc.tasks.Go(pc.watchStalls)
	return pc
}

func (pc *publishConn) publish(ctx context.Context, b Batch) (stored Stored, _ error) {
	for i := range b.Msgs {
		if err := wire.CheckHeaders(&b.Msgs[i], pc.Config.FrameSize, b.Headroom); err != nil {
			return nil, err
		}
	}
	share, err := pc.canShare(b)
	if err != nil {
		return nil, err
	}
	if share {
		ch, err := pc.sharedChannel()
		if err != nil {
			return nil, err
		}
		stored, err = ch.send(ctx, b)
		if !errors.Is(err, errChannelClosed) || pc.IsClosed() {
			return stored, err
		}
		// The refusal may have been meant for another batch.
		pc.update(func() { clear(pc.accepted) })
		stored = stored[:stored.leading()]
		b.Msgs = b.Msgs[len(stored):]
	}
	more, err := pc.sendAlone(ctx, b)
	return append(stored, more...), err
}

func (pc *publishConn) canShare(b Batch) (share bool, _ error) {
	size := b.largestBody()
	pc.mu.Lock()
	defer pc.mu.Unlock()
	if pc.bodyLimit > 0 && size > pc.bodyLimit {
		return false, bodyTooLarge(size, pc.bodyLimit)
	}
	largest, known := pc.accepted[b.To.Exchange]
	return known && size <= largest, nil
}

func (pc *publishConn) update(change func()) {
	pc.mu.Lock()
	defer pc.mu.Unlock()
	change()
}

func (pc *publishConn) sharedChannel() (_ *confirmChannel, err error) {
	pc.opening.Lock()
	defer pc.opening.Unlock()
	if pc.shared == nil || pc.shared.channel.IsClosed() {
		pc.shared, err = pc.openChannel()
	}
	return pc.shared, err
}

func (pc *publishConn) openChannel() (*confirmChannel, error) {
	ch, err := openConfirmChannel(pc.Conn, &pc.tasks)
	if err == nil {
		pc.update(func() { pc.channels[ch] = struct{}{} })
	}
	return ch, err
}

var sizeRefusal = regexp.MustCompile(`message size \d+ is larger than (?:configured )?max size (\d+)`)

// sendAlone sends b on a channel of its own, and learns from the outcome.
func (pc *publishConn) sendAlone(ctx context.Context, b Batch) (stored Stored, _ error) {
	select {
	case pc.ownChannels <- struct{}{}:
		defer func() { <-pc.ownChannels }()
	case <-ctx.Done():
		return nil, conn.NoAnswer(ctx)
	}
	ch, err := pc.openChannel()
	if err != nil {
		return nil, err
	}
	defer ch.channel.Close()

	size := b.largestBody()
	stored, err = ch.send(ctx, b)
	if err == nil {
		pc.update(func() { pc.accepted[b.To.Exchange] = max(pc.accepted[b.To.Exchange], size, SafeBodySize) })
		return stored, nil
	}
	if match := sizeRefusal.FindStringSubmatch(err.Error()); match != nil && conn.RefusedWith(err, amqp.PreconditionFailed) {
		limit, _ := strconv.Atoi(match[1]) // it is all digits
		pc.update(func() { pc.bodyLimit = limit })
		return stored, bodyTooLarge(size, limit)
	}
	return stored, err
}

func bodyTooLarge(size, limit int) error {
	return fmt.Errorf("%w: its body has %d bytes, over the max_message_size of %d", driver.ErrTooLarge, size, limit)
}
