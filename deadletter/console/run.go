package console

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/mulligan/mulligan/deadletter"
)

// run is a redrive or a deletion in the background.
type run struct {
	runFacts
	stop context.CancelFunc

	mu sync.Mutex
	runProgress
}

type runFacts struct {
	ID, Consumer, By string
	Verb             verb
	Total, Canaries  int
	Subject          subject
	Edited           bool
	Began            time.Time
}

type runProgress struct {
	Result deadletter.Result
	// Notes are what the redrive has had to say.
	Notes []note
	// Underway is set once no other change is in the way.
	Underway bool
	Stopping bool
	Ended    time.Time
	Err      error
}

// maxNotes is far more than a redrive has to say.
const maxNotes = 50

type note struct {
	At   time.Time
	Text string
}

// runState is a run at one moment.
type runState struct {
	runFacts
	runProgress
}

func newRun(id string, o order, by string, found listing) *run {
	r := &run{runFacts: runFacts{ID: id, Consumer: o.letters.Consumer, By: by, Verb: o.verb, Total: found.Count, Began: time.Now()}}
	r.Subject = subjectOf(o.letters, found)
	if o.verb == redriving {
		r.Canaries, r.Edited = min(o.redrive.Canaries, r.Total), o.redrive.Payload != nil
	}
	return r
}

func (r *run) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *run) progress(result deadletter.Result) {
	r.update(func() { r.Result, r.Underway = result, true })
}

func (r *run) state() (s runState) {
	r.update(func() { s = runState{r.runFacts, r.runProgress} })
	return s
}

func (r *run) logger() *slog.Logger { return slog.New(notebook{r}) }

// notebook is a [slog.Handler] that keeps messages as a run's notes.
type notebook struct{ run *run }

func (notebook) Enabled(context.Context, slog.Level) bool { return true }
func (n notebook) WithAttrs([]slog.Attr) slog.Handler     { return n }
func (n notebook) WithGroup(string) slog.Handler          { return n }

func (n notebook) Handle(_ context.Context, record slog.Record) error {
	n.run.update(func() {
		if len(n.run.Notes) < maxNotes {
			n.run.Notes = append(slices.Clip(n.run.Notes), note{record.Time.UTC(), clip(1000, record.Message)})
		}
	})
	return nil
}

func (s runState) Running() bool { return s.Ended.IsZero() }
