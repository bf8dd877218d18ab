package sqs_test

import (
	"fmt"
	"testing"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

func TestQueueNamedByARNOrURLIsConsumedAndRedriven(t *testing.T) {
	t.Parallel()
	for where, byURL := range map[string]bool{"here": true, "other account": false, "other region": false, "both": true} {
		t.Run(where, func(t *testing.T) {
			s := newService(t, "sqs")
			there, home := s.place(where), s.place("here")
			source := there.addQueue(s.topic, nil)
			if where != "here" {
				home.addQueue(s.topic, nil)
			}
			written, other := source, there.publicURL(s.topic)
			if byURL {
				written, other = other, written
			}
			s.consume(brokers.ConsumerConfig{Topic: written})
			s.start(s.failsOnce)
			require.NoError(t, s.publishTo(other, order("1")))
			home.awaitOne(s.dlq)

			letters, _ := s.operator().list()
			require.Len(t, letters, 1)
			assert.Equal(t, []string{source, source}, []string{letters[0].Topic, letters[0].ReturnTo})
			s.operatorAt(home.publicURL(s.dlq)).mustRedrive(1, deadletter.RedriveOptions{Canaries: 1})
			assert.Equal(t, []int{1, 2, 3, 1}, s.attempts())
			assert.Equal(t, 3, s.creations(), "the dead letters, the suspects and the receipts")
			assert.Equal(t, "0", home.visible(s.topic))
			_, err := s.open().Stats(t.Context(), "billing")
			assert.NoError(t, err)
		})
	}
}

func TestTopicNamedByARNFeedsAQueueOfOurs(t *testing.T) {
	t.Parallel()
	for where, kind := range map[string]string{"here": "sqs", "other account": "sns", "both": "sns"} {
		t.Run(where, func(t *testing.T) {
			s := newService(t, kind)
			topic := s.place(where).addTopic(s.topic)
			s.consume(brokers.ConsumerConfig{Topic: topic})
			s.start(fail)
			require.NoError(t, s.publishTo(topic, order("1")))

			assert.Equal(t, topic, s.recordOf(s.take(s.dlq)).Topic)
			assert.Contains(t, s.attributesOf(s.topic + "-billing")["Policy"], `"`+topic+`"`)
			assert.Zero(t, s.front.Calls()["CreateTopic"])
			for check, f := range s.examine() {
				assert.True(t, f.Verdict == driver.Passed || check == "alarm", "%+v", f)
			}
		})
	}
}

func TestTopicWhoseOwnerAllowsOnlySubscribingIsConsumed(t *testing.T) {
	s := newService(t, "sns")
	topic := s.place("other account").addTopic(s.topic)
	s.consume(brokers.ConsumerConfig{Topic: topic})
	s.denyAction("ListSubscriptionsByTopic")
	_, err := s.open().Plan(t.Context(), "billing")
	require.NoError(t, err)
	s.provision()
	s.forbidProvisioning()
	s.start(succeed)
	require.NoError(t, s.publishTo(topic, order("1")))

	s.awaitCalls(1)
	assert.True(t, s.logged("cannot see whether the queue is subscribed"))
	assert.Equal(t, driver.NotChecked, s.examine()["subscription"].Verdict)
}

func TestAnotherAccountsQueueIsLeftToItsOwnerToSubscribe(t *testing.T) {
	s := newService(t, "sns")
	s.configure(brokers.ConsumerConfig{Queue: s.place("other account").addQueue(s.queue, nil)})
	assert.ErrorContains(t, s.open().Prepare(t.Context()), "have its owner subscribe it")
	assert.Zero(t, s.front.Calls()["Subscribe"]+s.front.Calls()["SetQueueAttributes"])
}

func TestWhatIsNamedByARNIsNeverCreated(t *testing.T) {
	s := newService(t, "sns")
	for _, where := range []string{"here", "other account"} {
		there := s.place(where)
		topic, queue := there.arn("sns", s.topic), there.publicURL(s.topic)
		for check, consumer := range map[string]brokers.ConsumerConfig{
			"topic": {Topic: topic}, "queue": {Topic: s.topic, Queue: queue}, "dead_letter_queue": {Topic: s.topic, DeadLetterQueue: queue},
		} {
			s.consume(consumer)
			assert.ErrorContains(t, s.open().Prepare(t.Context()), "is never created", check)
			_, err := s.open().Plan(t.Context(), "billing")
			assert.ErrorContains(t, err, "is never created", check)
			assert.Contains(t, s.examine()[check].Cure, "is never created", check)
		}
		clear(s.cfg.Consumers)
		assert.ErrorContains(t, s.publishTo(topic, order("1")), "is never created")
		assert.ErrorContains(t, s.publishTo(queue, order("1")), "is never created")
	}
	assert.Zero(t, s.creations())
}

func TestPublishingByNameCreatesNoNamesakeOfAnARN(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sns"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			there := s.place("other account")
			there.addTopic(s.topic)
			there.addQueue(s.topic, nil)
			s.consume(brokers.ConsumerConfig{Topic: there.arn(kind, s.topic)})
			s.provision()
			before := s.creations()
			assert.ErrorContains(t, s.tryPublish(order("1")), there.arn(kind, s.topic)+": publish to that ARN")
			assert.Equal(t, before, s.creations())
		})
	}
}

