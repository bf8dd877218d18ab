// Package rabbitmq is the driver for amqp:// and amqps:// URLs.
//
// Each consumer has a quorum queue, a ladder of wait queues whose expired
// messages return to it, and a dead-letter exchange with its queue. Messages
// cross both ways with watermill-amqp, whose marshalers are the codec.
//
// The package moves bytes: when to retry and when to give up is left to package
// brokers. It needs no plugin, but asks the management API, if given one, what AMQP cannot tell.
package rabbitmq

import (
	"cmp"
	"log/slog"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
)

// callTimeout bounds a call to the broker whose context has no deadline of its own.
const callTimeout = 30 * time.Second

// Option is an argument of [Driver].
type Option func(*options)

type options struct {
	codec codec
	edits []func(*amqp.Config)
	// patience is how long a prefetched delivery may wait to be received.
	patience time.Duration
	// scanLimit is the most messages that a cursor holds.
	scanLimit int
	// holdLimit is how long a redrive may hold a letter: less than the default consumer_timeout.
	holdLimit time.Duration
}

// WithMarshaler replaces watermill-amqp's default marshaler. Unmarshal is given
// a copy of the delivery with its headers' types intact, and a message that it
// refuses is dead-lettered raw. A [wamqp.DefaultMarshaler] accepts only string
// headers, so it is given the others as text.
func WithMarshaler(marshaler wamqp.Marshaler) Option {
	return func(o *options) {
		if marshaler != nil {
			o.codec = codec{marshaler}
		}
	}
}

// WithConfig has edit change amqp091's settings before each attempt to connect,
// and so from several goroutines at once. A Dial of its own must bound its own
// time. A TLSClientConfig turns TLS on, but nil does not turn it off. Recovery
// is ignored, since the driver connects again by itself.
func WithConfig(edit func(*amqp.Config)) Option {
	return func(o *options) {
		if edit != nil {
			o.edits = append(o.edits, edit)
		}
	}
}

// Driver returns the driver, to be passed to brokers.Open.
func Driver(opts ...Option) driver.Driver {
	d := &rabbitDriver{options{codec: codec{wamqp.DefaultMarshaler{}}, patience: 2 * time.Minute, scanLimit: driver.ScanLimit, holdLimit: 25 * time.Minute}}
	for _, opt := range opts {
		opt(&d.options)
	}
	return d
}

type rabbitDriver struct{ options }

func (*rabbitDriver) Schemes() []string { return []string{"amqp", "amqps"} }

func (d *rabbitDriver) Open(settings driver.Settings) (driver.Broker, error) {
	endpoint, err := newEndpoint(settings, d.edits)
	if err != nil {
		return nil, err
	}
	management, err := newManagement(settings, endpoint.uri)
	if err != nil {
		return nil, err
	}
	names, err := newNames(settings.Exchange)
	if err != nil {
		return nil, err
	}
	return &broker{
		options:    d.options,
		names:      names,
		endpoint:   endpoint,
		management: management,
		provision:  settings.Provision,
		log:        cmp.Or(settings.Logger, slog.Default()),
		publisher:  newPublisher(endpoint),
	}, nil
}
