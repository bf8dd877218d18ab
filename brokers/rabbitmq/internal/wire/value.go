package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// typedValue is an AMQP value spelled as text, from which it can be restored exactly.
type typedValue struct {
	// Name is set in a table.
	Name  escaped `json:"name,omitempty"`
	Type  string  `json:"type"`
	Value escaped `json:"value,omitempty"`
	// Items are those of a table or an array.
	Items []typedValue `json:"items,omitempty"`
}

// escaped is percent-encoded in JSON, which would otherwise replace the bytes
// that are not UTF-8.
type escaped string

func (e escaped) MarshalText() ([]byte, error) { return []byte(url.PathEscape(string(e))), nil }

func (e *escaped) UnmarshalText(text []byte) error {
	plain, err := url.PathUnescape(string(text))
	*e = escaped(plain)
	return err
}

func encodeValue(value any) typedValue {
	switch v := value.(type) {
	case nil:
		return typedValue{Type: "null"}
	case string:
		return typedValue{Type: "string", Value: escaped(v)}
	case []byte:
		return typedValue{Type: "bytes", Value: escaped(v)}
	case time.Time:
		return typedValue{Type: "timestamp", Value: escaped(strconv.FormatInt(v.Unix(), 10))}
	case amqp.Decimal:
		return typedValue{Type: "decimal", Value: escaped(fmt.Sprintf("%de-%d", v.Value, v.Scale))}
	case []any:
		array := typedValue{Type: "array", Items: []typedValue{}}
		for _, item := range v {
			array.Items = append(array.Items, encodeValue(item))
		}
		return array
	case amqp.Table:
		table := typedValue{Type: "table", Items: []typedValue{}}
		for _, name := range slices.Sorted(maps.Keys(v)) {
			item := encodeValue(v[name])
			item.Name = escaped(name)
			table.Items = append(table.Items, item)
		}
		return table
	default: // a number or a bool, whose type goes by its name in Go
		return typedValue{Type: fmt.Sprintf("%T", v), Value: escaped(fmt.Sprint(v))}
	}
}

func (t typedValue) nested() bool { return t.Type == "array" || t.Type == "table" }

// flat returns the encoding as one value.
func (t typedValue) flat() []byte {
	switch {
	case t.Type == "null":
		return nil
	case t.nested():
		items, _ := json.Marshal(t.Items) // they hold only strings
		return items
	default:
		return []byte(t.Value)
	}
}

// decodeValue is the inverse of encodeValue and flat.
func decodeValue(kind string, flat []byte) (any, error) {
	t := typedValue{Type: kind, Value: escaped(flat)}
	if t.nested() {
		if err := json.Unmarshal(flat, &t.Items); err != nil {
			return nil, badValue(kind)
		}
	}
	return t.value()
}

func (t typedValue) value() (any, error) {
	switch t.Type {
	case "null":
		return nil, nil
	case "string":
		return string(t.Value), nil
	case "bytes":
		return []byte(t.Value), nil
	case "array", "table":
		return t.collection()
	}
	value, err := parseScalar(t.Type, string(t.Value))
	if err != nil {
		return nil, badValue(t.Type) // err quotes the value
	}
	return value, nil
}

func (t typedValue) collection() (any, error) {
	var array []any
	table := amqp.Table{}
	for _, item := range t.Items {
		value, err := item.value()
		if err != nil {
			return nil, err
		}
		array, table[string(item.Name)] = append(array, value), value
	}
	if t.Type == "array" {
		return array, nil
	}
	return table, nil
}

func parseScalar(kind, text string) (any, error) {
	switch kind {
	case "bool":
		return strconv.ParseBool(text)
	case "int8":
		return parseInteger[int8](text)
	case "uint8":
		return parseInteger[uint8](text)
	case "int16":
		return parseInteger[int16](text)
	case "uint16":
		return parseInteger[uint16](text)
	case "int32":
		return parseInteger[int32](text)
	case "uint32":
		return parseInteger[uint32](text)
	case "int64":
		return parseInteger[int64](text)
	case "float32":
		number, err := strconv.ParseFloat(text, 32)
		return float32(number), err
	case "float64":
		return strconv.ParseFloat(text, 64)
	case "timestamp":
		seconds, err := parseInteger[int64](text)
		return time.Unix(seconds, 0), err
	case "decimal":
		var decimal amqp.Decimal
		_, err := fmt.Sscanf(text+"\n", "%de-%d\n", &decimal.Value, &decimal.Scale)
		return decimal, err
	}
	return nil, amqp.ErrFieldType
}

func parseInteger[T int8 | uint8 | int16 | uint16 | int32 | uint32 | int64](text string) (T, error) {
	number, err := strconv.ParseInt(text, 10, 64)
	if err == nil && int64(T(number)) != number {
		err = strconv.ErrRange
	}
	return T(number), err
}

func badValue(kind string) error { return fmt.Errorf("the value is no AMQP %.20q", kind) }

// asText renders a value for a handler or a person, and may lose its type.
func asText(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case amqp.Table, []any:
		if plain, err := json.Marshal(v); err == nil && string(plain) != "null" {
			return string(plain)
		}
	}
	return string(encodeValue(value).flat())
}

func cloneValue(value any) any {
	switch v := value.(type) {
	case []byte:
		return bytes.Clone(v)
	case []any:
		array := slices.Clone(v)
		for i, item := range array {
			array[i] = cloneValue(item)
		}
		return array
	case amqp.Table:
		table := maps.Clone(v)
		for name, item := range table {
			table[name] = cloneValue(item)
		}
		return table
	default:
		return value
	}
}

// EncodeHeaders returns bytes that are the same for equal tables, and for no others.
func EncodeHeaders(headers amqp.Table) []byte { return encodeValue(headers).flat() }
