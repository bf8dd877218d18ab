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

// lockKeyPrefix sets the lock's notes apart from the removals, whose topic they
// share so that the lock needs no topic or permission of its own. A note's value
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
	board := lockBoard{scanner: s, topic: topic, removals: removals}
	// A long first reading must not come between a note and its renewal.
	if _, err := board.Read(ctx); err != nil {
		return nil, err
	}
	held, err := sharedlock.Acquire(ctx, board)
	if err != nil {
		return nil, err
	}
	return held, nil
}

// lockBoard is a [sharedlock.Board]. A write returns once every replica has it, and
// a reading goes up to there.
type lockBoard struct {
	scanner  *Scanner
	topic    string
	removals *removalLog
}

func (board lockBoard) Read(ctx context.Context) (notes map[string]string, _ error) {
	err := board.removals.read(ctx, func(seen *removalSet) { notes = maps.Clone(seen.lockNotes) })
	return notes, err
}

func (board lockBoard) Write(ctx context.Context, name, value string) error {
	return board.put(ctx, name, sarama.StringEncoder(value))
}

func (board lockBoard) Erase(ctx context.Context, name string) error {
	return board.put(ctx, name, nil)
}

// put uses one partition, since a note may be erased by a process that hashes keys otherwise.
func (board lockBoard) put(ctx context.Context, name string, value sarama.Encoder) error {
	return board.scanner.writeRemovals(ctx, board.topic, &sarama.ProducerMessage{
		Topic: board.removals.topic, Key: sarama.StringEncoder(lockKeyPrefix + name), Value: value, Metadata: wire.Pin(0),
	})
}
