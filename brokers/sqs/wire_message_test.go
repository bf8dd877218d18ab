package sqs_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
)

type attributes = map[string]types.MessageAttributeValue

func TestOrdinaryMessageIsSentAsWatermillSendsIt(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sns"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			msg := order("1")
			msg.Metadata.Set("tenant", "acme")
			s.publish(msg)

			m := s.take(s.queue)
			assert.Equal(t, "order 1", *m.Body)
			assert.Equal(t, attributes{"_watermill_message_uuid": text("1"), "tenant": text("acme")}, m.MessageAttributes)
		})
	}
}

func TestTypesAndTraceSurviveRetryAndDeadLetter(t *testing.T) {
	const trace = "Root=1-5759e988-bd862e3fe1be46a994272793;Sampled=1"
	s := newService(t, "sqs")
	// moto drops the trace header of a message that is sent in a batch, so it is
	// looked for in the request.
	var sentTrace atomic.Value
	s.intercept = func(input any) {
		if in, ok := input.(*awssqs.SendMessageBatchInput); ok && len(in.Entries[0].MessageSystemAttributes) > 0 {
			sentTrace.Store(*in.Entries[0].MessageSystemAttributes["AWSTraceHeader"].StringValue)
		}
	}
	typed := attributes{
		"count": {DataType: new("Number"), StringValue: new("42")},
		"price": {DataType: new("Number.float"), StringValue: new("9.5")},
		"icon":  {DataType: new("Binary.gif"), BinaryValue: []byte{0, 0xff}},
		"tags":  {DataType: new("String.Array"), StringValue: new(`["a"]`)},
	}
	s.start(fail)
	s.send(s.queue, awssqs.SendMessageInput{
		MessageBody: new("typed"), MessageAttributes: typed,
		MessageSystemAttributes: map[string]types.MessageSystemAttributeValue{"AWSTraceHeader": {DataType: new("String"), StringValue: new(trace)}},
	})

	letter := s.take(s.dlq)
	assert.Equal(t, 3, s.recordOf(letter).Attempts)
	delete(letter.MessageAttributes, deadletter.RecordHeader)
	assert.Equal(t, typed, letter.MessageAttributes)
	assert.Equal(t, message.Metadata{"count": "42", "price": "9.5", "icon": "\x00\xff", "tags": `["a"]`, "AWSTraceHeader": trace}, s.called()[0].Metadata)
	assert.Equal(t, trace, sentTrace.Load())
}

func tenAttributes() (attributes, message.Metadata) {
	ten, metadata := attributes{}, message.Metadata{}
	for i := range 10 {
		ten[fmt.Sprint("a", i)] = types.MessageAttributeValue{DataType: new("Number"), StringValue: new(fmt.Sprint(i))}
		metadata[fmt.Sprint("a", i)] = fmt.Sprint(i)
	}
	return ten, metadata
}

func TestTenAttributesReachTheDeadLetterQueueWithTheRecord(t *testing.T) {
	s := newService(t, "sqs")
	s.cfg.Consumers["audit"] = brokers.ConsumerConfig{Topic: s.dlq}
	ten, metadata := tenAttributes()
	s.start(fail)
	s.startConsumer("audit", succeed)
	s.send(s.queue, awssqs.SendMessageInput{MessageBody: new("full"), MessageAttributes: ten})

	calls := s.awaitCalls(4)
	letter, err := deadletter.FromMessage(calls[3].Message)
	require.NoError(t, err)
	assert.Len(t, letter.History, 3)
	delete(calls[3].Metadata, deadletter.RecordHeader)
	for _, call := range calls {
		assert.Equal(t, metadata, call.Metadata)
	}
}

func TestTenAttributesAtTheSizeLimitReachTheDeadLetterQueueWhole(t *testing.T) {
	s := newService(t, "sqs")
	ten, _ := tenAttributes()
	body := strings.Repeat("x", 1<<20-10*len("a0Number0"))
	s.start(fail)
	s.send(s.queue, awssqs.SendMessageInput{MessageBody: &body, MessageAttributes: ten})

	letter := s.take(s.dlq)
	assert.True(t, body == *letter.Body, "the body is whole")
	assert.Equal(t, ten, letter.MessageAttributes)
	assert.Equal(t, []int{1, 2, 3}, s.attempts())
}

func TestDamagedMessageIsDeadLetteredRaw(t *testing.T) {
	t.Parallel()
	for name, packed := range map[string]string{"attribute": `{"v":1,`, "body": `{"v":1,"body":"base64"}`, "version": `{"v":2}`} {
		t.Run(name, func(t *testing.T) {
			s := newService(t, "sqs")
			s.start(succeed)
			s.send(s.queue, awssqs.SendMessageInput{MessageBody: new("not base64!"), MessageAttributes: attributes{"mulligan-packed": text(packed)}})

			letter := s.take(s.dlq)
			assert.Equal(t, deadletter.ReasonUndecodable, s.recordOf(letter).Reason)
			assert.Equal(t, "not base64!", *letter.Body)
			assert.Equal(t, text(packed), letter.MessageAttributes["mulligan-packed"])
			assert.Empty(t, s.called())
		})
	}
}

func TestAnyKeyComesBackAndRepeatsAreAllDelivered(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sns", "sqs&fifo=true", "sns&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			keys := []string{"", "", "order-17", "order-17", "two words", "\x00\xff", strings.Repeat("k", 129), "mulligan-group-x"}
			var msgs []*message.Message
			for _, key := range keys {
				msgs = append(msgs, keyed(key, "same"))
			}
			s.publish(msgs...)
			s.start(succeed)

			var got []string
			for _, call := range s.awaitCalls(len(keys)) {
				got = append(got, brokers.Key(call.Message))
			}
			assert.ElementsMatch(t, keys, got)
		})
	}
}

func TestEnvelopesOfAnAdoptedSubscriptionAreOpened(t *testing.T) {
	s := newService(t, "sns")
	s.createQueue(s.queue, nil)
	topic, err := s.sns.CreateTopic(t.Context(), &sns.CreateTopicInput{Name: &s.topic})
	require.NoError(t, err)
	_, err = s.sns.Subscribe(t.Context(), &sns.SubscribeInput{TopicArn: topic.TopicArn, Protocol: new("sqs"), Endpoint: new(arn("sqs", s.queue))})
	require.NoError(t, err)
	s.start(fail)
	msg := message.NewMessage("1", []byte{0, 1, 2})
	msg.Metadata = message.Metadata{"tenant": "acme", "empty": ""}
	s.publish(msg)

	assert.Equal(t, 3, s.recordOf(s.take(s.dlq)).Attempts)
	for _, call := range s.awaitCalls(3) {
		assert.True(t, msg.Equals(call.Message), "attempt %d got %+v", call.attempt, call.Message)
	}
	assert.True(t, s.logged("no raw delivery"))
	assert.True(t, s.logged("access policy does not name the topic"))
	assert.Zero(t, s.front.Calls()["Subscribe"])
}
