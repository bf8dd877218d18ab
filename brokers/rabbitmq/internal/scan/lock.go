package scan

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

// The broker logs each try for the lock that fails.
const firstLockPoll, lastLockPoll = 20 * time.Millisecond, time.Second

// lockName names the exclusive queue that is the lock of a dead-letter queue. It
// is among the receipt queues, which an operator has the permission to make.
func lockName(queue string) string {
	name := strings.TrimSuffix(queue, "-dlq") + "-receipts-lock"
	if topology.NameProblem(name) != "" {
		return fmt.Sprintf("mulligan-%x-receipts-lock", sha256.Sum256([]byte(queue)))
	}
	return name
}

// Lock waits for the sole right to remove letters from queue.
func (s *Scanner) Lock(ctx context.Context, queue string) (driver.Lock, error) {
	c, err := s.endpoint.Dial(ctx, conn.ForLock)
	if err != nil {
		return nil, err
	}
	l := &lock{scanner: s, conn: c, queue: queue}
	busy := false
	err = c.Within(ctx, func() error {
		if err := topology.RequireQueue(c, queue); err != nil {
			return err
		}
		for pause := firstLockPoll; ; pause = min(2*pause, lastLockPoll) {
			err := l.try()
			if !conn.RefusedWith(err, amqp.ResourceLocked) {
				return err
			}
			busy = true
			wait.Sleep(ctx, pause) // if ctx has ended, the next try says so
		}
	})
	if err == nil {
		return l, nil
	}
	c.Close()
	if busy && ctx.Err() != nil {
		return nil, fmt.Errorf("%w: its holder's connection owns the queue %q", deadletter.ErrBusy, lockName(queue))
	}
	return nil, err
}

// lock is an exclusive queue, which ends with its connection.
type lock struct {
	scanner *Scanner
	conn    *conn.Conn
	queue   string
	// owned is false for a user who may not make the queue. Such a one waits for
	// the lock but cannot hold it. No letter is then sent twice all the same: what
	// one scan holds is hidden from the other, which reports it as missed.
	owned bool
}

func (l *lock) try() error {
	err := l.conn.OnChannel(func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclare(lockName(l.queue), false, false, true, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic})
		return err
	})
	l.owned = err == nil
	if !conn.IsDenied(err) {
		return err
	}
	if err := lookForLock(l.conn, l.queue); conn.RefusedWith(err, amqp.ResourceLocked) {
		return err
	}
	return nil
}

func lookForLock(c *conn.Conn, queue string) error {
	return c.OnChannel(func(channel *amqp.Channel) error {
		_, err := conn.PassiveDeclare(channel, lockName(queue))
		return err
	})
}

// Err covers the letters that the holder's scan has taken too, since another
// can remove them once the broker has them back.
func (l *lock) Err() error {
	if l.conn.IsClosed() {
		return errors.New("the connection that held the lock has closed")
	}
	if remover, open := l.scanner.removers.Load(l.queue); open {
		return remover.(*cursor).overdue()
	}
	return nil
}

func (l *lock) Unlock(ctx context.Context) error {
	defer l.conn.Close()
	if l.owned {
		// The connection's end frees the lock too, but a moment after Release returns.
		_ = l.conn.Within(ctx, func() error {
			return l.conn.OnChannel(func(channel *amqp.Channel) error {
				_, err := channel.QueueDelete(lockName(l.queue), false, false, false)
				return err
			})
		})
	}
	return nil
}
