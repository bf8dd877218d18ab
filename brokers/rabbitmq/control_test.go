package rabbitmq_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

const controlStream = "mulligan-control"

func (s *sandbox) pause() {
	_, err := s.open().Pause(s.Context(), "billing", time.Hour, "ana", "")
	require.NoError(s, err)
	s.awaitLog("paused by an operator")
}

func TestWithoutTheStreamAConsumerRunsAndAnOperatorIsToldWhatIsMissing(t *testing.T) {
	t.Parallel()
	s := managedSandbox(t)
	s.provision()
	s.deleteQueue(controlStream)
	s.broker.Provision = false
	var handled successes
	client := s.serve(handled.handle)
	require.NoError(t, s.publisher().Publish(topic, order("1")))
	s.await("the message", func() bool { return handled.distinct() == 1 })
	require.NoError(t, client.Health(t.Context()))

	_, err := client.Pause(t.Context(), "billing", time.Hour, "ana", "")
	assert.ErrorContains(t, err, `stream "mulligan-control"`)
	assert.ErrorContains(t, err, "mulligan provision")
	assert.Empty(t, statsOf(t, client).PauseUnknown)
	assert.Contains(t, s.finding("stream", `stream "mulligan-control"`, driver.Warning).Detail, "cannot be paused")
}

func TestAmazonMQIsGivenNoStream(t *testing.T) {
	for host, wanted := range map[string]bool{"b-1.mq.eu-west-1.amazonaws.com": false, "b-1.mq.us-east-1.on.aws": false, "mq.example": true} {
		text, err := brokers.Template(brokers.Config{
			Brokers: map[string]brokers.BrokerConfig{"main": {URL: "amqps://" + host}}, Consumers: map[string]brokers.ConsumerConfig{"billing": {Topic: topic}},
		}, "main", "rabbitmq", rabbitmq.Driver())
		require.NoError(t, err)
		assert.Equal(t, wanted, bytes.Contains(text, []byte(controlStream)), host)
	}
}

func TestAPauseIsReadPastForeignMessagesAndAfterAReconnect(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	client := s.serve(decline)
	s.fill(controlStream, 3, 20)
	s.proxy.Cut()
	s.awaitLog("ignoring a control note")

	// This is a stored format.
	now := time.Now().UTC()
	note := fmt.Sprintf(`{"v":1,"since":%q,"until":%q,"by":"ana","reason":""}`, now.Format(time.RFC3339), now.Add(time.Hour).Format(time.RFC3339))
	for _, consumer := range []string{"orders-audit", "orders-billing"} {
		assert.NotErrorIs(t, client.Health(t.Context()), brokers.ErrPaused)
		s.publishRaw("", controlStream, amqp.Publishing{
			Body: fmt.Appendf(nil, `{"v":1,"consumer":%q,"notes":{"pause":%q}}`, consumer, base64.StdEncoding.EncodeToString([]byte(note))),
		})
	}
	s.awaitLog("paused by an operator")
}

// The broker takes back what stays unacknowledged for its consumer_timeout, and counts that against the message.
func TestAPausedConsumerHoldsNoMessageAndKeepsTheOrder(t *testing.T) {
	t.Parallel()
	const count = 300 // more than are prefetched
	s := newSandbox(t)
	s.consumer.Concurrency = 1
	msgs := orders(count)
	for _, msg := range msgs {
		brokers.SetKey(msg, "one")
	}
	require.NoError(t, s.publisher().Publish(topic, msgs...))
	began, gate := make(chan string, 2*count), make(chan struct{})
	client := s.serve(func(msg *message.Message) error {
		began <- msg.UUID
		<-gate
		return nil
	})
	ids := []string{next(t, began)}
	s.pause()
	close(gate)
	s.await("the rest to be ready", func() bool { return s.inspect(queue) == amqp.Queue{Name: queue, Messages: count - 1} })

	require.NoError(t, client.Resume(t.Context(), "billing"))
	for len(ids) < count {
		ids = append(ids, next(t, began))
	}
	assert.Equal(t, message.Messages(msgs).IDs(), ids)
	assert.NotContains(t, s.log.String(), "suspect")
}

// A wait queue has RabbitMQ's default limit of 20 deliveries, and each look is one.
func TestLookingPastTheDeliveryLimitLeavesARetryAsItWas(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.consumer.Retry = brokers.RetryConfig{Delays: []time.Duration{time.Hour}}
	attempts := make(chan int, 10)
	client := s.serve(func(msg *message.Message) error {
		attempts <- retry.Attempt(msg.Context())
		return errDeclined
	})
	require.NoError(t, s.publisher().Publish(topic, order("1")))
	require.Equal(t, 1, next(t, attempts))
	waiting, err := client.Waiting("billing")
	require.NoError(t, err)
	for range 45 {
		s.await("the retry", func() bool {
			found, _ := s.list(waiting)
			return len(found) == 1
		})
	}
	assert.Empty(t, attempts)

	require.NoError(t, waiting.RetryNow(t.Context(), deadletter.Filter{}))
	letter, record := s.takeLetter()
	assert.Equal(t, []any{2, deadletter.ReasonExhausted, "order 1"}, []any{record.Attempts, record.Reason, string(letter.Body)})
	assert.Len(t, attempts, 1)
	assert.NotContains(t, s.log.String(), "suspect")
}

func TestRetryNowWaitsForAnotherLookToEnd(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.consumer.Retry = brokers.RetryConfig{Delays: []time.Duration{time.Hour}}
	client := s.serve(decline)
	require.NoError(t, s.publisher().Publish(topic, order("1")))
	waiting, err := client.Waiting("billing")
	require.NoError(t, err)
	var look deadletter.Cursor
	s.await("a look to hold the retry", func() bool {
		look, err = waiting.Scan(t.Context(), deadletter.ReadOnly)
		require.NoError(t, err)
		found, _ := look.Next(t.Context())
		if len(found) == 0 {
			require.NoError(t, look.Close(t.Context()))
		}
		return len(found) == 1
	})

	done := make(chan error, 1)
	go func() { done <- waiting.RetryNow(t.Context(), deadletter.Filter{}) }()
	require.Never(t, func() bool { return len(done) > 0 }, 3*time.Second, poll)
	require.NoError(t, look.Close(t.Context()))
	require.NoError(t, next(t, done))
	_, record := s.takeLetter()
	assert.Equal(t, 2, record.Attempts)
}

func TestAPauseThatWouldLetTheQueueExpireIsRefused(t *testing.T) {
	t.Parallel()
	s := managedSandbox(t)
	s.declareQueue(queue, amqp.Table{"x-queue-type": "quorum", "x-expires": (30 * time.Minute).Milliseconds()})
	client := s.open()
	s.await("a refusal", func() bool { // the management API is slow at times
		_, err := client.Pause(t.Context(), "billing", time.Hour, "ana", "")
		return err != nil && strings.Contains(err.Error(), "after 30m0s with no consumer")
	})
	_, err := client.Pause(t.Context(), "billing", 10*time.Minute, "ana", "")
	require.NoError(t, err)
}

func TestANewReaderHasEveryNoteBeforeItAnswers(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.fill(controlStream, 2500, 20) // more than are prefetched
	operator := s.open()
	for round := range 5 {
		pause, err := operator.Pause(t.Context(), "billing", time.Hour, "ana", fmt.Sprint(round))
		require.NoError(t, err)
		read, err := s.open().Paused(t.Context(), "billing")
		require.NoError(t, err)
		assert.Equal(t, &pause, read)
	}
}
