package brokertest

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

// G7, for letters that no consumer wrote too.
var inspectChecks = []check{
	damagedRecordIsListedAndRedriven,
	lettersWithNoContextKeepTheirIDsAndAreRedriven,
	anotherToolsLetterGoesToItsOrigin,
	scanCreatesNothing,
	scanHarmsNoQueueThatWasMadeElsewhere,
	scanBesideAnotherIsWholeOrSaysThatItIsNot,
	statsCountBacklogRetriesAndLetters,
	backlogHasTheMessageThatIsRunning,
}

func runStoreSuite(t *testing.T, target Target) {
	storetest.Run(t, storetest.Target{
		Open: func(t *testing.T) deadletter.Store { return newScenario(t, target).openOperator() },
		// Partitions keep the order of one key, and these letters have a key each.
		Unordered: true,
		HeadsOnly: target.AlwaysStrict,
	})
}

// parcel has a key of its own, so that a FIFO queue shows it.
func parcel(id string, headers ...deadletter.Header) driver.Parcel {
	headers = append(headers, deadletter.Header{Name: deadletter.UUIDHeader, Value: []byte(id)})
	return driver.Parcel{Message: deadletter.Message{Key: []byte(id), Headers: headers, Payload: order(id).Payload}}
}

func damagedRecordIsListedAndRedriven(s *scenario) {
	op := s.openOperator()
	damaged := parcel("damaged")
	damaged.Record = []byte(`{"v":1,"id":"5f0c","attem`)
	op.sendRaw(damaged)

	letter := op.requireLetters(1, 0)[0]
	assert.Equal(s, deadletter.FormatDamaged, letter.Format)
	assert.Equal(s, string(damaged.Record), letter.Displaced)

	s.start(fail)
	op.redrive(op.selectBy(deadletter.Filter{IDs: []string{letter.ID}}, 1), 1, deadletter.RedriveOptions{})
	letter = op.requireLetters(1, 1)[0]
	assert.Equal(s, upTo(3), s.all(called).attempts())
	assert.Empty(s, letter.Format)
	assert.Equal(s, damaged.Payload, letter.Payload)
}

func lettersWithNoContextKeepTheirIDsAndAreRedriven(s *scenario) {
	op := s.openOperator()
	first, second := parcel("twin"), parcel("twin")
	if s.target.AlwaysStrict {
		second.Key = []byte("another")
	}
	op.sendRaw(first, second)

	letters := op.requireLetters(2, 0)
	assert.NotEqual(s, letters[0].ID, letters[1].ID)
	assert.Equal(s, deadletter.FormatNone, letters[0].Format)
	assert.Equal(s, deadletter.ReasonUnknown, letters[0].Reason)
	storetest.Same(s.T, letters, op.requireLetters(2, 0), true)

	s.start(succeed)
	op.redrive(op.selectBy(deadletter.Filter{IDs: []string{letters[1].ID}}, 1), 1, deadletter.RedriveOptions{})
	assert.Equal(s, first.Payload, s.await(succeeded, "twin", 1).Payload)
	op.requireLetters(1, 0)
}

func anotherToolsLetterGoesToItsOrigin(s *scenario) {
	owner := s.openOperator()
	owner.sendRaw(parcel("lost"), parcel("poisoned",
		deadletter.Header{Name: "reason_poisoned", Value: []byte("declined")},
		deadletter.Header{Name: "topic_poisoned", Value: []byte(s.topic)}))
	op := owner.withoutConfig()
	s.start(succeed)

	result, err := op.tryRedrive(s.Context(), op.selectAll(), deadletter.RedriveOptions{})
	require.ErrorIs(s, err, deadletter.ErrUndeliverable)
	assert.Equal(s, deadletter.Result{Selected: 2, Done: 1, Skipped: 1}, result)
	assert.Equal(s, keyed("poisoned", "poisoned").Metadata, s.await(succeeded, "poisoned", 1).Metadata)
	assert.Equal(s, !s.target.OneConsumer, s.logged("every consumer of"), "the warning")
	assert.Equal(s, []string{"lost"}, uuids(op.requireLetters(1, 0)))
}

