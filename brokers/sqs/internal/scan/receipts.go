package scan

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/brokers/sqs/internal/wire"
)

// listener takes receipts off their queue.
type listener struct {
	api   *conn.API
	queue topology.Queue
}

// Listen is [driver.Operator.Listen].
func (s *Scanner) Listen(ctx context.Context, name string) (driver.Listener, error) {
	api, q, err := s.require(ctx, topology.StandardQueueName(name))
	if err != nil {
		return nil, err
	}
	return listener{api, q}, nil
}

// Next hides briefly, since a poll that it abandons may take the next redrive's receipt.
func (l listener) Next(ctx context.Context) (payloads [][]byte, err error) {
	for len(payloads) == 0 {
		messages, err := l.api.Receive(ctx, l.queue.Name, l.queue.URL, conn.MaxBatch, conn.IdleWait, conn.IdleWait)
		if err != nil {
			return nil, fmt.Errorf("queue %q: %w", l.queue.Name, err)
		}
		var handles []string
		for _, m := range messages {
			payloads, handles = append(payloads, wire.Read(m, "", "").Message.Payload), append(handles, aws.ToString(m.ReceiptHandle))
		}
		if len(handles) > 0 {
			// A receipt that stays is read twice, which does no harm.
			l.api.DeleteBatch(ctx, l.queue.URL, handles)
		}
	}
	return payloads, nil
}

func (listener) Close() error { return nil }
