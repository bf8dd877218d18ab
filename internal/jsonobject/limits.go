package jsonobject

import (
	"errors"

	"github.com/go-faster/jx"
)

// Limits on the JSON of one object, with all that is in it. Parsed, a "{}" takes twenty times
// its size, so a limit in bytes is not enough. These allow for a message of
// 1 MiB that holds nothing but empty headers, or an empty history.
const maxObjects, maxValues = 600_000, 2_000_000

var errTooManyValues = errors.New("it is over the limit of 600,000 JSON objects (headers and failures) or 2,000,000 values")

// checkSize counts without keeping anything.
func checkSize(data []byte) error {
	if len(data) < 2*maxObjects {
		return nil
	}
	var count valueCount
	err := count.add(jx.DecodeBytes(data))
	switch {
	case count.over():
		return errTooManyValues
	case err != nil:
		return explain(data, err)
	}
	return nil
}

type valueCount struct{ objects, values int }

func (c *valueCount) over() bool { return c.objects > maxObjects || c.values > maxValues }

func (c *valueCount) add(d *jx.Decoder) error {
	c.values++
	if c.over() {
		return errTooManyValues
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
