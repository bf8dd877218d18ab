package brokers

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/deadletter"
)

// oldPrefix starts the handles of the letters that are on a consumer's old broker, and
// ownPrefix those of the rest.
const oldPrefix, ownPrefix = "o", "n"

// scanBoth adds the letters on the consumer's old broker to own, a scan of q itself.
// If that broker cannot be read, the scan goes on and says that it falls short.
func (q *DeadLetterQueue) scanBoth(ctx context.Context, own *cursor, access deadletter.Access) deadletter.Cursor {
	both := &drainCursor{parts: []*drainPart{{cursor: own, prefix: ownPrefix}}}
	old, err := q.client.deadLettersOf(q.owner.old).scan(ctx, access)
	if err != nil {
		both.unread = q.owner.onOldBroker(err).Error()
		return both
	}
	old.duplicates = own.duplicates // or two letters that are alike would get one id
	both.parts = slices.Insert(both.parts, 0, &drainPart{cursor: old, prefix: oldPrefix})
	return both
}

// drainCursor reads a consumer's old dead-letter queue and then its new one.
type drainCursor struct {
	parts []*drainPart
	// unread says why the old queue is not among them.
	unread string
}

type drainPart struct {
	*cursor
	prefix string
	ended  bool
}

func (c *drainCursor) Size() (size int) {
	for _, part := range c.parts {
		size += part.Size()
	}
	return size
}

func (c *drainCursor) Next(ctx context.Context) ([]deadletter.Entry, error) {
	for _, part := range c.parts {
		if part.ended {
			continue
		}
		entries, err := part.Next(ctx)
		part.ended = errors.Is(err, io.EOF)
		if part.ended {
			continue
		}
		for i := range entries {
			entries[i].Handle = part.prefix + entries[i].Handle
		}
		return entries, err
	}
	// One that fell short is asked again, since removing letters may uncover more.
	for _, part := range c.parts {
		part.ended = part.Shortfall() == ""
	}
	return nil, io.EOF
}

func (c *drainCursor) Shortfall() string {
	causes := []string{c.unread}
	for _, part := range c.parts {
		causes = append(causes, part.Shortfall())
	}
	return strings.Join(slices.DeleteFunc(causes, func(cause string) bool { return cause == "" }), "; ")
}

func (c *drainCursor) Remove(ctx context.Context, entries []deadletter.Entry) error {
	for _, part := range c.parts {
		var handles []string
		for i := range entries {
			if handle, ok := strings.CutPrefix(entries[i].Handle, part.prefix); ok {
				handles = append(handles, handle)
			}
		}
		if len(handles) == 0 {
			continue
		}
		if err := part.Cursor.Remove(ctx, handles); err != nil {
			return err
		}
	}
	return nil
}

func (c *drainCursor) Arrivals(ctx context.Context) (total int, _ error) {
	for _, part := range c.parts {
		count, err := part.Arrivals(ctx)
		if err != nil {
			return 0, err
		}
		total += count
	}
	return total, nil
}

func (c *drainCursor) Close(ctx context.Context) error {
	var errs []error
	for _, part := range c.parts {
		errs = append(errs, part.Close(ctx))
	}
	return errors.Join(errs...)
}
