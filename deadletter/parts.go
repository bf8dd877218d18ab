package deadletter

import (
	"errors"

	"github.com/go-faster/jx"
)

// Limits on the JSON of one letter or record. Parsed, a "{}" takes twenty times
// its size, so a limit in bytes is not enough. These allow for a message of
// 1 MiB that holds nothing but empty headers, or an empty history.
const maxObjects, maxValues = 600_000, 2_000_000

var errTooManyParts = errors.New("it is over the limit of 600,000 JSON objects (headers and failures) or 2,000,000 values")

// checkParts counts without keeping anything.
func checkParts(data []byte) error {
	if len(data) < 2*maxObjects {
		return nil
	}
	var count partCount
	switch err := count.add(jx.DecodeBytes(data)); {
	case count.over():
		return errTooManyParts
	case err != nil:
		return explain(data, err)
	}
	return nil
}

type partCount struct{ objects, values int }

func (c *partCount) over() bool { return c.objects > maxObjects || c.values > maxValues }

func (c *partCount) add(d *jx.Decoder) error {
	c.values++
	if c.over() {
		return errTooManyParts
	}
	switch d.Next() {
	case jx.Object:
		c.objects++
		return d.ObjBytes(func(d *jx.Decoder, _ []byte) error { return c.add(d) })
	case jx.Array:
		return d.Arr(c.add)
	default:
		return d.Skip()
	}
}
