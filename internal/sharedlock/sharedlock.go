// Package sharedlock is a lock between processes that ends by itself when its holder
// dies. It needs only a place to keep claims, and knows no broker or database.
//
// A contender writes a claim and then reads them all. It holds the lock if there
// is no other, so of two that overlap, at least one sees the other. The one whose
// name sorts last then steps back.
package sharedlock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"sync"
	"time"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/wait"
)

const (
	renewEvery = 4 * time.Second
	// A holder that has not written for lostAfter gives up, before the others take
	// a claim that has stayed the same for deadAfter. No two clocks are compared.
	lostAfter, deadAfter = 15 * time.Second, 20 * time.Second
	// MaxWait is how long to wait in [Acquire] so as to outlast a dead holder.
	MaxWait = deadAfter + 10*time.Second
	// A contender looks again after between one and two of these.
	pollEvery = 120 * time.Millisecond
)

// ClaimStore keeps the claims of one lock. Its methods are not called at once.
type ClaimStore interface {
	// Read returns the claims by name. It sees every Write that has returned.
	Read(ctx context.Context) (map[string]string, error)
	// Write adds or replaces a claim. A name is 26 letters and digits. A value is
	// under 200 letters, digits, spaces and characters from "_.:/=+-@".
	Write(ctx context.Context, name, value string) error
	// Erase does nothing if there is no such claim.
	Erase(ctx context.Context, name string) error
}

// Lock is held until it is unlocked or lost.
type Lock struct {
	store  ClaimStore
	name   string
	writes int

	stop    context.CancelFunc
	stopped chan struct{}

	mu sync.Mutex
	// writtenAt is when the last successful write began.
	writtenAt time.Time
	// failure is that of the last write.
	failure error
}

// Acquire waits for the lock. If ctx ends while another has it, the error wraps
// [deadletter.ErrBusy] and says who that is.
func Acquire(ctx context.Context, store ClaimStore) (*Lock, error) {
	l := &Lock{store: store, name: rand.Text(), stopped: make(chan struct{})}
	others := contenders{}
	ahead, err := l.tryClaim(ctx, others)
	for last := ahead; ahead != nil || err != nil; last = cmp.Or(ahead, last) {
		if last != nil && ctx.Err() != nil {
			return nil, Busy(ctx, last.holder)
		}
		if err != nil {
			return nil, err
		}
		pause(ctx)
		ahead, err = others.find(ctx, store, l.name)
		if ahead == nil && err == nil {
			ahead, err = l.tryClaim(ctx, others)
		}
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	go l.renew(ctx)
	return l, nil
}

func pause(ctx context.Context) { wait.Sleep(ctx, pollEvery+mathrand.N(pollEvery)) }

// Busy is the error for a wait that ended with ctx while holder, who may be
// unknown, had the lock.
func Busy(ctx context.Context, holder string) error {
	if holder != "" {
		holder = ", by " + holder
	}
	err := fmt.Errorf("%w%s: wait for it to end, or stop it, and try again", deadletter.ErrBusy, holder)
	if errors.Is(ctx.Err(), context.Canceled) {
		return errors.Join(ctx.Err(), err)
	}
	return err
}

// tryClaim leaves a claim only if it finds no other contender.
func (l *Lock) tryClaim(ctx context.Context, others contenders) (ahead *contender, err error) {
	err = l.write(ctx)
	if err == nil {
		ahead, err = l.awaitOthers(ctx, others)
	}
	if ahead == nil && err == nil {
		return nil, nil
	}
	// A claim that stayed would make everyone wait until it is dead.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), renewEvery)
	defer cancel()
	erased := l.store.Erase(ctx, l.name)
	if err == nil {
		err = erased
	}
	return ahead, err
}

// awaitOthers gives the contenders whose names sort later some time to step back, and
// returns the one that remains. If all stepped back, those that keep the same pace
// could meet again for ever. The time is bounded because a holder never steps back.
func (l *Lock) awaitOthers(ctx context.Context, others contenders) (*contender, error) {
	deadline := time.Now().Add(renewEvery)
	ahead, err := others.find(ctx, l.store, l.name)
	for ahead != nil && l.name < ahead.name && time.Now().Before(deadline) {
		pause(ctx)
		last := ahead
		if ahead, err = others.find(ctx, l.store, l.name); err != nil {
			return last, err
		}
	}
	return ahead, err
}

func (l *Lock) write(ctx context.Context) error {
	began := time.Now()
	l.writes++
	err := l.store.Write(ctx, l.name, claim{began, l.writes, Holder()}.String())
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = err
	// Once the lock may have been taken, a write does not win it back.
	if err == nil && (l.stop == nil || !l.expired()) {
		l.writtenAt = began
	}
	return err
}

func (l *Lock) renew(ctx context.Context) {
	defer close(l.stopped)
	for wait.Sleep(ctx, renewEvery) && l.Err() == nil {
		// A write that was cut short could land after the claim has been erased.
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), lostAfter-renewEvery)
		_ = l.write(bounded) // Err reports it, if the next ones fail too
		cancel()
	}
}

// expired asks the wall clock too, since the monotonic one stops while a laptop sleeps.
func (l *Lock) expired() bool {
	return max(time.Since(l.writtenAt), time.Since(l.writtenAt.Round(0))) > lostAfter
}

// Err is nil while no other process can hold the lock. It does no I/O.
func (l *Lock) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.expired() {
		return nil
	}
	return errors.Join(fmt.Errorf("the lock on the letters was not renewed for %v, so another change may have begun: run this one again", lostAfter), l.failure)
}

// Unlock lets the next holder in. After an error that one waits a while longer.
func (l *Lock) Unlock(ctx context.Context) error {
	l.stop()
	<-l.stopped
	return l.store.Erase(ctx, l.name)
}
