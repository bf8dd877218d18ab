package sqs

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/mulligan/mulligan/brokers/driver"
)

const (
	// shortWait is not 0, which the SDK leaves out and the queue's own wait replaces.
	shortWait = time.Second
	// idleWait is far below the 20 seconds that SQS allows, because a stop waits for it.
	idleWait = 2 * time.Second
)

// lookout is a poll of an idle queue.
type lookout struct {
	done chan struct{}
	err  error
}

func (s *stream) Receive(ctx context.Context, limit int) (deliveries []driver.Delivery, err error) {
	if stuck := s.undeleted.Load(); stuck >= spareWindow {
		return nil, fmt.Errorf("%d settled messages cannot be deleted from queue %q, so no more are taken; the log says why", stuck, s.route.Queue)
	}
	watch, mine := s.joinLookout()
	switch {
	case watch == nil:
		return s.poll(ctx, limit, shortWait)
	case mine:
		defer func() { s.endLookout(err) }()
		return s.poll(ctx, limit, idleWait)
	}
	select {
	case <-watch.done:
		return nil, watch.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// joinLookout returns nil unless the queue is idle.
func (s *stream) joinLookout() (watch *lookout, mine bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.idle {
		return nil, false
	}
	if mine = s.lookout == nil; mine {
		s.lookout = &lookout{done: make(chan struct{})}
	}
	return s.lookout, mine
}

func (s *stream) endLookout(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lookout.err = err
	close(s.lookout.done)
	s.lookout = nil
}

func (s *stream) poll(ctx context.Context, limit int, wait time.Duration) ([]driver.Delivery, error) {
	asked := time.Now()
	messages, err := s.receiveMessages(ctx, limit, wait)
	s.mu.Lock()
	s.idle = err == nil && len(messages) == 0
	s.mu.Unlock()
	if err != nil {
		return nil, fmt.Errorf("queue %q: %w", s.route.Queue, s.mend(ctx, err))
	}
	var envelopedBy string
	if !s.layout.raw {
		envelopedBy = s.layout.topicARN
	}
	deliveries := make([]driver.Delivery, 0, len(messages))
	for _, m := range messages {
		receipt := aws.ToString(m.ReceiptHandle)
		if since, held := s.leasedSince(receipt, asked); held {
			deliveries = append(deliveries, s.newDelivery(s.newLease(receipt, since), read(m, s.route.Queue, envelopedBy)))
		}
	}
	return deliveries, nil
}

// leasedSince returns when the lease began on a message from a poll made at
// asked. A reply may be held up for longer than a lease, while another process
// handles the message and those behind it. On a standard queue that makes a
// duplicate, but on a FIFO queue it would break the order, so there a slow poll
// must prove its lease by extending it.
func (s *stream) leasedSince(receipt string, asked time.Time) (since time.Time, held bool) {
	now, length := time.Now(), s.route.Lease
	if !isFIFO(s.route.Queue) {
		return now, true
	}
	if now.Sub(asked) < length/3 {
		return asked, true
	}
	ctx, cancel := context.WithTimeout(s.crew.ctx, length-leaseMargin(length))
	defer cancel()
	err := s.hidings.do(ctx, hiding{receipt, now.Add(length)})
	switch {
	case err == nil:
		return now, true
	case time.Since(asked) < length-leaseMargin(length):
		return asked, true
	default:
		s.log.Warn("a message arrived too late to be sure of its lease; it is left to be delivered again", "error", err)
		return time.Time{}, false
	}
}

// receiveMessages sees a call through even if ctx ends. SQS goes on with a poll
// whose client has hung up, and the next message would be hidden for a whole
// lease, with a receive spent, and no one to release it.
func (s *stream) receiveMessages(ctx context.Context, limit int, wait time.Duration) ([]types.Message, error) {
	s.polling.RLock()
	defer s.polling.RUnlock()
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return s.api.receive(context.WithoutCancel(ctx), s.layout.source, limit, wait, s.route.Lease)
}

// receive makes one long poll, and hides what it returns for at least hide.
func (a *api) receive(ctx context.Context, q queue, limit int, wait, hide time.Duration) ([]types.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+callTimeout)
	defer cancel()
	in := &awssqs.ReceiveMessageInput{
		QueueUrl:                    &q.url,
		MaxNumberOfMessages:         int32(min(limit, maxBatch)),
		WaitTimeSeconds:             int32(wait / time.Second),
		VisibilityTimeout:           int32((hide + time.Second - 1) / time.Second),
		MessageAttributeNames:       []string{"All"},
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameAll},
	}
	if isFIFO(q.name) {
		// If a reply is lost, the SDK's repeat then gets the same message.
		in.ReceiveRequestAttemptId = new(rand.Text())
	}
	out, err := a.sqs.ReceiveMessage(ctx, in)
	if err != nil {
		return nil, err
	}
	return out.Messages, nil
}

// awaitPolls returns when the polls that are under way have ended.
func (s *stream) awaitPolls() {
	s.polling.Lock()
	defer s.polling.Unlock()
}
