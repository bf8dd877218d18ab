package quarantine

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// A trial logs its process's lifetime only if it begins within earlyLife, and only
	// up to longLife. Otherwise a trial at the next start is another matter anyway.
	earlyLife, longLife = time.Minute, 10 * time.Minute
	// firstRenewal is when a trial first says again that its process lives.
	firstRenewal = time.Second
	// lifetimeMargin allows for the writing of an entry, and for a process that starts faster or is
	// killed later than the last. It grows by the time that the trial has taken.
	lifetimeMargin = 2 * time.Second
)

// trial is one attempt that the crash log knows of.
type trial struct {
	q *Quarantine
	// lost is the message's.
	lost  <-chan struct{}
	id    string
	alone bool
	// early is set if the trial was first logged early in its process's life.
	early bool
	began time.Time
	// leave gives up the trial's place in the client's gate.
	leave func()

	stop       context.CancelFunc
	background sync.WaitGroup

	mu sync.Mutex
	// entry is the latest that was written.
	entry entry
}

func (q *Quarantine) newTrial(msg Redelivery, alone bool) *trial {
	return &trial{q: q, lost: msg.Lost, id: q.crashLog.writer + rand.Text(), alone: alone, stop: func() {},
		entry: entry{Suspect: msg.Fingerprint, Joined: !alone, Shared: !alone}}
}

// enter waits at the gate, and returns false if the message is interrupted first.
func (t *trial) enter() bool {
	q, gate := t.q, t.q.cfg.Process.gate
	if t.alone {
		t.leave = sync.OnceFunc(gate.leaveAlone)
		return gate.enterAlone(q.cfg.Running, t.lost, q.cfg.Route.Consumer)
	}
	t.leave = gate.leave
	return gate.enter(q.cfg.Running, t.lost)
}

// beginIfPrompt reports whether the trial is logged, and so must be ended.
func (t *trial) beginIfPrompt() bool {
	q := t.q
	if q.crashLog.outOfOrder() != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(q.cfg.Grace, logTimeout)
	defer cancel()
	if err := t.begin(ctx); err != nil {
		q.crashLog.fail(err)
		q.cfg.Background.Go(func() { t.end() }) // even a write that fails may have landed
		return false
	}
	t.keepLogging(0)
	return true
}

// enterAndBegin returns true once the trial is inside the gate and logged. It keeps
// nobody out while the entry cannot be written, nor for longer than soloTimeout.
func (t *trial) enterAndBegin(soloTimeout time.Duration) (begun bool) {
	q, tried := t.q, false
	q.cfg.RepeatUntilDone("note a suspect", t.lost, func() error {
		entered := t.enter()
		if !entered {
			return nil
		}
		tried = true
		err := t.begin(q.cfg.Grace)
		begun = err == nil
		if !begun {
			t.leave()
		}
		return err
	})
	if begun {
		t.keepLogging(soloTimeout)
	} else if tried {
		t.end() // even a write that fails may have landed
	}
	return begun
}

func (t *trial) begin(ctx context.Context) error {
	t.early = t.q.cfg.Process.uptime() < earlyLife
	t.began = time.Now()
	return t.write(ctx)
}

func (t *trial) margin() time.Duration { return lifetimeMargin + time.Since(t.began) }

// write logs that the process lives.
func (t *trial) write(ctx context.Context) error {
	t.mu.Lock()
	if t.early {
		t.entry.LifetimeMillis = (t.q.cfg.Process.uptime() + t.margin()).Milliseconds()
	}
	e := t.entry
	t.mu.Unlock()
	return t.q.crashLog.write(ctx, e, t.id)
}

// keepLogging renews the entry until the trial ends, so that the last one bounds how
// long a process lived that died in it.
func (t *trial) keepLogging(soloTimeout time.Duration) {
	q := t.q
	var ctx context.Context
	ctx, t.stop = context.WithCancel(q.cfg.Grace)
	t.background.Go(func() {
		for gap := firstRenewal; t.early && q.cfg.Process.uptime() < longLife && wait.Sleep(ctx, gap); {
			gap = t.margin() / 3 // so that most of it is left whenever the process dies
			_ = t.write(ctx)     // a missing one only shortens a suspect's wait
		}
	})
	if t.alone {
		t.background.Go(func() { t.letOthersIn(ctx, soloTimeout) })
	}
}

// letOthersIn leaves the gate after limit, once an entry says so.
func (t *trial) letOthersIn(ctx context.Context, limit time.Duration) {
	q := t.q
	if !wait.SleepUnless(q.cfg.Running, limit, ctx.Done()) {
		return
	}
	t.mu.Lock()
	t.entry.Joined = true
	t.mu.Unlock()
	logged := q.cfg.RepeatUntilDone("note a slow suspect", ctx.Done(), func() error { return t.write(q.cfg.Grace) })
	if logged {
		q.cfg.Log.Warn("a message that runs alone is taking long; letting the others in", "after", limit)
		t.leave()
	}
}

// end logs that the process has survived the trial, which also clears those given.
func (t *trial) end(cleared ...string) {
	t.stop()
	t.background.Wait()
	t.q.logSurvival(t.entry.Suspect, append(cleared, t.id))
}

// logSurvival waits for the first try at the write, and leaves any further tries to the background.
func (q *Quarantine) logSurvival(suspect string, trials []string) {
	write := func() error {
		// Past the shutdown grace too, or a slow handler's stop would pass for a crash.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(q.cfg.Grace), cleanupTimeout)
		defer cancel()
		return q.crashLog.write(ctx, entry{Suspect: suspect, Survived: true}, trials...)
	}
	if err := write(); err != nil {
		q.cfg.Background.Go(func() { q.cfg.RepeatUntilDone("clear a suspect", nil, write) })
		return
	}
	timeToTidy := q.crashLog.countEnded(len(trials))
	if timeToTidy {
		q.cfg.Background.Go(func() { q.crashLog.tidy(q.cfg.Running) })
	}
}
