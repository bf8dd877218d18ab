package sqs

import (
	"context"
	"sync"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/internal/wait"
)

// duplicateFilter has the messages that a stream has leased or has lately settled, which
// a standard queue may deliver again (see [conn.Handle]). A duplicate that failed would
// get retries and a dead letter of its own, as would each duplicate of those.
type duplicateFilter struct {
	mu      sync.Mutex
	leases  map[string]*lease
	settled conn.RecentIDs
}

// accept reports whether d is new to the stream, or is back after it was given up.
// If not, it has seen to d's lease.
func (f *duplicateFilter) accept(d *delivery) bool {
	l := d.lease
	f.mu.Lock()
	l.id, l.handle.Receives = d.ID, d.Receives
	first, settled := f.leases[d.ID], f.settled.Has(d.ID)
	// A retry by visibility can be back before its first lease has ended.
	leased := !d.byVisibility && first != nil && !wait.IsClosed(first.lost) && !wait.IsClosed(first.ended)
	switch {
	case settled:
	case leased:
		first.handle = first.handle.Later(l.handle)
	case !wait.IsClosed(l.lost):
		f.leases[d.ID] = l
	}
	f.mu.Unlock()

	if settled {
		l.remove()
	} else if leased {
		l.end()
	}
	return !settled && !leased
}

func (f *duplicateFilter) handleOf(l *lease) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return l.handle.Value
}

// settle must come before l's delete, so that its handle is then the last that it will get.
func (f *duplicateFilter) settle(l *lease) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if l.id != "" {
		f.settled.Add(l.id)
	}
}

func (f *duplicateFilter) forget(l *lease) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.leases[l.id] == l {
		delete(f.leases, l.id)
	}
}

// filteredStream reads a standard queue. A FIFO queue makes no duplicates.
type filteredStream struct{ *stream }

func (s filteredStream) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	deliveries, err := s.stream.Receive(ctx, limit)
	accepted := deliveries[:0]
	for _, d := range deliveries {
		isNew := s.duplicates.accept(d.(*delivery))
		if isNew {
			accepted = append(accepted, d)
		}
	}
	return accepted, err
}
