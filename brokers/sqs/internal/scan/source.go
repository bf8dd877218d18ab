package scan

import (
	"context"
	"fmt"
	"path"
	"strings"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/brokers/sqs/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
)

// sourceQueue is what is known of the queue whose redrive policy leads to a dead-letter queue.
type sourceQueue struct {
	// queue does not exist unless there is exactly one such queue.
	queue topology.Queue
	// envelopedBy is as for [wire.Read].
	envelopedBy string
}

// findSource does without whatever the operator is not allowed to see.
func findSource(ctx context.Context, api *conn.API, names *topology.Names, deadLetters topology.Queue) (s sourceQueue, err error) {
	defer func() {
		if conn.IsDenied(err) || conn.IsNoQueue(err) {
			err = nil
		}
	}()
	out, err := api.SQS.ListDeadLetterSourceQueues(ctx, &awssqs.ListDeadLetterSourceQueuesInput{QueueUrl: &deadLetters.URL})
	if err != nil {
		return s, fmt.Errorf("list the source queues of %q: %w", deadLetters.Name, err)
	}
	if len(out.QueueUrls) == 1 {
		s.queue, err = topology.DescribeQueue(ctx, api, path.Base(out.QueueUrls[0]), out.QueueUrls[0])
		if err != nil {
			return s, err
		}
	}
	for _, route := range names.Routes() {
		same, err := api.SameQueue(ctx, deadLetters.Name, route.DeadLetterQueue)
		if err != nil {
			return s, err
		}
		if same && names.Subscribes(route) {
			s.envelopedBy, err = topology.EnvelopingTopic(ctx, api, names.TopicOf(route), route.Queue)
			return s, err
		}
	}
	return s, nil
}

// letter decodes m, which came from q, and also returns its size.
func (s sourceQueue) letter(m types.Message, q topology.Queue) (_ driver.Found, size int) {
	r := wire.Read(m, q.Name, s.envelopedBy)
	raw := deadletter.Raw{Message: r.Message, Record: r.Record, Identity: r.ID, At: r.SentAt, Move: s.move(m)}
	if !r.SentAt.IsZero() {
		// SQS keeps that time when it moves a message to a standard queue, sets it anew
		// on a FIFO queue, and expires the message by it on both.
		raw.ExpiresAt = r.SentAt.Add(q.Retention())
	}
	if raw.Move != nil {
		raw.Origin = deadletter.Origin{MessageID: r.ID, PublishedAt: r.SentAt}
	}
	return driver.Found{Raw: raw, Handle: r.ID}, r.Size
}

// move returns nil unless SQS names the queue that it moved the message from. The
// receive count is no evidence, since every scan raises it.
func (s sourceQueue) move(m types.Message) *deadletter.Move {
	arn := m.Attributes[string(types.MessageSystemAttributeNameDeadLetterQueueSourceArn)]
	switch limit := s.queue.MaxReceives; {
	case arn == "":
		return nil
	case arn == s.queue.ARN && limit > 0:
		return &deadletter.Move{Queue: s.queue.Name, Deliveries: limit, Why: fmt.Sprintf("it reached its queue's maxReceiveCount of %d", limit)}
	default:
		return &deadletter.Move{Queue: arn[strings.LastIndex(arn, ":")+1:], Why: "it reached its queue's maxReceiveCount"}
	}
}
