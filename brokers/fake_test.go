package brokers_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/memory"
	"github.com/mulligan/mulligan/deadletter"
)

var errBoom = errors.New("boom")

func failWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// journal is a list that goroutines share.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) list() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// fakeBroker is a driver for fake:// that follows a script. It delivers what is
// put in its backlog and never delivers anything again.
type fakeBroker struct {
	// Operator is a memory broker's, which keeps the side queues.
	driver.Operator
	contended, unreadable atomic.Bool

	resolveErr, prepareErr, flushErr error
	// A step that is nil succeeds.
	ping, publish, consume, receive, send func(context.Context) error
	flow                                  driver.Flow
	backlog                               chan *fakeDelivery

	settings driver.Settings
	routes   []driver.Route
	prepared journal[driver.Route]
	calls    journal[string]
}

func step(ctx context.Context, script func(context.Context) error) error {
	if script == nil {
		return nil
	}
	return script(ctx)
}

func (*fakeBroker) Schemes() []string                { return []string{"fake"} }
func (b *fakeBroker) Ping(ctx context.Context) error { return step(ctx, b.ping) }

func (b *fakeBroker) Open(settings driver.Settings) (driver.Broker, error) {
	b.settings = settings
	return b, nil
}

func (b *fakeBroker) Resolve(routes []driver.Route) error {
	for i := range routes {
		routes[i].Queue = cmp.Or(routes[i].Queue, routes[i].Base)
	}
	b.routes = routes
	if b.Operator != nil {
		return b.resolveErr
	}
	side, err := memory.Driver().Open(driver.Settings{})
	b.Operator = side
	return errors.Join(b.resolveErr, err, side.Resolve(routes))
}

// partialCursor is a cursor beside another reader.
type partialCursor struct{ driver.Cursor }

func (partialCursor) Shortfall() string { return "another reader holds some" }

func (b *fakeBroker) Browse(ctx context.Context, queue string, access deadletter.Access) (driver.Cursor, error) {
	if b.unreadable.Load() {
		return nil, errBoom
	}
	cursor, err := b.Operator.Browse(ctx, queue, access)
	if b.contended.Load() {
		cursor = partialCursor{cursor}
	}
	return cursor, err
}

func (b *fakeBroker) Send(ctx context.Context, to driver.Address, parcels []driver.Parcel) []error {
	if err := step(ctx, b.send); err != nil {
		return slices.Repeat([]error{err}, len(parcels))
	}
	return b.Operator.Send(ctx, to, parcels)
}

func (b *fakeBroker) PrepareTopic(_ context.Context, topic string) error {
	b.calls.add("prepare topic " + topic)
	return nil
}

func (b *fakeBroker) Prepare(_ context.Context, route driver.Route) error {
	b.calls.add("prepare " + route.Consumer)
	b.prepared.add(route)
	return b.prepareErr
}

func (b *fakeBroker) Publish(ctx context.Context, _ string, msgs []*message.Message) error {
	b.calls.add(fmt.Sprint("publish ", len(msgs)))
	return step(ctx, b.publish)
}

func (b *fakeBroker) Consume(ctx context.Context, _ driver.Route) (driver.Stream, error) {
	if err := step(ctx, b.consume); err != nil {
		return nil, err
	}
	b.calls.add("consume")
	return fakeStream{b}, nil
}

func (b *fakeBroker) Close() error {
	b.calls.add("close")
	return nil
}

type fakeStream struct{ *fakeBroker }

func (s fakeStream) Flow() driver.Flow {
	return cmp.Or(s.flow, driver.Flow{Batch: 1, Window: 100, Receivers: 1})
}

func (s fakeStream) Receive(ctx context.Context, limit int) (got []driver.Delivery, err error) {
	if err := step(ctx, s.receive); err != nil {
		return nil, err
	}
	select {
	case d := <-s.backlog:
		got = append(got, d)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for len(got) < limit {
		select {
		case d := <-s.backlog:
			got = append(got, d)
		default:
			return got, nil
		}
	}
	return got, nil
}

func (s fakeStream) Close(context.Context) error {
	s.calls.add("close stream")
	return s.flushErr
}

// The ways to settle a delivery.
const (
	acked        = "acked"
	released     = "released"
	retried      = "retried"
	deadLettered = "dead-lettered"
)

type fakeDelivery struct {
	name     string
	envelope driver.Envelope
	lost     chan struct{}
	// decode and write succeed when they are nil. write answers Retry and DeadLetter.
	decode func() error
	write  func(ctx context.Context, record []byte) error

	settled journal[string]
	// offered has the record of every write, stored or not.
	offered journal[[]byte]
	due     time.Time
}

func (d *fakeDelivery) Envelope() driver.Envelope           { return d.envelope }
func (d *fakeDelivery) Original() deadletter.Message        { return deadletter.Message{Payload: d.payload()} }
func (d *fakeDelivery) Origin() (string, deadletter.Origin) { return d.name, deadletter.Origin{} }
func (d *fakeDelivery) Lost() <-chan struct{}               { return d.lost }
func (d *fakeDelivery) Ack()                                { d.settled.add(acked) }
func (d *fakeDelivery) Release()                            { d.settled.add(released) }
func (d *fakeDelivery) payload() []byte                     { return []byte("payload of " + d.name) }

func (d *fakeDelivery) Decode(*deadletter.Origin) (*message.Message, error) {
	if d.decode != nil {
		if err := d.decode(); err != nil {
			return nil, err
		}
	}
	return message.NewMessage(d.name, d.payload()), nil
}

func (d *fakeDelivery) Retry(ctx context.Context, record []byte, due time.Time) error {
	d.due = due
	return d.store(ctx, record, retried)
}

func (d *fakeDelivery) DeadLetter(ctx context.Context, record []byte) error {
	return d.store(ctx, record, deadLettered)
}

func (d *fakeDelivery) store(ctx context.Context, record []byte, how string) error {
	d.offered.add(record)
	if d.write != nil {
		if err := d.write(ctx, record); err != nil {
			return err
		}
	}
	d.settled.add(how)
	return nil
}
