package kafka_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

// inGroup is the same app with another queue, which starts after what the source holds now.
func (a *app) inGroup(group string) *app {
	renamed := *a
	renamed.group, renamed.consumer.Queue, renamed.consumer.Start = group, group, brokers.StartNewest
	return &renamed
}

func TestTwoLiveGroupsEachTakeOnlyTheirOwnRetries(t *testing.T) {
	old := newApp(t)
	old.consumer.Retry.MaxAttempts = new(4)
	renamed := old.inGroup(uniqueName())
	oldOperator, newOperator := old.operator(), renamed.operator()
	oldCalls, newCalls := new(calls), new(calls)
	old.start(oldCalls.handle)
	// A redrive takes two failures of one message in one millisecond for one, and sends it once.
	oldIsDone := make(chan struct{})
	renamed.start(func(msg *message.Message) error {
		assert.NotContains(t, msg.Metadata, "mulligan-group")
		if retry.Attempt(msg.Context()) == 4 {
			select {
			case <-oldIsDone:
			case <-msg.Context().Done():
			}
		}
		return newCalls.handle(msg)
	})

	old.produce(nil, bare(old.topic, "poison")...)
	time.Sleep(time.Until(receive(t, old.deadLetters).FailedAt.Add(2 * time.Millisecond)))
	close(oldIsDone)
	receive(t, old.deadLetters)
	oldOperator.awaitIdle()
	newOperator.awaitIdle()
	round := []string{"poison/1", "poison/2", "poison/3", "poison/4"}
	assert.Equal(t, round, oldCalls.list())
	assert.Equal(t, round, newCalls.list())
	oldOperator.assertLetters("poison", "poison")
	for _, letter := range old.records(old.deadLetterTopic) {
		require.Len(t, letter.Headers, 1)
	}

	require.Equal(t, 2, newOperator.redrive(newOperator.choose()))
	for range 2 {
		receive(t, old.deadLetters)
	}
	oldOperator.awaitIdle()
	assert.Equal(t, round, oldCalls.list(), "a redrive goes to the group in its config")
	assert.Len(t, newCalls.list(), 3*len(round))
}

func TestARenamedGroupTakesOverTheRetriesThatAreLeftAndNoOthers(t *testing.T) {
	for name, oldIsCustom := range map[string]bool{"from the default name": false, "from another": true} {
		t.Run(name, func(t *testing.T) {
			old := newApp(t)
			if oldIsCustom {
				old = old.inGroup(uniqueName())
			}
			op, oldCalls := old.operator(), new(calls)
			stop := old.start(oldCalls.handle)
			old.produce(nil, bare(old.topic, "flaky and finished")...)
			old.awaitCalls(oldCalls, "flaky and finished/2")
			op.awaitIdle()
			stop()

			old.consumer.Retry.InitialDelay = new(8 * time.Second)
			stop = old.start(oldCalls.handle)
			old.produce(nil, bare(old.topic, "flaky and waiting")...)
			receive(t, old.retries)
			due := receive(t, old.retries).RetryAt
			stop()

			renamed, newCalls := old.inGroup(uniqueName()), new(calls)
			renamed.start(newCalls.handle)
			renamed.awaitCalls(newCalls, "flaky and waiting/2")
			assert.False(t, time.Now().Before(due))
			renamed.operator().awaitIdle()
			assert.Equal(t, []string{"flaky and waiting/2"}, newCalls.list())
		})
	}
}

