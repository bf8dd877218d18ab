package memory

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/mulligan/mulligan/brokers/driver"
)

type stream struct {
	broker   *broker
	route    driver.Route
	queue    *queue
	received int
	// sole is set once this stream is the queue's only reader.
	sole bool

	mu       sync.Mutex
	released []*delivery
}

func (s *stream) Flow() driver.Flow {
	return driver.Flow{Batch: 1, Window: s.route.Concurrency + 4096, Receivers: 1}
}

func (s *stream) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	if s.route.Ordering == driver.OrderStrict && !s.sole {
		// The queue is one partition: a second subscriber stands by.
		select {
		case s.queue.strictReader <- struct{}{}:
			s.sole = true
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	msgs, err := s.queue.take(ctx, limit)
	deliveries := make([]driver.Delivery, len(msgs))
	for i, msg := range msgs {
		s.received++
		deliveries[i] = &delivery{stored: msg, stream: s, position: s.received}
	}
	return deliveries, err
}

// Close puts the released messages back at the head of the queue, in their order.
func (s *stream) Close(context.Context) error {
	slices.SortFunc(s.released, func(a, b *delivery) int { return cmp.Compare(a.position, b.position) })
	msgs := make([]stored, len(s.released))
	for i, d := range s.released {
		msgs[i] = d.stored
		msgs[i].released = true
	}
	s.queue.pushFront(msgs)
	s.queue.unsettled.Add(-int64(len(msgs)))
	if s.sole {
		<-s.queue.strictReader
	}
	return nil
}
