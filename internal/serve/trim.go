package serve

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	defaultRetention = 30 * 24 * time.Hour
	trimEvery        = time.Hour
)

// trim deletes the old resolved letters of this config's consumers, and of no other.
func (s *Server) trim(ctx context.Context) {
	for more := true; more; more = wait.Sleep(ctx, trimEvery) {
		for _, m := range s.monitors {
			s.trimArchive(ctx, m)
		}
		for _, m := range s.monitors {
			err := m.queue.Trim(ctx)
			if err != nil && ctx.Err() == nil && !errors.Is(err, deadletter.ErrBusy) {
				s.opts.Logger.Warn("cannot trim resolved letters on the broker; will try again", "consumer", m.consumer, "error", err)
			}
		}
	}
}

func (s *Server) trimArchive(ctx context.Context, m *monitor) {
	if m.store == nil {
		return
	}
	retention, log := cmp.Or(s.opts.Config.Archive.Retention, defaultRetention), s.opts.Logger.With("consumer", m.consumer)
	trimmed, err := m.store.Trim(ctx, time.Now().Add(-retention))
	if trimmed > 0 {
		log.Info("trimmed resolved letters from the archive", "letters", trimmed, "retention", retention)
	}
	if err != nil && ctx.Err() == nil {
		log.Error("cannot trim the archive; will try again", "error", err)
	}
}
