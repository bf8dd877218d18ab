package sqs

import (
	"context"
	"fmt"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

var (
	_ driver.Controller  = (*broker)(nil)
	_ driver.WaitBrowser = (*broker)(nil)
)

func (b *broker) ReadNotes(ctx context.Context, route driver.Route) (driver.Notes, error) {
	return b.scanner.ReadNotes(ctx, route)
}

func (b *broker) WriteNotes(ctx context.Context, route driver.Route, notes map[string][]byte) error {
	return b.scanner.WriteNotes(ctx, route, notes)
}

// BrowseWaiting can only count, since SQS shows no message that it is delaying or hiding.
func (b *broker) BrowseWaiting(ctx context.Context, route driver.Route, access deadletter.Access) (driver.Cursor, error) {
	if b.names.RetriesInPlace(route) {
		cause := fmt.Sprintf("on queue %q a retry is hidden until it is due, and SQS can neither count, show nor hasten it", route.Queue)
		if access == deadletter.Removing {
			return nil, fmt.Errorf("%s: wait for it", cause)
		}
		return &driver.WaitingCursor{Hidden: cause}, nil
	}
	stats, err := b.scanner.Measure(ctx, route)
	if err != nil {
		return nil, err
	}
	cursor := &driver.WaitingCursor{Count: *stats.Waiting}
	if cursor.Count > 0 {
		cursor.Hidden = "SQS cannot show or hasten a delayed message before its hop ends, which is within 15 minutes; the service's log has each retry's error"
	}
	return cursor, nil
}
