package sqs_test

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/aws/aws-sdk-go-v2/aws"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

// polls are the receives that a service has begun and ended.
type polls struct {
	*testing.T
	mu    sync.Mutex
	begun []*awssqs.ReceiveMessageInput
	ended int
}

func (s *service) watchPolls() *polls {
	p := &polls{T: s.T}
	s.intercept = func(input any) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if in, ok := input.(*awssqs.ReceiveMessageInput); ok {
			p.begun = append(p.begun, in)
		}
	}
	s.editReply = func(output any) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if _, ok := output.(*awssqs.ReceiveMessageOutput); ok {
			p.ended++
		}
	}
	return p
}

// await returns the nth poll that waits for so many seconds.
func (p *polls) await(n int, seconds int32) (found *awssqs.ReceiveMessageInput) {
	p.Helper()
	eventually(p.T, "a poll of that length", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		left := n
		for _, found = range p.begun {
			if found.WaitTimeSeconds == seconds {
				left--
			}
			if left == 0 {
				return true
			}
		}
		return false
	})
	return found
}

func TestIdleWorkerPollsFor20SecondsAndAStopDoesNotWaitForThat(t *testing.T) {
	s := newService(t, "sqs")
	s.configure(brokers.ConsumerConfig{Lease: time.Hour, Concurrency: 64})
	p := s.watchPolls()
	client := s.start(succeed)
	p.await(1, 20)
	before := s.front.Calls()["ReceiveMessage"]
	last := p.await(2, 20)
	assert.LessOrEqual(t, s.front.Calls()["ReceiveMessage"]-before, 2)
	assert.EqualValues(t, 5, last.VisibilityTimeout, "for which an abandoned poll can hide a message")

	require.NoError(t, client.Close())
	assert.Equal(t, len(p.begun)-1, p.ended, "the last poll is not answered")
	assert.False(t, s.logged("level=ERROR"))
}

func TestMessageFromALongPollHasAWholeLeaseAndEndsTheLongPolls(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			s := newService(t, kind)
			s.configure(brokers.ConsumerConfig{Lease: time.Hour})
			p := s.watchPolls()
			client := s.start(func(msg *message.Message) error {
				<-msg.Context().Done()
				return msg.Context().Err()
			})
			p.await(1, 20)
			s.publish(order("1"))
			p.await(6, 2) // by when the poll's own visibility timeout has ended
			assert.Len(t, s.called(), 1)

			require.NoError(t, client.Close())
			assert.Equal(t, "2", s.take(s.queue).Attributes["ApproximateReceiveCount"])
		})
	}
}

func TestLongPollFitsTheHTTPClientsTimeout(t *testing.T) {
	s := newService(t, "sqs")
	s.options = append(s.options, sqs.WithConfig(func(cfg *aws.Config) {
		cfg.HTTPClient = &http.Client{Timeout: 20 * time.Second, Transport: cfg.HTTPClient.(*http.Client).Transport}
	}))
	p := s.watchPolls()
	s.start(succeed)
	p.await(1, 15)
}

func TestHealthyMessageCostsAFifthOfACall(t *testing.T) {
	const n = 200
	s := newService(t, "sqs")
	s.configure(brokers.ConsumerConfig{Concurrency: 20, Lease: 5 * time.Minute})
	msgs, _ := orders("", n)
	s.publish(msgs...)
	client := s.start(succeed)
	s.awaitCalls(n)
	require.NoError(t, client.Close())
	s.awaitEmpty(s.queue)

	calls := s.front.Calls()
	perMessage := float64(calls["ReceiveMessage"]+calls["DeleteMessageBatch"]+calls["ChangeMessageVisibilityBatch"]) / n
	t.Logf("%.3f calls a message: %v", perMessage, calls)
	assert.LessOrEqual(t, perMessage, 0.25)
	assert.Equal(t, n/10, calls["SendMessageBatch"])
}

func TestIdleQueueHasOnePollAtATime(t *testing.T) {
	s := newService(t, "sqs")
	s.configure(brokers.ConsumerConfig{Concurrency: 64})
	idlePolls := make(chan time.Time, 100)
	s.intercept = func(input any) {
		if in, ok := input.(*awssqs.ReceiveMessageInput); ok && in.WaitTimeSeconds >= 2 {
			idlePolls <- time.Now()
		}
	}
	s.start(succeed)

	eventually(t, "two idle polls", func() bool { return len(idlePolls) >= 2 })
	first := <-idlePolls
	assert.Greater(t, (<-idlePolls).Sub(first), time.Second)
}

func TestStopReleasesItsDeliveriesAndWhatItsLastPollTakes(t *testing.T) {
	s := newService(t, "sqs")
	s.configure(brokers.ConsumerConfig{Lease: time.Hour})
	s.publish(order("running"))
	var polls atomic.Int32
	polling, resume := make(chan struct{}), make(chan struct{})
	client := s.start(func(msg *message.Message) error {
		s.front.SetHook(func(ctx context.Context, call awsfront.Call) awsfront.Fault {
			if call.Action == "ReceiveMessage" {
				if polls.Add(1) == 1 {
					close(polling)
				}
				select {
				case <-resume:
				case <-ctx.Done():
					t.Error("a poll was abandoned")
				}
			}
			return awsfront.Fault{}
		})
		<-msg.Context().Done()
		s.send(s.queue, awssqs.SendMessageInput{MessageBody: new("late")})
		close(resume)
		return msg.Context().Err()
	})
	<-polling
	require.NoError(t, client.Close())

	for range 2 {
		m := s.take(s.queue)
		assert.Equal(t, "2", m.Attributes["ApproximateReceiveCount"], "%s was received once before", *m.Body)
	}
}
