package bench_test

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/cenkalti/backoff/v4"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/testbrokers"
)

const kibibyte = 1024

// kind is what the benchmarks do with one kind of broker's own client.
type kind struct {
	name string
	url  func(testing.TB) string
	// keeps is whether a topic's messages stay for the next consumer.
	keeps        bool
	stock, plain contender
	// copy takes count messages from a dead-letter queue to where a redrive would.
	copy   func(ctx context.Context, q queue, count int) error
	depths func(q queue) (depths, error)
	// discard deletes a consumer's queues or, with no consumer, the topic and all of theirs.
	discard func(q queue) error
}

type depths struct{ backlog, deadLetters, members int }

func kinds() []kind {
	return []kind{
		{"Kafka", testbrokers.Kafka, true, stockKafka, plainKafka, copyKafka, kafkaDepths, discardKafka},
		{"RabbitMQ", testbrokers.RabbitMQ, false, stockRabbitMQ, plainRabbitMQ, copyRabbitMQ, rabbitMQDepths, discardRabbitMQ},
	}
}

func onEachBroker(b *testing.B, bench func(b *testing.B, k kind)) {
	for _, k := range kinds() {
		b.Run(k.name, func(b *testing.B) {
			bench(b, k)
			b.ReportMetric(0, "ns/op")
		})
	}
}

// queue is one consumer's share of a topic. Mulligan provisions it for every contender.
type queue struct {
	URL, Topic, Consumer string
	// Delay is the wait before each retry.
	Delay time.Duration
	// Concurrency is Mulligan's, unless it is 0.
	Concurrency int
	// Ordering is Mulligan's. The default is by key.
	Ordering brokers.Ordering
}

func newName() string { return "b" + strings.ToLower(rand.Text()[:8]) }

// newTopic returns a topic with no consumer, which is deleted when b ends.
func newTopic(b *testing.B, k kind) queue {
	topic := queue{URL: k.url(b), Topic: newName()}
	b.Cleanup(func() { topic.discard(b) })
	return topic
}

// newConsumer creates the queues of another consumer of q's topic, for retries after delay.
func (q queue) newConsumer(b *testing.B, delay time.Duration) queue {
	q.Consumer, q.Delay = newName(), delay
	client, err := q.open(b.Context())
	require.NoError(b, err)
	defer client.Close()
	require.NoError(b, client.Prepare(b.Context()))
	return q
}

// newQueue returns the one consumer of a new topic.
func newQueue(b *testing.B, k kind, delay time.Duration) queue {
	return newTopic(b, k).newConsumer(b, delay)
}

func (q queue) kind() kind {
	if strings.HasPrefix(q.URL, "kafka:") {
		return kinds()[0]
	}
	return kinds()[1]
}

func (q queue) name() string { return q.Topic + "-" + q.Consumer }

func (q queue) deadLetterQueue() string { return q.name() + "-dlq" }

func (q queue) depths(b *testing.B) (found depths) {
	patiently(b, func() (err error) {
		found, err = q.kind().depths(q)
		return err
	})
	return found
}

func (q queue) stats(b *testing.B) brokers.Stats {
	client, err := q.open(b.Context())
	require.NoError(b, err)
	defer client.Close()
	stats, err := client.Stats(b.Context(), q.Consumer)
	require.NoError(b, err)
	return stats
}

// patiently allows for the moment that Kafka takes to create or delete a topic.
func patiently(b *testing.B, op func() error) {
	require.NoError(b, backoff.Retry(op, backoff.WithMaxRetries(backoff.NewConstantBackOff(200*time.Millisecond), 50)))
}

// await returns once the queue's depths are as wanted.
func (q queue) await(b *testing.B, wanted func(depths) bool) {
	for deadline := time.Now().Add(trialLimit); !wanted(q.depths(b)); time.Sleep(200 * time.Millisecond) {
		require.True(b, time.Now().Before(deadline), "the queue stays at %+v", q.depths(b))
	}
}

func (q queue) discard(b *testing.B) { patiently(b, func() error { return q.kind().discard(q) }) }

// fill publishes the messages of w as fast as it can.
func (q queue) fill(b *testing.B, w work, size int) { q.feed(b, w, size, rate.Inf) }

// feed publishes the messages of w at the given pace.
func (q queue) feed(b *testing.B, w work, size int, pace rate.Limit) {
	client, err := q.open(b.Context())
	require.NoError(b, err)
	defer client.Close()
	publisher, err := client.Publisher("main")
	require.NoError(b, err)

	batch := int(max(min(pace/50, rate.Limit(4<<20/size)), 1))
	keys := w.drawKeys()
	limiter := rate.NewLimiter(pace, batch)
	for first := 0; first < w.Count; first += batch {
		msgs := make([]*message.Message, min(batch, w.Count-first))
		for i := range msgs {
			number := w.From + first + i
			msgs[i] = message.NewMessage(strconv.Itoa(number), payloadOf(number, size))
			key := number
			if keys != nil {
				key = keys[first+i]
				binary.BigEndian.PutUint32(msgs[i].Payload[keyOffset:], uint32(key))
			}
			brokers.SetKey(msgs[i], strconv.Itoa(key))
			if w.Fault == flaky && w.fails(first+i) {
				msgs[i].Metadata.Set("flaky", "yes") // for Spring's listener
			}
		}
		require.NoError(b, limiter.WaitN(b.Context(), len(msgs)))
		require.NoError(b, publisher.Publish(q.Topic, msgs...))
	}
}
