package scan

import (
	"context"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
	"github.com/mulligan/mulligan/internal/wait"
)

// receiptPoll is how often a listener looks for new receipts.
const receiptPoll = 50 * time.Millisecond

// listener reads on from where a topic ended when it began, and takes nothing off it.
type listener struct {
	cluster *conn.Cluster
	topic   string
	read    map[conn.TopicPartition]int64
}

// Listen returns a listener for the receipts that reach topic from now on.
func Listen(ctx context.Context, cluster *conn.Cluster, topic string) (driver.Listener, error) {
	ranges, err := fetch.Ranges(ctx, cluster, topic)
	if err != nil {
		return nil, err
	}
	l := &listener{cluster: cluster, topic: topic, read: map[conn.TopicPartition]int64{}}
	for _, r := range ranges {
		l.read[r.TopicPartition] = r.End
	}
	return l, nil
}

func (l *listener) Next(ctx context.Context) (payloads [][]byte, _ error) {
	for len(payloads) == 0 {
		if !wait.Sleep(ctx, receiptPoll) {
			return nil, ctx.Err()
		}
		ranges, err := fetch.Ranges(ctx, l.cluster, l.topic)
		if err != nil {
			return nil, err
		}
		for i, r := range ranges {
			ranges[i].Start = max(r.Start, l.read[r.TopicPartition])
		}
		if err := fetch.ReadAll(ctx, l.cluster, ranges, func(record *sarama.ConsumerMessage) { payloads = append(payloads, record.Value) }); err != nil {
			return nil, err
		}
		for _, r := range ranges {
			l.read[r.TopicPartition] = r.Start
		}
	}
	return payloads, nil
}

func (*listener) Close() error { return nil }
