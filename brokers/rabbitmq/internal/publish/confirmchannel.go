package publish

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

var (
	errUnroutable    = errors.New("no queue received the message")
	errChannelClosed = errors.New("the channel closed before the broker confirmed the message")
)

// confirmChannel is a channel in confirm mode, on which many batches may be in flight.
//
// The return for an unroutable message arrives before its confirm, so a confirm
// alone does not prove that the message was stored.
type confirmChannel struct {
	conn    *conn.Conn
	channel *amqp.Channel
	// barrier takes a value only while no return is half dealt with.
	barrier chan struct{}
	closed  chan struct{}
	// cause may be read once closed is.
	cause *amqp.Error
	// progress grows with each answer to a message, and pinging is set while ping has none.
	progress atomic.Uint64
	pinging  atomic.Bool

	mu      sync.Mutex
	pending map[*pendingBatch]struct{}
	// seen is the progress that the channel has been found waiting at since seenAt.
	seen   uint64
	seenAt time.Time
}

type pendingBatch struct {
	Batch
	returned bool
}

func openConfirmChannel(c *conn.Conn, tasks *sync.WaitGroup) (*confirmChannel, error) {
	channel, err := c.Channel()
	if err != nil {
		return nil, fmt.Errorf("open a channel: %w", err)
	}
	ch := &confirmChannel{conn: c, channel: channel, barrier: make(chan struct{}), closed: make(chan struct{}), pending: map[*pendingBatch]struct{}{}}
	// With no buffer, amqp091 reads no confirm until the return before it is taken.
	returns, closes := channel.NotifyReturn(make(chan amqp.Return)), channel.NotifyClose(make(chan *amqp.Error, 1))
	if err := channel.Confirm(false); err != nil {
		return nil, fmt.Errorf("ask for confirms: %w", err)
	}
	tasks.Go(func() { ch.listen(returns, closes) })
	return ch, nil
}

func (ch *confirmChannel) listen(returns <-chan amqp.Return, closes <-chan *amqp.Error) {
	defer close(ch.closed)
	for {
		select {
		case <-ch.barrier:
		case returned, ok := <-returns:
			if !ok {
				ch.cause = <-closes
				return
			}
			ch.noteReturned(&returned)
		}
	}
}

// noteReturned fails every batch that a return could belong to, since a return has no
// delivery tag. One with the same body that was stored after all is then at worst sent twice.
func (ch *confirmChannel) noteReturned(returned *amqp.Return) {
	to := wire.Address{Exchange: returned.Exchange, Key: returned.RoutingKey}
	same := func(msg amqp.Publishing) bool { return bytes.Equal(msg.Body, returned.Body) }
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for batch := range ch.pending {
		batch.returned = batch.returned || batch.To == to && slices.ContainsFunc(batch.Msgs, same)
	}
}

// send publishes b, and returns its first error.
func (ch *confirmChannel) send(ctx context.Context, b Batch) (Stored, error) {
	batch := &pendingBatch{Batch: b}
	ch.mu.Lock()
	ch.pending[batch] = struct{}{}
	ch.mu.Unlock()

	stored, err := ch.sendAndConfirm(ctx, b)

	select {
	case ch.barrier <- struct{}{}:
	case <-ch.closed:
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	delete(ch.pending, batch)
	if batch.returned {
		return nil, fmt.Errorf("%w sent to %v: create the queue or bind one, as mulligan provision does", errUnroutable, b.To)
	}
	return stored, err
}

func (ch *confirmChannel) sendAndConfirm(ctx context.Context, b Batch) (stored Stored, _ error) {
	confirms := make([]*amqp.DeferredConfirmation, 0, len(b.Msgs))
	var failure error
	ch.conn.Gather(func() {
		for _, msg := range b.Msgs {
			confirm, err := ch.channel.PublishWithDeferredConfirmWithContext(ctx, b.To.Exchange, b.To.Key, true, false, msg)
			if err != nil {
				failure = fmt.Errorf("send to %v: %w", b.To, err)
				return
			}
			confirms = append(confirms, confirm)
		}
	})
	for _, confirm := range confirms {
		acked, err := confirm.WaitContext(ctx)
		if err != nil {
			return stored, conn.NoAnswer(ctx)
		}
		ch.progress.Add(1)
		stored = append(stored, acked)
	}
	if slices.Contains(stored, false) {
		failure = fmt.Errorf("the broker rejected the message sent to %v: a queue is full, or has no leader", b.To)
	}
	if failure != nil {
		return stored, ch.explain(ctx, failure)
	}
	return stored, nil
}

// explain replaces err with the reason why the channel closed, if it has.
func (ch *confirmChannel) explain(ctx context.Context, err error) error {
	if !ch.channel.IsClosed() {
		return err
	}
	select {
	case <-ch.closed:
	case <-ctx.Done():
		return conn.NoAnswer(ctx)
	}
	if ch.cause == nil {
		return errChannelClosed
	}
	return fmt.Errorf("%w: %w", errChannelClosed, ch.cause)
}

func (ch *confirmChannel) pendingSize() (size int) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for batch := range ch.pending {
		for i := range batch.Msgs {
			size += len(batch.Msgs[i].Body)
		}
	}
	return size
}

// unconfirmed returns for how long the channel has been seen waiting with no confirm,
// beyond the time for sending, and one address for which it waits. It is 0 only if the channel is not waiting.
func (ch *confirmChannel) unconfirmed(sending time.Duration) (waited time.Duration, to wire.Address) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if progress := ch.progress.Load(); len(ch.pending) == 0 || progress != ch.seen {
		ch.seen, ch.seenAt = progress, time.Time{}
		return 0, to
	}
	if ch.seenAt.IsZero() {
		ch.seenAt = time.Now()
	}
	for batch := range ch.pending {
		to = batch.To
		break
	}
	return max(time.Since(ch.seenAt)-sending, time.Nanosecond), to
}

// ping puts to the channel a question that no queue has to answer.
func (ch *confirmChannel) ping() {
	defer ch.pinging.Store(false)
	_ = ch.channel.Qos(0, 0, false) // a closed channel fails its batches
}
