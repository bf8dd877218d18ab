package archive_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/storetest"
)

// billingAt is a consumer billing, of a topic on a broker.
type billingAt struct {
	topic  string
	broker deadletter.Broker
}

func (b billingAt) Owner(context.Context) deadletter.Owner {
	return deadletter.Owner{Broker: b.broker, Topic: b.topic, Consumer: "billing"}
}

var (
	onKafka  = deadletter.Broker{Kind: "kafka", Address: "kafka:9092", ID: "cluster-1"}
	onRabbit = deadletter.Broker{Kind: "rabbitmq", Address: "rabbit/shop", ID: "rabbit@one/shop", Changeable: true}
	onSQS    = deadletter.Broker{Kind: "sqs", Address: "us-east-1", ID: "111122223333"}
)

func unclaimed(t *testing.T, store *archive.Store) []archive.Consumer {
	t.Helper()
	found, err := store.Unclaimed(t.Context())
	require.NoError(t, err)
	return found
}

func TestAConsumerIsKnownByItsBrokerAndTopic(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		a, letters := open(t, location), storetest.Letters("declined", 2)
		storetest.Add(t, a.StoreOf(billingAt{"orders", onKafka}), letters[0])
		storetest.Add(t, a.StoreOf(billingAt{"orders", onRabbit}), letters[1])

		for name, c := range map[string]struct {
			owner billingAt
			want  []deadletter.Letter
		}{
			"another topic":               {billingAt{"refunds", onKafka}, nil},
			"another kind":                {billingAt{"orders", onSQS}, nil},
			"another cluster, same name":  {billingAt{"orders", deadletter.Broker{Kind: "kafka", Address: onKafka.Address, ID: "cluster-2"}}, nil},
			"the cluster through a relay": {billingAt{"orders", deadletter.Broker{Kind: "kafka", Address: "localhost:1", ID: onKafka.ID}}, letters[:1]},
			"the cluster while down":      {billingAt{"orders", deadletter.Broker{Kind: "kafka", Address: onKafka.Address, Unreachable: true}}, letters[:1]},
			"another node":                {billingAt{"orders", deadletter.Broker{Kind: "rabbitmq", Address: onRabbit.Address, ID: "rabbit@two/shop", Changeable: true}}, letters[1:]},
			"another virtual host":        {billingAt{"orders", deadletter.Broker{Kind: "rabbitmq", Address: "rabbit/test", ID: "rabbit@one/test", Changeable: true}}, nil},
		} {
			t.Run(name, func(t *testing.T) { requireLetters(t, a.StoreOf(c.owner), c.want...) })
		}

		unknown := a.StoreOf(billingAt{"orders", deadletter.Broker{Kind: "kafka", Address: "localhost:1", Unreachable: true}})
		_, err := unknown.Summary(t.Context())
		assert.ErrorContains(t, err, "until its broker answers", "unknown is not zero")
		_, err = a.Store("billing").Summary(t.Context())
		assert.ErrorContains(t, err, "StoreOf")
	})
}

func TestProcessesThatStartTogetherAddOneConsumer(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		letters, owner := storetest.Letters("declined", 6), billingAt{"orders", onKafka}
		storetest.Add(t, open(t, location).StoreOf(billingAt{"refunds", onKafka}), letters[0])
		var processes sync.WaitGroup
		for i := range letters {
			store := open(t, location).StoreOf(owner)
			processes.Go(func() { assert.NoError(t, store.Add(t.Context(), letters[i:i+1])) })
		}
		processes.Wait()
		requireLetters(t, open(t, location).StoreOf(owner), letters...)
	})
}

func TestANameAloneMeansTheConsumerThatWasCollected(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		ours, theirs, letters := open(t, location), open(t, location), storetest.Letters("declined", 2)
		ourQueue, theirQueue := memoryQueue(t), memoryQueue(t)
		storetest.Add(t, ourQueue, letters[0])
		storetest.Add(t, theirQueue, letters[1])
		collect(t, theirs.Store("billing"), theirQueue)

		_, err := deadletter.Redrive(t.Context(), storetest.SelectAll(t, ours.Store("billing")), ourQueue, deadletter.RedriveOptions{})
		require.ErrorContains(t, err, "of another with that name")
		collect(t, ours.Store("billing"), ourQueue)
		requireLetters(t, ours.Store("billing"), letters[0])
		requireLetters(t, theirs.Store("billing"), letters[1])
	})
}

