package rabbitmq_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/deadletter"
)

func (s *sandbox) lock(broker driver.Broker) driver.Lock {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	defer cancel()
	lock, err := broker.Lock(ctx, deadLetters)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, lock.Unlock(context.Background())) })
	return lock
}

func TestLockKeepsOthersOutWithTheDocumentedPermissions(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	operator := s.as("", new(documented(t, "operator"))).openDriver()
	withoutConfigure := s.as("", &grant{"^$", `^amq\.default$`, ".*"}).openDriver()
	held := s.lock(operator)
	for _, other := range []driver.Broker{operator, withoutConfigure} {
		brief, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		_, err := other.Lock(brief, deadLetters)
		cancel()
		require.ErrorIs(t, err, deadletter.ErrBusy)
	}
	require.NoError(t, held.Err())
	require.NoError(t, held.Unlock(t.Context()))
	assert.NoError(t, s.lock(withoutConfigure).Err())

	_, err := s.openDriver().Lock(t.Context(), "nowhere")
	assert.ErrorContains(t, err, `queue "nowhere"`)
}

func TestLockOfAFrozenHolderEndsWhateverItsHeartbeat(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it waits for the heartbeat")
	}
	s := newSandbox(t)
	s.declareQueue(deadLetters, nil)
	s.broker.URL += "?heartbeat=600"
	frozen := s.lock(s.openDriver())
	s.proxy.Stall(true)
	other := newSandbox(t)
	other.lock(other.openDriver())
	assert.Error(t, frozen.Err())
}

func TestLockStopsItsHolderBeforeTheBrokerTakesLettersBack(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.declareQueue(deadLetters, nil)
	s.fill(deadLetters, 5, 10)
	s.options = []rabbitmq.Option{rabbitmq.WithUnackedTimeLimit(time.Nanosecond)}
	broker := s.openDriver()
	lock := s.lock(broker)
	cursor, err := broker.Browse(t.Context(), deadLetters, deadletter.Removing)
	require.NoError(t, err)
	require.NoError(t, lock.Err())
	found, err := cursor.Next(t.Context())
	require.NoError(t, err)
	assert.ErrorContains(t, lock.Err(), "consumer_timeout")

	// The classic queue now shows no consumer, though a letter is held.
	require.NoError(t, cursor.Remove(t.Context(), []string{found[0].Handle}))
	_, coverage := s.list(s.storeIn(deadLetters))
	assert.Contains(t, coverage.Shortfall, "another reader")
	require.NoError(t, cursor.Close(t.Context()))
}
