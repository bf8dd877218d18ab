package rabbitmq

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

var errCopyRejected = errors.New("the queue is full, or has no leader")

// copier writes copies of letters to the queue that they came from. It has its
// own connection, since an alarm blocks all of one that publishes.
type copier struct {
	conn  *connection
	queue string
	// lifetime bounds how long copying can keep a message, unless it is 0.
	lifetime time.Duration
}

// openCopier returns an error if no copy could be written now.
func (b *broker) openCopier(ctx context.Context, queue string, lifetime time.Duration) (*copier, error) {
	conn, err := b.endpoint.dial(ctx, "copier")
	if err != nil {
		return nil, err
	}
	conn.cutOnAlarm.Store(true)
	err = conn.within(ctx, func() error { return conn.rehearse("") })
	if err != nil {
		conn.close()
		return nil, errors.Join(conn.blocked(), err)
	}
	return &copier{conn: conn, queue: queue, lifetime: lifetime}, nil
}

// write stores a copy of each letter, in order, and reports which are confirmed.
func (c *copier) write(letters []heldLetter) (confirmed []bool, _ error) {
	confirmed = make([]bool, len(letters))
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	// A full queue goes on rejecting a channel until it is a fifth empty, but lets
	// a new one use the room that the originals have left.
	err := c.conn.within(ctx, func() error {
		return c.conn.onChannel(func(channel *amqp.Channel) error { return c.writeOn(channel, letters, confirmed) })
	})
	if err != nil {
		err = errors.Join(c.conn.blocked(), err)
	}
	return confirmed, err
}

func (c *copier) writeOn(channel *amqp.Channel, letters []heldLetter, confirmed []bool) error {
	closes := channel.NotifyClose(make(chan *amqp.Error, 1))
	err := channel.Confirm(false)
	confirms := make([]*amqp.DeferredConfirmation, 0, len(letters))
	for now := time.Now(); err == nil && len(confirms) < len(letters); {
		msg := letters[len(confirms)].replacement(now, c.lifetime)
		if checkHeaders(&msg, c.conn.Config.FrameSize, countHeadroom) != nil {
			delete(msg.Headers, copyHeader) // the letter matters more than the note
		}
		// A copy has no route only if the queue is gone, and the original with it.
		var confirm *amqp.DeferredConfirmation
		if confirm, err = channel.PublishWithDeferredConfirm("", c.queue, false, false, msg); err == nil {
			confirms = append(confirms, confirm)
		}
	}
	for i, confirm := range confirms {
		if confirmed[i] = confirm.Wait(); !confirmed[i] && err == nil {
			err = errCopyRejected
		}
	}
	if err != nil && channel.IsClosed() {
		return closedBy(<-closes)
	}
	return err
}
