package brokers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/sharedlock"
)

// DeadLetterQueue is a [deadletter.Store] on a broker, and the
// [deadletter.Courier] that takes its letters back.
type DeadLetterQueue struct {
	client *Client
	broker *broker
	name   string
	// owner is nil for a queue that the config does not know.
	owner *consumer
	// to overrides every letter's destination.
	to string
}

// DeadLetters returns the dead-letter queue of the named consumer. A redrive
// takes its letters to that consumer and no other. If the queue holds another
// consumer's letters too, they are listed, and no change touches them.
//
// The letters on a broker that the consumer drains are among them, and a redrive
// takes those to its new broker.
func (c *Client) DeadLetters(consumer string) (*DeadLetterQueue, error) {
	owner, err := c.consumer(consumer)
	if err != nil {
		return nil, err
	}
	return c.deadLettersOf(owner), nil
}

func (c *Client) deadLettersOf(owner *consumer) *DeadLetterQueue {
	return &DeadLetterQueue{client: c, broker: owner.broker, name: owner.route.DeadLetterQueue, owner: owner}
}

// DeadLettersIn returns any queue, or Kafka topic, of the named broker as a
// dead-letter queue, whoever writes to it. A redrive takes each letter to
// where that letter says it failed. On AWS, queue may be an ARN or a URL.
func (c *Client) DeadLettersIn(broker, queue string) (*DeadLetterQueue, error) {
	b, err := c.broker(broker)
	if err != nil {
		return nil, err
	}
	if queue == "" || !usableName(queue) {
		return nil, errors.New("a queue's name must be 1 to 255 bytes of printable text, with no space at either end")
	}
	queue = b.naming.canonical(queue)
	isOwn := slices.ContainsFunc(b.consumers, func(c *consumer) bool { return c.route.DeadLetterQueue == queue })
	if driver.IsRetryQueue(queue) && !isOwn {
		return nil, fmt.Errorf("%q holds waiting retries, which their consumer will still handle, and no dead letters: name a dead-letter queue", queue)
	}
	return &DeadLetterQueue{client: c, broker: b, name: queue}, nil
}

// Name returns the queue's name on its broker.
func (q *DeadLetterQueue) Name() string { return q.name }

// MaxRounds is for [deadletter.RecoverOptions], from its consumer's config. It is 0 for a queue that the config does not know.
func (q *DeadLetterQueue) MaxRounds() int {
	if q.owner == nil {
		return 0
	}
	return q.owner.maxRounds
}

// lock makes q ready for a change, and waits for its turn.
func (q *DeadLetterQueue) lock(ctx context.Context) (lock driver.Lock, _ error) {
	if err := q.client.call(ctx, q.checkIsNotLive); err != nil {
		return nil, err
	}
	if err := q.provision(ctx); err != nil {
		return nil, err
	}
	err := q.client.callWithin(ctx, sharedlock.MaxWait, func(ctx context.Context) (err error) {
		lock, err = q.broker.Lock(ctx, q.name)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("change %q: %w", q.name, err)
	}
	return lock, nil
}

// unlockTimeout is short, since a lock ends by itself.
const unlockTimeout = 10 * time.Second

// unlock takes nil for no lock.
func (q *DeadLetterQueue) unlock(ctx context.Context, lock driver.Lock) {
	if lock == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockTimeout)
	defer cancel()
	if err := lock.Unlock(ctx); err != nil {
		q.client.logger.Warn("cannot unlock the dead letters, so the next change may have to wait", "queue", q.name, "error", err)
	}
}

// checkIsNotLive refuses a queue that a consumer works from. To remove a message
// there would lose it or, on Kafka, not keep it from being handled.
func (q *DeadLetterQueue) checkIsNotLive(ctx context.Context) error {
	if slices.ContainsFunc(q.broker.consumers, func(c *consumer) bool { return c.route.DeadLetterQueue == q.name }) {
		return nil
	}
	var refusal error
	for _, c := range q.broker.consumers {
		for _, name := range []string{c.route.DeadLetterQueue, c.route.Topic, c.route.Queue, c.route.ReceiptQueue, c.route.SuspectQueue} {
			same, err := q.broker.sameName(ctx, name, q.name)
			switch {
			case err != nil || same && name == c.route.DeadLetterQueue:
				return err
			case same && refusal == nil:
				refusal = fmt.Errorf("%q holds messages that consumer %s works with, and no dead letters of the config: name a dead-letter queue", q.name, c.route.Consumer)
			}
		}
	}
	return refusal
}

// Trim deletes old letters that were redriven or purged, where the broker goes on
// storing those and the permissions allow. It never deletes another letter.
func (q *DeadLetterQueue) Trim(ctx context.Context) error {
	trimmer, ok := q.broker.Broker.(driver.Trimmer)
	if !ok {
		return nil
	}
	lock, err := q.lock(ctx)
	if err != nil {
		return err
	}
	defer q.unlock(ctx, lock)
	return q.client.call(ctx, func(ctx context.Context) error { return trimmer.Trim(ctx, q.name) })
}

// Add implements [deadletter.Store]. The letters become this consumer's, whatever
// names they carry. After an error some may have been added.
func (q *DeadLetterQueue) Add(ctx context.Context, letters []deadletter.Letter) error {
	if err := q.provision(ctx); err != nil {
		return err
	}
	batch := make([]outgoing, len(letters))
	for i := range letters {
		record := letters[i].Record
		record.ImportedFor = ""
		if q.strayOwner(ctx, &record, nil) != "" {
			record.ImportedFor = q.owner.route.Consumer
		}
		batch[i] = outgoing{Parcel: driver.Parcel{Message: withShape(q.broker, letters[i].Message)}, record: &record}
	}
	for i, err := range q.sendFitting(ctx, driver.Address{Queue: q.name}, batch) {
		if err != nil {
			return fmt.Errorf("add letter %s to %q: %w", letters[i].ID, q.name, err)
		}
	}
	return nil
}

func (q *DeadLetterQueue) provision(ctx context.Context) error {
	if q.owner == nil || !q.broker.provision || q.owner.provisioned.Load() {
		return nil
	}
	return q.client.prepare(ctx, q.owner)
}
