package memory_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
)

const url = "memory://"

var errUnreachable = errors.New("connection refused")

// faultyDriver adds the faults that a broker in memory never has, so that the
// shared subscriber's answer to them is tested with nothing but Go.
type faultyDriver struct {
	driver.Driver
	unreachable atomic.Bool
	// deleted is the set of dead-letter queues that refuse writes.
	deleted sync.Map
}

func (d *faultyDriver) Open(settings driver.Settings) (driver.Broker, error) {
	broker, err := d.Driver.Open(settings)
	if err != nil {
		return nil, err
	}
	return faultyBroker{broker, broker.(driver.Controller), broker.(driver.WaitBrowser), d, settings.Provision}, nil
}

func (d *faultyDriver) publishBare(t *testing.T, topic, payload string) {
	broker, err := d.Driver.Open(driver.Settings{URL: url})
	require.NoError(t, err)
	require.NoError(t, broker.Publish(t.Context(), topic, []*message.Message{{Payload: []byte(payload)}}))
}

func (d *faultyDriver) reach() error {
	if d.unreachable.Load() {
		return errUnreachable
	}
	return nil
}

type faultyBroker struct {
	driver.Broker
	driver.Controller
	driver.WaitBrowser
	faults    *faultyDriver
	provision bool
}

func (b faultyBroker) Ping(ctx context.Context) error {
	return errors.Join(b.faults.reach(), b.Broker.Ping(ctx))
}

func (b faultyBroker) Prepare(ctx context.Context, route driver.Route) error {
	if b.provision {
		b.faults.deleted.Delete(route.DeadLetterQueue)
	}
	return b.Broker.Prepare(ctx, route)
}

func (b faultyBroker) Consume(ctx context.Context, route driver.Route) (driver.Stream, error) {
	stream, err := b.Broker.Consume(ctx, route)
	if err != nil {
		return nil, err
	}
	return faultyStream{stream, stream.(driver.Hastener), b.faults, route}, nil
}

type faultyStream struct {
	driver.Stream
	driver.Hastener
	faults *faultyDriver
	route  driver.Route
}

// Receive comes up for air, so that it notices when the broker is unreachable.
func (s faultyStream) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	if err := s.faults.reach(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	deliveries, err := s.Stream.Receive(ctx, limit)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, nil
	}
	for i, delivery := range deliveries {
		deliveries[i] = faultyDelivery{delivery, s}
	}
	return deliveries, err
}

type faultyDelivery struct {
	driver.Delivery
	stream faultyStream
}

func (d faultyDelivery) DeadLetter(ctx context.Context, record []byte, done func(error)) {
	queue := d.stream.route.DeadLetterQueue
	if _, gone := d.stream.faults.deleted.Load(queue); gone {
		done(fmt.Errorf("no queue %q", queue))
	} else {
		d.Delivery.DeadLetter(ctx, record, done)
	}
}

func (d faultyDelivery) Hold(ctx context.Context, spent int, due time.Time) error {
	return d.Delivery.(driver.Holder).Hold(ctx, spent, due)
}
