package sqs_test

import (
	"fmt"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

func TestProvisioningSetsRetentionAndPolicies(t *testing.T) {
	s := newService(t, "sns")
	s.provision()
	s.provision()

	source := s.attributesOf(s.queue)
	assert.Equal(t, "1209600", source["MessageRetentionPeriod"])
	assert.Equal(t, "1209600", s.attributesOf(s.dlq)["MessageRetentionPeriod"])
	assert.Equal(t, "86400", s.attributesOf(s.queue + "-suspects")["MessageRetentionPeriod"])
	assert.Equal(t, "3600", s.attributesOf(s.queue + "-receipts")["MessageRetentionPeriod"])
	assert.JSONEq(t, fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":53}`, arn("sqs", s.dlq)), source["RedrivePolicy"])
	assert.Contains(t, source["Policy"], `"`+arn("sns", s.topic)+`"`)
	assert.Contains(t, source["Policy"], `"`+arn("sqs", s.queue)+`"`)
	calls := s.front.Calls()
	assert.Equal(t, []int{4, 1, 1}, []int{calls["CreateQueue"], calls["CreateTopic"], calls["Subscribe"]})
	assert.False(t, s.logged("level=WARN"))
}

func TestConsumerThatPausesGetsTheMostReceives(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	s.configure(brokers.ConsumerConfig{Outage: &brokers.OutageConfig{}})
	s.provision()
	assert.JSONEq(t, fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":1000}`, arn("sqs", s.dlq)), s.attributesOf(s.queue)["RedrivePolicy"])
	assert.False(t, s.logged("level=WARN"))
}

func TestConsumerNeedsItsSuspectQueueAndNotItsReceiptQueue(t *testing.T) {
	s := newService(t, "sqs")
	s.adopt(3)
	s.forbidProvisioning()
	suspects := s.topic + "-billing-suspects"
	assert.ErrorContains(t, s.open().Prepare(t.Context()), fmt.Sprintf("missing on the broker: suspect queue %q (", suspects))

	s.createQueue(suspects, nil)
	s.provision()
	assert.True(t, s.logged("the receipt queue is missing"))
}

func TestWithoutProvisioningAllThatIsMissingIsNamed(t *testing.T) {
	s := newService(t, "sns")
	s.forbidProvisioning()

	assert.ErrorContains(t, s.open().Prepare(t.Context()), fmt.Sprintf(
		`topic %[1]q, queue %[2]q, subscription of queue %[2]q to topic %[1]q, dead-letter queue %[3]q`, s.topic, s.queue, s.dlq))
	assert.ErrorContains(t, s.tryPublish(order("1")), fmt.Sprintf("missing on the broker: topic %q", s.topic))
	assert.Zero(t, s.front.Calls()["CreateQueue"]+s.front.Calls()["CreateTopic"])
}

func TestSubscriptionIsFoundOnALaterPage(t *testing.T) {
	s := newService(t, "sns")
	topic, err := s.sns.CreateTopic(t.Context(), &sns.CreateTopicInput{Name: &s.topic})
	require.NoError(t, err)
	for i := range 100 {
		_, err = s.sns.Subscribe(t.Context(), &sns.SubscribeInput{TopicArn: topic.TopicArn, Protocol: new("sqs"), Endpoint: new(arn("sqs", fmt.Sprint(s.topic, i)))})
		require.NoError(t, err)
	}
	s.provision()
	s.forbidProvisioning()
	assert.NoError(t, s.open().Prepare(t.Context()))
}

func TestDeletedQueueIsCreatedAgain(t *testing.T) {
	s := newService(t, "sqs")
	s.start(fail)
	s.deleteQueue(s.queue)
	s.awaitLog("receiving again")
	s.publish(order("1"))
	s.take(s.dlq)
}

func TestSNSTopicsAreNeverListedAndAConsumerNeedsNoSTS(t *testing.T) {
	s := newService(t, "sns")
	client := s.start(fail)
	s.publish(order("1"))
	s.receive(s.dlq, 1)
	s.operator().list()
	s.examine()
	_, err := client.Plan(t.Context(), "billing")
	require.NoError(t, err)
	lists := s.front.Calls()["ListSubscriptionsByTopic"]
	require.NoError(t, s.open().Health(t.Context()))

	calls := s.front.Calls()
	assert.Zero(t, calls["ListTopics"]+calls["GetCallerIdentity"])
	assert.Equal(t, lists, calls["ListSubscriptionsByTopic"], "by Open and Health")
}
