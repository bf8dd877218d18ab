package quarantine

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// readingLife is how long a reading may vouch for messages that arrive after it.
	readingLife = 10 * time.Second
	// Ended trials are cleared away once there are tidyAfter, with a delay that lets a deploy pass.
	tidyAfter, tidyDelay = 200, time.Minute
	// partialReadings is how often a crash is looked up again while another reader hides entries.
	partialReadings = 3
	// logTimeout is how long a write may take, or readings may fail, before the log
	// is taken to be out of order for logBackoff.
	logTimeout, logBackoff = 5 * time.Second, time.Minute
	// cleanupTimeout bounds a call that is made even after the shutdown grace.
	cleanupTimeout = 4 * time.Second
)

var errEntriesHidden = errors.New("crash log entries that may clear a suspect are out of reach")

// crashLog is a subscription's view of the suspect queue.
type crashLog struct {
	broker driver.Operator
	queue  string
	log    *slog.Logger
	// writer starts the id of each trial of this subscription, none of which is a crash.
	writer      string
	lastFailure atomic.Pointer[logFailure]
	ended       atomic.Int64
	// outdated is set if the reading lacks crashes that are still to be answered for.
	outdated atomic.Bool
	charges  charges

	// turn guards the rest.
	turn   chan struct{}
	readAt time.Time
	// crashes has the trials that did not end, by suspect, but for those that are charged.
	crashes map[string]pastCrashes
	// shortfall says why the reading missed entries, such as another reader that hid them.
	shortfall string
}

type logFailure struct {
	err error
	at  time.Time
}

func newCrashLog(broker driver.Operator, queue string, log *slog.Logger) *crashLog {
	return &crashLog{broker: broker, queue: queue, log: log, writer: rand.Text()[:10], turn: make(chan struct{}, 1)}
}

// charge returns the trials of suspect that their process did not survive. If there are any, discharge must follow.
// If another message is answering for them, it returns that one's charge instead.
func (l *crashLog) charge(ctx context.Context, suspect string, arrived time.Time) (past pastCrashes, others *charge, err error) {
	if !l.lock(ctx) {
		return pastCrashes{}, nil, ctx.Err()
	}
	defer l.unlock()
	if others = l.charges.of(suspect); others != nil {
		return pastCrashes{}, others, nil
	}
	past, err = l.crashesOf(ctx, suspect, arrived)
	if len(past.all()) > 0 {
		delete(l.crashes, suspect)
		l.charges.open(suspect)
	}
	return past, nil, err
}

// discharge is told whether the crashes have been answered for, by a survival or a dead letter.
func (l *crashLog) discharge(suspect string, answered bool) {
	if !answered {
		l.outdated.Store(true) // the message may come back here
	}
	l.charges.close(suspect)
}

// crashesOf needs the turn. A crash is confirmed by a reading from when this process
// already had the message, since until then its trial may still have been running.
func (l *crashLog) crashesOf(ctx context.Context, suspect string, arrived time.Time) (pastCrashes, error) {
	hasCrashes := func() bool { return len(l.crashes[suspect].all()) > 0 }
	outdated := l.outdated.Swap(false)
	if outdated {
		l.readAt = time.Time{}
	}
	if !l.readAt.After(arrived) && (hasCrashes() || time.Since(l.readAt) > readingLife) {
		if err := l.refresh(ctx); err != nil {
			return pastCrashes{}, err
		}
	}
	for try := 1; hasCrashes() && l.shortfall != "" && try <= partialReadings; try++ {
		wait.Sleep(ctx, wait.Reconnect.Delay(try))
		if err := l.refresh(ctx); err != nil {
			return pastCrashes{}, err
		}
	}
	if l.shortfall != "" && len(l.crashes[suspect].alone) >= crashLimit {
		l.readAt = time.Time{}
		return pastCrashes{}, fmt.Errorf("%w: %s", errEntriesHidden, l.shortfall)
	}
	return l.crashes[suspect], nil
}

