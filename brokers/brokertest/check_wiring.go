package brokertest

import (
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/middleware"
)

// G16, a wrong wiring loses nothing.
var wiringChecks = []check{
	secondHandlerOfAConsumerIsRefused,
	instantAckLosesNoFailure,
	deduplicatorBeforeRetryLosesNoFailure,
	deduplicatorAfterRetryLosesNoFailure,
	sharedDeduplicatorLosesNothingInARestart,
}

func secondHandlerOfAConsumerIsRefused(s *scenario) {
	client := s.open(s.config())
	subscribe := func(ctx context.Context) (<-chan *message.Message, error) {
		subscriber, err := client.Subscriber(billing)
		require.NoError(s, err)
		return subscriber.Subscribe(ctx, s.topic)
	}
	first, stopFirst := context.WithCancel(s.Context())
	defer stopFirst()
	_, err := subscribe(first)
	require.NoError(s, err)
	_, err = subscribe(s.Context())
	require.ErrorContains(s, err, "add a consumer for each handler")
	assert.ErrorContains(s, err, "concurrency")

	stopFirst()
	_, err = subscribe(s.Context())
	assert.NoError(s, err, "one that has been stopped makes way")
}

func instantAckLosesNoFailure(s *scenario) {
	s.startUnder(fail, wmiddleware.InstantAck, middleware.Retry())
	s.publish(order("1"))
	assert.Contains(s, s.deadLetter().Error, errDeclined.Error())
	assert.True(s, s.logged("InstantAck"))
}

// seenKeys is a Deduplicator's store. Watermill's own leaves a goroutine behind.
type seenKeys struct{ sync.Map }

func (k *seenKeys) IsDuplicate(_ context.Context, key string) (bool, error) {
	_, seen := k.LoadOrStore(key, nil)
	return seen, nil
}

func deduplicator() message.HandlerMiddleware {
	return (&wmiddleware.Deduplicator{Repository: &seenKeys{}}).Middleware
}

func deduplicatorBeforeRetryLosesNoFailure(s *scenario) {
	s.deduplicatedUnder(deduplicator(), middleware.Retry())
}

func deduplicatorAfterRetryLosesNoFailure(s *scenario) {
	s.deduplicatedUnder(middleware.Retry(), deduplicator())
}

func sharedDeduplicatorLosesNothingInARestart(s *scenario) {
	shared := deduplicator()
	first := s.startUnder(waitForCancel, shared, middleware.Retry())
	s.publish(order("1"))
	s.await(called, "1", 1)
	first.stop()

	s.startUnder(succeed, shared, middleware.Retry())
	assert.Contains(s, s.deadLetter().Error, "Deduplicator")
}

func (s *scenario) deduplicatedUnder(chain ...message.HandlerMiddleware) {
	s.startUnder(failing("bad"), chain...)
	s.publish(order("good"), order("good"), order("bad"))
	letter := s.deadLetter()
	assert.Equal(s, order("bad").Payload, message.Payload(letter.Payload))
	assert.Contains(s, letter.Error, "Deduplicator")
	assert.Equal(s, []string{"good"}, s.all(succeeded).ids(), "a true duplicate is still dropped")
}
