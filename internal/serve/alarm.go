package serve

import (
	"context"
	"log/slog"
	"time"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
)

const (
	defaultAfter = 5 * time.Minute
	// recheckEvery is how soon a process learns what another has told.
	recheckEvery = time.Minute
	// noteTimeout is short, since a stop waits for a note.
	noteTimeout = 5 * time.Second
	// leastReminder is the shortest time between two warnings of expiry in one episode.
	leastReminder = time.Hour
	// alertGroups is how many causes an alert names.
	alertGroups = 3
)

// alarm tells a webhook when a consumer's episode of dead letters has lasted,
// when its letters may soon expire, and when it has ended.
//
// The archive's note keeps other processes from telling it again. A repeat is
// better than silence, so the note is written after the call, and where it
// cannot be read each process tells.
type alarm struct {
	consumer string
	after    time.Duration
	hook     *webhook
	// store is nil without an archive.
	store           *archive.Store
	log             *slog.Logger
	delivery, notes trouble

	// since is when the episode began, and is zero outside one.
	since time.Time
	// out is whether an alert stands, as far as this process knows.
	out bool
	// unnoted is set while the archive has yet to hear of out.
	unnoted   bool
	recheckAt time.Time
	// remindAt is when the next warning of expiry may go.
	remindAt time.Time
	// toldLostAt is the last [outlook.lostAt] that has been told.
	toldLostAt time.Time
	// sawLetters is false while an alert that stands is from before this process started.
	sawLetters bool
}

func newAlarm(consumer string, after time.Duration, hook *webhook, store *archive.Store, log *slog.Logger, poll time.Duration) *alarm {
	return &alarm{
		consumer: consumer, after: after, hook: hook, store: store, log: log,
		delivery: newTrouble(log, "call the webhook", poll),
		notes:    newTrouble(log, "note an alert in the archive", poll),
	}
}

// judge concludes nothing from a depth that is unknown, but that expiry draws nearer.
func (a *alarm) judge(ctx context.Context, depth Depth, queue outlook) {
	if a.unnoted {
		a.writeNote(ctx)
	}
	switch {
	case depth.atLeast() > 0 || queue.expiring:
		a.raise(ctx, depth, queue)
	case depth.Total() != nil && queue.empty:
		a.end(ctx, queue)
	}
}

func (a *alarm) raise(ctx context.Context, depth Depth, queue outlook) {
	now := time.Now()
	a.sawLetters = true
	if a.since.IsZero() {
		a.since = now
	}
	if depth.Oldest != nil && depth.Oldest.Before(a.since) {
		a.since = *depth.Oldest
	}
	warn := queue.expiring && !now.Before(a.remindAt)
	if !warn && now.Sub(a.since) < a.after {
		return
	}
	told := a.tell(ctx, true, warn, func() string { return alertText(a.consumer, depth, queue, now.Sub(a.since), a.causes(ctx)) })
	if told && warn {
		a.remindAt = now.Add(max(queue.retention/4, leastReminder))
	}
}

func (a *alarm) end(ctx context.Context, queue outlook) {
	a.since, a.remindAt = time.Time{}, time.Time{}
	lost := queue.lostAt.After(a.toldLostAt)
	text := clearedText
	if lost || !a.sawLetters && queue.retention > 0 {
		text = maybeExpiredText
	}
	if told := a.tell(ctx, false, lost, func() string { return text(a.consumer) }); told {
		a.toldLostAt = queue.lostAt
	}
}

// tell calls the webhook if it has yet to hear that alerted holds, or always, and reports whether it did.
func (a *alarm) tell(ctx context.Context, alerted, always bool, text func() string) bool {
	if alerted == a.out && !time.Now().Before(a.recheckAt) {
		a.readNote(ctx)
	}
	if alerted == a.out && !always {
		a.delivery.reset()
		return false
	}
	if !a.delivery.due() {
		return false
	}
	defer a.takeTurn(ctx)()
	a.readNote(ctx)
	if alerted == a.out && !always || ctx.Err() != nil {
		return false
	}
	// A stop that cut the call short would make the next process repeat it.
	ctx = context.WithoutCancel(ctx)
	err := a.hook.send(ctx, text())
	a.delivery.note(ctx, err)
	if err != nil {
		return false
	}
	a.log.Info("called the webhook", "alert", alerted)
	a.out = alerted
	a.writeNote(ctx)
	return true
}

// takeTurn keeps processes that have the same news from all telling it. It does
// without a lock that it cannot have, which risks only a repeat.
func (a *alarm) takeTurn(ctx context.Context) (end func()) {
	if a.store == nil || a.notes.failing {
		return func() {}
	}
	lock, err := a.store.LockAlerts(ctx)
	return func() {
		if err == nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), noteTimeout)
			defer cancel()
			_ = lock.Release(ctx) // it ends by itself
		}
	}
}

// readNote learns what another process has told.
func (a *alarm) readNote(ctx context.Context) {
	if a.store == nil || a.unnoted || ctx.Err() != nil {
		return
	}
	a.recheckAt = time.Now().Add(recheckEvery)
	bounded, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	out, err := a.store.Alerted(bounded)
	if a.notes.note(ctx, err); err == nil {
		a.out = out
	}
}

func (a *alarm) writeNote(ctx context.Context) {
	if a.store == nil {
		return
	}
	bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), noteTimeout)
	defer cancel()
	err := a.store.SetAlerted(bounded, a.out)
	a.notes.note(ctx, err)
	a.unnoted = err != nil
}

// causes is empty without an archive, since reading a queue hides its letters.
func (a *alarm) causes(ctx context.Context) []deadletter.Group {
	if a.store == nil || a.notes.failing {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	groups, _, _ := a.store.Groups(ctx, alertGroups) // the alert matters more than its detail
	return groups
}
