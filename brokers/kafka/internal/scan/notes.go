package scan

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
)

// Control notes share the topic of removals, which is compacted, and so need none of their
// own. With its prefix, a note's value is no JSON object, and no reader takes it for a removal.
const noteKeyPrefix, noteValuePrefix = "note:", "note "

const notesPoll = 3 * time.Second

// noteLog follows one route's notes, so that a poll that finds nothing new is one request.
type noteLog struct {
	// turn guards the rest.
	turn  chan struct{}
	next  int64
	notes map[string][]byte
}

// noteKey tells apart the consumers that share a dead-letter topic.
func noteKey(route driver.Route, name string) string { return noteKeyPrefix + route.Base + ":" + name }

// ReadNotes is [driver.Controller.ReadNotes].
func (s *Scanner) ReadNotes(ctx context.Context, route driver.Route) (driver.Notes, error) {
	stored, _ := s.noteLogs.LoadOrStore(route.Base, &noteLog{turn: make(chan struct{}, 1), notes: map[string][]byte{}})
	l := stored.(*noteLog)
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return driver.Notes{}, ctx.Err()
	}
	if err := l.catchUp(ctx, s.cluster, route); err != nil {
		return driver.Notes{}, explainNotes(err)
	}
	return driver.Notes{Values: maps.Clone(l.notes), Poll: conn.OnBeat(notesPoll)}, nil
}

func (l *noteLog) catchUp(ctx context.Context, cluster *conn.Cluster, route driver.Route) error {
	at := conn.TopicPartition{Topic: topology.RemovalsTopic(route.DeadLetterQueue)}
	end, err := fetch.End(ctx, cluster, at)
	if err != nil || end == l.next {
		return err
	}
	if end < l.next {
		l.next, l.notes = 0, map[string][]byte{} // the log has lost its end
	}
	unread := []fetch.Range{{TopicPartition: at, Start: l.next, End: end}}
	err = fetch.ReadAll(ctx, cluster, unread, func(record *sarama.ConsumerMessage) {
		name, ours := strings.CutPrefix(string(record.Key), noteKey(route, ""))
		if ours && record.Value == nil {
			delete(l.notes, name)
		} else if ours {
			l.notes[name] = bytes.Clone(bytes.TrimPrefix(record.Value, []byte(noteValuePrefix)))
		}
	})
	l.next = unread[0].Start
	return err
}

// WriteNotes is [driver.Controller.WriteNotes].
func (s *Scanner) WriteNotes(ctx context.Context, route driver.Route, notes map[string][]byte) error {
	// A write to a missing topic could have the broker create one that is not compacted.
	if _, err := s.ReadNotes(ctx, route); err != nil {
		return err
	}
	var records []*sarama.ProducerMessage
	for name, value := range notes {
		record := &sarama.ProducerMessage{Topic: topology.RemovalsTopic(route.DeadLetterQueue), Key: sarama.StringEncoder(noteKey(route, name)), Metadata: wire.Pin(0)}
		if value != nil {
			record.Value = sarama.StringEncoder(noteValuePrefix + string(value))
		}
		records = append(records, record)
	}
	return explainNotes(s.writeRemovals(ctx, route.DeadLetterQueue, records...))
}

func explainNotes(err error) error {
	switch {
	case conn.IsMissing(err):
		return fmt.Errorf("%w: %w", driver.ErrNoNotes, err)
	case conn.IsDenied(err):
		return fmt.Errorf("%w: %w", driver.ErrNotesDenied, err)
	default:
		return err
	}
}
