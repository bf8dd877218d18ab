package scan

import (
	"context"
	"maps"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
	"github.com/mulligan/mulligan/internal/sharedlock"
)

// lockKeyPrefix sets the lock's claims apart from the removals, whose topic they
// share so that the lock needs no topic or permission of its own. A claim's value
// is no JSON object, so no reader takes it for a removal.
const lockKeyPrefix = "lock:"

// Lock also proves that this user may write removals, before any letter is sent.
func (s *Scanner) Lock(ctx context.Context, topic string) (driver.Lock, error) {
	existing, err := s.prepareRemovals(ctx, topic)
	if err != nil {
		return nil, err
	}
	removals := s.removalLogOf(topic, existing)
	if removals == nil {
		return nil, conn.MissingTopics(topology.RemovalsTopic(topic))
	}
	store := lockClaims{scanner: s, topic: topic, removals: removals}
	// A long first reading must not come between a claim and its renewal.
	if _, err := store.Read(ctx); err != nil {
		return nil, err
	}
	held, err := sharedlock.Acquire(ctx, store)
	if err != nil {
		return nil, err
	}
	return held, nil
}

// lockClaims is a [sharedlock.ClaimStore]. A write returns once every replica has it, and
// a reading goes up to there.
type lockClaims struct {
	scanner  *Scanner
	topic    string
	removals *removalLog
}

func (store lockClaims) Read(ctx context.Context) (claims map[string]string, _ error) {
	err := store.removals.read(ctx, func(seen *removalSet) { claims = maps.Clone(seen.lockClaims) })
	return claims, err
}

func (store lockClaims) Write(ctx context.Context, name, value string) error {
	return store.put(ctx, name, sarama.StringEncoder(value))
}

func (store lockClaims) Erase(ctx context.Context, name string) error {
	return store.put(ctx, name, nil)
}

// put uses one partition, since a claim may be erased by a process that hashes keys otherwise.
func (store lockClaims) put(ctx context.Context, name string, value sarama.Encoder) error {
	return store.scanner.writeRemovals(ctx, store.topic, &sarama.ProducerMessage{
		Topic: store.removals.topic, Key: sarama.StringEncoder(lockKeyPrefix + name), Value: value, Metadata: wire.Pin(0),
	})
}
