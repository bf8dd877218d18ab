package kafka_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

const day = 24 * time.Hour

func aged(age time.Duration, records []*sarama.ProducerMessage) []*sarama.ProducerMessage {
	for _, record := range records {
		record.Timestamp = time.Now().Add(-age)
	}
	return records
}

func (op *operator) fillAged(age time.Duration, payloads ...string) {
	op.produce(nil, aged(age, bare(op.deadLetterTopic, payloads...))...)
}

// stored returns the payloads that Kafka has, removed or not.
func (a *app) stored() (payloads []string) {
	for _, record := range a.records(a.deadLetterTopic) {
		payloads = append(payloads, string(record.Value))
	}
	return payloads
}

func (a *app) topicID(topic string) string {
	topics, err := a.admin().DescribeTopics([]string{topic})
	require.NoError(a.t, err)
	return topics[0].Uuid.String()
}

// removeEach removes each offset by a removal of its own, as a slow redrive does.
func (a *app) removeEach(offsets ...int) {
	id := a.topicID(a.deadLetterTopic)
	var removals []*sarama.ProducerMessage
	for _, offset := range offsets {
		removals = append(removals, &sarama.ProducerMessage{
			Topic: a.deadLetterTopic + "-resolved", Key: sarama.StringEncoder(fmt.Sprint("removal", offset)),
			Value: sarama.StringEncoder(fmt.Sprintf(`{"v":1,"topic_id":%q,"partition":0,"spans":[[%d,%d]]}`, id, offset, offset+1)),
		})
	}
	a.produce(nil, removals...)
}

func (a *app) trim(b driver.Broker) {
	require.NoError(a.t, b.(driver.Trimmer).Trim(a.t.Context(), a.deadLetterTopic))
}

func TestAScanTrimsOnlyLettersThatAreRemovedAndOld(t *testing.T) {
	op := newApp(t).operator()
	op.fillAged(15*day, "a", "b", "kept", "c")
	op.fillAged(13*day, "young")
	op.fillAged(15*day, "behind the young")

	op.purge("a", "b", "c", "young", "behind the young")
	assert.Equal(t, []string{"kept", "c", "young", "behind the young"}, op.stored())
	op.app.operator().assertLetters("kept")

	op.purge("kept")
	assert.Equal(t, []string{"young", "behind the young"}, op.stored())
	op.app.operator().assertLetters()
	assert.Len(t, op.live(op.deadLetterTopic+"-resolved"), 1, "the removal for the letters that are still stored")
}

func TestTrimLeavesAnotherToolsTopicAlone(t *testing.T) {
	op := newApp(t).operator()
	op.fillAged(15*day, "a", "b")
	op.removeEach(0, 1)

	op.trim(op.openBrokerWith(nil))
	assert.Equal(t, []string{"a", "b"}, op.stored())
	op.assertLetters()

	op.trim(op.openBroker())
	assert.Empty(t, op.stored())
	assert.Empty(t, op.live(op.deadLetterTopic+"-resolved"))
}

func TestTrimStopsAtAnOpenTransaction(t *testing.T) {
	op := newApp(t).operator()
	x := op.transactor(op.deadLetterTopic)
	op.fillAged(15*day, "a")
	require.NoError(t, x.BeginTxn())
	require.NoError(t, x.SendMessages(aged(15*day, bare(op.deadLetterTopic, "within"))))
	op.removeEach(0)

	op.trim(op.openBroker())
	require.NoError(t, x.CommitTxn())
	op.awaitEnd(op.deadLetterTopic, 3)
	op.assertLetters("within")
}

func TestManyRemovalsAreReadOnceAndThenMerged(t *testing.T) {
	const letters = 3000
	var m meter
	op := newApp(t).operator()
	op.fill(numbered("a", letters)...)
	var removed []int
	for offset := range letters {
		if offset != 17 {
			removed = append(removed, offset)
		}
	}
	op.removeEach(removed...)
	op.driver = m.driver()
	b := op.openBroker()

	op.lock(b)()
	first := m.received.Swap(0)
	op.lock(b)()
	assert.Less(t, m.received.Load(), first/10, "bytes for the second lock")

	op.trim(b)
	live := op.live(op.deadLetterTopic + "-resolved")
	require.Len(t, live, 1)
	for _, removal := range live {
		assert.Contains(t, removal, `"spans":[[0,17],[18,3000]]`)
	}
	op.assertLetters("a17")
}

func TestNothingIsRemovedWhileRemovalsWouldExpire(t *testing.T) {
	op := newApp(t).operator()
	op.fill("a")
	removals := op.deadLetterTopic + "-resolved"
	refused := func() {
		_, err := deadletter.SelectAll(t.Context(), op.queue)
		require.ErrorContains(t, err, "--topic "+removals+" --add-config cleanup.policy=compact")
		op.assertLetters("a")
	}
	op.set(removals, "cleanup.policy=delete")
	refused()
	op.set(removals, "retention.ms=-1")
	op.set(removals, "retention.bytes=1000000")
	refused()

	op.set(removals, "cleanup.policy=compact")
	assert.Equal(t, 1, op.purge())
}

func (op *operator) onlyLetter() (only deadletter.Letter) {
	coverage, err := deadletter.Walk(op.t.Context(), op.queue, deadletter.Filter{}, func(l deadletter.Letter) error {
		only = l
		return nil
	})
	require.NoError(op.t, err)
	require.Equal(op.t, 1, coverage.Scanned)
	return only
}

func TestLettersExpireOnlyWhereTheTopicHasATimeLimit(t *testing.T) {
	op := newApp(t).operator()
	op.fillAged(day, "a")
	assert.Zero(t, op.onlyLetter().ExpiresAt)
	assert.Zero(t, op.stats().Retention)

	op.set(op.deadLetterTopic, "retention.ms=1209600000")
	assert.WithinDuration(t, time.Now().Add(13*day), op.onlyLetter().ExpiresAt, timeLimit)
	assert.Equal(t, 14*day, op.stats().Retention)

	for _, forEver := range [][]string{{"retention.ms=9223372036854775807"}, {"retention.ms=1209600000", "cleanup.policy=compact"}} {
		for _, setting := range forEver {
			op.set(op.deadLetterTopic, setting)
		}
		assert.Zero(t, op.onlyLetter().ExpiresAt, forEver)
		assert.Zero(t, op.stats().Retention, forEver)
	}
}

func TestDeadLetterRetentionIsPlannedCreatedAndChecked(t *testing.T) {
	a := newApp(t)
	assert.Equal(t, "-1", a.plan()[a.deadLetterTopic].Settings["retention.ms"])
	a.broker.DeadLetterRetention = 3 * day
	assert.Equal(t, "259200000", a.plan()[a.deadLetterTopic].Settings["retention.ms"])

	assert.Equal(t, 3*day, a.operator().stats().Retention)
	assert.Empty(t, a.examine())
	a.findsAndCures(a.deadLetterTopic, "retention.ms=3600000", "retention", driver.Fault)
	a.findsAndCures(a.deadLetterTopic, "retention.ms=-1", "retention", driver.Warning)
}
