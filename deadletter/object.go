package deadletter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/go-faster/jx"
)

// object is the JSON form of a T. It stands in for encoding/json, which can
// keep unknown fields only by parsing twice, and made that most of a redrive's time.
type object[T any] struct {
	members []member[T]
	// unknown holds the fields that members does not name.
	unknown func(*T) *fields
}

// fields are members of a JSON object, unparsed.
type fields map[string]json.RawMessage

type member[T any] struct {
	name  string
	read  func(*jx.Decoder, *T) error
	write func(*jx.Encoder, *T)
}

// codec is the JSON form of a value.
type codec[V any] struct {
	read   func(*jx.Decoder) (V, error)
	write  func(*jx.Encoder, V)
	isZero func(V) bool
}

func always[T, V any](name string, c codec[V], field func(*T) *V) member[T] {
	c.isZero = func(V) bool { return false }
	return omitZero(name, c, field)
}

func omitZero[T, V any](name string, c codec[V], field func(*T) *V) member[T] {
	return member[T]{
		name: name,
		read: func(d *jx.Decoder, t *T) (err error) {
			*field(t), err = c.read(d)
			return err
		},
		write: func(e *jx.Encoder, t *T) {
			if value := *field(t); !c.isZero(value) {
				e.FieldStart(name)
				c.write(e, value)
			}
		},
	}
}

func (o object[T]) find(name string) int {
	return slices.IndexFunc(o.members, func(m member[T]) bool { return m.name == name })
}

func (o object[T]) read(d *jx.Decoder, t *T) error {
	return d.ObjBytes(func(d *jx.Decoder, name []byte) error {
		i := o.find(string(name))
		switch {
		case i < 0:
			return o.keep(d, string(name), t)
		case d.Next() == jx.Null:
			return d.Null()
		}
		if err := o.members[i].read(d, t); err != nil {
			return fmt.Errorf("%q: %w", o.members[i].name, err)
		}
		return nil
	})
}

func (o object[T]) keep(d *jx.Decoder, name string, t *T) error {
	raw, err := d.Raw()
	if err != nil || o.unknown == nil {
		return err
	}
	unknown := o.unknown(t)
	if *unknown == nil {
		*unknown = fields{}
	}
	compact := bytes.NewBuffer(make([]byte, 0, len(raw)))
	err = json.Compact(compact, raw)
	(*unknown)[name] = compact.Bytes()
	return err
}

func (o object[T]) write(e *jx.Encoder, t *T) {
	e.ObjStart()
	defer e.ObjEnd()
	for _, m := range o.members {
		m.write(e, t)
	}
	if o.unknown == nil || len(*o.unknown(t)) == 0 {
		return
	}
	unknown := *o.unknown(t)
	for _, name := range slices.Sorted(maps.Keys(unknown)) {
		if o.find(name) < 0 { // a record's unknown field can be one that a letter knows
			e.FieldStart(name)
			e.Raw(unknown[name])
		}
	}
}

func (o object[T]) marshal(t *T) []byte {
	e := jx.GetEncoder()
	defer jx.PutEncoder(e)
	o.write(e, t)
	return bytes.Clone(e.Bytes())
}

func (o object[T]) unmarshal(data []byte, t *T) error {
	if err := checkParts(data); err != nil {
		return err
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(data)
	if d.Next() != jx.Object {
		return errors.New("it is not a JSON object")
	}
	err := o.read(d, t)
	// Skip also reports the end inside a value that is cut short, so Next rules one out.
	if err == nil && d.Next() == jx.Invalid && errors.Is(d.Skip(), io.EOF) {
		return nil
	}
	return explain(data, err)
}

// explain leaves bad syntax to encoding/json, which explains it better.
func explain(data []byte, err error) error {
	if !json.Valid(data) {
		return json.Unmarshal(data, new(json.RawMessage))
	}
	return errors.New(strings.ReplaceAll(fmt.Sprint(err), "callback: ", ""))
}

func (o object[T]) codec(isZero func(T) bool) codec[T] {
	return codec[T]{
		read:   func(d *jx.Decoder) (t T, err error) { err = o.read(d, &t); return t, err },
		write:  func(e *jx.Encoder, t T) { o.write(e, &t) },
		isZero: isZero,
	}
}
