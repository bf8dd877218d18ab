package rabbitmq

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	lockConnection = "lock"
	// lockHeartbeat is in seconds. The broker drops a connection that misses two or three.
	lockHeartbeat = "8"
	// The broker logs each try that fails.
	firstLockPoll, lastLockPoll = 20 * time.Millisecond, time.Second
)

// lockName names the exclusive queue that is the lock of a dead-letter queue. It
// is among the receipt queues, which an operator has the permission to make.
func lockName(queue string) string {
	name := strings.TrimSuffix(queue, "-dlq") + "-receipts-lock"
	if nameProblem(name) != "" {
		return fmt.Sprintf("mulligan-%x-receipts-lock", sha256.Sum256([]byte(queue)))
	}
	return name
}

func (b *broker) Lock(ctx context.Context, queue string) (driver.Lock, error) {
	conn, err := b.endpoint.dial(ctx, lockConnection)
	if err != nil {
		return nil, err
	}
	l := &lock{broker: b, conn: conn, queue: queue}
	busy := false
	err = conn.within(ctx, func() error {
		if _, err := conn.require([]part{{name: queue}}); err != nil {
			return err
		}
		for pause := firstLockPoll; ; pause = min(2*pause, lastLockPoll) {
			err := l.try()
			if !refusedWith(err, amqp.ResourceLocked) {
				return err
			}
			busy = true
			wait.Sleep(ctx, pause) // if ctx has ended, the next try says so
		}
	})
	if err == nil {
		return l, nil
	}
	conn.close()
	if busy && ctx.Err() != nil {
		return nil, fmt.Errorf("%w: its holder's connection owns the queue %q", deadletter.ErrBusy, lockName(queue))
	}
	return nil, err
}

// lock is an exclusive queue, which ends with its connection.
type lock struct {
	broker *broker
	conn   *connection
	queue  string
	// owned is false for a user who may not make the queue. Such a one waits for
	// the lock but cannot hold it. No letter is then sent twice all the same: what
	// one pass holds is hidden from the other, which reports it as missed.
	owned bool
}

func (l *lock) try() error {
	err := l.conn.onChannel(func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclare(lockName(l.queue), false, false, true, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic})
		return err
	})
	if l.owned = err == nil; !isDenied(err) {
		return err
	}
	if err := l.conn.lookForLock(l.queue); refusedWith(err, amqp.ResourceLocked) {
		return err
	}
	return nil
}

func (c *connection) lookForLock(queue string) error {
	return c.onChannel(func(channel *amqp.Channel) error {
		_, err := lookAt(channel, lockName(queue))
		return err
	})
}

// Err covers the letters that the holder's pass has taken too, since another
// can remove them once the broker has them back.
func (l *lock) Err() error {
	if l.conn.IsClosed() {
		return errors.New("the connection that held the lock has closed")
	}
	if pass, open := l.broker.removers.Load(l.queue); open {
		return pass.(*cursor).overdue()
	}
	return nil
}

func (l *lock) Release(ctx context.Context) error {
	defer l.conn.close()
	if l.owned {
		// The connection's end frees the lock too, but a moment after Release returns.
		_ = l.conn.within(ctx, func() error {
			return l.conn.onChannel(func(channel *amqp.Channel) error {
				_, err := channel.QueueDelete(lockName(l.queue), false, false, false)
				return err
			})
		})
	}
	return nil
}
