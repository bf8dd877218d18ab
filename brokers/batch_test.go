package brokers_test

import (
	"cmp"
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
				mostCalls := 2*9 + 1
				if strings.HasSuffix(name, "hang") {
					mostCalls = 1 + 300
				}
				assert.LessOrEqual(s, len(table.calls.List()), mostCalls)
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

func TestAHangingRowHoldsUpOtherKeysForSecondsAndNotForTheTimeout(t *testing.T) {
	inBubble(t, func(s *service) {
		table := s.startBatches("", 500, refusing("bad/", fake.Hang))
		s.publish("first/")
		s.pass(time.Second)
		s.publish("bad/")
		for round := range 20 {
			var names []string
			for _, key := range named(499, "k") {
				names = append(names, fmt.Sprint(key, "/", round))
			}
			s.publish(names...)
			s.pass(time.Second)
		}
		assert.Equal(s, 1+20*499, len(table.stored.List()))
		assert.Zero(s, *s.stats().Waiting, "the bad row has its whole timeout")
	})
}

func TestBatchesThatAreSlowAsARuleAreNotCancelled(t *testing.T) {
	inBubble(t, func(s *service) {
		table := s.startBatches("", 200, func(ctx context.Context, msgs []*message.Message) error {
			time.Sleep(time.Duration(len(msgs)) * time.Second)
			return ctx.Err()
		})
		for _, size := range []int{1, 200, 200} {
			s.publish(named(size, "")...)
			s.pass(5 * time.Minute)
		}
		assert.Equal(s, []int{1, 200, 200}, table.sizes())
	})
}

// rowByRow names each message that fails, and so all that come after its context has ended.
func rowByRow(insert func(context.Context, *message.Message) error) middleware.BatchFunc {
	return func(ctx context.Context, msgs []*message.Message) error {
		failed := middleware.BatchErrors{}
		for i, msg := range msgs {
			if err := cmp.Or(ctx.Err(), insert(ctx, msg)); err != nil {
				failed[i] = err
			}
		}
		return failed
	}
}

func TestTheRowsBehindOneThatHangsSpendNoAttempt(t *testing.T) {
	inBubble(t, func(s *service) {
		s.startBatches("retry: {max_attempts: 1}", 300, rowByRow(func(ctx context.Context, msg *message.Message) error {
			if msg.UUID == "0" {
				return fake.Hang(ctx)
			}
			return nil
		}))
		s.publish(named(300, "")...)
		s.pass(11 * time.Minute)
		assert.Equal(s, "0", string(s.onlyLetter().Payload))
		assert.Zero(s, *s.stats().Backlog)
	})
}

func TestAMessageSpendsNoAttemptWhenItsNeighbourIsTakenAway(t *testing.T) {
	inBubble(t, func(s *service) {
		taken, kept := &fake.Delivery{Name: "taken", Taken: make(chan struct{})}, &fake.Delivery{Name: "kept"}
		b := &fake.Broker{Backlog: make(chan *fake.Delivery, 2)}
		b.Backlog <- taken
		b.Backlog <- kept
		s.drivers = append(s.drivers, b)
		s.start("brokers: {main: {url: 'fake://'}}\nconsumers: {billing: {topic: orders, retry: {max_attempts: 1}}}",
			middleware.Batch(2, time.Second, rowByRow(func(ctx context.Context, _ *message.Message) error {
				time.Sleep(time.Second)
				return ctx.Err()
			})))
		s.pass(100 * time.Millisecond)
		close(taken.Taken)
		s.pass(time.Minute)
		assert.Equal(s, []string{fake.Acked}, kept.Settled.List())
	})
}

func TestAMessageThatExpiresInABatchGetsNoFurtherCall(t *testing.T) {
	inBubble(t, func(s *service) {
		table := s.startBatches("expires_after: 1m", 8, refusing("0", fake.Hang))
		s.publish(named(8, "")...)
		s.pass(time.Hour)
		assert.Equal(s, []int{8}, table.sizes())
		require.Len(s, s.letters.List(), 8)
		for _, letter := range s.letters.List() {
			assert.Equal(s, deadletter.ReasonExpired, letter.Reason)
		}
	})
}

func TestGatheringABatchIsNoStall(t *testing.T) {
	inBubble(t, func(s *service) {
		s.start(billingWith(""), middleware.Batch(500, 2*time.Minute, insertAll))
		s.publish("1")
		s.pass(90 * time.Second)
		assert.NoError(s, s.client.Health(s.Context()))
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
