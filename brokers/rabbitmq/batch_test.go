package rabbitmq_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
)

// Each message hangs in its turn, so the last of them wait through several of the broker's timeouts.
func TestWaitingForABatchPastConsumerTimeoutMakesNoDeadLetterOfTheBrokers(t *testing.T) {
	const count = 24
	s, mock := sandbox43(t)
	mock.timeout, s.consumer.Timeout, s.consumer.Concurrency = 2*time.Second, 200*time.Millisecond, 1
	s.consumer.Retry.MaxAttempts = new(1)
	var reasons sync.Map
	var letters atomic.Int64
	s.hooks = []brokers.Option{brokers.OnDeadLetter(func(_ context.Context, letter deadletter.Letter) {
		reasons.Store(letter.Reason, nil)
		letters.Add(1)
	})}
	require.NoError(s, s.publisher().Publish(s.consumer.Topic, orders(count)...))
	s.serve(middleware.Batch(count, 100*time.Millisecond, func(ctx context.Context, _ []*message.Message) error {
		<-ctx.Done()
		return ctx.Err()
	}))
	require.Eventually(t, func() bool { return letters.Load() >= count }, time.Minute, 50*time.Millisecond)
	_, blamed := reasons.Load(deadletter.ReasonBroker)
	assert.False(t, blamed)
}
