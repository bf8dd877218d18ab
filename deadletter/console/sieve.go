package console

import (
	"context"
	"io"
	"slices"

	"github.com/mulligan/mulligan/deadletter"
)

// sieve is a queue narrowed to the letters that a page showed, each in the round
// in which it was shown.
type sieve struct {
	deadletter.Store
	shown []row
}

// round is one message between two redrives. Different messages may share an id.
type round struct {
	id       string
	message  deadletter.Fingerprint
	redrives int
}

func roundOf(letter *deadletter.Letter) round {
	return round{letter.ID, letter.Fingerprint(), letter.Redrives}
}

func (s sieve) Scan(ctx context.Context, access deadletter.Access) (deadletter.Cursor, error) {
	cursor, err := s.Store.Scan(ctx, access)
	if err != nil {
		return nil, err
	}
	wanted := map[round]int{}
	for i := range s.shown {
		wanted[roundOf(&s.shown[i].Letter)]++
	}
	return &sieveCursor{Cursor: cursor, wanted: wanted, size: len(s.shown), missing: len(s.shown)}, nil
}

type sieveCursor struct {
	deadletter.Cursor
	wanted        map[round]int
	size, missing int
}

func (c *sieveCursor) Size() int { return c.size }

// Next ends with the last letter that is wanted, and leaves the rest of the queue alone.
func (c *sieveCursor) Next(ctx context.Context) ([]deadletter.Entry, error) {
	if c.missing == 0 {
		return nil, io.EOF
	}
	entries, err := c.Cursor.Next(ctx)
	return slices.DeleteFunc(entries, func(e deadletter.Entry) bool {
		r := roundOf(&e.Letter)
		if c.wanted[r] == 0 {
			return true
		}
		c.wanted[r]--
		c.missing--
		return false
	}), err
}

func (c *sieveCursor) Shortfall() string {
	if c.missing == 0 {
		return ""
	}
	return c.Cursor.Shortfall()
}
