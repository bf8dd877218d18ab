// Package wire turns messages into the form in which SQS and SNS hold them, and back.
// It owns the stored format, which must stay readable. It makes no call, knows no
// route, and treats the failure record as bytes.
package wire

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/deadletter"
)

const (
	maxAttributes = 10
	// generatedGroup starts a group id that is not the message's key.
	generatedGroup = "mulligan-group-"

	traceProperty = "AWSTraceHeader"
	// groupProperty holds a group that is not the message's key.
	groupProperty = "MessageGroupId"
)

var groupID = regexp.MustCompile(`^[!-~]{1,128}$`)

// Message is a message as SQS holds it. Encode and decode are each other's
// inverse, and every message that is sent or received passes through them.
type Message struct {
	body         string
	attributes   map[string]attribute
	group, trace string
	fifo         bool
	// keyless is set where group stands for nothing but the need to have one.
	keyless bool
}

// groupIsKey says how a group is read that nothing else explains. On a standard
// queue it names a tenant, unless a failure record shows that Mulligan sent the message.
func (w Message) groupIsKey(record []byte) bool { return w.fifo || record != nil }

// Size is what SQS counts against its limit.
func (w Message) Size() int {
	size := len(w.body)
	for name, attr := range w.attributes {
		size += len(name) + len(attr.dataType) + len(attr.value)
	}
	return size
}

// Encode leaves a message that SQS can carry exactly as watermill-aws would
// send it, and packs only what it cannot. The failure record may be nil.
func Encode(msg deadletter.Message, record []byte, fifo bool) Message {
	w := Message{attributes: map[string]attribute{}, fifo: fifo}
	var p packed
	w.body, p.Body = encodeBody(msg.Payload)

	properties := maps.Clone(msg.Properties)
	w.trace = properties[traceProperty]
	if w.trace != "" {
		delete(properties, traceProperty)
	}
	key := string(msg.Key)
	switch group := properties[groupProperty]; {
	case group != key && isOwnGroup(group):
		w.group = group
		if msg.Key != nil || !w.groupIsKey(record) {
			delete(properties, groupProperty)
		}
	case isOwnGroup(key):
		w.group = key
	case fifo && key != "":
		sum := sha256.Sum256(msg.Key)
		w.group = generatedGroup + hex.EncodeToString(sum[:])
	case fifo:
		w.group, w.keyless = generatedGroup+rand.Text(), true
	}
	p.setProperties(properties)

	headers := slices.Clone(msg.Headers)
	if msg.Key != nil && (key == "" || key != w.group || !w.groupIsKey(record) || properties[groupProperty] == key) {
		headers = append(headers, deadletter.Header{Name: deadletter.KeyHeader, Value: msg.Key})
	}
	if record != nil {
		headers = append(headers, deadletter.Header{Name: deadletter.RecordHeader, Value: record})
	}
	w.setAttributes(headers, p)
	return w
}

func isOwnGroup(id string) bool {
	return groupID.MatchString(id) && !strings.HasPrefix(id, generatedGroup)
}

// setAttributes makes attributes of the headers, and packs into p those that cannot be one.
func (w Message) setAttributes(headers []deadletter.Header, p packed) {
	slices.SortStableFunc(headers, func(a, b deadletter.Header) int {
		return cmp.Or(cmp.Compare(rank(a.Name), rank(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	uses := map[string]int{}
	for _, h := range headers {
		uses[h.Name]++
	}
	plain := func(h deadletter.Header) bool { return uses[h.Name] == 1 && canBeAttribute(h) }
	mustPack := !p.isEmpty() || len(headers) > maxAttributes ||
		slices.ContainsFunc(headers, func(h deadletter.Header) bool { return !plain(h) })

	for _, h := range headers {
		if !mustPack || plain(h) && h.Name != packedAttribute && len(w.attributes) < maxAttributes-1 {
			w.attributes[h.Name] = attributeOf(h)
		} else {
			p.addHeader(h)
		}
	}
	if mustPack {
		w.attributes[packedAttribute] = p.attribute()
	}
}

// rank keeps in plain sight the headers that other programs look for.
func rank(name string) int {
	if name == deadletter.RecordHeader || name == deadletter.UUIDHeader {
		return 0
	}
	return 1
}

// decode returns the message, with its headers in the order of their names, and
// its failure record or nil. After an error they are as SQS held them, still packed.
func decode(w Message) (msg deadletter.Message, record []byte, err error) {
	msg.Payload = []byte(w.body)
	if attr, ok := w.attributes[packedAttribute]; ok {
		err = unpack(attr, &msg)
		if err != nil {
			// The type tells Encode to send this header on as it is.
			msg.Headers = []deadletter.Header{{Name: packedAttribute, Type: typePrefix + attr.dataType, Value: []byte(attr.value)}}
		}
	}
	for name, attr := range w.attributes {
		if name != packedAttribute {
			msg.Headers = append(msg.Headers, attr.header(name))
		}
	}
	slices.SortStableFunc(msg.Headers, func(a, b deadletter.Header) int { return cmp.Compare(a.Name, b.Name) })
	record = takeHeader(&msg, deadletter.RecordHeader)
	msg.Key = takeHeader(&msg, deadletter.KeyHeader)

	switch {
	case !isOwnGroup(w.group), string(msg.Key) == w.group:
	case msg.Key == nil && w.groupIsKey(record) && msg.Properties[groupProperty] != w.group:
		msg.Key = []byte(w.group)
	default:
		setProperty(&msg, groupProperty, w.group)
	}
	if w.trace != "" {
		setProperty(&msg, traceProperty, w.trace)
	}
	return msg, record, err
}

// AsStored returns msg as it would be read after it had been sent.
func AsStored(msg deadletter.Message) deadletter.Message {
	stored, _, _ := decode(Encode(msg, nil, false)) // a damaged message is stored as it is
	return stored
}

func takeHeader(msg *deadletter.Message, name string) (value []byte) {
	var kept []deadletter.Header
	for _, h := range msg.Headers {
		if h.Name == name {
			value = h.Value
		} else {
			kept = append(kept, h)
		}
	}
	msg.Headers = kept
	return value
}

func setProperty(msg *deadletter.Message, name, value string) {
	if msg.Properties == nil {
		msg.Properties = map[string]string{}
	}
	msg.Properties[name] = value
}
