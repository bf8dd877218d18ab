package console

import (
	"context"
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/archive"
)

// consumerStatus is how one consumer is doing.
type consumerStatus struct {
	Consumer string
	Queues   answer[brokers.Stats]
	// Answers is set beside an error of Queues if no broker is down: a queue may be missing.
	Answers bool
	// Letters counts the dead letters that are known of, and Queued those of them
	// that are on the broker.
	Letters, Queued int
	// Uncounted is set if the queue or the archive gave no count, so that there may be more.
	Uncounted bool
	// Unclaimed have unresolved letters in the archive that may be this consumer's.
	Unclaimed []archive.Consumer
	// Oldest is zero if there is no letter, or it is not known.
	Oldest     time.Time
	Chart      *chart
	ArchiveErr error
}

// statusOf reads the archive after the broker has answered. Letters move from
// the queue to the archive, so in the other order one could be in neither count.
func (h *Handler) statusOf(ctx context.Context, consumer string, queues answer[brokers.Stats], w window) consumerStatus {
	sum, err := h.backend.summary(ctx, consumer, w)
	s := consumerStatus{Consumer: consumer, Queues: queues, Unclaimed: sum.unclaimed, ArchiveErr: err, Chart: w.chart(consumer, sum.arrivals)}
	if queues.Err != nil {
		health := h.health.start()()
		s.Answers = !health.Pending && health.Err == nil
	}
	count := queues.Value.DeadLetters
	s.Uncounted = count == nil || err != nil
	if count != nil {
		s.Queued = *count
	}
	if oldest := queues.Value.Oldest; oldest != nil {
		s.Oldest = *oldest
	}
	if sum.scan != nil {
		s.addScan(sum.scan, h.runs.activeAt(consumer))
	}
	s.Letters = s.Queued + sum.Unresolved
	if sum.Unresolved > 0 && (s.Oldest.IsZero() || sum.Oldest.Before(s.Oldest)) {
		s.Oldest = sum.Oldest
	}
	return s
}

// addScan takes from the latest scan what the broker's figures lack.
func (s *consumerStatus) addScan(latest *scan, run *runState) {
	switch {
	case run != nil:
		// RabbitMQ cannot count a queue while a change holds its letters.
		s.Queued = max(s.Queued, latest.Size-run.Result.Done)
	case latest.At.After(s.Queues.Asked):
		s.Queued = max(s.Queued, len(latest.rows))
	}
	if s.Oldest.IsZero() && latest.Shortfall == "" && s.Queued > 0 && s.Queued == len(latest.rows) {
		s.Oldest = latest.rows[len(latest.rows)-1].FailedAt
	}
}

// Clear reports whether the consumer is known to have no dead letter anywhere.
func (s consumerStatus) Clear() bool { return s.Letters == 0 && !s.Uncounted && len(s.Unclaimed) == 0 }

func (h *Handler) ping(ctx context.Context) (struct{}, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return struct{}{}, h.client.Health(ctx)
}

func (h *Handler) measure(ctx context.Context, consumer string) (stats brokers.Stats, err error) {
	err = h.backend.betweenScans(ctx, consumer, func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		stats, err = h.client.Stats(ctx, consumer)
		return err
	})
	return stats, err
}
