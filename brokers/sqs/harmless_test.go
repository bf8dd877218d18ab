package sqs_test

import (
	"fmt"
	"testing"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

func TestQueueWithItsOwnRedrivePolicyIsNotRead(t *testing.T) {
	s := newService(t, "sqs")
	s.provision()
	s.publish(order("1"))
	store, err := s.open().DeadLettersIn("main", s.queue)
	require.NoError(t, err)
	_, err = store.Scan(t.Context(), deadletter.ReadOnly)
	assert.ErrorContains(t, err, "redrive policy of its own")
	assert.Zero(t, s.front.Calls()["ReceiveMessage"])
}

func TestRedrivePolicyThatIsAddedAfterTheSelectionStopsThePass(t *testing.T) {
	d := newService(t, "sqs").desk()
	d.stock("", 3)
	d.list()
	selection := storetest.SelectAll(t, d.store)
	d.createQueue(d.dlq+"-next", nil)
	d.set(d.dlq, "RedrivePolicy", fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":1}`, arn("sqs", d.dlq+"-next")))

	_, err := deadletter.Redrive(t.Context(), selection, d.store, deadletter.RedriveOptions{})
	assert.ErrorContains(t, err, "redrive policy of its own")
	d.assertVisible(d.dlq, 3)
	_, err = d.store.Scan(t.Context(), deadletter.ReadOnly)
	assert.ErrorContains(t, err, "redrive policy of its own")
}

func TestLookingSpendsNoAttemptOfAConsumerOfTheDeadLetters(t *testing.T) {
	t.Parallel()
	for kind, refused := range map[string]bool{"sqs": false, "sqs&fifo=true": true, "sqs&retry=visibility": true} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			s.cfg.Consumers["audit"] = brokers.ConsumerConfig{Topic: s.topic + "-billing-dlq"}
			s.provision()
			s.send(s.dlq, awssqs.SendMessageInput{MessageBody: new("bare"), MessageGroupId: new("A")})
			d := s.desk()
			for range 2 {
				_, err := deadletter.Walk(t.Context(), d.store, deadletter.Filter{Limit: 1}, func(deadletter.Letter) error { return nil })
				if refused {
					assert.ErrorContains(t, err, "consumer audit")
				} else {
					assert.NoError(t, err)
				}
			}
			s.startConsumer("audit", succeed)
			assert.Equal(t, 1, s.awaitCalls(1)[0].attempt)
		})
	}
}
