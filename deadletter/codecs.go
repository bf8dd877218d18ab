package deadletter

import (
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

func plain[V comparable](read func(*jx.Decoder) (V, error), write func(*jx.Encoder, V) bool) codec[V] {
	var zero V
	return codec[V]{read, func(e *jx.Encoder, v V) { write(e, v) }, func(v V) bool { return v == zero }}
}

func text[S ~string]() codec[S] {
	return plain(
		func(d *jx.Decoder) (S, error) { s, err := d.Str(); return S(s), err },
		func(e *jx.Encoder, s S) bool { return e.Str(asText(string(s))) },
	)
}

// asText replaces each byte that is not UTF-8, which jx would pass through.
func asText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return string([]rune(s))
}

func pointerTo[V any](c codec[V]) codec[*V] {
	return codec[*V]{
		read:   func(d *jx.Decoder) (*V, error) { v, err := c.read(d); return &v, err },
		write:  func(e *jx.Encoder, v *V) { c.write(e, *v) },
		isZero: func(v *V) bool { return v == nil },
	}
}

func listOf[V any](c codec[V]) codec[[]V] {
	return codec[[]V]{
		read: func(d *jx.Decoder) (list []V, err error) {
			list = []V{}
			err = d.Arr(func(d *jx.Decoder) error {
				v, err := c.read(d)
				list = append(list, v)
				return err
			})
			return list, err
		},
		write: func(e *jx.Encoder, list []V) {
			e.ArrStart()
			for _, v := range list {
				c.write(e, v)
			}
			e.ArrEnd()
		},
	}
}

// maxStampSize is more than any time takes.
const maxStampSize = 64

var (
	str     = text[string]()
	integer = plain((*jx.Decoder).Int, (*jx.Encoder).Int)

	textMap = codec[map[string]string]{
		read: func(d *jx.Decoder) (map[string]string, error) {
			m := map[string]string{}
			return m, d.Obj(func(d *jx.Decoder, name string) (err error) {
				m[name], err = d.Str()
				return err
			})
		},
		write: func(e *jx.Encoder, m map[string]string) {
			e.ObjStart()
			for _, name := range slices.Sorted(maps.Keys(m)) {
				e.FieldStart(asText(name))
				str.write(e, m[name])
			}
			e.ObjEnd()
		},
		isZero: func(m map[string]string) bool { return len(m) == 0 },
	}

	// stamp is a time in UTC with exactly three decimals, so that stamps sort as text.
	stamp = codec[time.Time]{
		read: func(d *jx.Decoder) (t time.Time, err error) {
			raw, err := d.StrBytes()
			if err == nil {
				err = t.UnmarshalText(raw[:min(len(raw), maxStampSize)]) // its error quotes the text twice
			}
			return t, err
		},
		write: func(e *jx.Encoder, t time.Time) {
			// The standard layout is much the fastest, and ends in a Z.
			spelt := t.UTC().AppendFormat(make([]byte, 0, 32), time.RFC3339)
			ms := t.Nanosecond() / 1e6
			e.ByteStr(append(spelt[:len(spelt)-1], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10), 'Z'))
		},
		// A producer's wild timestamp, in a year that RFC 3339 cannot spell, must
		// not make the whole record unreadable. Year 1 is the zero time's.
		isZero: func(t time.Time) bool { year := t.UTC().Year(); return year <= 1 || year > 9999 },
	}
)
