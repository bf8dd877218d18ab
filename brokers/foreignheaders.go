package brokers

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"

	"github.com/mulligan/mulligan/deadletter"
)

// shapeHeader keeps what a broker cannot hold of a letter that was imported
// from another kind: the types, order and repeats of its headers, and its
// properties. Its value is a letter in JSON, with a version and no payload.
const shapeHeader = "mulligan-shape"

// withShape adds shapeHeader to a message that b would not give back as it is.
func withShape(b *broker, msg deadletter.Message) deadletter.Message {
	if sameShape(b.AsStored(msg), msg) {
		return msg
	}
	shape := deadletter.Letter{Record: deadletter.Record{Version: deadletter.RecordVersion}, Message: msg}
	if msg.Payload != nil {
		shape.Payload = []byte{}
	}
	value, _ := shape.MarshalJSON() // it holds nothing that can fail
	msg.Headers = append(slices.Clip(msg.Headers), deadletter.Header{Name: shapeHeader, Value: value})
	return msg
}

func restoreShape(msg deadletter.Message) deadletter.Message {
	value := msg.Header(shapeHeader)
	if value == "" {
		return msg
	}
	var shape deadletter.Letter
	if json.Unmarshal([]byte(value), &shape) != nil || shape.Version < 1 {
		return msg
	}
	if shape.Payload != nil || len(msg.Payload) > 0 {
		shape.Payload = append([]byte{}, msg.Payload...)
	}
	return shape.Message
}

func sameShape(a, b deadletter.Message) bool {
	same := func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }
	return same(a.Key, b.Key) && same(a.Payload, b.Payload) && maps.Equal(a.Properties, b.Properties) &&
		slices.EqualFunc(a.Headers, b.Headers, func(a, b deadletter.Header) bool {
			return a.Name == b.Name && a.Type == b.Type && same(a.Value, b.Value)
		})
}
