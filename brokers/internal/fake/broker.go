// Package fake is a driver that follows a script, for the tests of the client and the subscription.
package fake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/deadletter"
)

// ErrBoom is any error.
var ErrBoom = errors.New("boom")

// FailWith is a step that fails.
func FailWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

// Hang is a step that never answers.
func Hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// Journal is a list that goroutines share.
type Journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *Journal[T]) Add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *Journal[T]) List() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// Broker is a driver for fake:// that follows a script. It delivers what is
// put in its Backlog and never delivers anything again.
type Broker struct {
	// Operator is a memory broker's, which keeps the side queues.
	driver.Operator
	Contended, Unreadable atomic.Bool

	ResolveErr, PrepareErr, FlushErr error
	// A step that is nil succeeds.
	OnPing, OnPublish, OnConsume, OnReceive, OnSend func(context.Context) error
	Flow                                            driver.Flow
	Backlog                                         chan *Delivery

	Settings driver.Settings
	Routes   []driver.Route
	Prepared Journal[driver.Route]
	Calls    Journal[string]
}

func step(ctx context.Context, script func(context.Context) error) error {
	if script == nil {
		return nil
	}
	return script(ctx)
}

func (*Broker) Schemes() []string                { return []string{"fake"} }
func (b *Broker) Ping(ctx context.Context) error { return step(ctx, b.OnPing) }

func (b *Broker) Open(settings driver.Settings) (driver.Broker, error) {
	b.Settings = settings
	return b, nil
}

func (b *Broker) Resolve(routes []driver.Route) error {
	for i := range routes {
		routes[i].Queue = cmp.Or(routes[i].Queue, routes[i].Base)
	}
	b.Routes = routes
	if b.Operator != nil {
		return b.ResolveErr
	}
	side, err := memory.Driver().Open(driver.Settings{})
	b.Operator = side
	return errors.Join(b.ResolveErr, err, side.Resolve(routes))
}

// partialCursor is a cursor beside another reader.
type partialCursor struct{ driver.Cursor }

func (partialCursor) Shortfall() string { return "another reader holds some" }

func (b *Broker) Browse(ctx context.Context, queue string, access deadletter.Access) (driver.Cursor, error) {
	if b.Unreadable.Load() {
		return nil, ErrBoom
	}
	cursor, err := b.Operator.Browse(ctx, queue, access)
	if b.Contended.Load() {
		cursor = partialCursor{cursor}
	}
	return cursor, err
}

func (b *Broker) Send(ctx context.Context, to driver.Address, parcels []driver.Parcel) []error {
	if err := step(ctx, b.OnSend); err != nil {
		return slices.Repeat([]error{err}, len(parcels))
	}
	return b.Operator.Send(ctx, to, parcels)
}

func (b *Broker) PrepareTopic(_ context.Context, topic string) error {
	b.Calls.Add("prepare topic " + topic)
	return nil
}

func (b *Broker) Prepare(_ context.Context, route driver.Route) error {
	b.Calls.Add("prepare " + route.Consumer)
	b.Prepared.Add(route)
	return b.PrepareErr
}

func (b *Broker) Publish(ctx context.Context, _ string, msgs []*message.Message) error {
	b.Calls.Add(fmt.Sprint("publish ", len(msgs)))
	return step(ctx, b.OnPublish)
}

func (b *Broker) Consume(ctx context.Context, _ driver.Route) (driver.Stream, error) {
	if err := step(ctx, b.OnConsume); err != nil {
		return nil, err
	}
	b.Calls.Add("consume")
	return stream{b}, nil
}

func (b *Broker) Close() error {
	b.Calls.Add("close")
	return nil
}

func (*Broker) Plan(_ context.Context, route driver.Route) ([]driver.Resource, error) {
	return []driver.Resource{
		{Kind: "topic", Name: route.Topic, Settings: map[string]string{"as": "source"}},
		{Kind: "topic", Name: route.DeadLetterQueue, Settings: map[string]string{"as": "dead letters"}},
	}, nil
}

func (*Broker) Examine(context.Context, driver.Route) ([]driver.Finding, error) {
	return nil, ErrBoom
}

type stream struct{ *Broker }

func (s stream) Flow() driver.Flow {
	return cmp.Or(s.Broker.Flow, driver.Flow{Batch: 1, Window: 100, Receivers: 1})
}

func (s stream) Receive(ctx context.Context, limit int) (got []driver.Delivery, err error) {
	if err := step(ctx, s.OnReceive); err != nil {
		return nil, err
	}
	select {
	case d := <-s.Backlog:
		got = append(got, d)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for len(got) < limit {
		select {
		case d := <-s.Backlog:
			got = append(got, d)
		default:
			return got, nil
		}
	}
	return got, nil
}

func (s stream) Close(context.Context) error {
	s.Calls.Add("close stream")
	return s.FlushErr
}
