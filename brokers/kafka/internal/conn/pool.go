package conn

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/IBM/sarama"
)

// idleLimit is how long an unused connection is kept, and surplusLimit how long beside a like one that is in use.
const idleLimit, surplusLimit = time.Minute, 5 * time.Second

// pool gives each request a connection of its own. Kafka answers a
// connection's requests in order, so a commit would otherwise wait for an idle fetch.
type pool struct {
	// proven is set once a request has been answered.
	proven atomic.Bool

	mu sync.Mutex
	// idle has the longest idle first.
	idle []*connection
}

// Purpose keeps kinds of request on connections of their own. Kafka enforces a quota on
// writing or reading by muting the connection, which must not hold up a heartbeat.
type Purpose int

// The kinds of request.
const (
	ToAsk Purpose = iota
	ToWrite
	ToRead
)

type connection struct {
	*sarama.Broker
	purpose Purpose
	// drop closes the socket. sarama takes no context, and that is the only way to end its calls early.
	drop      context.CancelFunc
	idleSince time.Time
}

func (c *connection) close() {
	c.drop()
	_ = c.Close() // it may never have opened
}

// call sends one request to addr, and returns when ctx ends. request returns only
// sarama's own error, and is safe to repeat: a connection that has been idle may
// have been dropped unnoticed, so a failure on one is tried again on a new one.
func call[T any](ctx context.Context, c *Cluster, addr string, to Purpose, request func(*sarama.Broker) (T, error)) (response T, err error) {
	send := func(node *sarama.Broker) (err error) {
		response, err = request(node)
		return err
	}
	if err := c.life.Err(); err != nil {
		return response, fmt.Errorf("%s: %w", addr, unreachableError{err})
	}
	// The connections may outlive this cluster, and its requests must not.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()

	idle := c.pool.take(addr, to)
	if idle != nil {
		err = c.pool.use(ctx, idle, func() error { return send(idle.Broker) })
		if err == nil {
			return response, nil
		}
	}
	if ctx.Err() == nil {
		life, drop := context.WithCancel(c.sockets)
		fresh := &connection{Broker: sarama.NewBroker(addr), purpose: to, drop: drop}
		err = c.pool.use(ctx, fresh, func() error { return connect(fresh.Broker, c.config.saramaConfig(life), c.pool.proven.Load(), send) })
		if err == nil {
			return response, nil
		}
	}
	if ctx.Err() != nil {
		err = unreachableError{fmt.Errorf("no answer: %w", context.Cause(ctx))}
	}
	return response, fmt.Errorf("%s: %w", addr, err)
}

func (p *pool) use(ctx context.Context, c *connection, send func() error) error {
	stopWatching := context.AfterFunc(ctx, c.close)
	err := send()
	stillOpen := stopWatching()
	if stillOpen && err == nil {
		p.put(c)
		return nil
	}
	c.close()
	if err != nil && !errors.Is(context.Cause(ctx), context.Canceled) {
		p.closeIdle(func(other *connection) bool { return other.Addr() == c.Addr() }) // whatever broke one has broken the others
	}
	return err
}

func (p *pool) take(addr string, to Purpose) *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, c := range slices.Backward(p.idle) {
		if c.Addr() == addr && c.purpose == to {
			p.idle = slices.Delete(p.idle, i, i+1)
			return c
		}
	}
	return nil
}

func (p *pool) put(c *connection) {
	p.proven.Store(true)
	now := time.Now()
	p.closeIdle(func(old *connection) bool {
		idle := now.Sub(old.idleSince)
		return idle > idleLimit || idle > surplusLimit && old.purpose == c.purpose && old.Addr() == c.Addr()
	})
	p.mu.Lock()
	defer p.mu.Unlock()
	c.idleSince, p.idle = now, append(p.idle, c)
}

func (p *pool) closeIdle(unwanted func(*connection) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	kept := p.idle[:0]
	for _, c := range p.idle {
		if unwanted(c) {
			c.close()
		} else {
			kept = append(kept, c)
		}
	}
	clear(p.idle[len(kept):])
	p.idle = kept
}
