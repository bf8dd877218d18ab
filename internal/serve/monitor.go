package serve

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/operate"
	"github.com/mulligan/mulligan/internal/wait"
)

// monitor looks after one consumer. It measures between its scans and never
// during one, since RabbitMQ cannot count the letters that a scan hides.
type monitor struct {
	consumer string
	client   *brokers.Client
	queue    *brokers.DeadLetterQueue
	poll     time.Duration
	// Each of these is nil where it has no work.
	store     *archive.Store
	collector *collector
	alerter   *alerter
	recoverer *recoverer

	log *slog.Logger
	// loggedUnclaimed has the keys of the unclaimed consumers that the log has named.
	loggedUnclaimed map[string]bool

	expiry           expiryWatch
	broker, database failureStreak
	// status is nil until the first measurement.
	status atomic.Pointer[status]
}

// status is what /metrics and /healthz know of a consumer.
type status struct {
	operate.Depth
	expiryStatus
	brokerUp bool
	// These are nil where there is no such thing.
	archiveUp, archiving, webhookUp *bool
	// paused is nil where that is not known.
	paused *bool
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
		consumer: consumer, client: opts.Client, queue: queue, poll: opts.Poll, log: log, loggedUnclaimed: map[string]bool{},
		broker:   newFailureStreak(log, "count the letters on the broker", opts.Poll),
		database: newFailureStreak(log, "count the letters in the archive", opts.Poll),
	}
	if opts.Archive != nil {
		m.store = opts.Archive.StoreOf(queue)
	}
	after := cmp.Or(opts.Config.Alerts.After, defaultAfter)
	m.expiry = expiryWatch{poll: opts.Poll, after: after}
	if hook != nil {
		m.alerter = newAlerter(consumer, after, hook, m.store, log, opts.Poll)
	}
	if schedule := opts.Config.Consumers[consumer].Recover; schedule != nil && !opts.ReadOnly {
		m.recoverer = &recoverer{monitor: m, every: schedule.Interval(), hook: hook}
	}
	if m.store == nil || opts.ReadOnly {
		return m, nil
	}
	if reader := readerOf(opts.Config, consumer, queue.Name()); reader != "" {
		log.Warn("not archiving this dead-letter queue, because another consumer reads it", "queue", queue.Name(), "reader", reader)
	} else {
		m.collector = &collector{queue: queue, store: m.store, log: log, failures: newFailureStreak(log, "archive dead letters", opts.Poll)}
	}
	return m, nil
}

func (m *monitor) run(ctx context.Context) {
	var recovering sync.WaitGroup
	defer recovering.Wait()
	if m.recoverer != nil {
		recovering.Go(func() { m.recoverer.run(ctx) })
	}
	for ctx.Err() == nil {
		pause := m.poll
		moved := m.runOnce(ctx)
		if moved {
			pause = min(pause, scanGap)
		}
		wait.Sleep(ctx, pause)
	}
}

// runOnce reports whether it has moved letters, in which case there may be more.
func (m *monitor) runOnce(ctx context.Context) (moved bool) {
	stats, err := m.client.Stats(ctx, m.consumer)
	m.broker.update(ctx, err)
	if m.collector != nil {
		m.heartbeat(ctx)
	}
	depth, err := operate.Measure(ctx, stats, m.store)
	m.logUnclaimed(depth.Unclaimed)
	m.database.update(ctx, err)
	if ctx.Err() != nil {
		return false
	}
	archiving := m.store != nil && !m.database.failing && (m.collector == nil || !m.collector.failures.failing && !m.collector.skipping)
	queue := m.expiry.observe(stats, depth, archiving)
	m.setStatus(stats, depth, queue)
	defer m.setStatus(stats, depth, queue)

	if m.alerter != nil {
		m.alerter.update(ctx, depth, queue)
	}
	// A scan with nowhere to put the letters would only hide them.
	return m.collector != nil && !m.database.failing && m.collector.collect(ctx, depth.Queued)
}

// heartbeat tells other services of the archive that this consumer's letters are looked after.
func (m *monitor) heartbeat(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	_ = m.store.Heartbeat(ctx) // the count or the scan that follows reports the fault
}

func (m *monitor) logUnclaimed(unclaimed []archive.Consumer) {
	for _, other := range unclaimed {
		if !m.loggedUnclaimed[other.Key] {
			m.loggedUnclaimed[other.Key] = true
			m.log.Warn("the archive has letters that nobody looks after, which may be this consumer's: see mulligan adopt", "of", other.String(), "key", other.Key)
		}
	}
}

func (m *monitor) setStatus(stats brokers.Stats, depth operate.Depth, queue expiryStatus) {
	s := &status{Depth: depth, expiryStatus: queue, brokerUp: !m.broker.failing}
	if s.brokerUp && stats.PauseUnknown == "" {
		s.paused = new(stats.Paused != nil)
	}
	if m.store != nil {
		s.archiveUp = new(!m.database.failing)
	}
	if m.collector != nil {
		s.archiving = new(!m.collector.failures.failing && !m.database.failing)
	}
	if m.alerter != nil {
		s.webhookUp = new(!m.alerter.calls.failing)
	}
	m.status.Store(s)
}
