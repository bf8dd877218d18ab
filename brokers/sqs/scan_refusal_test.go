package sqs_test

import (
	"context"
	"fmt"
	"testing"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestRedriveThatMayNotDeleteSendsNothing(t *testing.T) {
	op := newService(t, "sqs").operator()
	op.addLetters("", 1)
	op.front.SetHook(func(_ context.Context, call awsfront.Call) (fault awsfront.Fault) {
		if call.Action == "DeleteMessageBatch" || call.Action == "ListDeadLetterSourceQueues" {
			fault.Err = awsfront.AccessDenied
		}
		return fault
	})
	selection, err := deadletter.Select(t.Context(), op.store, deadletter.Filter{})
	require.NoError(t, err, "a scan needs neither")
	_, err = deadletter.Redrive(t.Context(), selection, op.store, deadletter.RedriveOptions{})
	assert.ErrorContains(t, err, "allow sqs:DeleteMessage")
	op.assertVisible(op.queue, 0)
}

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

func TestRedrivePolicyThatIsAddedAfterTheSelectionStopsTheScan(t *testing.T) {
	op := newService(t, "sqs").operator()
	op.addLetters("", 3)
	op.list()
	selection := storetest.SelectAll(t, op.store)
	op.createQueue(op.dlq+"-next", nil)
	op.set(op.dlq, "RedrivePolicy", fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":1}`, arn("sqs", op.dlq+"-next")))

	_, err := deadletter.Redrive(t.Context(), selection, op.store, deadletter.RedriveOptions{})
	assert.ErrorContains(t, err, "redrive policy of its own")
	op.assertVisible(op.dlq, 3)
	_, err = op.store.Scan(t.Context(), deadletter.ReadOnly)
	assert.ErrorContains(t, err, "redrive policy of its own")
}

func TestScanSpendsNoAttemptOfAConsumerOfTheDeadLetters(t *testing.T) {
	t.Parallel()
	for kind, refused := range map[string]bool{"sqs": false, "sqs&fifo=true": true, "sqs&retry=visibility": true} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			s.cfg.Consumers["audit"] = brokers.ConsumerConfig{Topic: s.topic + "-billing-dlq"}
			s.provision()
			s.send(s.dlq, awssqs.SendMessageInput{MessageBody: new("bare"), MessageGroupId: new("A")})
			op := s.operator()
			for range 2 {
				_, err := deadletter.Walk(t.Context(), op.store, deadletter.Filter{Limit: 1}, func(deadletter.Letter) error { return nil })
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
