package kafka_test

import (
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/retry"
)

var errDeclined = errors.New("declined")

func TestNoCommitPassesARecordThatIsNotForwarded(t *testing.T) {
	a := newApp(t)
	a.consumer.Retry.MaxAttempts = new(1)
	a.publish(text("A"), text("B"))
	failing, handled := make(chan struct{}, 100), make(chan string, 100)
	gate := make(chan struct{})
	handler := func(msg *message.Message) error {
		if msg.UUID == "B" {
			handled <- msg.UUID
			return nil
		}
		<-gate
		failing <- struct{}{}
		return errDeclined
	}
	a.start(handler)
	receive(t, handled)
	a.deleteTopic(a.deadLetterTopic)
	close(gate)
	receive(t, failing)

	a.broker.Provision = false
	a.createTopic(a.topic+"-spare", 1, nil)
	a.consumer.DeadLetterQueue = a.topic + "-spare" // the newcomer passes its check, and joins
	stopSecond := a.start(func(msg *message.Message) error {
		if msg.UUID == "B" {
			return handler(msg)
		}
		<-msg.Context().Done()
		return msg.Context().Err()
	})
	a.awaitMembers(a.group, 2)
	offset, metadata := a.committed(a.group, a.topic)
	assert.Zero(t, offset, "A is neither handled nor forwarded")
	assert.NotEmpty(t, metadata, "B is finished above it")
	stopSecond()

	a.createTopic(a.deadLetterTopic, 1, nil)
	assert.Equal(t, "A", string(receive(t, a.deadLetters).Payload))
	offset, _ = a.committed(a.group, a.topic)
	assert.EqualValues(t, 2, offset)
	assert.Empty(t, handled, "B is not handled again")
}

func TestALastAttemptCutByARebalanceGivesOneDeadLetter(t *testing.T) {
	a := newApp(t)
	a.consumer.Retry.MaxAttempts = new(1)
	a.publish(text("slow"))
	var calls atomic.Int32
	started := make(chan struct{})
	handler := func(msg *message.Message) error {
		if calls.Add(1) == 1 {
			close(started)
			<-msg.Context().Done()
		}
		return errDeclined
	}
	stopFirst := a.start(handler)
	receive(t, started)
	stopSecond := a.start(handler)

	assert.Equal(t, 1, receive(t, a.deadLetters).Attempts)
	stopFirst()
	stopSecond()
	assert.EqualValues(t, 2, calls.Load())
	assert.Len(t, a.records(a.deadLetterTopic), 1)
}

func TestALongBackoffDoesNotHoldUpARebalance(t *testing.T) {
	a := newApp(t)
	a.consumer.Retry.InitialDelay = new(5 * time.Minute)
	a.publish(text("failing"))
	seen := make(chan string, 10)
	handler := func(msg *message.Message) error {
		seen <- msg.UUID
		if msg.UUID == "failing" {
			return errDeclined
		}
		return nil
	}
	a.start(handler)
	receive(t, a.retries)
	require.Equal(t, "failing", receive(t, seen))

	a.start(handler)
	a.awaitMembers(a.group, 2)
	a.publish(text("healthy"))
	assert.Equal(t, "healthy", receive(t, seen))
	assert.Len(t, a.records(a.group+"-retry-15m"), 1)
	assert.Empty(t, seen, "the retry is not due")
}

func TestAMemberThatIsCutOffLetsGoWithinItsLease(t *testing.T) {
	a := newApp(t)
	a.consumer.Retry.MaxAttempts = new(1)
	a.consumer.Lease = 4 * time.Second
	a.publish(text("order"))
	direct := a.driver

	a.driver = a.proxiedDriver()
	started, cancelled := make(chan struct{}, 10), make(chan struct{}, 10)
	stop := a.start(func(msg *message.Message) error {
		started <- struct{}{}
		<-msg.Context().Done()
		cancelled <- struct{}{}
		return errDeclined
	})
	receive(t, started)
	a.proxy.Stall(true)
	receive(t, cancelled)

	a.driver = direct
	attempts := make(chan int, 10)
	a.start(func(msg *message.Message) error {
		attempts <- retry.Attempt(msg.Context())
		return nil
	})
	assert.Equal(t, 1, receive(t, attempts))
	a.proxy.Stall(false)
	stop()
	assert.Empty(t, a.records(a.deadLetterTopic))
}

func TestAPartitionWithAFullBufferIsReadAgainAfterARebalance(t *testing.T) {
	a := newApp(t)
	backlog, payload := make([]*message.Message, 1500), make([]byte, 16<<10) // half as much again as the buffer
	for i := range backlog {
		backlog[i] = message.NewMessage(strconv.Itoa(i), payload)
	}
	a.publish(backlog...)
	defer a.deleteTopic(a.topic)
	var handled sync.Map
	started, gate, done := make(chan struct{}), make(chan struct{}), make(chan struct{}, len(backlog))
	begin := sync.OnceFunc(func() { close(started) })
	handler := func(msg *message.Message) error {
		begin()
		select {
		case <-gate:
		case <-msg.Context().Done():
			return msg.Context().Err()
		}
		if _, again := handled.LoadOrStore(msg.UUID, nil); !again {
			done <- struct{}{}
		}
		return nil
	}
	stopFirst := a.start(handler)
	defer stopFirst()
	receive(t, started)
	stopSecond := a.start(handler)
	a.awaitMembers(a.group, 2)
	stopSecond()
	a.awaitMembers(a.group, 1)

	close(gate)
	for range backlog {
		receive(t, done)
	}
}

// A crash can idle a group for two leases, and it must be back within 30 seconds.
func TestTheDefaultLeaseIsShort(t *testing.T) {
	a := newApp(t)
	routes := []driver.Route{
		{Topic: a.topic, Base: "default", DeadLetterQueue: "default-dlq"},
		{Topic: a.topic, Base: "chosen", DeadLetterQueue: "chosen-dlq", Lease: 30 * time.Second},
	}
	a.openBrokerWith(routes)
	assert.Equal(t, 10*time.Second, routes[0].Lease)
	assert.Equal(t, 30*time.Second, routes[1].Lease)
}
