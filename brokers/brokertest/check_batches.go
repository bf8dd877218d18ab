package brokertest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/middleware"
)

var batchChecks = []check{oneBadRowIsOneDeadLetter, batchesKeepEachKeyInOrder}

// The batch is larger than the concurrency, and than what a subscription otherwise holds on RabbitMQ or SQS.
func oneBadRowIsOneDeadLetter(s *scenario) {
	size := 300
	if s.target.AlwaysStrict {
		size = 130 // each takes a receive
	}
	s.setPolicy(1, 0)
	var mu sync.Mutex
	var sizes []int
	msgs := ordersWithOwnKeys(size)
	s.publish(msgs...)
	s.start(middleware.Batch(size, waitLimit, func(_ context.Context, batch []*message.Message) error {
		mu.Lock()
		defer mu.Unlock()
		sizes = append(sizes, len(batch))
		if slices.ContainsFunc(batch, func(msg *message.Message) bool { return msg.UUID == "1" }) {
			return errDeclined
		}
		return nil
	}))

	s.awaitAll(msgs[1:])
	s.await(deadLettered, "1", 1)
	assert.Equal(s, []string{"1"}, s.all(failed).ids())
	mu.Lock()
	defer mu.Unlock()
	assert.Equal(s, size, sizes[0])
	assert.LessOrEqual(s, len(sizes), 2*9+1)
}

func batchesKeepEachKeyInOrder(s *scenario) {
	if s.target.Unordered {
		s.Skip("the broker keeps no order")
	}
	var msgs message.Messages
	for i := range 30 {
		msgs = append(msgs, keyed(fmt.Sprint(i%3), fmt.Sprintf("%02d", i)))
	}
	s.publish(msgs...)
	var mu sync.Mutex
	stored := map[string][]string{}
	s.start(middleware.Batch(12, 20*time.Millisecond, func(_ context.Context, batch []*message.Message) error {
		if len(batch) > 2 {
			return errDeclined // so that every batch is split
		}
		mu.Lock()
		defer mu.Unlock()
		for _, msg := range batch {
			stored[brokers.Key(msg)] = append(stored[brokers.Key(msg)], msg.UUID)
		}
		return nil
	}))

	s.awaitAll(msgs)
	assert.Empty(s, s.all(failed).ids())
	mu.Lock()
	defer mu.Unlock()
	for key, ids := range stored {
		assert.IsIncreasing(s, ids, "key %s", key)
	}
}
