// Package jsonobject reads and writes a struct as a JSON object, by a table of its
// members, and keeps the members that the table does not name. It stands in for
// encoding/json, which can keep those only by parsing twice: that would be most
// of a redrive's time.
//
// It knows nothing of what the objects mean.
package jsonobject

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

// Object is the JSON form of a T.
type Object[T any] struct {
	Members []Member[T]
	// Unknown holds the fields that Members does not name. If it is nil, they are dropped.
	Unknown func(*T) *Fields
}

// Fields are members of a JSON object, unparsed.
type Fields map[string]json.RawMessage

// Member is one named value of a T.
type Member[T any] struct {
	name  string
	read  func(*jx.Decoder, *T) error
	write func(*jx.Encoder, *T)
}

// Codec is the JSON form of a value.
type Codec[V any] struct {
	Read   func(*jx.Decoder) (V, error)
	Write  func(*jx.Encoder, V)
	IsZero func(V) bool
}

// Always is a member that is written whatever its value.
func Always[T, V any](name string, c Codec[V], field func(*T) *V) Member[T] {
	c.IsZero = func(V) bool { return false }
	return OmitZero(name, c, field)
}

// OmitZero is a member that is left out where its codec calls the value zero.
func OmitZero[T, V any](name string, c Codec[V], field func(*T) *V) Member[T] {
	return Member[T]{
		name: name,
		read: func(d *jx.Decoder, t *T) (err error) {
			*field(t), err = c.Read(d)
			return err
		},
		write: func(e *jx.Encoder, t *T) {
			if value := *field(t); !c.IsZero(value) {
				e.FieldStart(name)
				c.Write(e, value)
			}
		},
	}
}

// Embed returns the members of inner as members of the T that contains it.
func Embed[T, Inner any](inner Object[Inner], field func(*T) *Inner) (members []Member[T]) {
	for _, m := range inner.Members {
		members = append(members, Member[T]{
			name:  m.name,
			read:  func(d *jx.Decoder, t *T) error { return m.read(d, field(t)) },
			write: func(e *jx.Encoder, t *T) { m.write(e, field(t)) },
		})
	}
	return members
}

func (o Object[T]) find(name string) int {
	return slices.IndexFunc(o.Members, func(m Member[T]) bool { return m.name == name })
}

func (o Object[T]) read(d *jx.Decoder, t *T) error {
	return d.ObjBytes(func(d *jx.Decoder, name []byte) error {
		i := o.find(string(name))
		switch {
		case i < 0:
			return o.keep(d, string(name), t)
		case d.Next() == jx.Null:
			return d.Null()
		}
		if err := o.Members[i].read(d, t); err != nil {
			return fmt.Errorf("%q: %w", o.Members[i].name, err)
		}
		return nil
	})
}

func (o Object[T]) keep(d *jx.Decoder, name string, t *T) error {
	raw, err := d.Raw()
	if err != nil || o.Unknown == nil {
		return err
	}
	unknown := o.Unknown(t)
	if *unknown == nil {
		*unknown = Fields{}
	}
	compact := bytes.NewBuffer(make([]byte, 0, len(raw)))
	err = json.Compact(compact, raw)
	(*unknown)[name] = compact.Bytes()
	return err
}

func (o Object[T]) write(e *jx.Encoder, t *T) {
	e.ObjStart()
	defer e.ObjEnd()
	for _, m := range o.Members {
		m.write(e, t)
	}
	if o.Unknown == nil || len(*o.Unknown(t)) == 0 {
		return
	}
	unknown := *o.Unknown(t)
	for _, name := range slices.Sorted(maps.Keys(unknown)) {
		if o.find(name) < 0 { // what an embedded object does not know, the outer one may
			e.FieldStart(name)
			e.Raw(unknown[name])
		}
	}
}

// Marshal writes the members in the order of the table, and then the unknown ones by name.
func (o Object[T]) Marshal(t *T) []byte {
	e := jx.GetEncoder()
	defer jx.PutEncoder(e)
	o.write(e, t)
	return bytes.Clone(e.Bytes())
}

// Unmarshal leaves a member as it is where data has none, or a null.
func (o Object[T]) Unmarshal(data []byte, t *T) error {
	if err := checkSize(data); err != nil {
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

// Codec makes o the value of another object's member. Only [OmitZero] needs isZero.
func (o Object[T]) Codec(isZero func(T) bool) Codec[T] {
	return Codec[T]{
		Read:   func(d *jx.Decoder) (t T, err error) { err = o.read(d, &t); return t, err },
		Write:  func(e *jx.Encoder, t T) { o.write(e, &t) },
		IsZero: isZero,
	}
}
