package kafka

import (
	"context"
	"slices"
	"sync"

	"github.com/IBM/sarama"
)

// batching is what sets one producer apart from another. Kafka holds a whole
// batch to its topic's size limit, while sarama has one limit for a producer.
type batching struct {
	limit int
	// squeeze sends each record alone and compressed.
	squeeze bool
}

// producer lets concurrent callers share batches, and tells each its own result.
type producer struct {
	sarama.AsyncProducer
	// senders may still write to the input, which closing would close under them.
	senders sync.WaitGroup
}

func newProducer(b *broker, how batching) (*producer, error) {
	cfg := b.config(b.life)
	cfg.Net.MaxOpenRequests = 1
	cfg.Producer.Idempotent = true
	cfg.Producer.RequiredAcks = sarama.WaitForAll
	cfg.Producer.Return.Successes, cfg.Producer.Return.Errors = true, true
	cfg.Producer.MaxMessageBytes = how.limit
	configured := cfg.Producer.Partitioner
	cfg.Producer.Partitioner = func(topic string) sarama.Partitioner { return pinning{configured(topic)} }
	if how.squeeze {
		cfg.Producer.Compression = sarama.CompressionZSTD
		cfg.Producer.Flush.MaxMessages = 1
	}
	client, err := sarama.NewClient(b.seeds, cfg)
	if err != nil {
		return nil, err
	}
	async, err := sarama.NewAsyncProducerFromClient(client)
	if err != nil {
		_ = client.Close()
		return nil, err
	}

	b.background.Go(func() {
		for record := range async.Successes() {
			record.Metadata.(ticket).punch(nil)
		}
	})
	b.background.Go(func() {
		for failure := range async.Errors() {
			// sarama also reports errors of its own, for no record of ours.
			if t, ok := failure.Msg.Metadata.(ticket); ok {
				t.punch(failure.Err)
			}
		}
		_ = client.Close()
	})
	return &producer{AsyncProducer: async}, nil
}

// ticket takes a record's result back to its sender.
type ticket struct {
	result *error
	done   chan<- struct{}
	// metadata is what the record had before the ticket took its place.
	metadata any
}

func (t ticket) punch(err error) {
	*t.result = err
	t.done <- struct{}{}
}

// send returns each record's result. If ctx ends first, that is the result of all.
func (p *producer) send(ctx context.Context, records []*sarama.ProducerMessage) []error {
	results, done := make([]error, len(records)), make(chan struct{}, len(records))
	for i, record := range records {
		record.Metadata = ticket{&results[i], done, record.Metadata}
		select {
		case p.Input() <- record:
		case <-ctx.Done():
			return slices.Repeat([]error{ctx.Err()}, len(records))
		}
	}
	for range records {
		select {
		case <-done:
		case <-ctx.Done():
			return slices.Repeat([]error{ctx.Err()}, len(records))
		}
	}
	return results
}

func (p *producer) close() {
	p.senders.Wait()
	p.AsyncClose()
}
