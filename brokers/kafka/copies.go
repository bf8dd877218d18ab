package kafka

import (
	"context"

	"github.com/mulligan/mulligan/brokers/driver"
)

// destination is what the copies of one batch share.
type destination struct {
	ctx   context.Context
	topic string
}

// pendingCopy is a retry or a dead letter that is to take a delivery's place.
type pendingCopy struct {
	original *delivery
	parcel   driver.Parcel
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

	parcels := make([]driver.Parcel, len(copies))
	for i, c := range copies {
		parcels[i] = c.parcel
	}
	a.stream.broker.producer.SendCopiesApart(ctx, to.topic, parcels, func(indexes []int, results []error) {
		var stored []pendingCopy
		for _, i := range indexes {
			if results[i] == nil {
				stored = append(stored, copies[i])
			} else {
				copies[i].done(results[i])
			}
		}
		a.replaceOriginals(ctx, stored)
	})
}

// replaceOriginals finishes the deliveries whose copies are stored.
func (a *assignment) replaceOriginals(ctx context.Context, stored []pendingCopy) {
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
