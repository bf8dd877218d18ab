package sqs

import (
	"context"
	"time"

	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/internal/wait"
)

// retry sends a delayed copy to the source queue, or else leaves the message hidden until due.
func (d *delivery) retry(ctx context.Context, record []byte, due time.Time) error {
	if d.byVisibility {
		return d.lease.postpone(ctx, due)
	}
	msg, err := d.stream.retries.encode(d.Message, record, d.stream.existing.Source.MaxSize)
	if err != nil {
		return err
	}
	msg.due = due
	return d.forward(ctx, d.stream.retries, msg, due)
}

func (d *delivery) deadLetter(ctx context.Context, record []byte) error {
	limit := d.stream.existing.DeadLetters.MaxSize
	if record == nil {
		// The last resort is left to SQS, whose limit may have been raised since.
		limit = conn.MaxMessageSize
	}
	msg, err := d.stream.deadLetters.encode(d.Message, record, limit)
	if err != nil {
		return err
	}
	if d.deduplicationID == "" {
		d.deduplicationID = msg.deduplicationID
	}
	msg.deduplicationID = d.deduplicationID
	var deleteBy time.Time
	if d.Receives > 1 {
		deleteBy = time.Now() // its crashes are forgotten next, so the original must not come back
	}
	return d.forward(ctx, d.stream.deadLetters, msg, deleteBy)
}

// forward removes the original once SQS has confirmed the copy. It waits for
// the first try at that if deleteBy, which may be zero, leaves too little time.
func (d *delivery) forward(ctx context.Context, to *sender, msg outgoing, deleteBy time.Time) error {
	if err := to.send(ctx, msg); err != nil {
		return d.stream.reprovision(ctx, err)
	}
	tried := d.lease.remove()
	if !deleteBy.IsZero() && time.Until(deleteBy) < 2*deleteLinger {
		wait.Event(ctx, tried, nil)
	}
	return nil
}
