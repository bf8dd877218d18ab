package brokers

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// A trial notes its process's lifetime only if it begins within youth, and only
	// up to longLife. Otherwise a trial at the next start is another matter anyway.
	youth, longLife = time.Minute, 10 * time.Minute
	// firstRenewal is when a trial first says again that its process lives. The gaps double.
	firstRenewal = time.Second
	// lifetimeMargin allows for the writing of a note, and for a slower start.
	lifetimeMargin = time.Second
)

// trial is one attempt that the crash log knows of.
type trial struct {
	sub   *subscription
	id    string
	alone bool
	// early is set if the trial was first noted in its process's youth.
	early bool
	// leave gives up the trial's place in the client's gate.
	leave func()

	stop       context.CancelFunc
	background sync.WaitGroup

	mu sync.Mutex
	// note is the latest that was written.
	note note
}

func (s *subscription) newTrial(suspect string, alone bool) *trial {
	return &trial{sub: s, id: s.crashLog.writer + rand.Text(), alone: alone, stop: func() {},
		note: note{Suspect: suspect, Joined: !alone, Shared: !alone}}
}

// enter waits at the gate, and returns false if j is interrupted first.
func (t *trial) enter(j *job) bool {
	s, gate := t.sub, t.sub.client.gate
	if t.alone {
		t.leave = sync.OnceFunc(gate.leaveAlone)
		return gate.enterAlone(s.running, j.Lost(), s.route.Consumer)
	}
	t.leave = gate.leave
	return gate.enter(s.running, j.Lost())
}

// beginIfPrompt reports whether the trial is noted, and so must be ended.
func (t *trial) beginIfPrompt() bool {
	s := t.sub
	if s.crashLog.outOfOrder() != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(s.patient, logPatience)
	defer cancel()
	if err := t.begin(ctx); err != nil {
		s.crashLog.fail(err)
		s.errands.Go(func() { t.end() }) // even a write that fails may have landed
		return false
	}
	t.keepNoting(0)
	return true
}

// enterAndBegin returns true once the trial is inside the gate and noted. It keeps
// nobody out while the note cannot be written, nor for longer than soloTimeout.
func (t *trial) enterAndBegin(j *job, soloTimeout time.Duration) (begun bool) {
	s, tried := t.sub, false
	s.repeat("note a suspect", j.Lost(), func() error {
		if !t.enter(j) {
			return nil
		}
		tried = true
		err := t.begin(s.patient)
		if begun = err == nil; !begun {
			t.leave()
		}
		return err
	})
	if begun {
		t.keepNoting(soloTimeout)
	} else if tried {
		t.end() // even a write that fails may have landed
	}
	return begun
}

func (t *trial) begin(ctx context.Context) error {
	t.early = t.sub.client.uptime() < youth
	return t.write(ctx, firstRenewal)
}

// write notes that the process lives, and will say so again within next.
func (t *trial) write(ctx context.Context, next time.Duration) error {
	t.mu.Lock()
	if t.early {
		t.note.LifetimeMillis = (t.sub.client.uptime() + next + lifetimeMargin).Milliseconds()
	}
	n := t.note
	t.mu.Unlock()
	return t.sub.crashLog.write(ctx, n, t.id)
}

// keepNoting renews the note until the trial ends, so that the last one bounds how
// long a process lived that died in it.
func (t *trial) keepNoting(soloTimeout time.Duration) {
	s := t.sub
	var ctx context.Context
	ctx, t.stop = context.WithCancel(s.patient)
	t.background.Go(func() {
		for gap := firstRenewal; t.early && s.client.uptime() < longLife && wait.Sleep(ctx, gap); {
			gap *= 2
			_ = t.write(ctx, gap) // a missing one only shortens a suspect's wait
		}
	})
	if t.alone {
		t.background.Go(func() { t.letOthersIn(ctx, soloTimeout) })
	}
}

// letOthersIn leaves the gate after limit, once a note says so.
func (t *trial) letOthersIn(ctx context.Context, limit time.Duration) {
	s := t.sub
	if !s.sleep(limit, ctx.Done()) {
		return
	}
	t.mu.Lock()
	t.note.Joined = true
	t.mu.Unlock()
	if s.repeat("note a slow suspect", ctx.Done(), func() error { return t.write(s.patient, 0) }) {
		s.log.Warn("a message that runs alone is taking long; letting the others in", "after", limit)
		t.leave()
	}
}

// end notes that the process has survived the trial, which also clears those given.
func (t *trial) end(cleared ...string) {
	t.stop()
	t.background.Wait()
	t.sub.closeTrials(t.note.Suspect, append(cleared, t.id))
}

// closeTrials waits for the first try at the write, and leaves any further tries to an errand.
func (s *subscription) closeTrials(suspect string, trials []string) {
	write := func() error {
		// Past the shutdown grace too, or a slow handler's stop would pass for a crash.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(s.patient), flushTimeout)
		defer cancel()
		return s.crashLog.write(ctx, note{Suspect: suspect, Survived: true}, trials...)
	}
	if write() != nil {
		s.errands.Go(func() { s.repeat("clear a suspect", nil, write) })
	} else if s.crashLog.countEnded(len(trials)) {
		s.errands.Go(func() { s.crashLog.tidy(s.running) })
	}
}
