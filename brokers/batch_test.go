package brokers_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

// table stands for a database that takes all of a batch or none.
type table struct {
	calls  fake.Journal[[]string]
	stored fake.Journal[string]
}

func (s *service) startBatches(keys string, size int, insert middleware.BatchFunc) *table {
	t := &table{}
	s.start(billingWith(keys), middleware.Batch(size, 50*time.Millisecond, func(ctx context.Context, msgs []*message.Message) error {
		names := namesOf(msgs)
		t.calls.Add(names)
		err := insert(ctx, msgs)
		for i := 0; err == nil && i < len(names); i++ {
			t.stored.Add(names[i])
		}
		return err
	}))
	return t
}

func (t *table) sizes() (sizes []int) {
	for _, call := range t.calls.List() {
		sizes = append(sizes, len(call))
	}
	return sizes
}

func namesOf(msgs []*message.Message) (names []string) {
	for _, msg := range msgs {
		names = append(names, string(msg.Payload))
	}
	return names
}

func insertAll(context.Context, []*message.Message) error { return nil }

// refusing fails a batch that has the named message.
func refusing(name string, fail func(context.Context) error) middleware.BatchFunc {
	return func(ctx context.Context, msgs []*message.Message) error {
		if slices.Contains(namesOf(msgs), name) {
			return fail(ctx)
		}
		return nil
	}
}

func TestBatchesFillUnderTheDefaultConcurrency(t *testing.T) {
	for name, prefix := range map[string]string{"no key": "", "one key": "a/"} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(s *service) {
				table := s.startBatches("", 500, insertAll)
				s.publish(named(1100, prefix)...)
				assert.Equal(s, []int{500, 500}, table.sizes())
				s.pass(50 * time.Millisecond)
				assert.Equal(s, []int{500, 500, 100}, table.sizes())
			})
		})
	}
}

func TestBatchesGrowWhileEveryCallIsBusy(t *testing.T) {
	inBubble(t, func(s *service) {
		table := s.startBatches("concurrency: 1", 100, func(context.Context, []*message.Message) error {
			time.Sleep(time.Second)
			return nil
		})
		for _, name := range named(11, "") {
			s.publish(name)
			s.pass(90 * time.Millisecond)
		}
		s.pass(time.Minute)
		assert.Equal(s, []int{1, 10}, table.sizes())
	})
}

func TestOneBadRowIsOneDeadLetter(t *testing.T) {
	for name, fail := range map[string]func(context.Context) error{
		"an error":    func(context.Context) error { return errDeclined },
		"a permanent": func(context.Context) error { return retry.Permanent(errDeclined) },
		"a panic":     func(context.Context) error { panic("nil map") },
		"a hang":      fake.Hang,
		"a deaf hang": func(context.Context) error {
			time.Sleep(time.Hour)
			return nil
		},
		"a stray index":   func(context.Context) error { return middleware.BatchErrors{300: errDeclined} },
		"a failed commit": func(context.Context) error { return errors.Join(middleware.BatchErrors{0: errDeclined}, errTooMany) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(s *service) {
				table := s.startBatches("timeout: 10s, retry: {max_attempts: 1}", 300, refusing("k137/", fail))
				var names []string
				for _, key := range named(300, "k") {
					names = append(names, key+"/")
				}
				s.publish(names...)
				s.pass(2 * time.Minute)
				assert.Equal(s, "k137/", string(s.onlyLetter().Payload))
				assert.ElementsMatch(s, slices.Delete(names, 137, 138), table.stored.List())
				assert.LessOrEqual(s, len(table.calls.List()), 2*9+1)
				s.pass(2 * time.Hour)
			})
		})
	}
}

func TestAHangingRowHoldsUpNoLaterBatch(t *testing.T) {
	inBubble(t, func(s *service) {
		table := s.startBatches("", 10, refusing("bad/0", fake.Hang))
		s.publish(named(1000, "bad/")...)
		s.publish(named(100, "good/")...)
		s.pass(time.Second)
		assert.Equal(s, named(100, "good/"), table.stored.List())
	})
}

func TestAnOutageCostsABatchUnderTwiceItsSizeInCalls(t *testing.T) {
	for _, prefix := range []string{"", "a/"} {
		inBubble(t, func(s *service) {
			table := s.startBatches("retry: {delays: [1h]}", 300, func(context.Context, []*message.Message) error { return errDeclined })
			s.publish(named(300, prefix)...)
			s.pass(time.Minute)
			assert.Len(s, table.calls.List(), 2*300-1)
			assert.Equal(s, 300, *s.stats().Waiting)
			assert.Empty(s, s.letters.List())
		})
	}
}

