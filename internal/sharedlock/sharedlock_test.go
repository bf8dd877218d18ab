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

type sharedClaims struct {
	mu     sync.Mutex
	claims map[string]string
	random *rand.Rand
}

func newSharedClaims() *sharedClaims {
	return &sharedClaims{claims: map[string]string{}, random: rand.New(rand.NewPCG(1, 1))}
}

// store is one process's way to the claims. Each call takes a while, before and after it has its effect.
type store struct {
	*sharedClaims
	down atomic.Bool
}

var errDown = errors.New("connection refused")

func (b *store) call(ctx context.Context, apply func()) error {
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

func (b *store) Read(ctx context.Context) (claims map[string]string, err error) {
	err = b.call(ctx, func() { claims = maps.Clone(b.claims) })
	return claims, err
}

func (b *store) Write(ctx context.Context, name, value string) error {
	return b.call(ctx, func() { b.claims[name] = value })
}

func (b *store) Erase(ctx context.Context, name string) error {
	return b.call(ctx, func() { delete(b.claims, name) })
}

func acquire(t *testing.T, on sharedlock.ClaimStore, patience time.Duration) (*sharedlock.Lock, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return sharedlock.Acquire(ctx, on)
}

func TestContendersTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newSharedClaims()
		var holders atomic.Int32
		var contenders sync.WaitGroup
		for range 8 {
			contenders.Go(func() {
				for range 20 {
					held, err := acquire(t, &store{sharedClaims: w}, time.Hour)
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
		assert.Empty(t, w.claims)
	})
}

// pacedStore reads twice a second, as on SQS, which evens out any random wait that is shorter.
type pacedStore struct{ *store }

func (b pacedStore) Read(ctx context.Context) (map[string]string, error) {
	const pace = 500 * time.Millisecond
	time.Sleep(time.Until(time.Now().Truncate(pace).Add(pace)))
	claims, err := b.store.Read(ctx)
	time.Sleep(pace / 5)
	return claims, err
}

func TestOneOfContendersThatMoveInStepWinsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newSharedClaims()
		var winners atomic.Int32
		var contenders sync.WaitGroup
		for range 3 {
			contenders.Go(func() {
				held, err := acquire(t, pacedStore{&store{sharedClaims: w}}, 2*time.Second)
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
		assert.Empty(t, w.claims)
	})
}

func TestALiveHolderKeepsItAndIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newSharedClaims()
		held, err := acquire(t, &store{sharedClaims: w}, time.Second)
		require.NoError(t, err)
		_, err = acquire(t, &store{sharedClaims: w}, time.Hour)
		assert.ErrorIs(t, err, deadletter.ErrBusy)
		assert.ErrorContains(t, err, sharedlock.Holder())
		assert.NoError(t, held.Err())
		assert.NoError(t, held.Unlock(t.Context()))
		assert.Empty(t, w.claims)
	})
}

func TestAHolderThatIsCutOffKnowsBeforeTheNextBegins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newSharedClaims()
		cutOff := &store{sharedClaims: w}
		first, err := acquire(t, cutOff, time.Second)
		require.NoError(t, err)
		cutOff.down.Store(true)

		second, err := acquire(t, &store{sharedClaims: w}, sharedlock.MaxWait)
		require.NoError(t, err)
		assert.ErrorIs(t, first.Err(), errDown)
		cutOff.down.Store(false)
		time.Sleep(time.Minute)
		assert.Error(t, first.Err(), "it does not come back")
		assert.NoError(t, errors.Join(first.Unlock(t.Context()), second.Err(), second.Unlock(t.Context())))
	})
}

func TestNoClaimBlocksForEver(t *testing.T) {
	for claim, within := range map[string]time.Duration{
		"v1 1 7 process 1 of ops@old":             time.Second,
		"v1 99999999999 7 process 1 of ops@ahead": sharedlock.MaxWait,
		"scribble": sharedlock.MaxWait,
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newSharedClaims()
			w.claims["other"] = claim
			held, err := acquire(t, &store{sharedClaims: w}, within)
			require.NoError(t, err, claim)
			assert.NoError(t, held.Unlock(t.Context()))
			assert.Empty(t, w.claims)
		})
	}
}
