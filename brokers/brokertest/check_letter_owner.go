package brokertest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

// A letter belongs to one broker, topic and consumer.
var ownerChecks = []check{
	everyClientAgreesOnTheOwner,
	anotherConsumersLetterStaysUnlessADestinationIsNamed,
	anotherTopicsLetterStaysInASharedQueue,
	queuesOfARunningConsumerAreRefused,
}

func everyClientAgreesOnTheOwner(s *scenario) {
	first, second := s.openOperator().Owner(s.Context()), s.openOperator().Owner(s.Context())
	assert.Equal(s, first, second)
	assert.False(s, first.Broker.Unreachable)
	assert.Equal(s, []string{s.topic, billing}, []string{first.Topic, first.Consumer})
}

// asConsumer returns billing's dead-letter queue as that of a consumer with other names.
func (op *operator) asConsumer(consumer, topic string) *operator {
	op.s.Helper()
	cfg, settings := op.s.config(), op.s.consumer
	settings.Topic, settings.DeadLetterQueue = topic, op.s.deadLetterQueue(billing)
	cfg.Consumers = map[string]brokers.ConsumerConfig{consumer: settings}
	other := &operator{s: op.s, client: op.s.open(cfg)}
	var err error
	other.DeadLetterQueue, err = other.client.DeadLetters(consumer)
	require.NoError(op.s, err)
	return other
}

func anotherConsumersLetterStaysUnlessADestinationIsNamed(s *scenario) {
	s.setPolicy(1, 0)
	op := s.openOperator()
	failing := s.start(fail)
	s.publish(order("once"))
	letter := op.requireLetters(1, 1)[0]
	failing.stop()

	topic := s.topic
	if s.target.OneConsumer {
		topic = s.target.uniqueName() // with the same topic it would read the same queue
	}
	other := op.asConsumer("invoicing", topic)
	result, err := other.tryRedrive(s.Context(), other.selectAll(), deadletter.RedriveOptions{})
	require.ErrorIs(s, err, deadletter.ErrUndeliverable)
	assert.ErrorContains(s, err, `consumer "billing"`)
	assert.Equal(s, deadletter.Result{Selected: 1, Skipped: 1}, result)
	result, err = deadletter.Purge(s.Context(), other.selectAll(), nil)
	require.Error(s, err)
	assert.Equal(s, deadletter.Result{Selected: 1, Skipped: 1}, result)
	storetest.Same(s.T, []deadletter.Letter{letter}, other.requireLetters(1, 1), true)

	s.start(succeed)
	other.DeadLetterQueue = other.To(letter.ReturnTo)
	other.redrive(other.selectAll(), 1, deadletter.RedriveOptions{})
	s.awaitSuccess("once")
}

// Watermill's PoisonQueue usually has one topic for all of a service's handlers.
func anotherTopicsLetterStaysInASharedQueue(s *scenario) {
	poisoned := func(id, topic string) driver.Parcel {
		return parcel(id, deadletter.Header{Name: "reason_poisoned", Value: []byte("declined")}, deadletter.Header{Name: "topic_poisoned", Value: []byte(topic)})
	}
	op := s.openOperator()
	op.sendRaw(poisoned("own", s.topic), poisoned("other", "payments"))
	s.start(succeed)

	result, err := op.tryRedrive(s.Context(), op.selectAll(), deadletter.RedriveOptions{})
	require.ErrorIs(s, err, deadletter.ErrUndeliverable)
	assert.Equal(s, deadletter.Result{Selected: 2, Done: 1, Skipped: 1}, result)
	s.awaitSuccess("own")
	assert.Equal(s, []string{"other"}, uuids(op.requireLetters(1, 0)))
}

func queuesOfARunningConsumerAreRefused(s *scenario) {
	op := s.openOperator()
	_, err := op.client.DeadLettersIn(brokerName, driver.Route{Base: s.topic + "-" + billing}.RetryQueue(time.Minute))
	assert.ErrorContains(s, err, "waiting retries")

	source, err := op.client.DeadLettersIn(brokerName, s.topic)
	require.NoError(s, err)
	_, err = deadletter.SelectAll(s.Context(), source)
	assert.ErrorContains(s, err, "consumer billing works with")
}
