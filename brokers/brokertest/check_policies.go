package brokertest

import (
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

var policyChecks = []check{
	profileCountsItsOwnAttempts,
	waitOfAWeekIsStoredOrRefused,
	discardLeavesNothing,
	deferralSpendsNoAttemptAndEnds,
	oldMessageGetsNoCall,
	rateLimitSpendsNothing,
	rateLimitLeavesTheRestOnTheBroker,
	namingKeepsTwoServicesApart,
}

var errThrottled = errors.New("status 429")

func profileCountsItsOwnAttempts(s *scenario) {
	s.setPolicy(2, 100*time.Millisecond)
	s.shared.Profiles = map[string]brokers.RetryConfig{"partner": {Delays: []time.Duration{0, 0, 0, 0}}}
	s.consumer.Rules = []brokers.RuleConfig{{Error: "STATUS 429", Retry: "partner"}}
	infos := make(chan retry.Info, 10)
	s.start(func(msg *message.Message) error {
		infos <- retry.InfoFrom(msg.Context())
		if attemptOf(msg) <= 3 {
			return errThrottled
		}
		return errDeclined
	})
	published := time.Now()
	s.publish(order("1"))

	want := []int{1, 2, 3, 4, 5}
	if s.target.CountsReceives {
		want = want[:4] // every receive counts against whichever policy is asked
	}
	record := s.await(deadLettered, "1", 1).Record
	assert.Equal(s, want, s.all(called).attempts())
	for _, attempt := range want {
		info := <-infos
		assert.Equal(s, record.ID, info.ID)
		assert.WithinRange(s, info.PublishedAt, published.Add(-time.Second), time.Now())
		if !s.target.CountsReceives {
			assert.Equal(s, attempt == len(want), info.Last, "attempt %d", attempt)
		}
	}
}

func waitOfAWeekIsStoredOrRefused(s *scenario) {
	s.consumer.Retry = brokers.RetryConfig{Delays: []time.Duration{retry.DelayLimit}, Jitter: new(0.0)}
	if s.target.CountsReceives {
		_, err := s.tryOpen(s.config())
		assert.ErrorContains(s, err, "12 hours at most")
		return
	}
	svc := s.start(fail)
	s.publish(order("1"))

	record := s.await(retried, "1", 1).Record
	assert.WithinDuration(s, record.FailedAt.Add(retry.DelayLimit), record.RetryAt, time.Millisecond)
	s.waitQuietPeriod()
	assert.Equal(s, []int{1}, s.all(called).attempts())
	s.poll("the retry to be counted", func() error {
		stats, err := svc.client.Stats(s.Context(), billing)
		if err == nil && (stats.Waiting == nil || *stats.Waiting != 1) {
			err = errors.New("it is not")
		}
		return err
	})
}

func discardLeavesNothing(s *scenario) {
	s.start(func(*message.Message) error { return retry.Discard(errDeclined) })
	s.publish(order("1"))

	s.awaitLog("message discarded", "declined")
	s.waitQuietPeriod()
	assert.Equal(s, []int{1}, s.all(called).attempts())
	assert.Empty(s, s.all(retried, deadLettered).ids())
}

func deferralSpendsNoAttemptAndEnds(s *scenario) {
	const expiresAfter = 10 * time.Second
	s.setPolicy(1, 0)
	s.consumer.ExpiresAfter = expiresAfter
	s.start(func(*message.Message) error { return retry.Defer(errDeclined, time.Second) })
	s.publish(order("warm-up"))
	s.await(called, "warm-up", 1) // a consumer's start must not use up the time
	published := time.Now()
	s.publish(order("1"))

	end := s.await(deadLettered, "1", 1)
	assert.Equal(s, deadletter.ReasonExpired, end.Record.Reason)
	assert.GreaterOrEqual(s, end.At.Sub(published), expiresAfter-time.Millisecond)
	calls := s.all(called).of("1")
	assert.Greater(s, len(calls), 1)
	for _, call := range calls {
		assert.Equal(s, 1, call.Attempt)
	}
}

func oldMessageGetsNoCall(s *scenario) {
	s.consumer.ExpiresAfter = time.Second
	s.publish(order("1"))
	time.Sleep(2 * time.Second) // RabbitMQ has the time in whole seconds
	s.start(succeed)

	assert.Equal(s, deadletter.ReasonExpired, s.await(deadLettered, "1", 1).Record.Reason)
	assert.Empty(s, s.all(called).ids())
}

func rateLimitSpendsNothing(s *scenario) {
	const count, perSecond = 20, 5
	s.setPolicy(1, 0)
	s.consumer.RateLimit, s.consumer.Timeout = brokers.Rate{Count: perSecond, Per: time.Second}, 2*time.Second
	msgs := orders("", count)
	s.publish(msgs...)
	began := time.Now()
	s.start(func(msg *message.Message) error { return msg.Context().Err() })

	s.awaitAll(msgs)
	for i, call := range s.all(called) {
		assert.GreaterOrEqual(s, call.At.Sub(began), time.Duration(i)*time.Second/perSecond, "call %d", i+1)
	}
	assert.Empty(s, s.all(failed, deadLettered).ids())
}

func rateLimitLeavesTheRestOnTheBroker(s *scenario) {
	if s.target.Partitioned {
		s.Skip("no other process can take a partition's messages")
	}
	const count, mostKept = 30, 2
	msgs := ordersWithOwnKeys(count)
	s.publish(msgs...)
	s.consumer.RateLimit = brokers.Rate{Count: 1, Per: time.Hour}
	s.start(succeed)
	s.until("the first call", func() bool { return len(s.all(succeeded)) > 0 })
	s.waitQuietPeriod()

	s.consumer.RateLimit = brokers.Rate{}
	s.start(succeed)
	s.until("another process to handle the rest", func() bool { return len(s.all(succeeded)) >= count-mostKept })
}

func namingKeepsTwoServicesApart(s *scenario) {
	if s.target.OneConsumer {
		s.Skip("a topic is a queue, and has one consumer")
	}
	s.setPolicy(2, 100*time.Millisecond)
	s.shared.Naming = brokers.NamingConfig{Queue: "{topic}.{service}.{consumer}", DeadLetterQueue: "{topic}.{service}.dead"}
	s.shared.Service = "shop"
	shop := s.start(fail)
	s.shared.Service = "bank"
	s.start(succeed)
	s.publish(order("1"))

	s.await(deadLettered, "1", 1)
	s.awaitSuccess("1")
	s.waitQuietPeriod()
	assert.Equal(s, []int{1, 2}, s.all(failed).attempts())
	assert.Equal(s, []int{1}, s.all(succeeded).attempts())
	queue, err := shop.client.DeadLetters(billing)
	require.NoError(s, err)
	assert.Regexp(s, `^`+s.topic+`[.-]shop[.-]dead`, queue.Name())
}
