package memory

import (
	"context"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/sharedlock"
)

func (b *broker) Lock(ctx context.Context, name string) (driver.Lock, error) {
	q, err := b.existing(name)
	if err != nil {
		return nil, err
	}
	select {
	case q.lock <- struct{}{}:
		return lock{q}, nil
	case <-ctx.Done():
		return nil, sharedlock.Busy(ctx, "")
	}
}

// lock cannot be lost, since its holder and the broker die together.
type lock struct{ queue *queue }

func (lock) Err() error { return nil }

func (l lock) Unlock(context.Context) error {
	<-l.queue.lock
	return nil
}
