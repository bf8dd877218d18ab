package rabbitmq_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

// returnAll returns all count messages of a queue, so many times, as another tool would.
func (s *sandbox) returnAll(name string, count, times int) {
	s.Helper()
	for range times {
		s.raw(func(channel *amqp.Channel) error {
			require.NoError(s, channel.Qos(count, 0, false))
			deliveries, err := channel.Consume(name, "", false, false, false, false, nil)
			require.NoError(s, err)
			for range count {
				next(s, deliveries)
			}
			return nil
		})
		s.awaitIdle(name)
	}
}

func (s *sandbox) awaitIdle(name string) {
	s.Helper()
	s.await("the readers to leave", func() bool {
		state := s.inspect(name)
		return state.Consumers == 0 && state.Messages > 0
	})
}

func drain(t *testing.T, cursor deadletter.Cursor) (all []deadletter.Entry) {
	t.Helper()
	for {
		entries, err := cursor.Next(t.Context())
		if errors.Is(err, io.EOF) {
			require.Empty(t, cursor.Shortfall())
			return all
		}
		require.NoError(t, err)
		all = append(all, entries...)
	}
}

func TestNoKindOfScanUsesUpADeliveryLimit(t *testing.T) {
	t.Parallel()
	for name, args := range map[string]amqp.Table{
		"a limit alone":          {},
		"full and dropping":      {"x-max-length": 30},
		"full by bytes":          {"x-max-length-bytes": 300},
		"single active consumer": {"x-single-active-consumer": true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			maps.Copy(args, limitedTo(1))
			s.declareQueue("letters", args)
			s.fill("letters", 30, 10)
			store := s.storeIn("letters")
			want, _ := s.list(store)
			require.Len(t, want, 30)
			for round := range 3 {
				for range round + 1 {
					_, err := deadletter.Select(t.Context(), store, deadletter.Filter{Limit: 3})
					require.NoError(t, err)
				}
				cursor, err := store.Scan(t.Context(), deadletter.Removing)
				require.NoError(t, err)
				entries := drain(t, cursor)
				require.Len(t, entries, len(want))
				require.NoError(t, cursor.Remove(t.Context(), entries[7:8]))
				require.NoError(t, cursor.Close(t.Context()))
				want = slices.Delete(want, 7, 8)

				got, coverage := s.list(store)
				require.Empty(t, coverage.Shortfall)
				require.Equal(t, numbers(want), numbers(got))
				require.Equal(t, want, got)
			}
		})
	}
}

func TestLettersPastANewPolicysLimitSurvive(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.fill(deadLetters, 20, 10)
	s.returnAll(deadLetters, 20, 4)
	s.setPolicy("limit", "dlq$", 0, `{"delivery-limit":2}`)
	for range 5 {
		letters, _ := s.list(s.store())
		require.Len(t, letters, 20)
	}
}

func TestKilledScansDoNotUseUpADeliveryLimit(t *testing.T) {
	t.Parallel()
	for name, access := range map[string]deadletter.Access{"reading": deadletter.ReadOnly, "removing": deadletter.Removing} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.declareQueue("letters", limitedTo(2))
			s.fill("letters", 20, 10)
			store := s.storeIn("letters")
			for range 7 {
				cursor, err := store.Scan(t.Context(), access)
				require.NoError(t, err)
				require.Len(t, drain(t, cursor), 20)
				arrivals, err := cursor.Arrivals(t.Context())
				require.NoError(t, err)
				require.Zero(t, arrivals)
				s.proxy.Cut()
				_ = cursor.Close(t.Context())
				s.await("the readers to leave", func() bool { return s.inspect("letters").Consumers == 0 })
			}
			letters, _ := s.list(store)
			require.Len(t, letters, 20)
			assert.IsIncreasing(t, slices.Sorted(slices.Values(numbers(letters))))
		})
	}
}

func TestCopiesAreNeitherReadTwiceNorTakenForArrivals(t *testing.T) {
	t.Parallel()
	for name, access := range map[string]deadletter.Access{"reading": deadletter.ReadOnly, "removing": deadletter.Removing} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.declareQueue("letters", limitedTo(3))
			// On 4.x the copy of an urgent letter overtakes the others.
			for i := range 12 {
				s.publishRaw("", "letters", amqp.Publishing{Body: fmt.Appendf(nil, "%06d", i), Priority: uint8(i % 2 * 9)})
			}
			s.returnAll("letters", 4, 3)
			cursor, err := s.storeIn("letters").Scan(t.Context(), access)
			require.NoError(t, err)
			s.publishRaw("", "letters", amqp.Publishing{Body: []byte("newer!")})
			var read []string
			for _, entry := range drain(t, cursor) {
				read = append(read, string(entry.Payload))
			}
			slices.Sort(read)
			assert.Len(t, slices.Compact(read), 12)
			assert.NotContains(t, read, "newer!")
			arrivals, err := cursor.Arrivals(t.Context())
			require.NoError(t, err)
			assert.Equal(t, 1, arrivals)
			require.NoError(t, cursor.Close(t.Context()))
			assert.Equal(t, 13, s.inspect("letters").Messages)
		})
	}
}

