package serve

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/operate"
	"github.com/mulligan/mulligan/internal/wait"
)

// recoverer redrives, on a schedule, the exhausted letters of its monitor's consumer whose cause is over.
type recoverer struct {
	*monitor
	every time.Duration
	// hook may be nil.
	hook *webhook
}

func (r *recoverer) run(ctx context.Context) {
	for wait.Sleep(ctx, r.every) {
		recovery, err := r.recoverOnce(ctx)
		if err := operate.Without(err, deadletter.ErrStillFailing); err != nil && ctx.Err() == nil {
			r.log.Warn("the recovery did not run to its end", "error", err)
		}
		if recovery != nil {
			r.announce(ctx, recovery)
		}
	}
}

// recoverOnce returns no recovery where there is no letter, or the consumer is paused.
func (r *recoverer) recoverOnce(ctx context.Context) (*deadletter.Recovery, error) {
	if status := r.status.Load(); status != nil && status.Total() != nil && *status.Total() == 0 {
		return nil, nil
	}
	var store deadletter.Store = r.queue
	if r.store != nil {
		store = r.store.Noting(archive.Redriven, "serve").With(r.queue)
	}
	recovery, err := operate.PlanRecovery(ctx, r.client, r.consumer, store, deadletter.RecoverOptions{
		Filter: deadletter.Filter{Reasons: []deadletter.Reason{deadletter.ReasonExhausted}}, Every: r.every, Logger: r.log,
	})
	if errors.Is(err, brokers.ErrPaused) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return recovery, recovery.Run(ctx, r.queue)
}

func (r *recoverer) announce(ctx context.Context, recovery *deadletter.Recovery) {
	for _, g := range recovery.Groups {
		if g.Sent > 0 {
			r.log.Info("tried to recover a group", "group", g.ID, "fate", g.Fate, "sent", g.Sent, "came_back", g.CameBack)
		}
	}
	recovered := recovery.Recovered()
	if r.hook == nil || len(recovered) == 0 {
		return
	}
	if err := r.hook.send(context.WithoutCancel(ctx), recoveredText(r.consumer, recovered)); err != nil {
		r.log.Warn("cannot tell the webhook what has recovered", "error", err)
	}
}

func recoveredText(consumer string, groups []deadletter.GroupRecovery) string {
	var sent int
	var causes string
	for i, g := range groups {
		sent += g.Sent
		if i < alertGroups {
			causes += fmt.Sprintf("\n• %d × %s (group %s)", g.Sent, quote(g.Pattern), g.ID)
		}
	}
	return fmt.Sprintf("Mulligan: %s has recovered. Dead letters redriven: %d.%s", quote(consumer), sent, causes)
}
