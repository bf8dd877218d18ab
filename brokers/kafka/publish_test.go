package kafka_test

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka"
)

func (a *app) publisher() message.Publisher {
	publisher, err := a.open().Publisher("main")
	require.NoError(a.t, err)
	return publisher
}

func (c *cluster) payloads(topic string) (payloads []string) {
	for _, record := range c.records(topic) {
		payloads = append(payloads, string(record.Value))
	}
	return payloads
}

func TestPublishesThroughCutConnectionsAreStoredOnceAndInOrder(t *testing.T) {
	a := newApp(t)
	a.driver = a.proxiedDriver()
	publisher, payloads := a.publisher(), numbered("n", 150)
	require.NoError(t, publisher.Publish(a.topic, text(payloads[0])))

	// Each cut falls at another point of a request.
	for i, payload := range payloads[1:] {
		var cutting sync.WaitGroup
		cutting.Go(func() {
			time.Sleep(time.Duration(i) * 20 * time.Microsecond)
			a.proxy.Cut()
		})
		assert.NoError(t, publisher.Publish(a.topic, text(payload)))
		cutting.Wait()
	}
	assert.Equal(t, payloads, a.payloads(a.topic))
}

func TestABadRecordFailsNoOtherInItsBatch(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.topic, 1, map[string]*string{"cleanup.policy": new("compact"), "max.message.bytes": new("5000")})
	a.broker.Provision = false
	publisher := a.publisher()
	huge := keyed("huge")
	huge.Payload = []byte(strings.Repeat("x", 6000))

	assert.ErrorIs(t, publisher.Publish(a.topic, keyed("a"), text("a compacted topic needs a key"), keyed("b")), sarama.ErrInvalidRecord)
	err := publisher.Publish(a.topic, keyed("c"), huge, keyed("d"))
	assert.ErrorIs(t, err, driver.ErrTooLarge)
	assert.ErrorContains(t, err, `max.message.bytes of topic "`+a.topic+`", which is 5000`)
	assert.Equal(t, []string{"a", "b", "c", "d"}, a.payloads(a.topic))
}

func TestAPublishThatTimedOutIsNotStoredLaterAndFailsNoOther(t *testing.T) {
	a := newApp(t)
	a.driver = a.proxiedDriver()
	a.createTopic(a.topic, 1, nil)
	b := a.openBroker()
	publish := func(payload string, timeout time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), timeout)
		defer cancel()
		return b.Publish(ctx, a.topic, []*message.Message{text(payload)})
	}
	require.NoError(t, publish("before", timeLimit))

	a.proxy.Refuse(true)
	a.proxy.Cut()
	later := make(chan error, 1)
	started := time.AfterFunc(2*time.Second, func() { later <- publish("later", timeLimit) })
	defer started.Stop()
	err := publish("given up", 4*time.Second)
	require.ErrorContains(t, err, "deadline exceeded")
	assert.ErrorContains(t, err, a.seeds[0])
	a.proxy.Refuse(false)

	require.NoError(t, receive(t, later))
	assert.Equal(t, []string{"before", "later"}, a.payloads(a.topic))
}

type stamp struct{ consumed atomic.Int32 }

func (s *stamp) OnSend(record *sarama.ProducerMessage) {
	record.Headers = append(record.Headers, sarama.RecordHeader{Key: []byte("stamp"), Value: []byte("yes")})
}

func (s *stamp) OnConsume(*sarama.ConsumerMessage) {
	s.consumed.Add(1)
	panic("which stops nothing")
}

func TestSaramasSettingsReachTheRequests(t *testing.T) {
	a, interceptor := newApp(t), new(stamp)
	a.createTopic(a.topic, 1, map[string]*string{"max.message.bytes": new("5000")})
	a.driver = kafka.Driver(kafka.WithConfig(func(cfg *sarama.Config) {
		cfg.ClientID, cfg.RackID, cfg.Consumer.Group.InstanceId = "shop", "zone-a", "pod-0"
		cfg.Producer.Compression = sarama.CompressionGZIP
		cfg.Producer.Interceptors, cfg.Consumer.Interceptors = []sarama.ProducerInterceptor{interceptor}, []sarama.ConsumerInterceptor{interceptor}
	}))
	handler, seen := collect()
	a.start(handler)
	a.publish(message.NewMessage("fits only compressed", []byte(strings.Repeat("x", 50_000))))
	assert.Equal(t, "yes", receive(t, seen).Metadata.Get("stamp"))
	assert.EqualValues(t, 1, interceptor.consumed.Load())

	groups, err := a.admin().DescribeConsumerGroups([]string{a.group})
	require.NoError(t, err)
	require.Len(t, groups[0].Members, 1)
	for _, member := range groups[0].Members {
		assert.Equal(t, "shop", member.ClientId)
		assert.Equal(t, new("pod-0"), member.GroupInstanceId)
	}
}

// byRegion sends each message to a topic of its region.
type byRegion struct{ stock.DefaultMarshaler }

func (m byRegion) Marshal(topic string, msg *message.Message) (*sarama.ProducerMessage, error) {
	return m.DefaultMarshaler.Marshal(topic+"-"+msg.UUID[:2], msg)
}

func TestAMarshalerChoosesTheTopic(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.topic+"-eu", 1, nil)
	a.createTopic(a.topic+"-us", 1, nil)
	a.driver = kafka.Driver(kafka.WithMarshaler(byRegion{}))
	a.publish(text("eu 1"), text("eu 2"), text("us 1"), text("eu 3"))
	assert.Equal(t, []string{"eu 1", "eu 2", "eu 3"}, a.payloads(a.topic+"-eu"))
	assert.Equal(t, []string{"us 1"}, a.payloads(a.topic+"-us"))
	assert.Empty(t, a.payloads(a.topic))
}
