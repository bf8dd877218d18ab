package kafka

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
)

// destination is what the copies of one batch share.
type destination struct {
	ctx   context.Context
	topic string
	// group is the one that a retry names, if any.
	group string
}

// pendingCopy is a retry or a dead letter that is to take a delivery's place.
type pendingCopy struct {
	original *delivery
	failure  []byte
	done     func(error)
}

// writeCopies waits for as long as the assignment lasts. To give up and write again could store a copy twice.
func (a *assignment) writeCopies(to destination, copies []pendingCopy) {
	if a.leaseExpired() || a.writing.Err() != nil {
		for _, c := range copies {
			c.done(errLeaseExpired)
		}
		return
	}
	ctx, cancel := context.WithCancel(to.ctx)
	defer cancel()
	defer context.AfterFunc(a.writing, cancel)()

	record := func(i int) *sarama.ProducerMessage {
		return wire.CopyOf(copies[i].original.record, to.topic, to.group, copies[i].failure)
	}
	a.stream.broker.producer.SendCopiesApart(ctx, to.topic, len(copies), record, func(indexes []int, results []error) {
		stored := make([]*pendingCopy, 0, len(indexes))
		for _, i := range indexes {
			if results[i] == nil {
				stored = append(stored, &copies[i])
			} else {
				copies[i].done(results[i])
			}
		}
		a.replaceOriginals(ctx, stored)
	})
}

// replaceOriginals finishes the deliveries whose copies are stored.
func (a *assignment) replaceOriginals(ctx context.Context, stored []*pendingCopy) {
	if len(stored) == 0 {
		return
	}
	a.stream.mu.Lock()
	for _, c := range stored {
		c.original.finish()
	}
	a.stream.mu.Unlock()
	a.unsettled.Add(-len(stored))
	// Until the commit, a crash leaves both a record and its copy to be tried.
	// If it fails, the committer goes on trying.
	_ = a.committer.flush(ctx, false)
	for _, c := range stored {
		c.done(nil)
	}
}
