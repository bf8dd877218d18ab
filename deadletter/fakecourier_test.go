package deadletter_test

import (
	"context"
	"time"

	"github.com/mulligan/mulligan/deadletter"
)

// fakeCourier keeps what it is given. Read it once the redrive has returned.
type fakeCourier struct {
	// receive, if set, decides the result for the nth letter, counted from 1.
	receive func(n int, letter deadletter.Letter) error
	// receipts is nil for a consumer that writes none. Closing it breaks the stream.
	receipts fakeReceipts

	offered int
	sent    []deadletter.Letter
	times   []time.Time
}

// Destination has none for a letter with no topic.
func (c *fakeCourier) Destination(letter *deadletter.Letter) (deadletter.Destination, error) {
	if letter.Topic == "" {
		return deadletter.Destination{}, deadletter.ErrUndeliverable
	}
	return deadletter.Destination{Name: "topic " + letter.Topic, Shared: letter.Consumer == ""}, nil
}

func (c *fakeCourier) Send(ctx context.Context, letters []deadletter.Letter) []error {
	time.Sleep(roundTrip)
	results := make([]error, len(letters))
	for i, letter := range letters {
		c.offered++
		if c.receive != nil {
			results[i] = c.receive(c.offered, letter)
		}
		if results[i] == nil {
			c.sent, c.times = append(c.sent, letter), append(c.times, time.Now())
			results[i] = ctx.Err() // stored, but the confirm goes unheard
		}
	}
	return results
}

func (c *fakeCourier) uuids() (uuids []string) {
	for _, letter := range c.sent {
		uuids = append(uuids, letter.Header(deadletter.UUIDHeader))
	}
	return uuids
}

func (c *fakeCourier) Receipts(context.Context, *deadletter.Letter) (deadletter.Receipts, error) {
	if c.receipts == nil {
		return nil, deadletter.ErrNoReceipts
	}
	return c.receipts, nil
}

type fakeReceipts chan deadletter.Receipt

func (r fakeReceipts) Next(ctx context.Context) ([]deadletter.Receipt, error) {
	select {
	case receipt, open := <-r:
		if !open {
			return nil, errFault
		}
		return []deadletter.Receipt{receipt}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (fakeReceipts) Close() error { return nil }