func TestNewTopicWithNoSubscriptionIsLogged(t *testing.T) {
	s := newService(t, "sns")
	clear(s.cfg.Consumers)
	s.publish(order("1"))
	assert.True(t, s.logged("created a topic that has no subscription"))
}

func TestPublishingToAnARNNeedsOnlyToSend(t *testing.T) {
	s := newService(t, "sqs")
	there := s.place("both")
	clear(s.cfg.Consumers)
	require.NoError(t, s.publishTo(there.addQueue(s.topic, nil), order("1")))
	require.NoError(t, s.publishTo(there.addTopic(s.topic), order("1")))
	assert.Equal(t, "1", there.visible(s.topic))
	assert.Equal(t, map[string]int{"GetQueueUrl": 2, "SendMessageBatch": 1, "PublishBatch": 1}, s.front.Calls(), "each Open asks for one URL")
}

func TestFIFOARNMakesItsQueuesFIFO(t *testing.T) {
	s := newService(t, "sqs")
	source := s.place("other account").addQueue(s.topic+".fifo", nil)
	s.consume(brokers.ConsumerConfig{Topic: source, Ordering: brokers.OrderStrict})
	s.cfg.Consumers["triage"] = brokers.ConsumerConfig{Topic: s.dlq}
	s.start(fail)
	s.startConsumer("triage", fail)
	require.NoError(t, s.publishTo(source, keyed("A", "1")))
	assert.Equal(t, "triage", s.recordOf(s.take(s.dlq+"-triage-dlq.fifo")).Consumer)
}