func TestEachMessageOfABatchHasItsOwnVerdict(t *testing.T) {
	inBubble(t, func(s *service) {
		table := s.startBatches("retry: {max_attempts: 2}", 10, func(_ context.Context, msgs []*message.Message) error {
			failed := middleware.BatchErrors{}
			for i, msg := range msgs {
				first := retry.Attempt(msg.Context()) == 1
				switch name := msg.UUID; {
				case name == "permanent":
					failed[i] = retry.Permanent(errDeclined)
				case name == "discarded":
					failed[i] = retry.Discard(errDeclined)
				case name == "flaky" && first:
					failed[i] = errDeclined
				case name == "nacked" && first:
					msg.Nack()
				}
			}
			return fmt.Errorf("insert: %w", failed)
		})
		s.publish("fine", "permanent", "discarded", "flaky", "nacked")
		s.pass(time.Minute)
		require.Equal(s, []int{5, 2}, table.sizes())
		assert.ElementsMatch(s, []string{"flaky", "nacked"}, table.calls.List()[1])
		assert.Equal(s, deadletter.ReasonPermanent, s.onlyLetter().Reason)
	})
}

func TestAHalfDoesNotSeeWhatTheFailedCallChanged(t *testing.T) {
	inBubble(t, func(s *service) {
		table := s.startBatches("", 2, func(_ context.Context, msgs []*message.Message) error {
			if len(msgs) == 1 {
				return nil
			}
			msgs[0].Payload[0], msgs[1] = 'x', nil
			return errDeclined
		})
		s.publish("1", "2")
		assert.ElementsMatch(s, []string{"1", "2"}, table.stored.List())
	})
}

func TestAStopCancelsABatchAndSpendsNothing(t *testing.T) {
	inBubble(t, func(s *service) {
		table := s.startBatches("concurrency: 1", 10, func(ctx context.Context, _ []*message.Message) error { return fake.Hang(ctx) })
		s.publish(named(15, "")...)
		s.stop()
		assert.Less(s, s.elapsed(), time.Second)
		assert.Equal(s, []int{10}, table.sizes())
		s.open(billingWith(""))
		assert.Equal(s, 15, *s.stats().Backlog)
		assert.Zero(s, *s.stats().Waiting)
	})
}

func TestBatchesThatDoNotEndAreAStall(t *testing.T) {
	inBubble(t, func(s *service) {
		s.startBatches("", 10, func(ctx context.Context, _ []*message.Message) error { return fake.Hang(ctx) })
		s.publish("1")
		s.pass(70 * time.Second)
		assert.ErrorIs(s, s.client.Health(s.Context()), brokers.ErrStalled)
	})
}

func TestSplittingKeepsToTheRate(t *testing.T) {
	inBubble(t, func(s *service) {
		table := s.startBatches("rate_limit: 100/s, retry: {max_attempts: 1}", 4, func(context.Context, []*message.Message) error { return errDeclined })
		s.publish(named(4, "")...)
		s.pass(55 * time.Millisecond)
		assert.Len(s, table.calls.List(), 3)
		s.pass(time.Second)
		assert.Len(s, table.calls.List(), 7)
	})
}

// Under key, a message that has failed alone may be overtaken. Under strict, none may.
func TestBatchesKeepEachKeyInOrder(t *testing.T) {
	for seed := range uint64(12) {
		ordering := []string{"key", "strict"}[seed%2]
		t.Run(fmt.Sprint(ordering, seed), func(t *testing.T) {
			inBubble(t, func(s *service) {
				random := rand.New(rand.NewPCG(seed, 1))
				keys, size, concurrency := 1+random.IntN(12), 1+random.IntN(40), 1+random.IntN(4)
				var names []string
				flaky := map[string]bool{}
				for i := range 200 {
					names = append(names, fmt.Sprintf("%d/%03d", random.IntN(keys), i))
					flaky[names[i]] = random.IntN(15) == 0
				}

				var mu sync.Mutex
				running, calls := map[string]bool{}, 0
				table := s.startBatches(fmt.Sprintf("ordering: %s, concurrency: %d", ordering, concurrency), size, func(_ context.Context, msgs []*message.Message) (err error) {
					mu.Lock()
					defer mu.Unlock()
					calls++
					assert.LessOrEqual(s, calls, concurrency)
					assert.LessOrEqual(s, len(msgs), size)
					for _, msg := range msgs {
						assert.False(s, running[brokers.Key(msg)], "a key is in two calls")
					}
					for _, msg := range msgs {
						running[brokers.Key(msg)] = true
						if flaky[msg.UUID] && retry.Attempt(msg.Context()) == 1 {
							err = errDeclined
						}
					}
					pause := time.Duration(random.IntN(20)) * time.Millisecond
					mu.Unlock()
					time.Sleep(pause)
					mu.Lock()
					calls--
					for _, msg := range msgs {
						delete(running, brokers.Key(msg))
					}
					return err
				})
				s.publish(names...)
				s.pass(time.Minute)

				require.ElementsMatch(s, names, table.stored.List())
				last := map[string]string{}
				for _, name := range table.stored.List() {
					if key, _, _ := strings.Cut(name, "/"); ordering == "strict" || !flaky[name] {
						assert.Less(s, last[key], name)
						last[key] = name
					}
				}
			})
		})
	}
}
