package kafka_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/syncbuffer"
)

// withoutIDs returns an operator to which the cluster tells no topic's id.
func (a *app) withoutIDs() *operator {
	other := *a
	other.driver = (&imitation{newest: map[kmsg.Key]int16{kmsg.Metadata: 9}}).driver(a.t)
	return other.operator()
}

func (op *operator) makeAgain() {
	op.deleteTopic(op.deadLetterTopic)
	op.createTopic(op.deadLetterTopic, 1, nil)
}

func (op *operator) liveRemovals() map[string]string {
	return op.live(op.deadLetterTopic + "-resolved")
}

func TestLettersAreRemovedFromATopicWithNoID(t *testing.T) {
	a := newApp(t)
	a.driver = kafka.Driver(kafka.WithConfig(func(cfg *sarama.Config) { cfg.Version = sarama.V2_6_0_0 }))
	a.createTopic(a.deadLetterTopic, 3, nil)
	op := a.operator()
	letters := numbered("a", 30)
	op.fill(letters...)
	assert.Equal(t, 10, op.purge(letters[:10]...))
	assert.Equal(t, 19, op.redrive(op.choose(letters[11:]...)))
	a.operator().assertLetters("a10")
	assert.Len(t, a.records(a.group+"-retry-5s"), 19)
}

func TestRemovalsWithNoIDHideNoLetterOfALaterTopic(t *testing.T) {
	a := newApp(t)
	op := a.withoutIDs()
	at := time.Now()
	fillAt := func(payloads ...string) {
		records := bare(op.deadLetterTopic, payloads...)
		for _, record := range records {
			record.Timestamp = at
		}
		op.produce(nil, records...)
	}
	fillAt("a", "b")
	op.purge()

	op.makeAgain()
	fillAt("c")
	op.assertLetters("c")
	fillAt("d", "e")
	op.assertLetters("c", "d", "e")

	op.makeAgain()
	op.fill("a", "b")
	op.assertLetters("a", "b")
	a.operator().assertLetters("a", "b")

	op.purge("b")
	op.assertLetters("a")
	assert.Len(t, op.liveRemovals(), 1, "the first topic's removal is deleted")
}

func TestAScanThatOutlivesItsTopicHidesOnlyWhatItReadOfTheNext(t *testing.T) {
	op := newApp(t).withoutIDs()
	large := strings.Repeat("x", 20<<10) // a first fetch ends with it
	op.fill(large)
	op.fill("b")
	cursor, err := op.openBroker().Browse(t.Context(), op.deadLetterTopic, deadletter.Removing)
	require.NoError(t, err)
	next := func() driver.Found {
		found, err := cursor.Next(t.Context())
		require.NoError(t, err)
		require.Len(t, found, 1)
		return found[0]
	}
	first := next()
	op.makeAgain()
	op.fill("unread", "read")
	require.NoError(t, cursor.Remove(t.Context(), []string{first.Handle, next().Handle}))
	require.NoError(t, cursor.Close(t.Context()))
	op.assertLetters("unread")
}

func TestRemovalsHoldWhenTheClusterGainsIDsAndThenNameTheID(t *testing.T) {
	a := newApp(t)
	before := a.withoutIDs()
	before.fill("a", "b", "c", "d")
	before.purge("a", "c")

	after := a.operator()
	after.assertLetters("b", "d")
	after.purge("d")
	after.assertLetters("b")
	require.Len(t, after.liveRemovals(), 1)
	for _, removal := range after.liveRemovals() {
		assert.JSONEq(t, fmt.Sprintf(`{"v":1,"topic_id":%q,"partition":0,"spans":[[0,1],[2,4]]}`, a.topicID(a.deadLetterTopic)), removal)
	}
}

func TestAClientThatSeesNoIDLeavesTheRemovalsOfOneThatDoes(t *testing.T) {
	a := newApp(t)
	withIDs, noIDs := a.operator(), a.withoutIDs()
	withIDs.fill("a", "b")
	withIDs.purge("a")

	_, err := deadletter.SelectAll(t.Context(), noIDs.queue)
	require.ErrorContains(t, err, "Version at 2.8")
	noIDs.trim(noIDs.openBroker())
	a.operator().assertLetters("b")
}

func TestNothingIsRemovedFromACompactedTopicWithNoID(t *testing.T) {
	op := newApp(t).withoutIDs()
	op.fill("a")
	op.set(op.deadLetterTopic, "cleanup.policy=compact")
	_, err := deadletter.SelectAll(t.Context(), op.queue)
	require.ErrorContains(t, err, "--add-config cleanup.policy=delete")
	op.assertLetters("a")
}

