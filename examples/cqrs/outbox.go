package main

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/middleware/inbox"
)

// The Forwarder's envelope holds a message's topic, UUID, metadata and payload, so a row needs nothing else.
const outboxSchema = `CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, envelope BLOB NOT NULL);`

// outboxPause follows a failure, and a look at an empty table.
const outboxPause = 100 * time.Millisecond

// outboxPublisher stores each message in the transaction of the handler that publishes it.
type outboxPublisher struct{}

func (outboxPublisher) Publish(_ string, msgs ...*message.Message) error {
	for _, msg := range msgs {
		tx := inbox.Tx(msg.Context())
		if tx == nil {
			return errors.New("outbox: there is no transaction: publish with the context of a handler")
		}
		if _, err := tx.ExecContext(msg.Context(), `INSERT INTO outbox (envelope) VALUES ($1)`, []byte(msg.Payload)); err != nil {
			return err
		}
	}
	return nil
}

func (outboxPublisher) Close() error { return nil }

// outboxSubscriber offers the oldest row until it is acknowledged, and only then the
// next, so that none is lost or overtaken. A table must have only one subscription.
type outboxSubscriber struct {
	db     *sql.DB
	logger watermill.LoggerAdapter

	stop    context.CancelFunc
	running sync.WaitGroup
}

func (s *outboxSubscriber) Subscribe(ctx context.Context, _ string) (<-chan *message.Message, error) {
	ctx, s.stop = context.WithCancel(ctx)
	out := make(chan *message.Message)
	s.running.Go(func() {
		defer close(out)
		for ctx.Err() == nil {
			sent, err := s.offerOldest(ctx, out)
			if err != nil && ctx.Err() == nil {
				s.logger.Error("Cannot read or clear the outbox", err, nil)
			}
			if !sent {
				pause(ctx, outboxPause)
			}
		}
	})
	return out, nil
}

func (s *outboxSubscriber) offerOldest(ctx context.Context, out chan<- *message.Message) (sent bool, err error) {
	var id string
	var envelope []byte
	err = s.db.QueryRowContext(ctx, `SELECT id, envelope FROM outbox ORDER BY id LIMIT 1`).Scan(&id, &envelope)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	msg := message.NewMessageWithContext(ctx, id, envelope)
	select {
	case out <- msg:
	case <-ctx.Done():
		return false, nil
	}
	select {
	case <-msg.Acked():
		_, err = s.db.ExecContext(ctx, `DELETE FROM outbox WHERE id = $1`, id)
		return err == nil, err
	case <-msg.Nacked():
	case <-ctx.Done():
	}
	return false, nil
}

func (s *outboxSubscriber) Close() error {
	if s.stop != nil {
		s.stop()
	}
	s.running.Wait()
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
