package console

import (
	"context"
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/archive"
)

// standing is how one consumer is doing.
type standing struct {
	Consumer string
	Queues   reading[brokers.Stats]
	// Answers is set beside an error of Queues if no broker is down: a queue may be missing.
	Answers bool
	// Letters counts the dead letters that are known of, and Queued those of them
	// that are on the broker.
	Letters, Queued int
	// Uncounted is set if the queue or the archive gave no count, so that there may be more.
	Uncounted bool
	// Strays have unresolved letters in the archive that may be this consumer's.
	Strays []archive.Consumer
	// Oldest is zero if there is no letter, or it is not known.
	Oldest     time.Time
	Chart      *chart
	ArchiveErr error
}

// standing reads the archive after the broker has answered. Letters move from
// the queue to the archive, so in the other order one could be in neither count.
func (h *Handler) standing(ctx context.Context, consumer string, queues reading[brokers.Stats], w window) standing {
	g, err := h.source.glance(ctx, consumer, w)
	s := standing{Consumer: consumer, Queues: queues, Strays: g.strays, ArchiveErr: err, Chart: w.chart(consumer, g.arrivals)}
	if queues.Err != nil {
		health := h.health.begin()()
		s.Answers = !health.Pending && health.Err == nil
	}
	count := queues.Value.DeadLetters
	if s.Uncounted = count == nil || err != nil; count != nil {
		s.Queued = *count
	}
	if oldest := queues.Value.Oldest; oldest != nil {
		s.Oldest = *oldest
	}
	if g.scan != nil {
		s.addScan(g.scan, h.runs.activeAt(consumer))
	}
	s.Letters = s.Queued + g.Unresolved
	if g.Unresolved > 0 && (s.Oldest.IsZero() || g.Oldest.Before(s.Oldest)) {
		s.Oldest = g.Oldest
	}
	return s
}

// addScan takes from the latest scan what the broker's figures lack.
func (s *standing) addScan(latest *scan, run *runState) {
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
func (s standing) Clear() bool { return s.Letters == 0 && !s.Uncounted && len(s.Strays) == 0 }