func TestLettersAndRemovalsWithNoIDAreTrimmed(t *testing.T) {
	op := newApp(t).withoutIDs()
	op.fillAged(15*day, "a", "b", "kept", "c")
	op.purge("a", "b", "c")
	assert.Equal(t, []string{"kept", "c"}, op.stored())
	op.assertLetters("kept")

	op.purge()
	assert.Empty(t, op.stored())
	assert.Empty(t, op.liveRemovals())
}

func TestRemovalsOfManyScansWithNoIDAreMerged(t *testing.T) {
	op := newApp(t).withoutIDs()
	op.fill("kept")
	b := op.openBroker()
	for _, payload := range numbered("a", 12) {
		op.fill(payload)
		cursor, err := b.Browse(t.Context(), op.deadLetterTopic, deadletter.Removing)
		require.NoError(t, err)
		found, err := cursor.Next(t.Context())
		require.NoError(t, err)
		require.NoError(t, cursor.Remove(t.Context(), []string{found[len(found)-1].Handle}))
		require.NoError(t, cursor.Close(t.Context()))
	}
	assert.Less(t, len(op.liveRemovals()), 6)
	op.assertLetters("kept")
}

// onEventHubs gives a the versions that Azure Event Hubs offers, less some requests, and such a name.
func (a *app) onEventHubs(without ...kmsg.Key) {
	newest := map[kmsg.Key]int16{kmsg.Produce: 7, kmsg.Fetch: 6, kmsg.Metadata: 5, kmsg.DescribeConfigs: 2}
	for _, key := range without {
		newest[key] = absent
	}
	a.driver = (&imitation{newest: newest, noZstd: true, largestRequest: 1_046_528, only: a.seeds[0]}).driver(a.t)
	// For this name, which is never looked up, sarama would lower its Version to 1.0.
	a.broker.URL = "kafka://shop.servicebus.windows.net.invalid:9093"
}

func TestTheLargestMessageIsDeadLetteredOnEventHubs(t *testing.T) {
	for name, test := range map[string]struct{ limit, size int }{
		"at the topic's limit, with no zstd": {limit: 100_000, size: 99_800},
		"at the limit on a request":          {limit: 2 << 20, size: 1_045_000},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t)
			a.onEventHubs()
			a.consumer.Retry.MaxAttempts = new(1)
			for _, topic := range []string{a.topic, a.deadLetterTopic} {
				a.createTopic(topic, 1, map[string]*string{"max.message.bytes": new(fmt.Sprint(test.limit))})
			}
			op := a.operator()
			a.produce(nil, &sarama.ProducerMessage{Topic: a.topic, Value: make(sarama.ByteEncoder, test.size)})
			a.start(func(*message.Message) error { return errors.New(strings.Repeat("declined ", 300)) })
			receive(t, a.deadLetters)
			assert.Len(t, op.onlyLetter().Payload, test.size)
		})
	}
}

func TestAMessageGoesAllTheWayRoundWhereRequestsAreOldOrMissing(t *testing.T) {
	for name, without := range map[string][]kmsg.Key{"no DeleteRecords": {kmsg.DeleteRecords}, "nor DescribeConfigs": {kmsg.DeleteRecords, kmsg.DescribeConfigs}} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t)
			a.onEventHubs(without...)
			var log syncbuffer.Buffer
			op := a.operator()
			op.fillAged(15*day, "old")
			stop := a.start(func(*message.Message) error { return errors.New("card declined") })
			a.publish(text("order"))
			receive(t, a.retries)
			receive(t, a.deadLetters)
			stop()

			a.log = &log
			op = a.operator()
			op.assertLetters("old", "order")
			assert.Equal(t, 1, op.purge("old"))
			assert.Equal(t, 1, op.redrive(op.choose()))
			op.assertLetters()
			assert.Equal(t, []string{"old", "order"}, op.stored())
			for _, finding := range a.examine() {
				assert.Equal(t, driver.NotChecked, finding.Verdict, finding)
			}
			assert.NotContains(t, log.String(), "level=WARN")

			a.log = t.Output()
			handler, seen := collect()
			a.start(handler)
			assert.Equal(t, "order", receive(t, seen).UUID)
			op.awaitDepths(0, 0)
		})
	}
}

func TestAClusterWithNoIdempotentProducerIsNamed(t *testing.T) {
	a := newApp(t)
	a.driver = (&imitation{newest: map[kmsg.Key]int16{kmsg.InitProducerID: absent}}).driver(t)
	publisher, err := a.open().Publisher("main")
	require.NoError(t, err)
	assert.ErrorContains(t, publisher.Publish(a.topic, text("order")), "no idempotent producer")
}

func TestRemovalsNeedNoCompactionWhereTheyAreKeptForEver(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.deadLetterTopic+"-resolved", 1, map[string]*string{"retention.ms": new("-1"), "retention.bytes": new("-1")})
	op := a.withoutIDs()
	op.fill("a", "b")
	op.purge("a")
	op.assertLetters("b")
	assert.Empty(t, a.examine())
}
