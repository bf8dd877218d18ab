// Package publish owns the connection on which messages, retries and dead letters
// are written, and says of each batch whether the broker has stored it. It knows
// no route, and does not choose where a message goes.
package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

// Batch is messages for one address, to be stored in order.
type Batch struct {
	To   wire.Address
	Msgs []amqp.Publishing
	// Headroom is how much of the header frame to leave for the broker's own headers.
	Headroom int
}

func (b Batch) largestBody() (size int) {
	for i := range b.Msgs {
		size = max(size, len(b.Msgs[i].Body))
	}
	return size
}

// Stored has the broker's answer for each of a batch's first messages.
type Stored []bool

// Has reports whether the broker has confirmed the message at index i.
func (s Stored) Has(i int) bool { return i < len(s) && s[i] }

// leading counts those before the first that is not stored.
func (s Stored) leading() int {
	if i := slices.Index(s, false); i >= 0 {
		return i
	}
	return len(s)
}

// Publisher writes on a connection of its own, since an alarm blocks all of a
// connection that publishes, acknowledgements included.
type Publisher struct {
	endpoint *conn.Endpoint
	// lock guards current, and is held while dialling.
	lock chan struct{}
	// current is the latest, and nil before the first.
	current *publishConn
}

// New returns a publisher that connects when it is first used.
func New(endpoint *conn.Endpoint) *Publisher {
	return &Publisher{endpoint: endpoint, lock: make(chan struct{}, 1)}
}

// Publish returns nil only when the broker has stored all of b.
func (p *Publisher) Publish(ctx context.Context, b Batch) error {
	_, err := p.PublishEach(ctx, b)
	return err
}

// PublishEach is like Publish, and also says which messages are stored in spite of an error.
func (p *Publisher) PublishEach(ctx context.Context, b Batch) (Stored, error) {
	return p.run(ctx, func(pc *publishConn) (Stored, error) { return pc.publish(ctx, b) })
}

// PublishThroughFailover is for a caller that does not try again. A message whose
// confirm was lost with its node may be stored twice.
func (p *Publisher) PublishThroughFailover(ctx context.Context, b Batch) error {
	return conn.UntilAvailable(ctx, func() error {
		rest := b
		stored, err := p.run(ctx, func(pc *publishConn) (Stored, error) { return pc.publish(ctx, rest) })
		b.Msgs = b.Msgs[stored.leading():]
		return err
	})
}

// Ping fails if the broker does not answer, has an alarm, or leaves writes unconfirmed.
func (p *Publisher) Ping(ctx context.Context) error {
	var asked atomic.Bool
	ask := func(pc *publishConn) (Stored, error) {
		asked.Store(true)
		if err := pc.stall(); err != nil {
			return nil, err
		}
		return nil, pc.OnChannel(func(*amqp.Channel) error { return nil })
	}
	_, err := p.run(ctx, ask)
	if conn.IsTransient(err) && asked.Load() {
		_, err = p.run(ctx, ask) // that a connection was lost says nothing of the next
	}
	return err
}

// FrameSize is the limit that has been agreed with the broker, or 0 for none.
func (p *Publisher) FrameSize(ctx context.Context) (int, error) {
	pc, err := p.start(ctx, func(*publishConn) {})
	if err != nil {
		return 0, err
	}
	return pc.Config.FrameSize, nil
}

// run calls fn in a goroutine, so that a caller can give up without aborting
// the connection that the others are using.
func (p *Publisher) run(ctx context.Context, fn func(*publishConn) (Stored, error)) (stored Stored, _ error) {
	type result struct {
		stored Stored
		err    error
	}
	done := make(chan result, 1)
	pc, err := p.start(ctx, func(pc *publishConn) {
		stored, err := fn(pc)
		done <- result{stored, err}
	})
	if err != nil {
		return nil, err
	}
	select {
	case r := <-done:
		stored, err = r.stored, r.err
	case <-ctx.Done():
		err = fmt.Errorf("at %s: %w", pc.Addr, conn.NoAnswer(ctx))
	}
	if err != nil && ctx.Err() != nil {
		return stored, errors.Join(pc.Blocked(), err)
	}
	return stored, conn.NamePermission(pc.Explain(err))
}

func (p *Publisher) start(ctx context.Context, task func(*publishConn)) (*publishConn, error) {
	select {
	case p.lock <- struct{}{}:
		defer func() { <-p.lock }()
	case <-ctx.Done():
		return nil, conn.NoAnswer(ctx)
	}
	if p.current == nil || p.current.IsClosed() || p.current.IsAbandoned() {
		p.disconnect()
		c, err := p.endpoint.Dial(ctx, "publisher")
		if err != nil && p.current != nil && !conn.IsRefusal(err) {
			return nil, conn.AsUnavailable(err) // the address is right, since it has worked
		} else if err != nil {
			return nil, err
		}
		p.current = newPublishConn(c, p.current)
	}
	pc := p.current
	if err := pc.Blocked(); err != nil {
		return nil, err
	}
	pc.tasks.Go(func() { task(pc) })
	return pc, nil
}

func (p *Publisher) disconnect() {
	if p.current != nil {
		p.current.Close()
		p.current.tasks.Wait()
	}
}

// Close ends the connection, and waits for its goroutines.
func (p *Publisher) Close() {
	p.lock <- struct{}{}
	defer func() { <-p.lock }()
	p.disconnect()
}

// IsMissing reports a write whose exchange does not exist, or that no queue received.
func IsMissing(err error) bool {
	return errors.Is(err, errUnroutable) || conn.IsNotFound(err)
}