func TestTrimSparesOtherServices(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		letter, later := storetest.Letters("declined", 1)[0], time.Now().Add(time.Hour)
		theirs := open(t, location).StoreOf(billingAt{"orders", onKafka})
		storetest.Add(t, theirs, letter)
		purge(t, storetest.SelectAll(t, theirs))

		a := open(t, location)
		_, err := a.Trim(t.Context(), later)
		require.ErrorContains(t, err, "call Collect")
		collect(t, a.Store("billing"), memoryQueue(t))
		trimmed, err := a.Trim(t.Context(), later)
		require.NoError(t, err)
		assert.Zero(t, trimmed)
		assert.NotNil(t, get(t, theirs, letter.ID).Note)
	})
}

func TestAConsumerThatHasMovedIsToldOfItsLettersAndCanAdoptThem(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		a, letters := open(t, location), storetest.Letters("declined", 4)
		before, after := a.StoreOf(billingAt{"orders", onRabbit}), a.StoreOf(billingAt{"orders", onKafka})
		storetest.Add(t, before, letters[:3]...)
		purge(t, storetest.Select(t, before.Noting(archive.Purged, "ops"), only(letters[0]), 1))
		storetest.Add(t, after, letters[3])
		assert.Empty(t, unclaimed(t, a.StoreOf(billingAt{"refunds", onKafka})))

		left := unclaimed(t, after)
		require.Len(t, left, 1)
		adopted, err := after.Adopt(t.Context(), left[0].Key)
		require.NoError(t, err)
		assert.Equal(t, 2, adopted)
		requireLetters(t, after, letters[1:]...)
		assert.Equal(t, "ops", get(t, after, letters[0].ID).Note.By)
		countsMatchRows(t, after)
		assert.Empty(t, unclaimed(t, after))
		resolved, err := before.CountResolved(t.Context())
		require.NoError(t, err)
		assert.Zero(t, resolved)
	})
}

func TestOneChangeAtATimeForAConsumer(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		owner := billingAt{"orders", onKafka}
		first, second := open(t, location), open(t, location)
		storetest.Add(t, first.StoreOf(owner), storetest.Letters("declined", 2)...)
		held := storetest.SelectAll(t, first.StoreOf(owner))

		brief, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		_, err := deadletter.SelectAll(brief, second.StoreOf(owner))
		require.ErrorIs(t, err, deadletter.ErrBusy)
		purge(t, storetest.SelectAll(t, second.StoreOf(billingAt{"refunds", onKafka})))
		assert.Equal(t, 2, purge(t, held).Done)
		assert.Zero(t, purge(t, storetest.SelectAll(t, second.StoreOf(owner))))
	})
}

func TestARunningServicesLettersAreNotUnclaimedAndCannotBeAdopted(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		a := open(t, location)
		theirs, ours := a.StoreOf(billingAt{"orders", onRabbit}), a.StoreOf(billingAt{"orders", onKafka})
		storetest.Add(t, theirs, storetest.Letters("declined", 1)...)
		key := unclaimed(t, ours)[0].Key
		require.NoError(t, theirs.Heartbeat(t.Context()))

		assert.Empty(t, unclaimed(t, ours))
		_, err := ours.Adopt(t.Context(), key)
		assert.ErrorContains(t, err, "another service")
	})
}

func TestClustersWithOneDefaultNameStayApart(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, location string) {
		a, letters := open(t, location), storetest.Letters("declined", 2)
		at := func(address string) *archive.Store {
			broker := onRabbit
			broker.Address = address
			return a.StoreOf(billingAt{"orders", broker})
		}
		require.NoError(t, at("eu/shop").Heartbeat(t.Context()))
		storetest.Add(t, at("tunnel/shop"), letters[0])
		require.NoError(t, at("us/shop").Heartbeat(t.Context()))
		storetest.Add(t, at("us/shop"), letters[1])

		requireLetters(t, at("eu/shop"), letters[0])
		requireLetters(t, at("us/shop"), letters[1])
		_, err := at("tunnel/shop").Summary(t.Context())
		assert.ErrorContains(t, err, "several brokers")
	})
}