func TestACopyIsTheSameLetter(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.declareQueue("letters", limitedTo(1))
	s.declareQueue("bystander", nil)
	s.declareQueue("work", amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "letters"})
	typed := amqp.Publishing{
		Headers: amqp.Table{"small": int16(7), "bytes": []byte{0xff}, "nested": amqp.Table{"list": []any{true, 1.5}}},
		Body:    []byte("typed"), MessageId: "m", CorrelationId: "c", Timestamp: time.Unix(1_700_000_000, 0), DeliveryMode: amqp.Persistent,
	}
	s.publishRaw("", "work", typed)
	s.await("the letter", func() bool { return s.inspect("letters").Messages == 1 })
	direct := amqp.Publishing{Headers: amqp.Table{"CC": []any{"bystander"}}, UserId: s.address().User.Username(), Expiration: "3600000"}
	s.publishRaw("", "letters", direct)

	store := s.as("", &grant{"^$", `^amq\.default$`, "^letters$"}).storeIn("letters")
	want, _ := s.list(store)
	require.Len(t, want, 2)
	var expires time.Time
	for range 5 {
		got, _ := s.list(store)
		require.Len(t, got, 2)
		expires, got[1].ExpiresAt = got[1].ExpiresAt, time.Time{}
		require.Equal(t, want, got)
	}
	assert.WithinDuration(t, time.Now().Add(time.Hour), expires, waitLimit)
	assert.Equal(t, 1, s.inspect("bystander").Messages)

	seen := s.takeRaw("letters")
	assert.Subset(t, seen.Headers, typed.Headers)
	assert.Equal(t, "work", seen.Headers["x-death"].([]any)[0].(amqp.Table)["queue"])
	assert.Equal(t, []any{"m", "c", amqp.Persistent}, []any{seen.MessageId, seen.CorrelationId, seen.DeliveryMode})
	left, err := strconv.Atoi(s.takeRaw("letters").Expiration)
	require.NoError(t, err)
	assert.Less(t, left, 3_600_000, "copying must not restart the expiration each time")
}

func TestAFullQueueThatRejectsWritesLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.declareQueue("letters", amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1, "x-max-length": 10, "x-overflow": "reject-publish"})
	// Letters that a reader holds do not count, so the queue ends far over its limit.
	s.raw(func(channel *amqp.Channel) error {
		deliveries, err := channel.Consume("letters", "", false, false, false, false, nil)
		require.NoError(t, err)
		for i := range 25 {
			s.publishRaw("", "letters", amqp.Publishing{Body: fmt.Appendf(nil, "%06d", i)})
			next(t, deliveries)
		}
		return nil
	})
	s.awaitIdle("letters")
	store := s.storeIn("letters")
	for limit := range 5 {
		_, err := deadletter.Select(t.Context(), store, deadletter.Filter{Limit: limit})
		require.NoError(t, err)
		require.Equal(t, 25, s.inspect("letters").Messages)
	}
}

func TestAQueueThatCannotBeReadSafelyIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.declareQueue("limited", limitedTo(1))
	s.declareQueue("zero", limitedTo(0))
	s.declareQueue("classic", nil)
	for _, name := range []string{"limited", "zero", "classic"} {
		s.fill(name, 3, 10)
	}
	reader := s.as("management", &grant{"^$", "^$", ".*"})
	_, err := deadletter.Select(t.Context(), reader.storeIn("limited"), deadletter.Filter{})
	assert.ErrorContains(t, err, "amq.default")
	assert.False(t, s.takeRaw("limited").Redelivered)

	for _, user := range []*sandbox{s, reader} {
		_, err = deadletter.Select(t.Context(), user.storeIn("zero"), deadletter.Filter{})
		assert.ErrorContains(t, err, "delivery limit is 0")
	}
	assert.Equal(t, 3, s.inspect("zero").Messages)

	letters, _ := reader.list(reader.storeIn("classic"))
	assert.Len(t, letters, 3)
}

// It weighs the heap, and so is not parallel.
func TestPagesThatOverflowLoseNoLetterOnItsLastDelivery(t *testing.T) {
	s := newSandbox(t)
	s.declareQueue("letters", limitedTo(1))
	const small, large = 42, 48
	s.fill("letters", small, 10)
	s.fill("letters", large, 1<<20)
	s.returnAll("letters", small+large, 1)
	cursor, err := s.storeIn("letters").Scan(t.Context(), deadletter.Removing)
	require.NoError(t, err)
	assert.Len(t, drain(t, cursor), small+large)
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	assert.Less(t, stats.HeapAlloc, uint64(40<<20))
	require.NoError(t, cursor.Close(t.Context()))
	assert.Equal(t, small+large, s.inspect("letters").Messages)
}

func TestALetterThatArrivesAmongTheCopiesOfAListingIsNotPurged(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.declareQueue("letters", limitless(t))
	s.fill("letters", 20, 10)
	store := s.storeIn("letters")
	s.list(store)
	all, err := deadletter.SelectAll(t.Context(), store)
	require.NoError(t, err)

	_, err = deadletter.Walk(t.Context(), store, deadletter.Filter{}, func(letter deadletter.Letter) error {
		if string(letter.Payload[:6]) == "000000" {
			s.publishRaw("", "letters", amqp.Publishing{Body: []byte("newer!")})
		}
		return nil
	})
	require.NoError(t, err)
	result, err := deadletter.Purge(t.Context(), all, nil)
	require.NoError(t, err)
	assert.Equal(t, 20, result.Done)
	assert.Equal(t, "newer!", string(s.takeRaw("letters").Body))
}
