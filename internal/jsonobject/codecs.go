package jsonobject

import (
	"maps"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

func plain[V comparable](read func(*jx.Decoder) (V, error), write func(*jx.Encoder, V) bool) Codec[V] {
	var zero V
	return Codec[V]{read, func(e *jx.Encoder, v V) { write(e, v) }, func(v V) bool { return v == zero }}
}

// Text is a string of any type.
func Text[S ~string]() Codec[S] {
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

// PointerTo tells a value that is zero from one that is absent.
func PointerTo[V any](c Codec[V]) Codec[*V] {
	return Codec[*V]{
		Read:   func(d *jx.Decoder) (*V, error) { v, err := c.Read(d); return &v, err },
		Write:  func(e *jx.Encoder, v *V) { c.Write(e, *v) },
		IsZero: func(v *V) bool { return v == nil },
	}
}

// ListOf is an array, for [Always].
func ListOf[V any](c Codec[V]) Codec[[]V] {
	return Codec[[]V]{
		Read: func(d *jx.Decoder) (list []V, err error) {
			list = []V{}
			err = d.Arr(func(d *jx.Decoder) error {
				v, err := c.Read(d)
				list = append(list, v)
				return err
			})
			return list, err
		},
		Write: func(e *jx.Encoder, list []V) {
			e.ArrStart()
			for _, v := range list {
				c.Write(e, v)
			}
			e.ArrEnd()
		},
	}
}

// MapOf is an object whose members are all of one type.
func MapOf[V any](c Codec[V]) Codec[map[string]V] {
	return Codec[map[string]V]{
		Read: func(d *jx.Decoder) (map[string]V, error) {
			m := map[string]V{}
			return m, d.Obj(func(d *jx.Decoder, name string) (err error) {
				m[name], err = c.Read(d)
				return err
			})
		},
		Write: func(e *jx.Encoder, m map[string]V) {
			e.ObjStart()
			for _, name := range slices.Sorted(maps.Keys(m)) {
				e.FieldStart(asText(name))
				c.Write(e, m[name])
			}
			e.ObjEnd()
		},
		IsZero: func(m map[string]V) bool { return len(m) == 0 },
	}
}

// The first and the last second of the years 2 to 9999.
var firstSecond, lastSecond = time.Date(2, 1, 1, 0, 0, 0, 0, time.UTC).Unix(), time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC).Unix() - 1

// maxTimeSize is more than any time takes.
const maxTimeSize = 64

// The codecs of common types.
var (
	String = Text[string]()
	Int    = plain((*jx.Decoder).Int, (*jx.Encoder).Int)
	Int32  = plain((*jx.Decoder).Int32, (*jx.Encoder).Int32)
	Int64  = plain((*jx.Decoder).Int64, (*jx.Encoder).Int64)
	Bool   = plain((*jx.Decoder).Bool, (*jx.Encoder).Bool)

	TextMap = MapOf(String)

	// Time is a time in UTC with exactly three decimals, so that times sort as text.
	Time = Codec[time.Time]{
		Read: func(d *jx.Decoder) (t time.Time, err error) {
			raw, err := d.StrBytes()
			if err == nil {
				err = t.UnmarshalText(raw[:min(len(raw), maxTimeSize)]) // its error quotes the text twice
			}
			return t, err
		},
		Write: func(e *jx.Encoder, t time.Time) {
			// The standard layout is much the fastest, and ends in a Z.
			formatted := t.UTC().AppendFormat(make([]byte, 0, 32), time.RFC3339)
			ms := t.Nanosecond() / 1e6
			e.ByteStr(append(formatted[:len(formatted)-1], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10), 'Z'))
		},
		// A producer's wild timestamp, in a year that RFC 3339 cannot write, must
		// not make the whole object unreadable. Year 1 is the zero time's.
		IsZero: func(t time.Time) bool { return t.Unix() < firstSecond || t.Unix() > lastSecond },
	}
)
