package rabbitmq

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/mulligan/mulligan/deadletter"
)

// A pass that dies between a copy and the removal leaves both in the queue, the
// source first and with one more return. A later pass that meets the two drops
// the copy. It never drops a source for its copy, so two passes at once cannot
// each drop what the other relies on.

// maxSources bounds memory. A killed pass's letters return to the front of the queue.
const maxSources = 100_000

// source is a message as it was when a copy of it was made.
type source struct {
	// name is empty for a message that cannot be told from another that is alike.
	name    string
	returns int64
}

func (s *stored) asSource() source {
	// Two messages are one letter only if they have an id, and are alike in every byte.
	record := recordOf(&s.Delivery)
	if id, _ := s.Headers[deadletter.UUIDHeader].(string); id == "" && record == nil && s.note.id == "" {
		return source{}
	}
	msg := sendable(&s.Delivery)
	msg.Body = nil
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%s %v %v %d %d ", s.note.id, msg, s.Headers["x-death"], len(record), len(s.Body))
	hash.Write(record)
	hash.Write(s.Body)
	returns, _ := deliveryCount(&s.Delivery)
	return source{hex.EncodeToString(hash.Sum(nil)[:16]), returns}
}

// doubles finds the copies whose sources a pass has met.
type doubles struct {
	// met has the returns of each possible source, by its name.
	met map[string]int64
	// tags are those of the doubles that have yet to be acknowledged.
	tags map[*page][]uint64
}

// dropIfDouble reports whether s is a double, and if so schedules its removal.
func (c *cursor) dropIfDouble(p *page, s *stored) bool {
	d, from := &c.doubles, s.note.source
	returnsNow, met := d.met[from.name]
	double := met && returnsNow > from.returns && !s.note.isFrom(c.id)
	if returns, _ := deliveryCount(&s.Delivery); returns > 0 && len(d.met) < maxSources {
		if own := s.asSource(); own.name != "" {
			d.met[own.name] = own.returns
		}
	}
	if !double {
		return false
	}
	delete(d.met, from.name) // of originals that are alike, each stands for one copy
	d.tags[p] = append(d.tags[p], s.DeliveryTag)
	return true
}
