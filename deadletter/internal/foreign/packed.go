package foreign

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// unpack returns msg with the headers that the tool has packed into JSON, as
// several do to stay within SQS's ten attributes. The plain headers follow
// them, and so prevail.
func (f *format) unpack(msg Message) Message {
	var packed []jsonMember
	if f.bag != "" {
		packed = jsonMembers([]byte(msg.header(f.bag)))
	}
	if headers, ok := f.envelopeHeaders(msg.Payload); ok {
		packed = append(packed, jsonMembers(headers.value)...)
	}
	if len(packed) == 0 {
		return msg
	}
	headers := make([]Header, len(packed), len(packed)+len(msg.Headers))
	for i, member := range packed {
		headers[i] = Header{Name: member.name, Value: member.value}
		var text string
		if err := json.Unmarshal(member.value, &text); err == nil {
			headers[i].Value = []byte(text)
		}
	}
	msg.Headers = append(headers, msg.Headers...)
	return msg
}

// strip returns msg without the headers that the tool adds, packed or not.
func (f *format) strip(msg Message) Message {
	msg.Headers = slices.DeleteFunc(slices.Clone(msg.Headers), func(h Header) bool { return f.adds(h.Name) })
	for i, header := range msg.Headers {
		if f.bag != "" && header.Name == f.bag {
			msg.Headers[i].Value = withoutMembers(header.Value, f.adds)
		}
	}
	if headers, ok := f.envelopeHeaders(msg.Payload); ok {
		before, after := msg.Payload[:headers.end-len(headers.value)], msg.Payload[headers.end:]
		msg.Payload = slices.Concat(before, withoutMembers(headers.value, f.adds), after)
	}
	return msg
}

func (f *format) envelopeHeaders(payload []byte) (jsonMember, bool) {
	if f.envelope == "" || !bytes.Contains(payload, []byte(f.envelope)) {
		return jsonMember{}, false
	}
	for _, member := range jsonMembers(payload) {
		if strings.EqualFold(member.name, "headers") {
			return member, true
		}
	}
	return jsonMember{}, false
}

// jsonMember is one member of a JSON object, and its place in the object's text.
type jsonMember struct {
	name  string
	value json.RawMessage
	// start is just after the opening brace, or the value before.
	start, end int
}

// jsonMembers returns nil for anything but a JSON object.
func jsonMembers(object []byte) []jsonMember {
	if !bytes.HasPrefix(bytes.TrimSpace(object), []byte("{")) || !json.Valid(object) {
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(object))
	if _, err := decoder.Token(); err != nil {
		return nil
	}
	var members []jsonMember
	for end := int(decoder.InputOffset()); decoder.More(); {
		member := jsonMember{start: end}
		name, err := decoder.Token()
		if err != nil {
			return nil
		}
		if err := decoder.Decode(&member.value); err != nil {
			return nil
		}
		end = int(decoder.InputOffset())
		member.name, _ = name.(string)
		member.end = end
		members = append(members, member)
	}
	return members
}

// withoutMembers keeps every other byte of the object, which encoding it anew would not.
func withoutMembers(object []byte, drop func(name string) bool) []byte {
	members := jsonMembers(object)
	if len(members) == 0 {
		return object
	}
	opening := members[0].start
	kept := slices.Clone(object[:opening])
	for i, member := range members {
		if drop(member.name) {
			continue
		}
		text := object[member.start:member.end]
		if i > 0 && len(kept) == opening {
			_, text, _ = bytes.Cut(text, []byte(","))
		}
		kept = append(kept, text...)
	}
	return append(kept, object[members[len(members)-1].end:]...)
}
