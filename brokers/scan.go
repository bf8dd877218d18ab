package brokers

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/brokers/internal/digest"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/awsname"
	"github.com/mulligan/mulligan/internal/shell"
)

// Scan implements [deadletter.Store].
func (q *DeadLetterQueue) Scan(ctx context.Context, access deadletter.Access) (deadletter.Cursor, error) {
	own, err := q.scan(ctx, access)
	switch {
	case err != nil:
		return nil, err
	case q.owner != nil && q.owner.old != nil:
		return q.scanBoth(ctx, own, access), nil
	default:
		return own, nil
	}
}

func (q *DeadLetterQueue) scan(ctx context.Context, access deadletter.Access) (*cursor, error) {
	c := &cursor{queue: q, duplicates: map[uint64]uint32{}}
	var err error
	if access == deadletter.Removing {
		if c.lock, err = q.lock(ctx); err != nil {
			return nil, err
		}
	}
	err = q.client.call(ctx, func(ctx context.Context) (err error) {
		c.Cursor, err = q.broker.Browse(ctx, q.name, access)
		return err
	})
	if err != nil {
		q.unlock(ctx, c.lock)
		return nil, fmt.Errorf("read the dead letters in %q: %w", brokerurl.RedactQueue(q.name), err)
	}
	if q.owner != nil {
		q.owner.identity.askAgain()
	}
	return c, nil
}

// cursor reads a driver's raw messages as letters.
type cursor struct {
	driver.Cursor
	queue *DeadLetterQueue
	// lock is nil for a scan that only reads.
	lock driver.Lock
	// duplicates counts the messages with no identity by their content.
	duplicates map[uint64]uint32
}

func (c *cursor) Next(ctx context.Context) ([]deadletter.Entry, error) {
	found, err := c.Cursor.Next(ctx)
	entries := make([]deadletter.Entry, len(found))
	for i := range found {
		letter := &entries[i].Letter
		*letter, entries[i].Handle = found[i].Letter(), found[i].Handle
		letter.Message = restoreShape(letter.Message)
		if letter.ID == "" {
			letter.ID, entries[i].Unnamed = c.nameByContent(letter), true
		}
		entries[i].Lock = c.lock
		if owner := c.queue.strayOwner(ctx, &letter.Record, found[i].Move); owner != "" {
			entries[i].Stray = c.queue.describeStray(owner)
		} else if owner := c.queue.owner; owner != nil && letter.Format != "" {
			letter.Topic, letter.Consumer = cmp.Or(letter.Topic, owner.route.Topic), cmp.Or(letter.Consumer, owner.route.Consumer)
		}
		letter.ImportedFor = ""
	}
	return entries, err
}

func (c *cursor) Close(ctx context.Context) error {
	lock := c.lock
	c.lock = nil
	defer c.queue.unlock(ctx, lock)
	return c.Cursor.Close(ctx)
}

// nameByContent gives a letter that nothing identifies an id that is the same
// in the next listing. Letters that are alike in every byte are numbered, so
// that they stay two.
func (c *cursor) nameByContent(letter *deadletter.Letter) string {
	sum := digest.Of(letter.Message, fmt.Sprint(letter.FailedAt.UnixMilli(), letter.Displaced))
	content := binary.BigEndian.Uint64(sum)
	c.duplicates[content]++
	return deadletter.NewID(fmt.Sprintf("%x/%d", sum, c.duplicates[content]))
}

func (c *cursor) Remove(ctx context.Context, entries []deadletter.Entry) error {
	handles := make([]string, len(entries))
	for i := range entries {
		handles[i] = entries[i].Handle
	}
	return c.Cursor.Remove(ctx, handles)
}

// strayOwner says whose letter this is, if its record shows that it is not that of
// q's consumer. Queues are shared, and a config can have the wrong names. move may be nil.
func (q *DeadLetterQueue) strayOwner(ctx context.Context, record *deadletter.Record, move *deadletter.Move) string {
	if q.owner == nil {
		return ""
	}
	route := &q.owner.route
	isOwnQueue := func(queue string) bool {
		// A letter that is in doubt is another's, and so stays.
		isRedriveQueue, _ := q.broker.sameName(ctx, q.broker.naming.beside(q.name, awsname.SQS, queue), route.RedriveQueue)
		return isRedriveQueue || driver.IsRetryQueue(queue) && strings.HasPrefix(queue, route.Base+"-retry-")
	}
	otherTopic := record.Topic != "" && record.Topic != route.Topic
	otherConsumer := record.Consumer != "" && record.Consumer != route.Consumer
	switch {
	case record.ImportedFor == route.Consumer:
		return ""
	case record.ImportedFor != "":
		return fmt.Sprintf("consumer %q, for which it was imported", record.ImportedFor)
	case isOwnQueue(record.ReturnTo), move != nil && isOwnQueue(move.Queue):
		return ""
	case record.Format == "" || record.Format == deadletter.FormatBroker && record.Consumer != "":
		if otherTopic || otherConsumer {
			return fmt.Sprintf("consumer %q of topic %q", record.Consumer, record.Topic)
		}
	// Other tools have their own names for consumers, and may pass a letter through
	// a queue of their own that the broker then reports.
	case record.ReturnTo != "" && (record.Format == deadletter.FormatBroker || move == nil):
		return fmt.Sprintf("the consumer of queue %q", record.ReturnTo)
	case otherTopic:
		return fmt.Sprintf("a consumer of topic %q", record.Topic)
	}
	return ""
}

func (q *DeadLetterQueue) describeStray(owner string) string {
	return fmt.Sprintf("it belongs to %s, not to %s of %q: use that consumer's config, or --queue %s; or, if this consumer has taken over, redrive --to %s",
		owner, q.owner.route.Consumer, q.owner.route.Topic, shell.Quote(q.name), shell.Quote(q.owner.route.RedriveQueue))
}