func scanCreatesNothing(s *scenario) {
	s.skipWithout("provisioning", !s.target.Volatile)
	allowed := s.open(s.config())
	s.fixture.Broker.Provision = false
	missing := func() error { return s.open(s.config()).Prepare(s.Context()) }
	before := missing()
	require.Error(s, before)

	queue, err := allowed.DeadLetters(billing)
	require.NoError(s, err)
	_, err = deadletter.Export(s.Context(), queue, deadletter.Filter{}, io.Discard)
	assert.ErrorContains(s, err, queue.Name())
	_, _ = allowed.Stats(s.Context(), billing) // a driver may refuse, or answer that it cannot tell
	assert.EqualError(s, missing(), before.Error())
}

func scanHarmsNoQueueThatWasMadeElsewhere(s *scenario) {
	s.skipWithout("CreateQueue", s.fixture.CreateQueue != nil)
	s.fixture.CreateQueue(s.deadLetterQueue(billing))
	op := s.openOperator()
	op.addLetters("declined", 2)
	op.sendRaw(parcel("bare"))
	before, elsewhere := op.requireLetters(3, 0), op.withoutConfig()

	for range storetest.Scans {
		_, err := op.client.Stats(s.Context(), billing)
		require.NoError(s, err)
		elsewhere.selectBy(deadletter.Filter{Limit: 3}, 3)
	}
	storetest.Same(s.T, before, op.requireLetters(3, 0), true)
}

func scanBesideAnotherIsWholeOrSaysThatItIsNot(s *scenario) {
	op := s.openOperator()
	op.addLetters("declined", 2)
	reader, err := s.openOperator().Scan(s.Context(), deadletter.ReadOnly)
	require.NoError(s, err)
	defer func() { assert.NoError(s, reader.Close(s.Context())) }()
	for read := 0; read < 2; {
		entries, err := reader.Next(s.Context())
		require.NoError(s, err)
		read += len(entries)
	}

	time.Sleep(s.target.CountLag)
	if stats, err := op.client.Stats(s.Context(), billing); assert.NoError(s, err) && stats.DeadLetters != nil {
		assert.Equal(s, 2, *stats.DeadLetters)
	}
	coverage, err := deadletter.Export(s.Context(), op, deadletter.Filter{}, io.Discard)
	if coverage.Matched == 2 {
		assert.NoError(s, err)
	} else {
		assert.ErrorIs(s, err, deadletter.ErrIncomplete)
	}
}

func backlogHasTheMessageThatIsRunning(s *scenario) {
	svc := s.start(waitForCancel)
	s.publish(order("1"))
	s.await(called, "1", 1)
	s.poll("a backlog that is 1 or unknown", func() error {
		stats, err := svc.client.Stats(s.Context(), billing)
		if err == nil && stats.Backlog != nil && *stats.Backlog != 1 {
			err = fmt.Errorf("it is %d", *stats.Backlog)
		}
		return err
	})
}

func statsCountBacklogRetriesAndLetters(s *scenario) {
	s.setPolicy(2, 5*time.Minute)
	op := s.openOperator()
	var stats brokers.Stats
	// Only the dead letters must be known.
	await := func(backlog, waiting, letters int) {
		s.Helper()
		s.poll("the stats", func() (err error) {
			stats, err = op.client.Stats(s.Context(), billing)
			if err != nil {
				return err
			}
			or := func(count *int, unknown int) int {
				if count == nil {
					return unknown
				}
				return *count
			}
			got, want := [3]int{or(stats.Backlog, backlog), or(stats.Waiting, waiting), or(stats.DeadLetters, -1)}, [3]int{backlog, waiting, letters}
			if got != want {
				return fmt.Errorf("backlog, retries and dead letters are %v, not %v", got, want)
			}
			return nil
		})
	}
	await(0, 0, 0)
	assert.Nil(s, stats.Oldest)

	began := time.Now()
	s.publish(keyed("a", "stubborn"), keyed("b", "good"))
	letters := storetest.Letters("declined", 3)
	for i := range letters {
		letters[i].FailedAt = began // a driver may go by this, or by the broker's timestamp
	}
	storetest.Add(s.T, op, letters...)
	await(2, 0, 3)
	if stats.Oldest != nil {
		assert.WithinRange(s, *stats.Oldest, began.Add(-time.Second), time.Now())
	}

	_, err := deadletter.Purge(s.Context(), op.selectBy(deadletter.Filter{Limit: 1}, 1), nil)
	require.NoError(s, err)
	s.start(failing("stubborn"))
	await(0, 1, 2)
}
