package sqs_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestReplyThatOutlastsItsLeaseDoesNotBreakFIFOOrder(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	s.configure(brokers.ConsumerConfig{Lease: 2 * time.Second, Concurrency: 1})
	s.provision()
	s.publish(keyed("k", "1"), keyed("k", "2"))
	var once sync.Once
	delayed, resume := make(chan struct{}), make(chan struct{})
	s.editReply = func(output any) {
		if out, ok := output.(*awssqs.ReceiveMessageOutput); ok && len(out.Messages) > 0 {
			once.Do(func() {
				close(delayed)
				select {
				case <-resume:
				case <-t.Context().Done():
				}
			})
		}
	}
	s.start(succeed)

	<-delayed
	assert.Equal(t, "order 1", *s.take(s.queue).Body)
	assert.Equal(t, "order 2", *s.take(s.queue).Body)
	close(resume)
	s.publish(keyed("k", "3"))

	s.awaitEmpty(s.queue)
	assert.Equal(t, []string{"3"}, s.calledIDs())
}

func TestMessageWhoseLeaseCannotBeExtendedIsStillHandled(t *testing.T) {
	s := newService(t, "sqs")
	p := s.watchPolls()
	s.denyAction("ChangeMessageVisibilityBatch")
	s.start(succeed)
	p.await(1, 20)
	s.publish(order("1"))
	s.awaitEmpty(s.queue)
	assert.Equal(t, []int{1}, s.attempts())
}

func TestHandlerThatOutlastsTheLeaseKeepsItsMessage(t *testing.T) {
	const lease = 4 * time.Second
	s := newService(t, "sqs")
	s.configure(brokers.ConsumerConfig{Lease: lease})
	msgs, ids := orders("", 5)
	s.publish(msgs...)
	s.start(func(msg *message.Message) error {
		time.Sleep(2 * lease)
		assert.NoError(t, msg.Context().Err())
		return nil
	})

	s.awaitEmpty(s.queue)
	assert.ElementsMatch(t, ids, s.calledIDs())
	assert.Less(t, s.front.Calls()["ChangeMessageVisibilityBatch"], 20, "five leases, each extended about six times, share their calls")
}

func TestLeaseThatCannotBeKeptCancelsTheHandlerAndSpendsNoAttempt(t *testing.T) {
	s := newService(t, "sqs")
	s.configure(brokers.ConsumerConfig{Lease: 2 * time.Second})
	s.front.SetHook(func(ctx context.Context, call awsfront.Call) awsfront.Fault {
		if call.Action == "ChangeMessageVisibilityBatch" {
			return awsfront.Fault{Err: awsfront.InternalError}
		}
		return awsfront.Fault{}
	})
	var calls atomic.Int32
	s.start(func(msg *message.Message) error {
		if calls.Add(1) == 1 {
			<-msg.Context().Done()
			s.front.SetHook(nil)
		}
		return msg.Context().Err()
	})
	s.publish(order("1"))

	s.awaitEmpty(s.queue)
	assert.Equal(t, []int{1, 1}, s.attempts())
	assert.True(t, s.logged("cannot extend a message's lease"))
}

func TestFailedDeleteIsLoggedAndRepeated(t *testing.T) {
	s := newService(t, "sqs")
	s.front.SetHook(func(_ context.Context, call awsfront.Call) awsfront.Fault {
		if call.Action == "DeleteMessageBatch" {
			return awsfront.Fault{Err: awsfront.AccessDenied}
		}
		return awsfront.Fault{}
	})
	s.start(succeed)
	s.publish(order("1"))

	s.awaitLog("cannot delete a settled message; trying again")
	s.front.SetHook(nil)
	s.awaitEmpty(s.queue)
	assert.Equal(t, []int{1}, s.attempts())
}
