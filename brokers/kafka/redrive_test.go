package kafka_test

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

func TestOldRemovalsHideNoLetterOfATopicThatIsMadeAgain(t *testing.T) {
	op := newApp(t).operator()
	op.fill("a", "b")
	op.purge()
	op.deleteTopic(op.deadLetterTopic)
	op.createTopic(op.deadLetterTopic, 1, nil)
	op.fill("c", "d", "e")
	op.assertLetters("c", "d", "e")

	op.purge("d")
	op.purge("e")
	op.assertLetters("c")
	removals := op.live(op.deadLetterTopic + "-resolved")
	assert.Len(t, removals, 2)
	for _, removal := range removals {
		assert.Contains(t, removal, op.topicID(op.deadLetterTopic))
	}
}

func TestTwoOperatorsAtOnceSendEachLetterOnce(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.deadLetterTopic, 3, nil)
	first, second := a.operator(), a.operator()
	mine, yours, both := numbered("mine", 200), numbered("yours", 200), numbered("both", 200)
	first.fill(slices.Concat(mine, both, yours, []string{"neither"})...)

	results := make(chan error, 2)
	for op, selection := range map[*operator]*deadletter.Selection{
		first: first.choose(slices.Concat(mine, both)...), second: second.choose(slices.Concat(yours, both)...),
	} {
		go func() {
			_, err := deadletter.Redrive(t.Context(), selection, op.queue, deadletter.RedriveOptions{})
			results <- err
		}()
	}
	require.ErrorIs(t, errors.Join(receive(t, results), receive(t, results)), deadletter.ErrIncomplete, "the later one misses the letters of both")

	first.assertLetters("neither")
	var sent []string
	for _, record := range a.records(a.group + "-retry-5s") {
		sent = append(sent, string(record.Key))
	}
	assert.ElementsMatch(t, slices.Concat(mine, both, yours), sent)
}

func TestSpringsLettersGoBackToTheirTopic(t *testing.T) {
	a := newApp(t)
	dlt := a.topic + ".DLT"
	a.createTopic(a.topic, 1, nil)
	a.createTopic(dlt, 2, nil)
	own := sarama.RecordHeader{Key: []byte("__TypeId__"), Value: []byte("shop.Order")}
	letter := bare(dlt, "order-17")[0]
	letter.Headers = []sarama.RecordHeader{
		own,
		{Key: []byte("kafka_dlt-original-topic"), Value: []byte(a.topic)},
		{Key: []byte("kafka_dlt-original-offset"), Value: binary.BigEndian.AppendUint64(nil, 41)},
		{Key: []byte("kafka_dlt-exception-message"), Value: []byte("card declined")},
	}
	a.produce(nil, letter)
	foreign := func() *operator {
		queue, err := a.open().DeadLettersIn("main", dlt)
		require.NoError(t, err)
		return &operator{app: a, queue: queue}
	}

	a.broker.Provision = false
	_, err := deadletter.SelectAll(t.Context(), foreign().queue)
	require.ErrorContains(t, err, dlt+"-resolved")

	a.broker.Provision = true
	op := foreign()
	require.Equal(t, 1, op.redrive(op.choose("order-17")))
	returned := a.records(a.topic)
	require.Len(t, returned, 1)
	assert.Equal(t, "order-17", string(returned[0].Key))
	assert.Equal(t, []*sarama.RecordHeader{&own}, returned[0].Headers)
	left, _ := op.list()
	assert.Empty(t, left)
	assert.Equal(t, "compact", a.settings(dlt + "-resolved")["cleanup.policy"])
}

