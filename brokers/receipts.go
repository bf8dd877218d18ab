package brokers

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/awsname"
)

// Receipts implements [deadletter.Courier].
func (q *DeadLetterQueue) Receipts(ctx context.Context, letter *deadletter.Letter) (deadletter.Receipts, error) {
	dest, err := q.destinationOf(letter)
	if err != nil {
		return nil, err
	}
	if !dest.mulligan {
		return nil, deadletter.ErrNoReceipts
	}
	var r receipts
	for _, queue := range q.receiptQueues(letter) {
		err = q.client.call(ctx, func(ctx context.Context) (err error) {
			r.Listener, err = q.broker.Listen(ctx, queue)
			return err
		})
		if err == nil {
			break
		}
	}
	return r, err
}

// receiptQueues goes by the letter's own names where there is no config. On AWS
// they do not tell the consumer's account, so the likeliest comes first.
func (q *DeadLetterQueue) receiptQueues(letter *deadletter.Letter) []string {
	if q.owner != nil {
		return []string{q.owner.route.ReceiptQueue}
	}
	names := q.broker.naming
	name := names.plainBase(letter.Topic, letter.Consumer) + receiptSuffix
	queues := []string{names.beside(q.name, awsname.SQS, name), names.beside(letter.ReturnTo, awsname.SQS, name), name}
	// Under a naming, the consumer's queues are named after the one that it reads.
	if base, _, _ := strings.Cut(strings.TrimSuffix(letter.ReturnTo, awsname.FIFOSuffix), "-retry-"); base != "" {
		queues = append(queues, names.beside(q.name, awsname.SQS, base+receiptSuffix))
	}
	return slices.Compact(queues)
}

type receipts struct{ driver.Listener }

func (r receipts) Next(ctx context.Context) ([]deadletter.Receipt, error) {
	payloads, err := r.Listener.Next(ctx)
	var all []deadletter.Receipt
	for _, payload := range payloads {
		var receipt deadletter.Receipt
		if json.Unmarshal(payload, &receipt) == nil && receipt.Version >= 1 {
			all = append(all, receipt)
		}
	}
	return all, err
}
