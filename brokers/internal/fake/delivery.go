package fake

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

// The ways to settle a delivery.
const (
	Acked        = "acked"
	Released     = "released"
	Retried      = "retried"
	DeadLettered = "dead-lettered"
)

// Delivery notes how it is settled. Received is its envelope, and closing Taken makes it lost.
type Delivery struct {
	Name     string
	Received driver.Envelope
	Taken    chan struct{}
	// OnDecode and OnWrite succeed when they are nil. OnWrite answers Retry and DeadLetter.
	OnDecode func() error
	OnWrite  func(ctx context.Context, record []byte) error

	Settled Journal[string]
	// Offered has the record of every write, stored or not.
	Offered Journal[[]byte]
	Due     time.Time
}

func (d *Delivery) Envelope() driver.Envelope           { return d.Received }
func (d *Delivery) Original() deadletter.Message        { return deadletter.Message{Payload: d.payload()} }
func (d *Delivery) Origin() (string, deadletter.Origin) { return d.Name, deadletter.Origin{} }
func (d *Delivery) Lost() <-chan struct{}               { return d.Taken }
func (d *Delivery) Ack()                                { d.Settled.Add(Acked) }
func (d *Delivery) Release()                            { d.Settled.Add(Released) }
func (d *Delivery) payload() []byte                     { return []byte("payload of " + d.Name) }

func (d *Delivery) Decode(*deadletter.Origin) (*message.Message, error) {
	if d.OnDecode != nil {
		if err := d.OnDecode(); err != nil {
			return nil, err
		}
	}
	return message.NewMessage(d.Name, d.payload()), nil
}

func (d *Delivery) Retry(ctx context.Context, record []byte, due time.Time, done func(error)) {
	d.Due = due
	go func() { done(d.store(ctx, record, Retried)) }()
}

func (d *Delivery) DeadLetter(ctx context.Context, record []byte, done func(error)) {
	go func() { done(d.store(ctx, record, DeadLettered)) }()
}

func (d *Delivery) store(ctx context.Context, record []byte, how string) error {
	d.Offered.Add(record)
	if d.OnWrite != nil {
		if err := d.OnWrite(ctx, record); err != nil {
			return err
		}
	}
	d.Settled.Add(how)
	return nil
}
