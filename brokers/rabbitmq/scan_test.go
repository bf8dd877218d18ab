package rabbitmq_test

import (
	"bytes"
	"context"
	"runtime"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/deadletter"
)

func TestScanningAgainAndAgainChangesNothing(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"provisioned", "classic"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			if kind == "classic" {
				s.declareQueue(deadLetters, nil)
			}
			s.provision()
			s.fill(deadLetters, 60, 10)
			store := s.store()
			first, _ := s.list(store)
			require.Len(t, first, 60)
			require.IsIncreasing(t, numbers(first))
			for limit := range 30 {
				_, err := deadletter.Select(t.Context(), store, deadletter.Filter{Limit: limit})
				require.NoError(t, err)
				again, coverage := s.list(store)
				require.Equal(t, deadletter.Coverage{Size: 60, Scanned: 60, Matched: 60}, coverage)
				require.Equal(t, numbers(first), numbers(again))
				require.Equal(t, first, again)
			}
		})
	}
}

func TestLettersThatAReaderHoldsAreNotCountedAsNone(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.fill(deadLetters, 1, 6)
	s.raw(func(channel *amqp.Channel) error {
		deliveries, err := channel.Consume(deadLetters, "", false, false, false, false, nil)
		require.NoError(t, err)
		next(t, deliveries)
		s.requireCounts(s.open(), brokers.Stats{Backlog: new(0), Waiting: new(0)})
		return nil
	})
}

func TestScanStopsAtItsLimitAndAnUnfilteredRedriveDoesNot(t *testing.T) {
	t.Parallel()
	for _, bound := range []string{"messages", "channels"} {
		t.Run(bound, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.provision()
			if bound == "messages" {
				s.options = []rabbitmq.Option{rabbitmq.WithScanLimit(42)}
			} else {
				s.broker.URL += "?channel_max=4" // three pages, of 2, 8 and 32
			}
			s.broker.Provision = false
			s.fill(deadLetters, 300, 10)
			store := s.store()
			_, coverage := s.list(store)
			assert.Equal(t, 42, coverage.Scanned)
			assert.Contains(t, coverage.Shortfall, "258 were not reached")

			result, err := s.redriveAll(store)
			require.NoError(t, err)
			assert.Equal(t, deadletter.Result{Selected: 300, Done: 300}, result)
			assert.Equal(t, 300, s.inspect(queue).Messages)
			assert.Zero(t, s.inspect(deadLetters).Messages)
		})
	}
}

func TestSecondReaderIsToldWhatItMissed(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"quorum", "classic"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.declareQueue("shared", amqp.Table{"x-queue-type": kind})
			s.fill("shared", 500, 10)
			store := s.storeIn("shared")
			first, err := store.Scan(t.Context(), deadletter.ReadOnly)
			require.NoError(t, err)
			held, err := first.Next(t.Context())
			require.NoError(t, err)
			_, coverage := s.list(store)
			assert.Equal(t, 500-len(held), coverage.Scanned)
			assert.Contains(t, coverage.Shortfall, "another reader")
			require.NoError(t, first.Close(t.Context()))

			var group errgroup.Group
			for range 3 {
				group.Go(func() error {
					coverage, err := deadletter.Walk(t.Context(), store, deadletter.Filter{}, func(deadletter.Letter) error { return nil })
					assert.True(t, coverage.Scanned == 500 || strings.Contains(coverage.Shortfall, "another reader"), "%+v", coverage)
					return err
				})
			}
			require.NoError(t, group.Wait())
			s.await("all to be back", func() bool { return s.inspect("shared").Messages == 500 })
		})
	}
}

func TestInterruptedReadLeavesTheScanUsable(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.declareQueue("letters", limitless(t))
	s.fill("letters", 20, 10)
	cursor, err := s.storeIn("letters").Scan(t.Context(), deadletter.Removing)
	require.NoError(t, err)
	entries, err := cursor.Next(t.Context())
	require.NoError(t, err)
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Microsecond)
	defer cancel()
	_, _ = cursor.Next(brief)
	require.NoError(t, cursor.Remove(t.Context(), entries))
	require.NoError(t, cursor.Close(t.Context()))
	assert.Equal(t, 20-len(entries), s.inspect("letters").Messages)
}

// It weighs the heap, and so is not parallel.
func TestLargeLettersBehindSmallOnesKeepMemoryFlat(t *testing.T) {
	s := newSandbox(t)
	s.declareQueue("letters", nil)
	const small, large = 200, 120
	s.fill("letters", small, 10)
	s.fill("letters", large, 1<<20)
	var peak uint64
	seen := map[string]bool{}
	coverage, err := deadletter.Walk(t.Context(), s.storeIn("letters"), deadletter.Filter{}, func(letter deadletter.Letter) error {
		seen[letter.ID] = true
		if len(letter.Payload) > 10 && bytes.HasPrefix(letter.Payload[5:], []byte("0")) {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			peak = max(peak, stats.HeapAlloc)
		}
		return nil
	})
	require.NoError(t, err)
	assert.Empty(t, coverage.Shortfall)
	assert.Len(t, seen, small+large)
	assert.Less(t, peak, uint64(80<<20))
	assert.Equal(t, small+large, s.inspect("letters").Messages)
}

func TestAScanNeitherDeletesAQueueNorStopsAtItsFirstLetters(t *testing.T) {
	t.Parallel()
	single := func(kind string) amqp.Table {
		return amqp.Table{"x-queue-type": kind, "x-single-active-consumer": true}
	}
	for name, shape := range map[string]struct {
		autoDelete bool
		args       amqp.Table
	}{
		"auto-delete":                         {autoDelete: true},
		"classic with single active consumer": {args: single("classic")},
		"quorum with single active consumer":  {args: single("quorum")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.raw(func(channel *amqp.Channel) error {
				_, err := channel.QueueDeclare("letters", true, shape.autoDelete, false, false, shape.args)
				return err
			})
			_, coverage := s.list(s.storeIn("letters"))
			require.Zero(t, coverage)
			s.fill("letters", 50, 10)
			may := &grant{"^$", `^amq\.default$`, "^letters$"}
			for _, user := range []*sandbox{s, s.as("management", may), s.as("", may)} {
				_, coverage := user.list(user.storeIn("letters"))
				require.Equal(t, deadletter.Coverage{Size: 50, Scanned: 50, Matched: 50}, coverage)
			}
			assert.Equal(t, 50, s.inspect("letters").Messages)
		})
	}
}

func TestASelectionThatHoldsNothingYetIsNoReader(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.declareQueue("letters", nil)
	s.fill("letters", 5, 10)
	store := s.storeIn("letters")
	all, err := deadletter.SelectAll(t.Context(), store)
	require.NoError(t, err)
	_, coverage := s.list(store)
	assert.Equal(t, deadletter.Coverage{Size: 5, Scanned: 5, Matched: 5}, coverage)
	assert.NoError(t, all.Close(t.Context()))
}
