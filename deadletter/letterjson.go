package deadletter

import (
	"errors"
	"unicode/utf8"

	"github.com/go-faster/jx"
)

// MarshalJSON writes the record's fields at the top level, with key, headers
// and payload beside them. Bytes are a string where they are UTF-8 text, and
// {"base64": "…"} where they are not.
func (l Letter) MarshalJSON() ([]byte, error) { return letterObject.marshal(&l), nil }

// UnmarshalJSON reads what [Letter.MarshalJSON] writes.
func (l *Letter) UnmarshalJSON(data []byte) error {
	*l = Letter{}
	err := letterObject.unmarshal(data, l)
	if len(l.Headers) == 0 {
		l.Headers = nil
	}
	return err
}

var letterObject = object[Letter]{
	members: append(recordMembers(),
		always("key", blob[[]byte](), func(l *Letter) *[]byte { return &l.Key }),
		always("headers", listOf(headerObject.codec(nil)), func(l *Letter) *[]Header { return &l.Headers }),
		omitZero("properties", textMap, func(l *Letter) *map[string]string { return &l.Properties }),
		always("payload", blob[[]byte](), func(l *Letter) *[]byte { return &l.Payload }),
	),
	unknown: func(l *Letter) *fields { return &l.unknown },
}

func recordMembers() (members []member[Letter]) {
	for _, m := range recordObject.members {
		members = append(members, member[Letter]{
			name:  m.name,
			read:  func(d *jx.Decoder, l *Letter) error { return m.read(d, &l.Record) },
			write: func(e *jx.Encoder, l *Letter) { m.write(e, &l.Record) },
		})
	}
	return members
}

var headerObject = object[Header]{members: []member[Header]{
	always("name", blob[string](), func(h *Header) *string { return &h.Name }),
	omitZero("type", str, func(h *Header) *string { return &h.Type }),
	always("value", blob[[]byte](), func(h *Header) *[]byte { return &h.Value }),
}}

// blob is bytes that stay readable when they are text. Nil is null.
func blob[B string | []byte]() codec[B] {
	return codec[B]{
		read:  func(d *jx.Decoder) (B, error) { data, err := readBlob(d); return B(data), err },
		write: func(e *jx.Encoder, b B) { writeBlob(e, []byte(b)) },
	}
}

func writeBlob(e *jx.Encoder, data []byte) {
	switch {
	case data == nil:
		e.Null()
	case utf8.Valid(data):
		e.ByteStr(data)
	default:
		e.Obj(func(e *jx.Encoder) { e.Field("base64", func(e *jx.Encoder) { e.Base64(data) }) })
	}
}

func readBlob(d *jx.Decoder) (data []byte, err error) {
	if d.Next() == jx.String {
		return d.StrAppend([]byte{})
	}
	err = d.Obj(func(d *jx.Decoder, name string) (err error) {
		if name != "base64" || d.Next() != jx.String {
			return d.Skip()
		}
		data, err = d.Base64Append([]byte{})
		return err
	})
	if err != nil || data == nil {
		return nil, errors.New(`a key, header or payload must be a string, null or {"base64": "…"}`)
	}
	return data, nil
}
