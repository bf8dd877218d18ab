package produce

import (
	"context"
	"errors"
	"sync"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
)

// share is what one call writes to one partition. The producer's lock guards it.
type share struct {
	// queue is nil for the records that were refused at once.
	queue *writeQueue
	// writes are all of the call's, and indexes says which are this share's.
	writes  []write
	indexes []int

	left int
	done chan struct{}
	// gone is set once the caller has stopped waiting.
	gone bool
}

// Send stores records, in order, and returns a result for each.
func (p *Producer) Send(ctx context.Context, topic string, records ...*sarama.ProducerMessage) []error {
	return p.sendAs(ctx, topic, shared, records)
}

// SendCopies stores copies of records that a broker has taken before, so it
// tries harder: an original may have fitted only because it was compressed.
func (p *Producer) SendCopies(ctx context.Context, topic string, parcels ...driver.Parcel) []error {
	results := make([]error, len(parcels))
	record := func(i int) *sarama.ProducerMessage { return wire.FromParcel(topic, parcels[i]) }
	p.SendCopiesApart(ctx, topic, len(parcels), record, func(indexes []int, theirs []error) {
		for _, i := range indexes {
			results[i] = theirs[i]
		}
	})
	return results
}

// SendCopiesApart is like SendCopies, for the count records that record makes, afresh for each try. It calls report for each
// partition as soon as that has answered. Such calls may run at once, and may read only the results at their indexes.
func (p *Producer) SendCopiesApart(ctx context.Context, topic string, count int, record func(int) *sarama.ProducerMessage, report func(indexes []int, results []error)) {
	records, results := make([]*sarama.ProducerMessage, count), make([]error, count)
	for i := range records {
		records[i] = record(i)
	}
	var reports sync.WaitGroup
	defer reports.Wait()
	for _, s := range p.start(ctx, topic, shared, records) {
		reports.Go(func() {
			p.await(ctx, topic, s, results)
			for _, i := range s.indexes {
				if errors.Is(results[i], driver.ErrTooLarge) {
					results[i] = p.sendCompressed(ctx, topic, record(i), results[i])
				}
			}
			report(s.indexes, results)
		})
	}
}

// sendCompressed returns tooLarge where there is no zstd, so that the caller tries a smaller copy.
func (p *Producer) sendCompressed(ctx context.Context, topic string, record *sarama.ProducerMessage, tooLarge error) error {
	err := p.sendAs(ctx, topic, compressedAlone, []*sarama.ProducerMessage{record})[0]
	if conn.IsAny(err, sarama.ErrUnsupportedCompressionType, sarama.ErrUnsupportedForMessageFormat) {
		return tooLarge
	}
	return err
}

func (p *Producer) sendAs(ctx context.Context, topic string, how packing, records []*sarama.ProducerMessage) []error {
	results := make([]error, len(records))
	for _, s := range p.start(ctx, topic, how, records) {
		p.await(ctx, topic, s, results)
	}
	return results
}

// start puts records on their way. Each share that it returns must be awaited.
func (p *Producer) start(ctx context.Context, topic string, how packing, records []*sarama.ProducerMessage) []*share {
	found, err := p.lookUp(ctx, topic)
	writes := make([]write, len(records))
	for i, record := range records {
		if err != nil {
			writes[i].err = err
			continue
		}
		for _, interceptor := range p.cluster.Sarama.Producer.Interceptors {
			p.cluster.Intercept(func() { interceptor.OnSend(record) })
		}
		writes[i] = newWrite(record, how, p.largestRecord)
	}
	return p.enqueue(topic, partitionsOf(found), records, writes)
}

// await fills in the results at the share's indexes.
func (p *Producer) await(ctx context.Context, topic string, s *share, results []error) {
	select {
	case <-s.done:
	case <-ctx.Done():
	case <-p.tasks.Context().Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.gone = true
	for _, i := range s.indexes {
		switch w := &s.writes[i]; {
		case !w.completed:
			results[i] = conn.GaveUp(ctx, p.waitCause(s.queue))
		case w.err != nil:
			results[i] = explain(topic, w.err)
		}
	}
}
