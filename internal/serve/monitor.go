package serve

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/wait"
)

// monitor looks after one consumer. It measures between its passes and never
// during one, since RabbitMQ cannot count the letters that a pass holds.
type monitor struct {
	consumer string
	client   *brokers.Client
	queue    *brokers.DeadLetterQueue
	poll     time.Duration
	// Each of these is nil where it has no work.
	store     *archive.Store
	collector *collector
	alarm     *alarm

	expiry           expiryWatch
	broker, database trouble
	// status is nil until the first measurement.
	status atomic.Pointer[status]
}

// status is what /metrics and /healthz know of a consumer.
type status struct {
	Depth
	outlook
	brokerUp bool
	// These are nil where there is no such thing.
	archiveUp, archiving, webhookUp *bool
}

func (s *status) degraded() bool {
	down := func(up *bool) bool { return up != nil && !*up }
	return !s.brokerUp || down(s.archiveUp) || down(s.archiving) || down(s.webhookUp)
}

func newMonitor(opts Options, consumer string, hook *webhook) (*monitor, error) {
	queue, err := opts.Client.DeadLetters(consumer)
	if err != nil {
		return nil, err
	}
	log := opts.Logger.With("consumer", consumer)
	m := &monitor{
		consumer: consumer, client: opts.Client, queue: queue, poll: opts.Poll,
		broker:   newTrouble(log, "count the letters on the broker", opts.Poll),
		database: newTrouble(log, "count the letters in the archive", opts.Poll),
	}
	if opts.Archive != nil {
		m.store = opts.Archive.StoreOf(queue)
	}
	after := cmp.Or(opts.Config.Alerts.After, defaultAfter)
	m.expiry = expiryWatch{poll: opts.Poll, after: after}
	if hook != nil {
		m.alarm = newAlarm(consumer, after, hook, m.store, log, opts.Poll)
	}
	if m.store == nil || opts.ReadOnly {
		return m, nil
	}
	if reader := readerOf(opts.Config, consumer, queue.Name()); reader != "" {
		log.Warn("not archiving this dead-letter queue, because another consumer reads it", "queue", queue.Name(), "reader", reader)
	} else {
		m.collector = &collector{queue: queue, store: m.store, log: log, trouble: newTrouble(log, "archive dead letters", opts.Poll)}
	}
	return m, nil
}

func (m *monitor) run(ctx context.Context) {
	for ctx.Err() == nil {
		pause := m.poll
		if moved := m.round(ctx); moved {
			pause = min(pause, passGap)
		}
		wait.Sleep(ctx, pause)
	}
}

// round reports whether it has moved letters, in which case there may be more.
func (m *monitor) round(ctx context.Context) (moved bool) {
	stats, err := m.client.Stats(ctx, m.consumer)
	m.broker.note(ctx, err)
	depth, err := Measure(ctx, stats, m.store)
	m.database.note(ctx, err)
	if ctx.Err() != nil {
		return false
	}
	archiving := m.store != nil && !m.database.failing && (m.collector == nil || !m.collector.trouble.failing)
	queue := m.expiry.observe(stats, depth, archiving)
	m.publish(depth, queue)
	defer m.publish(depth, queue)

	if m.alarm != nil {
		m.alarm.judge(ctx, depth, queue)
	}
	// A pass with nowhere to put the letters would only hide them.
	return m.collector != nil && !m.database.failing && m.collector.collect(ctx, depth.Queued)
}

func (m *monitor) publish(depth Depth, queue outlook) {
	s := &status{Depth: depth, outlook: queue, brokerUp: !m.broker.failing}
	if m.store != nil {
		s.archiveUp = new(!m.database.failing)
	}
	if m.collector != nil {
		s.archiving = new(!m.collector.trouble.failing && !m.database.failing)
	}
	if m.alarm != nil {
		s.webhookUp = new(!m.alarm.delivery.failing)
	}
	m.status.Store(s)
}