func TestAnotherToolsLettersGoBackToThePartitionThatTheyName(t *testing.T) {
	a := newApp(t)
	dlt := a.topic + ".DLT"
	a.createTopic(a.topic, 4, nil)
	a.createTopic(dlt, 1, nil)
	keys := numbered("order-", 9)
	letters := bare(dlt, keys...)
	for i, partition := range []uint32{0, 1, 2, 3, 3, 2, 1, 0, 17} {
		letters[i].Headers = []sarama.RecordHeader{
			{Key: []byte("kafka_dlt-original-topic"), Value: []byte(a.topic)},
			{Key: []byte("kafka_dlt-original-partition"), Value: binary.BigEndian.AppendUint32(nil, partition)},
			{Key: []byte("kafka_dlt-exception-message"), Value: []byte("card declined")},
		}
	}
	a.produce(nil, letters...)
	queue, err := a.open().DeadLettersIn("main", dlt)
	require.NoError(t, err)
	op := &operator{app: a, queue: queue}

	require.Equal(t, 9, op.redrive(op.choose()), "the one whose partition is gone goes by its key")
	partitions := make([]int32, len(keys))
	for _, record := range a.records(a.topic) {
		partitions[slices.Index(keys, string(record.Key))] = record.Partition
	}
	assert.Equal(t, []int32{0, 1, 2, 3, 3, 2, 1, 0}, partitions[:8])
}

func TestLettersForAMissingTopicStayAndHoldUpNoOthers(t *testing.T) {
	a := newApp(t)
	dlt := a.topic + ".DLT"
	a.createTopic(a.topic, 1, nil)
	a.createTopic(dlt, 1, nil)
	letters := bare(dlt, "a", "stray", "b")
	for i, origin := range []string{a.topic, a.topic + "-gone", a.topic} {
		letters[i].Headers = []sarama.RecordHeader{
			{Key: []byte("kafka_dlt-original-topic"), Value: []byte(origin)},
			{Key: []byte("kafka_dlt-exception-message"), Value: []byte("card declined")},
		}
	}
	a.produce(nil, letters...)
	queue, err := a.open().DeadLettersIn("main", dlt)
	require.NoError(t, err)
	op := &operator{app: a, queue: queue}

	result, err := deadletter.Redrive(t.Context(), op.choose(), queue, deadletter.RedriveOptions{})
	require.ErrorIs(t, err, deadletter.ErrUndeliverable)
	require.ErrorContains(t, err, a.topic+"-gone")
	assert.Equal(t, deadletter.Result{Selected: 3, Done: 2, Skipped: 1}, result)
	left, _ := op.list()
	assert.Equal(t, []string{"stray"}, left)
}

func TestAConsumersOwnMissingTopicStopsARedrive(t *testing.T) {
	op := newApp(t).operator()
	op.fill("a")
	op.deleteTopic(op.group + "-retry-5s")
	_, err := deadletter.Redrive(t.Context(), op.choose(), op.queue, deadletter.RedriveOptions{})
	require.ErrorContains(t, err, op.group+"-retry-5s")
	assert.NotErrorIs(t, err, deadletter.ErrUndeliverable)
}

func (op *operator) awaitDepths(backlog, waiting int) {
	op.t.Helper()
	require.EventuallyWithT(op.t, func(c *assert.CollectT) {
		stats, err := op.client.Stats(op.t.Context(), "billing")
		require.NoError(c, err)
		assert.Equal(c, []int{backlog, waiting}, []int{*stats.Backlog, *stats.Waiting}, "backlog and waiting")
	}, timeLimit, 50*time.Millisecond)
}

func TestBacklogAndWaitingLeaveOutWhatIsFinishedAboveTheCommit(t *testing.T) {
	a := newApp(t)
	a.broker.Partitions = 2
	a.consumer.Retry.InitialDelay = new(5 * time.Minute)
	op := a.operator()
	op.awaitDepths(0, 0)
	a.produce(nil, bare(a.topic, append([]string{"slow", "failing"}, numbered("healthy", 50)...)...)...)
	op.awaitDepths(52, 0)

	stop := a.start(func(msg *message.Message) error {
		switch string(msg.Payload) {
		case "slow":
			<-msg.Context().Done()
			return msg.Context().Err()
		case "failing":
			return errDeclined
		}
		return nil
	})
	op.awaitDepths(1, 1)
	stop()
	op.awaitDepths(1, 1)
}
