package console

import (
	"context"

	"github.com/mulligan/mulligan/deadletter"
)

// strayNoter is a queue that notes which of the letters read from it are another
// consumer's, which [deadletter.Walk] does not pass on.
type strayNoter struct {
	deadletter.Store
	whose map[round]string
}

func (s strayNoter) Scan(ctx context.Context, access deadletter.Access) (deadletter.Cursor, error) {
	cursor, err := s.Store.Scan(ctx, access)
	if err != nil {
		return nil, err
	}
	return strayCursor{cursor, s.whose}, nil
}

type strayCursor struct {
	deadletter.Cursor
	whose map[round]string
}

func (c strayCursor) Next(ctx context.Context) ([]deadletter.Entry, error) {
	entries, err := c.Cursor.Next(ctx)
	for i := range entries {
		if entries[i].Stray != "" {
			c.whose[roundOf(&entries[i].Letter)] = entries[i].Stray
		}
	}
	return entries, err
}
