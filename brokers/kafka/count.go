package kafka

import (
	"context"

	"github.com/IBM/sarama"
)

// letterCount is about the unresolved letters of one partition.
type letterCount struct {
	letters int
	// hidden counts the offsets behind an open transaction, which may hold more.
	hidden int
	// first is nil if there are no letters.
	first *sarama.ConsumerMessage
}

// count reads the first letters of e and the last. It counts those between by
// their offsets, unless compaction or transactions may have left some unused.
func (c *cursor) count(ctx context.Context, e extent) (n letterCount, _ error) {
	resolved := c.shelf.resolved[e.partition]
	end, offsets := e.end, resolved.outside(e)
	for readAll := c.compacted; e.start < e.end; readAll = true {
		letters, err := c.logs.readUnresolved(ctx, &e, resolved)
		if err != nil {
			return letterCount{}, err
		}
		if n.first == nil && len(letters) > 0 {
			n.first = letters[0].ConsumerMessage
		}
		n.letters += len(letters)
		left := resolved.outside(e)
		if readAll || left == 0 || e.transactional || n.letters+left != offsets {
			continue
		}
		last := extent{place: e.place, start: e.end - 1, end: e.end}
		records, err := c.logs.read(ctx, &last)
		if err != nil {
			return letterCount{}, err
		}
		if len(records) == 1 && !last.transactional {
			n.letters += left
			break
		}
	}
	n.hidden = resolved.outside(extent{start: e.end, end: end})
	return n, nil
}
