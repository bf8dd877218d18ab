package serve

import (
	"context"
	"log/slog"
	"time"
)

// maxBackoff is the longest wait before work that has failed is tried again.
const maxBackoff = time.Minute

// failureStreak follows work that is repeated. It logs only the start and the end of
// a run of failures, and says when the next try is due.
type failureStreak struct {
	log          *slog.Logger
	work         string
	failing      bool
	first, delay time.Duration
	retryAt      time.Time
}

func newFailureStreak(log *slog.Logger, work string, firstDelay time.Duration) failureStreak {
	return failureStreak{log: log, work: work, first: firstDelay}
}

// update ignores a failure while the server is stopping.
func (f *failureStreak) update(ctx context.Context, err error) {
	switch {
	case err == nil:
		if f.failing {
			f.log.Info("can " + f.work + " again")
		}
		f.reset()
	case ctx.Err() == nil:
		if !f.failing {
			f.log.Error("cannot "+f.work+"; will keep trying", "error", err)
		}
		f.failing, f.delay = true, min(max(2*f.delay, f.first), maxBackoff)
		f.retryAt = time.Now().Add(f.delay)
	}
}

func (f *failureStreak) reset() { f.failing, f.delay, f.retryAt = false, 0, time.Time{} }

func (f *failureStreak) due() bool { return !time.Now().Before(f.retryAt) }
