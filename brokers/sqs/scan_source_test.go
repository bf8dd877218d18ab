package sqs_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
)

func TestMovedLetterExpiresByItsFirstSendingUnlessFIFO(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			op := newService(t, kind).otherToolsOperator()
			op.set(op.dlq, "MessageRetentionPeriod", "3600")
			began := time.Now().Truncate(time.Millisecond)
			op.send(op.queue, awssqs.SendMessageInput{MessageBody: new("bare"), MessageGroupId: new("A")})
			sent := time.Now()
			op.awaitMove()
			if kind != "sqs" {
				began, sent = sent, time.Now()
			}
			letters, _ := op.list()
			require.Len(t, letters, 1)
			assert.WithinRange(t, letters[0].ExpiresAt, began.Add(time.Hour), sent.Add(time.Hour))
		})
	}
}

func TestScanGivesALetterNoOrigin(t *testing.T) {
	op := newService(t, "sqs").otherToolsOperator()
	op.send(op.dlq, awssqs.SendMessageInput{MessageBody: new("sent straight here")})
	first, _ := op.list()
	again, _ := op.list()
	assert.Equal(t, first, again)

	_, err := op.redriveAll(deadletter.RedriveOptions{})
	assert.ErrorIs(t, err, deadletter.ErrUndeliverable)
	op.assertVisible(op.queue, 0)
}

func TestScanEndsWhileSQSKeepsMovingOldMessages(t *testing.T) {
	s := newService(t, "sqs")
	s.options = []sqs.Option{sqs.WithCountLag(time.Second)}
	s.pretendMoved(sentAnHourAgo)
	s.intercept = func(input any) {
		if _, ok := input.(*awssqs.ReceiveMessageInput); ok {
			s.send(s.dlq, awssqs.SendMessageInput{MessageBody: new("moved")})
		}
	}
	letters, coverage := s.otherToolsOperator().list()
	assert.NotEmpty(t, letters)
	assert.Empty(t, coverage.Shortfall)
}

func TestMessageThatSQSMovedIsListedAndRedrivenWithFreshAttempts(t *testing.T) {
	s := newService(t, "sqs&retry=visibility")
	s.adopt(3)
	s.send(s.queue, awssqs.SendMessageInput{MessageBody: new("bare")})
	s.awaitMove()

	consumers := s.cfg.Consumers
	s.cfg.Consumers = nil
	store, err := s.open().DeadLettersIn("main", s.dlq)
	require.NoError(t, err)
	op := operator{s, store}
	letters, _ := op.list()
	require.Len(t, letters, 1)
	assert.Equal(t, deadletter.ReasonBroker, letters[0].Reason)
	assert.Equal(t, "moved by the broker: it reached its queue's maxReceiveCount of 3", letters[0].Error)
	assert.Equal(t, s.queue, letters[0].ReturnTo)
	again, _ := op.list()
	assert.Equal(t, letters, again, "a scan changes nothing that is shown")

	op.mustRedrive(1, deadletter.RedriveOptions{})
	s.cfg.Consumers = consumers
	s.start(fail)
	assert.Equal(t, "bare", *s.take(s.dlq).Body)
	assert.Equal(t, []int{1, 2, 3}, s.attempts())
}

func TestMovedMessageNamesItsSource(t *testing.T) {
	s := newService(t, "sqs")
	s.editReply = func(output any) {
		if out, ok := output.(*awssqs.ReceiveMessageOutput); ok {
			for _, m := range out.Messages {
				m.Attributes["DeadLetterQueueSourceArn"] = arn("sqs", "elsewhere")
			}
		}
	}
	s.provision()
	s.send(s.dlq, awssqs.SendMessageInput{MessageBody: new("bare")})
	letters, _ := s.operator().list()
	require.Len(t, letters, 1)
	assert.Equal(t, deadletter.ReasonBroker, letters[0].Reason)
	assert.Equal(t, "elsewhere", letters[0].ReturnTo)
}

func TestMovedEnvelopeIsOpenedForItsRedrive(t *testing.T) {
	s := newService(t, "sns")
	s.adopt(3)
	topic, err := s.sns.CreateTopic(t.Context(), &sns.CreateTopicInput{Name: &s.topic})
	require.NoError(t, err)
	_, err = s.sns.Subscribe(t.Context(), &sns.SubscribeInput{TopicArn: topic.TopicArn, Protocol: new("sqs"), Endpoint: new(arn("sqs", s.queue))})
	require.NoError(t, err)
	s.publish(order("1"))
	s.awaitMove()

	s.start(succeed)
	s.operator().mustRedrive(1, deadletter.RedriveOptions{Canaries: 1})
	assert.Equal(t, "order 1", string(s.awaitCalls(1)[0].Payload))
}
