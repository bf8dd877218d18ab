package kafka

import (
	"context"
	"math"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
)

// Handlers can fail faster than Kafka stores their copies, and a queue of those would only take memory.
// So nothing is delivered while manyCopies await their confirm. One that is stuck counts for only promptConfirm.
const manyCopies, promptConfirm = 1024, 100 * time.Millisecond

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

	confirmed := a.countUnconfirmed(len(copies))
	record := func(i int) *sarama.ProducerMessage {
		return wire.CopyOf(copies[i].original.record, to.topic, to.group, copies[i].failure)
	}
	a.stream.broker.producer.SendCopiesApart(ctx, to.topic, len(copies), record, func(indexes []int, results []error) {
		confirmed(len(indexes))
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

// isFlooded needs the stream's lock.
func (a *assignment) isFlooded() bool { return a.unconfirmed >= manyCopies/8 }

// countUnconfirmed counts some copies towards manyCopies, until they are confirmed or are late.
func (a *assignment) countUnconfirmed(count int) (confirmed func(int)) {
	s := a.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	a.unconfirmed += count
	if a.isFlooded() {
		a.sizer = bufferSizer{} // the writes set the pace now, and take a large buffer's memory
	}
	var late *time.Timer
	confirmed = func(some int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		some = min(some, count)
		count, a.unconfirmed = count-some, a.unconfirmed-some
		if count == 0 {
			late.Stop()
		}
		s.wake()
	}
	late = time.AfterFunc(promptConfirm, func() { confirmed(math.MaxInt) })
	return confirmed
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
	urgent := a.isFlooded() // all that wait for the commit take memory
	a.stream.mu.Unlock()
	a.unsettled.Add(-len(stored))
	// Until the commit, a crash leaves both a record and its copy to be tried.
	// If it fails, the committer goes on trying.
	_ = a.committer.flush(ctx, urgent)
	for _, c := range stored {
		c.done(nil)
	}
}
