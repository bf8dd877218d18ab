package rabbitmq

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	monitorTick = 2 * time.Second
	// majorityInterval is longer, since each check writes to a queue's log.
	majorityInterval = 3 * time.Second
	// failoverWait is time for a queue to replace a leader that is frozen.
	failoverWait = 10 * time.Second
	// dropWait is time for a cluster to drop a silent node, at the default net_ticktime.
	dropWait = 90 * time.Second
)

// monitor finds out whether a session that gets no deliveries is idle or cut off.
// The broker tells a consumer nothing when its queue loses its leader or its majority.
type monitor struct {
	*session
	// checkConn is a second connection to the session's host, for the majority check, or nil.
	checkConn *conn.Conn
	checkedAt time.Time
	lastTag   uint64
	// answer is nil unless receiveLoop has a question open, which it has had since askedAt.
	answer  chan bool
	askedAt time.Time
	// failingSince is zero while all is well.
	failingSince time.Time
}

func (m *monitor) run(ctx context.Context) {
	defer m.closeCheckConn()
	defer m.stream.unreachable.forget()
	defer m.stream.degraded.forget()
	for {
		wait.Sleep(ctx, monitorTick)
		err := m.check(ctx)
		if ctx.Err() != nil {
			return
		}
		m.report(err)
		if err == nil {
			m.failingSince = time.Time{}
			m.checkHosts(ctx)
			continue
		}
		m.stream.degraded.forget()
		if m.failingSince.IsZero() {
			m.failingSince = time.Now()
		}
		if time.Since(m.failingSince) > failoverWait {
			m.moveIfCutOff(ctx)
		}
	}
}

func (m *monitor) report(err error) {
	stream := m.stream
	if err != nil {
		stream.noteFailure()
		err = stream.failure(err)
	}
	log := stream.broker.log.With("consumer", stream.route.Consumer)
	changed := stream.unreachable.set(err)
	switch {
	case changed && err != nil:
		log.Error("cannot receive; waiting for the cluster", "error", err)
	case changed:
		log.Info("receiving again")
	}
}

func (m *monitor) check(ctx context.Context) error {
	if tag := m.acks.lastTag(); tag != m.lastTag || ctx.Err() != nil {
		m.lastTag = tag
		return nil
	}
	began := time.Now()
	err := m.checkQueues(ctx)
	if err != nil && time.Since(began) < conn.RecountWait {
		// A leader that has died is replaced sooner than is worth saying.
		wait.Sleep(ctx, 2*conn.ElectionWait)
		m.checkedAt = time.Time{}
		err = m.checkQueues(ctx)
	}
	if err != nil || m.answer == nil || time.Since(m.askedAt) < conn.CommitTimeout {
		return err
	}
	// The channel has asked a leader that froze, and would wait for over a minute. It is
	// replaced only once: each consumer that is given up may yet cost some messages a delivery.
	err = fmt.Errorf("the consumer's channel does not answer: the queue's leader is frozen, or it has no majority: %s", conn.ClusterCure)
	replaced := m.stream.replaced.Swap(true)
	if !replaced {
		m.conn.Abandon(err)
	}
	return err
}

func (m *monitor) checkQueues(ctx context.Context) error {
	route := m.stream.route
	consuming := m.isConsuming(ctx)
	// The heartbeat ends the session as a rule, but the URL may make it slow or turn it off.
	silence := time.AfterFunc(conn.CommitTimeout, func() {
		m.report(fmt.Errorf("the node at %s, or the one that has the queue, does not answer", m.conn.Addr))
	})
	state, err := m.conn.Count(route.Queue, time.Now().Add(conn.RecountWait))
	silence.Stop()
	switch {
	case err != nil:
		return m.conn.OnlyUnavailable(err)
	case consuming && conn.IsBlank(&state):
		return conn.NoLeader(route.Queue)
	case m.failingSince.IsZero() && time.Since(m.checkedAt) < majorityInterval:
		return nil
	}
	m.checkedAt = time.Now()
	return m.checkMajority(ctx)
}