func (l *crashLog) lock(ctx context.Context) bool {
	select {
	case l.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *crashLog) unlock() { <-l.turn }

func (l *crashLog) refresh(ctx context.Context) error {
	if err := l.outOfOrder(); err != nil {
		return err
	}
	for try, first := 1, time.Now(); ; try++ {
		started, charged := time.Now(), l.charges.suspects()
		crashes, err := l.read(ctx)
		if err == nil {
			for _, suspect := range charged {
				delete(crashes, suspect)
			}
			l.readAt, l.crashes = started, crashes
			return nil
		}
		if !wait.Sleep(ctx, wait.Reconnect.Delay(try)) {
			return ctx.Err()
		}
		if time.Since(first) >= logTimeout {
			l.fail(err)
			return err
		}
	}
}

func (l *crashLog) fail(err error) {
	l.lastFailure.Store(&logFailure{err, time.Now()})
	l.log.Warn("cannot note a redelivered message, so a crash may not be traced to it", "queue", l.queue, "error", err)
}

// outOfOrder returns the last failure, if it is recent.
func (l *crashLog) outOfOrder() error {
	if failure := l.lastFailure.Load(); failure != nil && time.Since(failure.at) < logBackoff {
		return failure.err
	}
	return nil
}

// countEnded reports whether these trials make it time to tidy.
func (l *crashLog) countEnded(trials int) bool {
	now := l.ended.Add(int64(trials))
	return now >= tidyAfter && now-int64(trials) < tidyAfter
}

// tidy keeps the entries of many deploys from slowing the reading after a crash.
func (l *crashLog) tidy(ctx context.Context) {
	if !wait.Sleep(ctx, tidyDelay) || !l.lock(ctx) {
		return
	}
	defer l.unlock()
	l.ended.Store(0)
	_ = l.refresh(ctx) // the entries expire by themselves
}

// read also clears away the trials that have ended.
func (l *crashLog) read(ctx context.Context) (crashes map[string]pastCrashes, err error) {
	cursor, err := l.broker.Browse(ctx, l.queue, deadletter.Removing)
	if err != nil {
		return nil, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		err = errors.Join(err, cursor.Close(ctx))
	}()

	trials, err := l.collect(ctx, cursor)
	if err != nil {
		return nil, err
	}
	crashes = map[string]pastCrashes{}
	var began, outlived []string
	for id, t := range trials {
		switch {
		case t.outlived != nil && t.began != nil:
			began, outlived = append(began, t.began...), append(outlived, t.outlived...)
		case t.outlived == nil && !strings.HasPrefix(id, l.writer):
			crashes[t.Suspect] = crashes[t.Suspect].with(id, t.entry)
		}
	}
	// Another reader may be hiding an entry of one of these trials, which would be left as a crash.
	if began == nil || l.shortfall != "" {
		return crashes, nil
	}
	// In the other order, a failure half way would turn survivals into crashes.
	if err := cursor.Remove(ctx, began); err != nil {
		return nil, err
	}
	return crashes, cursor.Remove(ctx, outlived)
}

// loggedTrial sums up the entries of one trial, and has their handles.
type loggedTrial struct {
	entry
	began, outlived []string
}

func (l *crashLog) collect(ctx context.Context, cursor driver.Cursor) (map[string]loggedTrial, error) {
	trials := map[string]loggedTrial{}
	for {
		found, err := cursor.Next(ctx)
		if errors.Is(err, io.EOF) {
			l.shortfall = cursor.Shortfall()
			return trials, nil
		} else if err != nil {
			return nil, err
		}
		for _, message := range found {
			var e entry
			if json.Unmarshal(message.Payload, &e) != nil || e.Version != 1 {
				continue
			}
			t := trials[e.Trial]
			t.Suspect, t.Joined, t.Shared = e.Suspect, t.Joined || e.Joined, t.Shared || e.Shared
			t.LifetimeMillis = max(t.LifetimeMillis, e.LifetimeMillis)
			if e.Survived {
				t.outlived = append(t.outlived, message.Handle)
			} else {
				t.began = append(t.began, message.Handle)
			}
			trials[e.Trial] = t
		}
	}
}

// write stores a copy of e for each of the trials.
func (l *crashLog) write(ctx context.Context, e entry, trials ...string) error {
	parcels := make([]driver.Parcel, len(trials))
	for i, trial := range trials {
		e.Version, e.Trial = 1, trial
		parcels[i].Payload, _ = json.Marshal(e) // it holds only text and numbers
	}
	results := l.broker.Send(ctx, driver.Address{Queue: l.queue}, parcels)
	return errors.Join(slices.Compact(results)...)
}
