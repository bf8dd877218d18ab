package sharedlock_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/sharedlock"
)

type sharedNotes struct {
	mu     sync.Mutex
	notes  map[string]string
	random *rand.Rand
}

func newSharedNotes() *sharedNotes {
	return &sharedNotes{notes: map[string]string{}, random: rand.New(rand.NewPCG(1, 1))}
}

// board is one process's way to a wall. Each call takes a while, before and after it has its effect.
type board struct {
	*sharedNotes
	down atomic.Bool
}

var errDown = errors.New("connection refused")

func (b *board) call(ctx context.Context, apply func()) error {
	b.mu.Lock()
	delay := time.Duration(b.random.IntN(20)) * time.Millisecond
	b.mu.Unlock()
	time.Sleep(delay)
	defer time.Sleep(delay)
	if b.down.Load() {
		return errDown
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	apply()
	return ctx.Err()
}

func (b *board) Read(ctx context.Context) (notes map[string]string, err error) {
	err = b.call(ctx, func() { notes = maps.Clone(b.notes) })
	return notes, err
}

func (b *board) Write(ctx context.Context, name, value string) error {
	return b.call(ctx, func() { b.notes[name] = value })
}

func (b *board) Erase(ctx context.Context, name string) error {
	return b.call(ctx, func() { delete(b.notes, name) })
}

func acquire(t *testing.T, on sharedlock.Board, patience time.Duration) (*sharedlock.Lock, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return sharedlock.Acquire(ctx, on)
}

func TestContendersTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newSharedNotes()
		var holders atomic.Int32
		var contenders sync.WaitGroup
		for range 8 {
			contenders.Go(func() {
				for range 20 {
					held, err := acquire(t, &board{sharedNotes: w}, time.Hour)
					if !assert.NoError(t, err) {
						return
					}
					assert.EqualValues(t, 1, holders.Add(1))
					time.Sleep(50 * time.Millisecond)
					holders.Add(-1)
					assert.NoError(t, held.Unlock(t.Context()))
				}
			})
		}
		contenders.Wait()
		assert.Empty(t, w.notes)
	})
}

// pacedBoard reads twice a second, as on SQS, which evens out any random wait that is shorter.
type pacedBoard struct{ *board }

func (b pacedBoard) Read(ctx context.Context) (map[string]string, error) {
	const pace = 500 * time.Millisecond
	time.Sleep(time.Until(time.Now().Truncate(pace).Add(pace)))
	notes, err := b.board.Read(ctx)
	time.Sleep(pace / 5)
	return notes, err
}

func TestOneOfContendersThatMoveInStepWinsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newSharedNotes()
		var winners atomic.Int32
		var contenders sync.WaitGroup
		for range 3 {
			contenders.Go(func() {
				held, err := acquire(t, pacedBoard{&board{sharedNotes: w}}, 2*time.Second)
				if err != nil {
					assert.ErrorIs(t, err, deadletter.ErrBusy)
					return
				}
				winners.Add(1)
				time.Sleep(time.Minute)
				assert.NoError(t, held.Unlock(t.Context()))
			})
		}
		contenders.Wait()
		assert.EqualValues(t, 1, winners.Load())
		assert.Empty(t, w.notes)
	})
}

func TestALiveHolderKeepsItAndIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newSharedNotes()
		held, err := acquire(t, &board{sharedNotes: w}, time.Second)
		require.NoError(t, err)
		_, err = acquire(t, &board{sharedNotes: w}, time.Hour)
		assert.ErrorIs(t, err, deadletter.ErrBusy)
		assert.ErrorContains(t, err, lock.Holder())
		assert.NoError(t, held.Err())
		assert.NoError(t, held.Unlock(t.Context()))
		assert.Empty(t, w.notes)
	})
}

func TestAHolderThatIsCutOffKnowsBeforeTheNextBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newSharedNotes()
		cutOff := &board{sharedNotes: w}
		first, err := acquire(t, cutOff, time.Second)
		require.NoError(t, err)
		cutOff.down.Store(true)

		second, err := acquire(t, &board{sharedNotes: w}, sharedlock.MaxWait)
		require.NoError(t, err)
		assert.ErrorIs(t, first.Err(), errDown)
		cutOff.down.Store(false)
		time.Sleep(time.Minute)
		assert.Error(t, first.Err(), "it does not come back")
		assert.NoError(t, errors.Join(first.Unlock(t.Context()), second.Err(), second.Unlock(t.Context())))
	})
}

func TestNoNoteBlocksForEver(t *testing.T) {
	for note, within := range map[string]time.Duration{
		"v1 1 7 process 1 of ops@old":             time.Second,
		"v1 99999999999 7 process 1 of ops@ahead": sharedlock.MaxWait,
		"scribble": sharedlock.MaxWait,
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newSharedNotes()
			w.notes["other"] = note
			held, err := acquire(t, &board{sharedNotes: w}, within)
			require.NoError(t, err, note)
			assert.NoError(t, held.Unlock(t.Context()))
			assert.Empty(t, w.notes)
		})
	}
}
