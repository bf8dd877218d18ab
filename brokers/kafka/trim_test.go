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

func (d *desk) fillAged(age time.Duration, payloads ...string) {
	d.produce(nil, aged(age, bare(d.deadLetterTopic, payloads...))...)
}

// stored returns the payloads that Kafka has, resolved or not.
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

// markEach resolves each offset by a mark of its own, as a slow redrive does.
func (a *app) markEach(offsets ...int) {
	id := a.topicID(a.deadLetterTopic)
	var marks []*sarama.ProducerMessage
	for _, offset := range offsets {
		marks = append(marks, &sarama.ProducerMessage{
			Topic: a.deadLetterTopic + "-resolved", Key: sarama.StringEncoder(fmt.Sprint("mark", offset)),
			Value: sarama.StringEncoder(fmt.Sprintf(`{"v":1,"topic_id":%q,"partition":0,"spans":[[%d,%d]]}`, id, offset, offset+1)),
		})
	}
	a.produce(nil, marks...)
}

func (a *app) trim(b driver.Broker) {
	require.NoError(a.t, b.(driver.Trimmer).Trim(a.t.Context(), a.deadLetterTopic))
}

func TestAPassTrimsOnlyLettersThatAreResolvedAndOld(t *testing.T) {
	d := newApp(t).desk()
	d.fillAged(15*day, "a", "b", "unresolved", "c")
	d.fillAged(13*day, "young")
	d.fillAged(15*day, "behind the young")

	d.purge("a", "b", "c", "young", "behind the young")
	assert.Equal(t, []string{"unresolved", "c", "young", "behind the young"}, d.stored())
	d.app.desk().holds("unresolved")

	d.purge("unresolved")
	assert.Equal(t, []string{"young", "behind the young"}, d.stored())
	d.app.desk().holds()
	assert.Len(t, d.live(d.deadLetterTopic+"-resolved"), 1, "the mark for the letters that are still stored")
}

func TestTrimLeavesAnotherToolsTopicAlone(t *testing.T) {
	d := newApp(t).desk()
	d.fillAged(15*day, "a", "b")
	d.markEach(0, 1)

	d.trim(d.openBrokerWith(nil))
	assert.Equal(t, []string{"a", "b"}, d.stored())
	d.holds()

	d.trim(d.openBroker())
	assert.Empty(t, d.stored())
	assert.Empty(t, d.live(d.deadLetterTopic+"-resolved"))
}

func TestTrimStopsAtAnOpenTransaction(t *testing.T) {
	d := newApp(t).desk()
	x := d.transactor(d.deadLetterTopic)
	d.fillAged(15*day, "a")
	require.NoError(t, x.BeginTxn())
	require.NoError(t, x.SendMessages(aged(15*day, bare(d.deadLetterTopic, "within"))))
	d.markEach(0)

	d.trim(d.openBroker())
	require.NoError(t, x.CommitTxn())
	d.awaitEnd(d.deadLetterTopic, 3)
	d.holds("within")
}

func TestManyMarksAreReadOnceAndThenMerged(t *testing.T) {
	const letters = 3000
	var m meter
	d := newApp(t).desk()
	d.fill(numbered("a", letters)...)
	var resolved []int
	for offset := range letters {
		if offset != 17 {
			resolved = append(resolved, offset)
		}
	}
	d.markEach(resolved...)
	d.driver = m.driver()
	b := d.openBroker()

	d.lock(b)()
	first := m.received.Swap(0)
	d.lock(b)()
	assert.Less(t, m.received.Load(), first/10, "bytes for the second lock")

	d.trim(b)
	live := d.live(d.deadLetterTopic + "-resolved")
	require.Len(t, live, 1)
	for _, mark := range live {
		assert.Contains(t, mark, `"spans":[[0,17],[18,3000]]`)
	}
	d.holds("a17")
}

func TestNothingIsRemovedWhileMarksWouldExpire(t *testing.T) {
	d := newApp(t).desk()
	d.fill("a")
	marks := d.deadLetterTopic + "-resolved"
	refused := func() {
		_, err := deadletter.SelectAll(t.Context(), d.queue)
		require.ErrorContains(t, err, "--topic "+marks+" --add-config cleanup.policy=compact")
		d.holds("a")
	}
	d.set(marks, "cleanup.policy=delete")
	refused()
	d.set(marks, "retention.ms=-1")
	d.set(marks, "retention.bytes=1000000")
	refused()

	d.set(marks, "cleanup.policy=compact")
	assert.Equal(t, 1, d.purge())
}

func (d *desk) onlyLetter() (only deadletter.Letter) {
	coverage, err := deadletter.Walk(d.t.Context(), d.queue, deadletter.Filter{}, func(l deadletter.Letter) error {
		only = l
		return nil
	})
	require.NoError(d.t, err)
	require.Equal(d.t, 1, coverage.Scanned)
	return only
}

func TestLettersExpireOnlyWhereTheTopicHasATimeLimit(t *testing.T) {
	d := newApp(t).desk()
	d.fillAged(day, "a")
	assert.Zero(t, d.onlyLetter().ExpiresAt)
	assert.Zero(t, d.stats().Retention)

	d.set(d.deadLetterTopic, "retention.ms=1209600000")
	assert.WithinDuration(t, time.Now().Add(13*day), d.onlyLetter().ExpiresAt, patience)
	assert.Equal(t, 14*day, d.stats().Retention)

	for _, forEver := range [][]string{{"retention.ms=9223372036854775807"}, {"retention.ms=1209600000", "cleanup.policy=compact"}} {
		for _, setting := range forEver {
			d.set(d.deadLetterTopic, setting)
		}
		assert.Zero(t, d.onlyLetter().ExpiresAt, forEver)
		assert.Zero(t, d.stats().Retention, forEver)
	}
}

func TestDeadLetterRetentionIsPlannedCreatedAndChecked(t *testing.T) {
	a := newApp(t)
	assert.Equal(t, "-1", a.plan()[a.deadLetterTopic].Settings["retention.ms"])
	a.broker.DeadLetterRetention = 3 * day
	assert.Equal(t, "259200000", a.plan()[a.deadLetterTopic].Settings["retention.ms"])

	assert.Equal(t, 3*day, a.desk().stats().Retention)
	assert.Empty(t, a.examine())
	a.findsAndCures(a.deadLetterTopic, "retention.ms=3600000", "retention", driver.Fault)
	a.findsAndCures(a.deadLetterTopic, "retention.ms=-1", "retention", driver.Warning)
}
