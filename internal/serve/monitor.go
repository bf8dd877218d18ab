package serve

import (
	"cmp"
	"context"
	"log/slog"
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

	log *slog.Logger
	// toldStrays has the keys of the strays that the log has named.
	toldStrays map[string]bool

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
		consumer: consumer, client: opts.Client, queue: queue, poll: opts.Poll, log: log, toldStrays: map[string]bool{},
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
	if m.collector != nil {
		m.keep(ctx)
	}
	depth, err := Measure(ctx, stats, m.store)
	m.noteStrays(depth.Strays)
	m.database.note(ctx, err)
	if ctx.Err() != nil {
		return false
	}
	archiving := m.store != nil && !m.database.failing && (m.collector == nil || !m.collector.trouble.failing && !m.collector.skipping)
	queue := m.expiry.observe(stats, depth, archiving)
	m.publish(depth, queue)
	defer m.publish(depth, queue)

	if m.alarm != nil {
		m.alarm.judge(ctx, depth, queue)
	}
	// A pass with nowhere to put the letters would only hide them.
	return m.collector != nil && !m.database.failing && m.collector.collect(ctx, depth.Queued)
}

// keep tells other services of the archive that this consumer's letters are looked after.
func (m *monitor) keep(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	_ = m.store.Keep(ctx) // the count or the pass that follows reports the fault
}

func (m *monitor) noteStrays(strays []archive.Consumer) {
	for _, stray := range strays {
		if !m.toldStrays[stray.Key] {
			m.toldStrays[stray.Key] = true
			m.log.Warn("the archive has letters that nobody looks after, which may be this consumer's: see mulligan adopt", "of", stray.String(), "key", stray.Key)
		}
	}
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
