package control

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	readTimeout = 5 * time.Second
	// afterFault is the pause after a failed reading, and afterRefusal that after one which only an operator can cure.
	afterFault, afterRefusal = 2 * time.Second, time.Minute
	// reachWithin is how long a note may take to reach the slowest process.
	reachWithin = time.Minute
)

// State is the orders as one process obeys them. It does not change.
type State struct {
	Orders
	// Hasten is when the retries were stored, at the latest, that nobody may have compared with the orders.
	Hasten time.Time
	// Outdated is closed once there is a newer state.
	Outdated chan struct{}
}

// MakesDue reports whether an order matches a retry. One with no time of failure is a hold that was taken over.
func (s *State) MakesDue(retry *deadletter.Letter) bool {
	return slices.ContainsFunc(s.Retries, func(order RetryNow) bool {
		if retry.FailedAt.IsZero() && order.Held.covers(retry) {
			order.Filter.Until = time.Time{}
		}
		return order.Filter.Match(retry)
	})
}

// Watcher follows one consumer's notes. While they cannot be read, the last orders stand until they lapse.
type Watcher struct {
	read  func(context.Context) (driver.Notes, error)
	log   *slog.Logger
	state atomic.Pointer[State]

	notes driver.Notes
	fault error
	// seenAt is when each order to retry was first read.
	seenAt  map[string]time.Time
	ignored map[string]error
}

// NewWatcher has no orders until its first [Watcher.Update].
func NewWatcher(read func(context.Context) (driver.Notes, error), log *slog.Logger) *Watcher {
	w := &Watcher{read: read, log: log}
	w.state.Store(&State{Outdated: make(chan struct{})})
	return w
}

// State may be called from any goroutine.
func (w *Watcher) State() *State { return w.state.Load() }

// Run follows an Update, and repeats it until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	for {
		pause, changed := w.notes.Poll, w.notes.Changed
		switch {
		case errors.Is(w.fault, driver.ErrNoNotes), errors.Is(w.fault, driver.ErrNotesDenied):
			pause, changed = afterRefusal, nil
		case w.fault != nil:
			pause, changed = max(pause, afterFault), nil
		case changed != nil:
			pause = driver.NoteLifetime
		}
		if order := w.State().Pause; order != nil {
			pause = min(pause, time.Until(order.Until))
		}
		wait.SleepUnless(ctx, pause, changed)
		if ctx.Err() != nil {
			return
		}
		w.Update(ctx)
	}
}

// Update reads the notes once.
func (w *Watcher) Update(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	notes, err := w.read(limited)
	switch {
	case ctx.Err() != nil:
		return
	case err == nil:
		w.notes = notes
	case w.fault == nil:
		w.log.Warn("cannot read the control notes, so pause and retry-now do not reach this process", "error", err)
	}
	if err == nil && w.fault != nil {
		w.log.Info("reading the control notes again")
	}
	w.fault, w.notes.Poll = err, cmp.Or(notes.Poll, w.notes.Poll)
	w.publish(time.Now())
}

func (w *Watcher) publish(now time.Time) {
	orders, ignored := Parse(w.notes.Values, now)
	for name, cause := range ignored {
		if w.ignored[name] == nil {
			w.log.Warn("ignoring a control note", "note", name, "cause", cause)
		}
	}
	w.ignored = ignored

	next := &State{Orders: orders, Outdated: make(chan struct{})}
	seenAt := map[string]time.Time{}
	for i, order := range orders.Retries {
		seen, known := w.seenAt[order.name]
		if !known {
			seen = now
		}
		seenAt[order.name] = seen
		// By an operator's clock that is ahead, each new failure would be due at once.
		orders.Retries[i].Filter.Until = earlier(order.Filter.Until, seen)
		if hasten := earlier(seen, order.At.Add(reachWithin)); hasten.After(next.Hasten) {
			next.Hasten = hasten
		}
	}
	w.seenAt = seenAt

	last := w.State()
	if reflect.DeepEqual(last.Orders, next.Orders) {
		return
	}
	w.state.Store(next)
	close(last.Outdated)
	switch pause := next.Pause; {
	case pause != nil && !reflect.DeepEqual(pause, last.Pause):
		w.log.Warn("paused by an operator", "by", pause.By, "reason", pause.Reason, "until", pause.Until)
	case pause == nil && last.Pause != nil:
		w.log.Info("the operator's pause has ended")
	}
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
