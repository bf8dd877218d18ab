package kafka

import (
	"context"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

var (
	_ driver.Controller  = (*broker)(nil)
	_ driver.WaitBrowser = (*broker)(nil)
	_ driver.Hastener    = (*stream)(nil)
)

func (b *broker) ReadNotes(ctx context.Context, route driver.Route) (driver.Notes, error) {
	return b.scanner.ReadNotes(ctx, route)
}

func (b *broker) WriteNotes(ctx context.Context, route driver.Route, notes map[string][]byte) error {
	return b.scanner.WriteNotes(ctx, route, notes)
}

func (b *broker) BrowseWaiting(ctx context.Context, route driver.Route, _ deadletter.Access) (driver.Cursor, error) {
	return b.scanner.OpenWaiting(ctx, route)
}

// Hasten takes no filter: a retry that went on waiting here could keep the chosen ones beyond the read-ahead.
func (s *stream) Hasten(storedBefore time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hastened = storedBefore
	if s.assignment != nil {
		s.assignment.waiting.Advance(time.Now(), func(d *delivery) bool { return d.record.Timestamp.Before(storedBefore) })
	}
	s.wake()
}
