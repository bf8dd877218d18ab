package console

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/operate"
	"github.com/mulligan/mulligan/internal/wait"
)

// run is a redrive, a recovery or a deletion in the background.
type run struct {
	runFacts
	stop context.CancelFunc

	mu sync.Mutex
	runProgress
}

type runFacts struct {
	ID, Consumer, By string
	Verb             verb
	Canaries         int
	Subject          subject
	Edited           bool
	Began            time.Time
}

type runProgress struct {
	operate.Report
	// Log is what the redrive has had to say.
	Log []logLine
	// Fates are those of the largest of a recovery's Groups, once it has ended.
	Fates             []deadletter.GroupRecovery
	Groups, Recovered int
	// Underway is set once no other change is in the way.
	Underway bool
	Stopping bool
	Ended    time.Time
}

// maxLogLines is far more than a redrive has to say.
const maxLogLines = 50

type logLine struct {
	At   time.Time
	Text string
}

// runState is a run at one moment.
type runState struct {
	runFacts
	runProgress
}

func newRun(id string, c confirmedChange, by string, found listing) *run {
	r := &run{runFacts: runFacts{ID: id, Consumer: c.letters.Consumer, By: by, Verb: c.verb, Began: time.Now()}}
	r.Total, r.Subject = found.Count, subjectOf(c.letters, found)
	if c.verb == redriving {
		r.Canaries, r.Edited = min(c.redrive.Canaries, r.Total), c.isEdit()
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

func (r *run) logger() *slog.Logger { return slog.New(runLog{r}) }

// runLog is a [slog.Handler] that keeps messages in a run's Log.
type runLog struct{ run *run }

func (runLog) Enabled(context.Context, slog.Level) bool { return true }
func (l runLog) WithAttrs([]slog.Attr) slog.Handler     { return l }
func (l runLog) WithGroup(string) slog.Handler          { return l }

func (l runLog) Handle(_ context.Context, record slog.Record) error {
	l.run.update(func() {
		if len(l.run.Log) < maxLogLines {
			l.run.Log = append(slices.Clip(l.run.Log), logLine{record.Time.UTC(), clip(1000, record.Message)})
		}
	})
	return nil
}

func (s runState) Running() bool { return s.Ended.IsZero() }

// keptRuns is how many runs are remembered once they have ended.
const keptRuns = 100

// runs are this handler's changes, the latest first.
type runs struct {
	mu  sync.Mutex
	all []*run
}

// start allows one run for each consumer: two could both send the same letter.
func (rs *runs) start(background *wait.Group, r *run, work func(context.Context) error) error {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, other := range rs.all {
		if other.ID == r.ID || other.Consumer == r.Consumer && other.state().Running() {
			return newProblem(http.StatusConflict, "Another change is under way",
				"A consumer has one redrive or deletion at a time. Wait for that one, or stop it under Activity, and try again.")
		}
	}
	ctx, stop := context.WithCancel(background.Context())
	r.stop = stop
	started := background.Go(func() {
		defer stop()
		err := work(ctx)
		r.update(func() { r.Ended, r.Err = time.Now(), err })
	})
	if !started {
		return newProblem(http.StatusServiceUnavailable, "The console is shutting down", "Nothing was done. Try again when it is back.")
	}
	ended := 0
	rs.all = slices.DeleteFunc(slices.Insert(rs.all, 0, r), func(r *run) bool {
		if r.state().Running() {
			return false
		}
		ended++
		return ended > keptRuns
	})
	return nil
}

func (rs *runs) find(id string) *run {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if i := slices.IndexFunc(rs.all, func(r *run) bool { return r.ID == id }); i >= 0 {
		return rs.all[i]
	}
	return nil
}

func (rs *runs) states() (states []runState) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range rs.all {
		states = append(states, r.state())
	}
	return states
}

func (rs *runs) running() int {
	return len(slices.DeleteFunc(rs.states(), func(s runState) bool { return !s.Running() }))
}

func (rs *runs) activeAt(consumer string) *runState {
	for _, s := range rs.states() {
		if s.Consumer == consumer && s.Running() {
			return &s
		}
	}
	return nil
}

// start makes a change in the background, as the run with that id.
func (h *Handler) start(ctx context.Context, id, by string, c confirmedChange) error {
	found, err := h.shownLetters(ctx, c.letters)
	if err != nil {
		return err
	}
	r := newRun(id, c, by, found)
	return h.runs.start(h.background, r, func(ctx context.Context) error {
		defer h.stats[r.Consumer].invalidate()
		log := h.logger.With("action", c.verb.Path, "consumer", r.Consumer, "by", by)
		log.Info("a change has begun", "letters", found.Count)
		err := h.perform(ctx, c, r)
		if err != nil {
			log = log.With("error", err)
		}
		log.Info("a change has ended", "done", r.state().Result.Done)
		return err
	})
}

func (h *Handler) perform(ctx context.Context, c confirmedChange, r *run) error {
	if c.verb == recovering {
		return h.backend.lend(ctx, c.letters, r.By, func(store deadletter.Store, filter deadletter.Filter) error {
			return h.recover(ctx, store, deadletter.RecoverOptions{Filter: filter, Canaries: c.redrive.Canaries, MaxRate: c.redrive.Rate}, r)
		})
	}
	return h.backend.change(ctx, c, r.By, func(selection *deadletter.Selection) error { return h.apply(ctx, c, selection, r) })
}

func (h *Handler) apply(ctx context.Context, c confirmedChange, selection *deadletter.Selection, r *run) error {
	// With an archive an edit waits for its turn only as it is sent, and says so by its progress.
	r.update(func() { r.Underway = !c.isEdit() })
	change := operate.Change{Action: c.verb.action, Courier: h.queues[r.Consumer], Options: c.redrive}
	change.Options.Logger = r.logger()
	result, err := change.Apply(ctx, selection, r.progress)
	r.progress(result)
	if err == nil && c.isEdit() && result.Selected == 0 {
		return errOutdated
	}
	return err
}
