package kafka_test

import (
	"bytes"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/IBM/sarama"
	stock "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/deadletter"
)

func decline(*message.Message) error { return errDeclined }

func TestARecordComesThroughDeadLetterAndRedriveUntouched(t *testing.T) {
	headers := []sarama.RecordHeader{
		{Key: []byte("hop"), Value: []byte("a")},
		{Key: []byte("hop"), Value: []byte("b")},
		{Key: []byte("null")},
		{Key: []byte("empty"), Value: []byte{}},
		{Key: []byte("int"), Value: []byte{0, 0, 0xff, 1}},
	}
	for name, sent := range map[string]struct{ key, value []byte }{
		"keyed":     {[]byte("order-17"), []byte{0xff, 0}},
		"tombstone": {[]byte{0xfe}, nil},
		"empty":     {[]byte{}, []byte{}},
		"keyless":   {nil, []byte("x")},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t)
			a.createTopic(a.topic, 2, nil)
			published := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
			a.produce(func(cfg *sarama.Config) { cfg.Producer.Partitioner = sarama.NewManualPartitioner }, &sarama.ProducerMessage{
				Topic: a.topic, Partition: 1, Timestamp: published,
				Key: sarama.ByteEncoder(sent.key), Value: sarama.ByteEncoder(sent.value), Headers: headers,
			})
			a.start(decline)
			receive(t, a.deadLetters)

			stored := a.records(a.deadLetterTopic)
			require.Len(t, stored, 1)
			assert.Equal(t, sent.key, stored[0].Key)
			assert.Equal(t, sent.value, stored[0].Value)
			require.Len(t, stored[0].Headers, len(headers)+1)
			for i, header := range headers {
				assert.Equal(t, header, *stored[0].Headers[i])
			}
			assert.True(t, stored[0].Timestamp.After(published), "retention starts again")

			record, err := deadletter.ParseRecord(stored[0].Headers[len(headers)].Value)
			require.NoError(t, err)
			assert.Equal(t, deadletter.Origin{Partition: new(int32(1)), Offset: new(int64(0)), PublishedAt: published.UTC()}, record.Origin)
			assert.Equal(t, 2, record.Attempts)

			op := a.operator()
			require.Equal(t, 1, op.redrive(op.choose()))
			assert.Equal(t, 1, receive(t, a.deadLetters).Redrives)
			again := a.records(a.deadLetterTopic)[1]
			assert.Equal(t, sent.key, again.Key)
			assert.Equal(t, sent.value, again.Value)
			assert.Equal(t, stored[0].Headers[:len(headers)], again.Headers[:len(again.Headers)-1])
			assert.Len(t, a.records(a.topic), 1, "other groups see nothing new")
		})
	}
}

func TestARecordThatFitsOnlyCompressedIsStillForwarded(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.topic, 1, nil)
	payload := bytes.Repeat([]byte("compressible "), 400_000)
	a.produce(func(cfg *sarama.Config) {
		cfg.Producer.Compression, cfg.Producer.MaxMessageBytes = sarama.CompressionGZIP, 10<<20
	}, &sarama.ProducerMessage{Topic: a.topic, Value: sarama.ByteEncoder(payload)})
	a.start(decline)
	assert.Equal(t, 2, receive(t, a.deadLetters).Attempts)
	assert.True(t, bytes.Equal(payload, a.records(a.deadLetterTopic)[0].Value))
}

func TestABatchKeepsWithinASmallTopicLimit(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.topic, 1, map[string]*string{"max.message.bytes": new("10000")})
	var msgs []*message.Message
	for i := range 200 {
		msgs = append(msgs, message.NewMessage(strconv.Itoa(i), make([]byte, 1000)))
	}
	a.publish(msgs...)
	assert.Len(t, a.records(a.topic), len(msgs))
}

type pickyMarshaler struct{ stock.DefaultMarshaler }

func (m pickyMarshaler) Unmarshal(record *sarama.ConsumerMessage) (*message.Message, error) {
	if string(record.Value) == "garbled" {
		return nil, errors.New("unknown schema")
	}
	return m.DefaultMarshaler.Unmarshal(record)
}

func TestAnUndecodableRecordIsDeadLetteredRaw(t *testing.T) {
	a := newApp(t)
	a.driver = kafka.Driver(kafka.WithMarshaler(pickyMarshaler{}))
	a.publish(text("garbled"), text("fine"))
	handler, seen := collect()
	a.start(handler)

	letter := receive(t, a.deadLetters)
	assert.Equal(t, deadletter.ReasonUndecodable, letter.Reason)
	assert.Equal(t, "unknown schema", letter.Error)
	assert.Equal(t, "garbled", string(a.records(a.deadLetterTopic)[0].Value))
	assert.Equal(t, "fine", receive(t, seen).UUID)
}

func TestAbortedTransactionsAreSkipped(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.topic, 1, nil)
	x := a.transactor(a.topic)
	x.commit("first")
	x.abort("aborted")
	x.commit("last")

	a.consumer.Concurrency = 1
	handler, seen := collect()
	stop := a.start(handler)
	assert.Equal(t, "first", string(receive(t, seen).Payload))
	assert.Equal(t, "last", string(receive(t, seen).Payload))
	stop()
	offset, _ := a.committed(a.group, a.topic)
	assert.EqualValues(t, 6, offset, "the commit passes the gaps, and the last marker")
	assert.Zero(t, *a.operator().stats().Backlog, "the last marker is no backlog")
}

func TestKeysHashAsInStockWatermillOrAsInJava(t *testing.T) {
	// Of 7 partitions. FNV-1a of "foobar" is 0xbf9cf968; Java's murmur2 is -790332482.
	for query, partition := range map[string]int32{"": 1080231576 % 7, "?partitioner=murmur2": (-790332482 & 0x7fffffff) % 7} {
		t.Run(query, func(t *testing.T) {
			a := newApp(t)
			a.createTopic(a.topic, 7, nil)
			a.broker.URL += query
			a.broker.Provision = false
			msg := text("order")
			brokers.SetKey(msg, "foobar")
			a.publish(msg)

			stored := a.records(a.topic)[0]
			assert.Equal(t, partition, stored.Partition)
			assert.Equal(t, "foobar", string(stored.Key))
			assert.Len(t, stored.Headers, 1, "only the UUID")
		})
	}
}