func TestARedriveUnderAnotherConsumersNameWithTheRealGroupSendsNothing(t *testing.T) {
	a := newApp(t)
	op, made := a.operator(), new(calls)
	stop := a.start(made.handle)
	a.produce(nil, bare(a.topic, "flaky")...)
	a.awaitCalls(made, "flaky/2")
	stop()
	op.fill("with no record")

	client, err := brokers.Open(t.Context(), brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": a.broker},
		Consumers: map[string]brokers.ConsumerConfig{"biling": {Topic: a.topic, Queue: a.group, DeadLetterQueue: a.deadLetterTopic}},
	}, a.driver)
	require.NoError(t, err)
	defer client.Close()
	require.NoError(t, client.Prepare(t.Context()))
	queue, err := client.DeadLetters("biling")
	require.NoError(t, err)
	selection, err := deadletter.SelectAll(t.Context(), queue)
	require.NoError(t, err)
	_, err = deadletter.Redrive(t.Context(), selection, queue, deadletter.RedriveOptions{})
	require.ErrorContains(t, err, `reads the retries of consumer "billing", and has never read those of "biling"`)
	op.assertLetters("with no record")
}

func TestTheDoctorNamesTheRetriesThatARenamedConsumerLeft(t *testing.T) {
	a := newApp(t)
	a.consumer.Retry.InitialDelay = new(time.Minute)
	stop := a.start(new(calls).handle)
	a.produce(nil, bare(a.topic, "flaky 1", "flaky 2")...)
	receive(t, a.retries)
	receive(t, a.retries)
	stop()

	client, err := brokers.Open(t.Context(), brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": a.broker},
		Consumers: map[string]brokers.ConsumerConfig{"invoicing": {Topic: a.topic, Queue: a.group}},
	}, a.driver)
	require.NoError(t, err)
	defer client.Close()
	findings, err := client.Examine(t.Context(), "invoicing")
	require.NoError(t, err)
	last := findings[len(findings)-1]
	assert.Equal(t, driver.Fault, last.Verdict)
	assert.Equal(t, `2 of its retries wait in the topics of consumer "billing", which none of its members reads`, last.Detail)
	assert.Empty(t, a.inGroup(uniqueName()).examine())
}

func TestASecondRenameRepeatsNoRetryThatTheFirstTookOver(t *testing.T) {
	first := newApp(t)
	first.consumer.Retry.InitialDelay = new(4 * time.Second)
	stop := first.start(new(calls).handle)
	first.produce(nil, bare(first.topic, "flaky")...)
	receive(t, first.retries)
	stop()
	// A retry with no header may be from any group that an earlier release ran.
	first.produce(nil, bare(first.group+"-retry-5s", "with no header")...)

	second, made := first.inGroup(uniqueName()), new(calls)
	stop = second.start(made.handle)
	second.awaitCalls(made, "flaky/2", "with no header/1")
	second.operator().awaitIdle()
	stop()

	third, made := first.inGroup(uniqueName()), new(calls)
	third.start(made.handle)
	third.operator().awaitIdle()
	assert.Empty(t, made.list())
}

func TestAnotherClientsCommitOnARetryTopicFinishesNoRetry(t *testing.T) {
	old := newApp(t)
	old.operator()
	copier := *old
	copier.topic = old.group + "-retry-5s"
	old.produce(nil, bare(copier.topic, "copied")...)
	backup := uniqueName()
	msgs, subscriber := copier.stockSubscribe(backup)
	receive(t, msgs).Ack()
	require.Eventually(t, func() bool {
		offset, _ := old.committed(backup, copier.topic)
		return offset == 1
	}, timeLimit, 50*time.Millisecond)
	require.NoError(t, subscriber.Close())

	renamed, made := old.inGroup(uniqueName()), new(calls)
	renamed.start(made.handle)
	renamed.awaitCalls(made, "copied/1")
}

func TestARenamedGroupThatStartsAtTheNewestNamesTheBacklogThatItSkips(t *testing.T) {
	old, made := newApp(t), new(calls)
	stop := old.start(made.handle)
	old.produce(nil, bare(old.topic, "flaky")...)
	old.awaitCalls(made, "flaky/2")
	stop()
	old.produce(nil, bare(old.topic, numbered("unread", 8)...)...)

	renamed := old.inGroup(uniqueName())
	log := renamed.keepLog()
	renamed.start(made.handle)
	require.Eventually(t, func() bool { return strings.Contains(log.String(), "other_group="+old.group+" skipped=8") }, timeLimit, 50*time.Millisecond)
}