// isConsuming is true only if the queue is known to have the session's consumer.
func (m *monitor) isConsuming(ctx context.Context) bool {
	stale := m.answer != nil
	if !stale {
		m.answer, m.askedAt = make(chan bool, 1), time.Now()
		m.questions <- m.answer
	}
	select {
	case consuming := <-m.answer:
		m.answer = nil
		m.stream.replaced.Store(false)
		return consuming && !stale
	case <-time.After(conn.ElectionWait):
	case <-ctx.Done():
	}
	return false
}

func (m *monitor) checkMajority(ctx context.Context) (err error) {
	if m.checkConn == nil || m.checkConn.IsClosed() {
		m.closeCheckConn()
		m.checkConn, err = m.dial(ctx, m.conn.Host)
		if err != nil {
			return nil //nolint:nilerr // a node that takes no more connections may still serve the session's
		}
	}
	err = m.checkConn.Within(ctx, func() error { return m.checkConn.CheckMajority(m.stream.majority) })
	if err != nil {
		m.closeCheckConn()
	}
	return err
}

func (m *monitor) dial(ctx context.Context, host int) (*conn.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, conn.SilenceTimeout)
	defer cancel()
	return m.stream.broker.endpoint.DialHost(ctx, host, "monitor "+m.stream.route.Consumer)
}

func (m *monitor) closeCheckConn() {
	if m.checkConn != nil {
		m.checkConn.Close()
		m.checkConn = nil
	}
}

// moveIfCutOff ends the session if another node has the majority that its own lacks.
func (m *monitor) moveIfCutOff(ctx context.Context) {
	endpoint := m.stream.broker.endpoint
	for host := range endpoint.Hosts() {
		if host == m.conn.Host {
			continue
		}
		other, err := m.dial(ctx, host)
		if err != nil {
			continue
		}
		err = other.Within(ctx, func() error { return other.CheckAvailable(m.stream.majority) })
		other.Close()
		// The whole cluster may have come back meanwhile.
		if err == nil && m.checkQueues(ctx) != nil {
			endpoint.Prefer(host)
			m.conn.Abandon(fmt.Errorf("the node at %s is cut off from the queue, which %s reaches", m.conn.Addr, other.Addr))
		}
		if err == nil {
			return
		}
	}
}

// checkHosts follows a failover with a look for the node that caused it.
func (m *monitor) checkHosts(ctx context.Context) {
	stream := m.stream
	var err error
	if failed := stream.failedAt.Load(); failed != nil && time.Since(*failed) < dropWait {
		if silent := stream.broker.endpoint.SilentHosts(ctx); len(silent) > 0 {
			err = fmt.Errorf("the node at %s does not answer: retries, and messages that were delivered through it, "+
				"can be late until the cluster drops it, which takes about a minute", strings.Join(silent, " and at "))
		} else {
			stream.failedAt.CompareAndSwap(failed, nil)
		}
	}
	if ctx.Err() != nil {
		return
	}
	log := stream.broker.log.With("consumer", stream.route.Consumer)
	changed := stream.degraded.set(err)
	switch {
	case changed && err != nil:
		log.Warn("messages may be late", "error", err)
	case changed:
		log.Info("messages are no longer held up by a silent node")
	}
}

// condition is what is wrong now.
type condition struct {
	mu  sync.Mutex
	err error
}

func (c *condition) set(err error) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed, c.err = fmt.Sprint(err) != fmt.Sprint(c.err), err
	return changed
}

func (c *condition) forget() { c.set(nil) }

func (c *condition) get() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// conditions joins one condition of each open stream, without repeats.
func (b *broker) conditions(of func(*stream) *condition) error {
	var errs []error
	seen := map[string]bool{}
	for key := range b.streams.Range {
		if err := of(key.(*stream)).get(); err != nil && !seen[err.Error()] {
			seen[err.Error()] = true
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