func TestLetterInAnotherAccountsQueueReturnsWithinThatAccount(t *testing.T) {
	s := newService(t, "sqs")
	there, home := s.place("both"), s.place("here")
	dlq := there.addQueue(s.dlq, nil)
	home.addQueue(s.topic, nil)
	source := there.addQueue(s.topic, map[string]string{"RedrivePolicy": fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":1}`, dlq)})
	_, err := there.sqs.SendMessage(t.Context(), &awssqs.SendMessageInput{QueueUrl: there.queueURL(s.topic), MessageBody: new("moved")})
	require.NoError(t, err)
	move := func() {
		eventually(t, "SQS to move it", func() bool {
			_, err := there.sqs.ReceiveMessage(t.Context(), &awssqs.ReceiveMessageInput{QueueUrl: there.queueURL(s.topic), VisibilityTimeout: 1})
			require.NoError(t, err)
			return there.visible(s.dlq) == "1"
		})
	}

	move()
	letters, _ := s.operatorAt(dlq).list()
	require.Len(t, letters, 1)
	assert.Contains(t, letters[0].Error, "maxReceiveCount of 1", "the source queue is read in its own region")
	s.operatorAt(dlq).mustRedrive(1, deadletter.RedriveOptions{})
	assert.Equal(t, []string{"1", "0"}, []string{there.visible(s.topic), home.visible(s.topic)})

	move()
	s.configure(brokers.ConsumerConfig{DeadLetterQueue: dlq})
	cursor := s.operator().scanToRemove()
	assert.Contains(t, readAll(t, cursor)[0].Stray, "it belongs to", "the consumer of our queue of that name")
	require.NoError(t, cursor.Close(t.Context()))
	s.consume(brokers.ConsumerConfig{Topic: source, DeadLetterQueue: there.publicURL(s.dlq)})
	s.operator().mustRedrive(1, deadletter.RedriveOptions{})
	assert.Equal(t, "arn:aws:sqs:"+otherRegion+":"+otherAccount, s.operator().store.Owner(t.Context()).Broker.ID)
	assert.Equal(t, driver.NotChecked, s.examine()["alarm"].Verdict)
	assert.Equal(t, driver.Passed, s.examine()["redrive_policy"].Verdict)
}

func TestLetterThatLeftItsAccountSaysWhereItCameFrom(t *testing.T) {
	s := newService(t, "sqs")
	there := s.place("other account")
	there.addQueue(s.topic, nil)
	dlq := there.addQueue(s.dlq, nil)
	s.configure(brokers.ConsumerConfig{DeadLetterQueue: dlq})
	s.start(s.failsOnce)
	s.publish(order("1"))
	there.awaitOne(s.dlq)

	s.operatorAt(dlq).mustRedrive(1, deadletter.RedriveOptions{Canaries: 1})
	assert.Equal(t, []int{1, 2, 3, 1}, s.attempts())
	assert.True(t, s.logged("only to a dead-letter queue of the same account and region"))
	assert.Contains(t, s.examine()["redrive_policy"].Cure, "only within one account and region")
}

func TestGuardsKnowAQueueByItsNameAndItsARN(t *testing.T) {
	s := newService(t, "sqs&retry=visibility")
	s.provision()
	in := func(queue string) *brokers.DeadLetterQueue {
		store, err := s.open().DeadLettersIn("main", queue)
		require.NoError(t, err)
		return store
	}
	_, err := in(arn("sqs", s.queue)).Scan(t.Context(), deadletter.Removing)
	assert.ErrorContains(t, err, "holds messages that consumer billing works with")
	_, err = in(arn("sqs", s.queue)).Scan(t.Context(), deadletter.ReadOnly)
	assert.ErrorContains(t, err, "counts every receive as an attempt")
	assert.ErrorContains(t, in(s.dlq).To(arn("sqs", s.dlq)).Send(t.Context(), []deadletter.Letter{{}})[0], "its destination is this dead-letter queue")

	cursor, err := in(s.place("other account").addQueue(s.queue, nil)).Scan(t.Context(), deadletter.Removing)
	require.NoError(t, err, "another account's queue of that name")
	require.NoError(t, cursor.Close(t.Context()))

	s.configure(brokers.ConsumerConfig{DeadLetterQueue: arn("sqs", s.queue)})
	assert.ErrorContains(t, s.open().Prepare(t.Context()), "are the same")
}

func TestNamesakeTopicsOfTwoAccountsShareNoQueue(t *testing.T) {
	s := newService(t, "sns")
	theirs := s.place("other account").addTopic(s.topic)
	s.provision()
	policy := s.attributesOf(s.queue)["Policy"]
	s.consume(brokers.ConsumerConfig{Topic: theirs})
	require.ErrorContains(t, s.open().Prepare(t.Context()), "give this consumer another name")
	assert.Equal(t, policy, s.attributesOf(s.queue)["Policy"])
}

func TestAPasswordInAQueuesURLIsNotRepeated(t *testing.T) {
	s := newService(t, "sqs")
	const address = "https://user:hunter2@sqs.eu-west-1.amazonaws.com/111122223333/orders"
	_, listing := s.operatorAt(address).store.Scan(t.Context(), deadletter.ReadOnly)
	for _, err := range []error{listing, s.publishTo(address, order("1"))} {
		require.ErrorContains(t, err, "this is not a queue's URL")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestPublishingToANamesakeElsewhereProvisionsNothingHere(t *testing.T) {
	s := newService(t, "sqs")
	require.NoError(t, s.publishTo(s.place("both").addQueue(s.topic, nil), order("1")))
	assert.Zero(t, s.front.Calls()["CreateQueue"])
}
