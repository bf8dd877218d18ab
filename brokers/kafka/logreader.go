package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/internal/wait"
)

const readTries = 6

// logReader reads partitions outside any group. It fetches for itself, since
// sarama's consumer cannot say that it has reached an end that is no record,
// such as a transaction's marker.
type logReader struct {
	broker *broker
	client sarama.Client
	life   context.Context
	hangUp context.CancelFunc
}

func (b *broker) openLogs() (*logReader, error) {
	life, hangUp := context.WithCancel(b.life)
	client, err := sarama.NewClient(b.seeds, b.config(life))
	if err != nil {
		hangUp()
		return nil, err
	}
	return &logReader{broker: b, client: client, life: life, hangUp: hangUp}, nil
}

func (l *logReader) Close() error {
	l.hangUp()
	_ = l.client.Close() // its connections are already gone
	return nil
}

// extent is the offsets of one partition from start up to, and without, end.
type extent struct {
	place
	start, end int64
	// fetchSize is what the next read asks for, or 0 before the first.
	fetchSize int
	// cutShort is set once an open transaction has lowered end.
	cutShort bool
	// transactional is set once a read has come upon a transaction.
	transactional bool
}

// persistently repeats a read through a change of leader or a dropped connection.
func persistently[T any](ctx context.Context, l *logReader, topic string, read func() (T, error)) (T, error) {
	return wait.For(ctx, &l.broker.background, func() (result T, err error) {
		for try := 1; ; try++ {
			result, err = read()
			if errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
				return result, missingTopics(topic)
			}
			if errors.Is(err, sarama.ErrTopicAuthorizationFailed) {
				return result, onTopics(sarama.AclOperationRead, topic)
			}
			if err == nil || try == readTries || has[deniedError](err) || errors.Is(err, sarama.ErrSASLAuthenticationFailed) {
				return result, err
			}
			select {
			case <-time.After(attempt.Mending.Delay(try)):
				_ = l.client.RefreshMetadata(topic) // the next read reports a failure
			case <-ctx.Done():
				return result, ctx.Err()
			case <-l.life.Done():
				return result, err
			}
		}
	})
}

// extents returns what each partition of topic holds now.
func (l *logReader) extents(ctx context.Context, topic string) ([]extent, error) {
	extents, err := persistently(ctx, l, topic, func() ([]extent, error) {
		partitions, err := l.client.Partitions(topic)
		if err != nil {
			return nil, err
		}
		extents := make([]extent, len(partitions))
		for i, partition := range partitions {
			e := &extents[i]
			e.place = place{topic, partition}
			if e.start, err = l.client.GetOffset(topic, partition, sarama.OffsetOldest); err != nil {
				return nil, err
			}
			if e.end, err = l.client.GetOffset(topic, partition, sarama.OffsetNewest); err != nil {
				return nil, err
			}
		}
		return extents, nil
	})
	if has[sarama.KError](err) {
		err = fmt.Errorf("topic %q: %w", topic, err)
	}
	return extents, err
}

// before returns the start of e, up to its first record with a timestamp of at or later.
func (l *logReader) before(ctx context.Context, e extent, at time.Time) (extent, error) {
	first, err := persistently(ctx, l, e.topic, func() (int64, error) { return l.client.GetOffset(e.topic, e.partition, at.UnixMilli()) })
	if first >= 0 { // Kafka answers -1 if there is none
		e.end = min(max(first, e.start), e.end)
	}
	return e, err
}

// read returns the next committed records of e, perhaps none, and advances its start.
func (l *logReader) read(ctx context.Context, e *extent) ([]*sarama.ConsumerMessage, error) {
	e.fetchSize = cmp.Or(e.fetchSize, smallestFetch)
	from := *e
	block, err := persistently(ctx, l, e.topic, func() (*sarama.FetchResponseBlock, error) { return l.fetch(from) })
	if err != nil {
		return nil, fmt.Errorf("read partition %d of topic %q: %w", e.partition, e.topic, err)
	}
	if block.Err == sarama.ErrOffsetOutOfRange {
		return nil, l.catchUp(ctx, e)
	}
	if block.LastStableOffset < e.end {
		e.end, e.cutShort = max(block.LastStableOffset, e.start), true
	}
	records, err := unpack(block, e)
	e.start, e.fetchSize = min(e.start, e.end), nextFetchSize(e.fetchSize, records)
	return records, err
}

// catchUp moves e past the records that Kafka has deleted since it was made.
func (l *logReader) catchUp(ctx context.Context, e *extent) error {
	now, err := l.extents(ctx, e.topic)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(now, func(n extent) bool { return n.place == e.place })
	if i < 0 || now[i].start <= e.start {
		return fmt.Errorf("partition %d of topic %q no longer reaches offset %d, as if the topic had been made again: start afresh", e.partition, e.topic, e.start)
	}
	e.start = min(now[i].start, e.end)
	return nil
}

// readAll calls visit for each record of the extents, and advances them.
func (l *logReader) readAll(ctx context.Context, extents []extent, visit func(*sarama.ConsumerMessage)) error {
	for i := range extents {
		for e := &extents[i]; e.start < e.end; {
			records, err := l.read(ctx, e)
			if err != nil {
				return err
			}
			for _, record := range records {
				visit(record)
			}
		}
	}
	return nil
}
