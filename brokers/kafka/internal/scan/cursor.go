package scan

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
	"github.com/mulligan/mulligan/brokers/kafka/internal/wire"
	"github.com/mulligan/mulligan/deadletter"
)

// cursor reads one partition after another, and hides nothing.
type cursor struct {
	scanner  *Scanner
	snapshot *snapshot
	unread   []fetch.Range
	size     int
	// retention and compacted are zero where the topic's settings cannot be read.
	retention time.Duration
	compacted bool
	// removing is set for a scan that may write removals.
	removing bool
	// shortfall belongs to the caller of Next.
	shortfall string
}

func (c *cursor) Next(ctx context.Context) ([]driver.Found, error) {
	for len(c.unread) > 0 {
		r := &c.unread[0]
		letters, err := readRemaining(ctx, c.scanner.cluster, r, c.snapshot.removed[r.Partition])
		if err != nil {
			return nil, err
		}
		if len(letters) > 0 {
			return c.found(letters), nil
		}
		if r.CutShort {
			c.shortfall = fmt.Sprintf("an open transaction hides partition %d from offset %d on, until it ends", r.Partition, r.End)
		}
		c.unread = c.unread[1:]
	}
	return nil, io.EOF
}

// found takes the letters of one fetch. Only those are surely of the same topic
// as their witness, since it may be made again between two.
func (c *cursor) found(letters []remainingLetter) []driver.Found {
	var w witness
	if c.removing && c.snapshot.topicID == "" {
		w = witnessOf(letters[len(letters)-1].ConsumerMessage)
	}
	found := make([]driver.Found, len(letters))
	for i, letter := range letters {
		found[i] = driver.Found{Raw: c.rawOf(letter.ConsumerMessage), Handle: handleOf(letter.Partition, letter.span, w)}
	}
	return found
}

// remainingLetter has a span that takes in the offsets around it that hold no
// letter, so that the depth of a topic with transactions comes down to nothing.
type remainingLetter struct {
	*sarama.ConsumerMessage
	span span
}

// readRemaining returns the next letters of r, or none at its end.
func readRemaining(ctx context.Context, cluster *conn.Cluster, r *fetch.Range, removed spans) (letters []remainingLetter, _ error) {
	for len(letters) == 0 {
		r.Start = min(removed.skip(r.Start), r.End)
		if r.Start == r.End {
			break
		}
		from := r.Start
		records, err := fetch.Read(ctx, cluster, r)
		if err != nil {
			return nil, err
		}
		for i, record := range records {
			to := record.Offset + 1
			if i == len(records)-1 {
				to = r.Start
			}
			if removed.skip(record.Offset) == record.Offset {
				letters = append(letters, remainingLetter{record, span{from, to}})
			}
			from = to
		}
	}
	return letters, nil
}

func (c *cursor) rawOf(record *sarama.ConsumerMessage) deadletter.Raw {
	raw := deadletter.Raw{
		Message: wire.ToMessage(record), Record: wire.FailureRecord(record),
		Identity: wire.IdentityOf(record), At: record.Timestamp,
	}
	if c.retention > 0 && record.Timestamp.UnixMilli() > 0 {
		raw.ExpiresAt = record.Timestamp.Add(c.retention)
	}
	return raw
}

func handleOf(partition int32, s span, w witness) string {
	handle := binary.BigEndian.AppendUint32(make([]byte, 0, handleSize), uint32(partition))
	for _, n := range [...]int64{s[0], s[1], w.Offset} {
		handle = binary.BigEndian.AppendUint64(handle, uint64(n))
	}
	return string(handle) + w.Hash
}

// handleSize leaves out the witness's hash.
const handleSize = 4 + 8 + 8 + 8

func (c *cursor) Remove(ctx context.Context, handles []string) error {
	if c.scanner.leftToRetention(c.snapshot.topic) {
		return nil
	}
	removed := map[removalScope]spans{}
	for _, handle := range handles {
		if len(handle) < handleSize {
			return fmt.Errorf("%q is not the handle of a letter in this topic", handle)
		}
		data := []byte(handle)
		number := func(i int) int64 { return int64(binary.BigEndian.Uint64(data[4+8*i:])) }
		at := removalScope{partition: int32(binary.BigEndian.Uint32(data)), witness: witness{number(2), handle[handleSize:]}}
		removed[at] = append(removed[at], span{number(0), number(1)})
	}
	var removals []*sarama.ProducerMessage
	for at, offsets := range removed {
		removals = append(removals, c.snapshot.removalsAt(at.partition, at.witness, offsets)...)
	}
	return c.scanner.writeRemovals(ctx, c.snapshot.topic, removals...)
}

func (c *cursor) Arrivals(ctx context.Context) (arrivals int, _ error) {
	now, err := fetch.Ranges(ctx, c.scanner.cluster, c.snapshot.topic)
	for _, r := range now {
		arrivals += int(r.End)
	}
	for _, r := range c.snapshot.ranges {
		arrivals -= int(r.End)
	}
	return max(arrivals, 0), err
}

func (c *cursor) Size() int { return c.size }

func (c *cursor) Shortfall() string { return c.shortfall }

// Close does not fail for a trim that does: the scan has done its work, and the next one trims again.
func (c *cursor) Close(ctx context.Context) error {
	if c.removing {
		c.removing = false
		if err := c.scanner.Trim(ctx, c.snapshot.topic); err != nil && ctx.Err() == nil {
			c.scanner.cluster.Logger.Warn("could not trim removed letters; the next scan tries again", "topic", c.snapshot.topic, "error", err)
		}
	}
	return nil
}
