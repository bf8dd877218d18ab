// Package wire owns the form that a message has on RabbitMQ: its headers and their
// types, its size in a frame, its address, and what a copy says of its original.
// It does no I/O, and knows no route.
package wire

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/deadletter"
)

// Address is where a message is published.
type Address struct{ Exchange, Key string }

// QueueAddress leads to one queue alone, through the default exchange.
func QueueAddress(queue string) Address { return Address{Key: queue} }

func (a Address) String() string {
	switch {
	case a.Exchange == "":
		return fmt.Sprintf("queue %q", a.Key)
	case a.Key == "":
		return fmt.Sprintf("exchange %q", a.Exchange)
	default:
		return fmt.Sprintf("exchange %q with routing key %q", a.Exchange, a.Key)
	}
}

// IsDeath reports a header that the broker adds when it moves a message. A copy
// that kept them would be dropped from its wait queue as a cycle of expiries.
func IsDeath(name string) bool {
	return name == "x-death" || strings.HasPrefix(name, "x-first-death-") || strings.HasPrefix(name, "x-last-death-")
}

// isCount reports a header in which a quorum queue counts deliveries.
func isCount(name string) bool { return name == "x-delivery-count" || name == "x-acquired-count" }

// isRouting reports a header that would send a copy to further queues.
func isRouting(name string) bool { return name == "CC" || name == "BCC" }

func isWithheld(name string) bool { return IsDeath(name) || isCount(name) || isRouting(name) }

// Sendable returns a persistent copy of d, with no failure record and nothing that the
// broker would act on. It shares d's body and values.
func Sendable(d *amqp.Delivery) amqp.Publishing {
	headers := make(amqp.Table, len(d.Headers)+1)
	maps.Copy(headers, d.Headers)
	maps.DeleteFunc(headers, func(name string, _ any) bool { return isWithheld(name) || name == deadletter.RecordHeader })
	return amqp.Publishing{
		Headers:         headers,
		ContentType:     d.ContentType,
		ContentEncoding: d.ContentEncoding,
		DeliveryMode:    amqp.Persistent,
		Priority:        d.Priority,
		CorrelationId:   d.CorrelationId,
		ReplyTo:         d.ReplyTo,
		MessageId:       d.MessageId,
		Timestamp:       d.Timestamp,
		Type:            d.Type,
		AppId:           d.AppId,
		Body:            d.Body,
	}
}

// OriginOf describes d's place on the broker, and what Sendable leaves out.
func OriginOf(d *amqp.Delivery) deadletter.Origin {
	origin := deadletter.Origin{Exchange: d.Exchange, RoutingKey: d.RoutingKey, MessageID: d.MessageId}
	if validTime(d.Timestamp) {
		origin.PublishedAt = d.Timestamp.UTC()
	}
	withheld := map[string]string{}
	for name, value := range d.Headers {
		if isWithheld(name) {
			withheld[name] = asText(value)
		}
	}
	// An expiration would expire the copy, and a user_id must match the connection.
	for name, value := range map[string]string{"expiration": d.Expiration, "user_id": d.UserId} {
		if value != "" {
			withheld[name] = value
		}
	}
	if len(withheld) > 0 {
		origin.Withheld = withheld
	}
	return origin
}

// validTime is false for the time of a producer that counts in milliseconds,
// whose year RFC 3339 cannot spell.
func validTime(at time.Time) bool { return at.UTC().Year() >= 1970 && at.UTC().Year() <= 9999 }

// DeliveryCount is how often d has come back against its queue's limit. A
// classic queue does not count.
func DeliveryCount(d *amqp.Delivery) (count int64, counted bool) {
	count, counted = d.Headers["x-delivery-count"].(int64)
	_, acquired := d.Headers["x-acquired-count"]
	return count, counted || acquired
}

const (
	typePrefix = "amqp:"
	// keyTypeProperty keeps the type of a key header that is no string.
	keyTypeProperty = "key_type"
	// binarySuffix ends the name of a property that is not UTF-8, such as a
	// correlation id of raw bytes.
	binarySuffix = "_base64"
)

var textPropertyNames = [...]string{"content_type", "content_encoding", "correlation_id", "reply_to", "message_id", "type", "app_id"}

// textProperties are in the order of their names.
func textProperties(msg *amqp.Publishing) [len(textPropertyNames)]*string {
	return [...]*string{&msg.ContentType, &msg.ContentEncoding, &msg.CorrelationId, &msg.ReplyTo, &msg.MessageId, &msg.Type, &msg.AppId}
}

// ToMessage converts a message that has been through Sendable, and loses nothing of it.
func ToMessage(msg amqp.Publishing) deadletter.Message {
	stored := deadletter.Message{Payload: append([]byte{}, msg.Body...), Properties: propertiesOf(&msg)}
	for _, name := range slices.Sorted(maps.Keys(msg.Headers)) {
		encoded := encodeValue(msg.Headers[name])
		header := deadletter.Header{Name: name, Value: encoded.flat()}
		if encoded.Type != "string" {
			header.Type = typePrefix + encoded.Type
		}
		if name != deadletter.KeyHeader {
			stored.Headers = append(stored.Headers, header)
			continue
		}
		stored.Key = header.Value
		if header.Type != "" {
			stored.Properties[keyTypeProperty] = header.Type
		}
	}
	if len(stored.Properties) == 0 {
		stored.Properties = nil
	}
	return stored
}

func propertiesOf(msg *amqp.Publishing) map[string]string {
	properties := map[string]string{}
	for i, value := range textProperties(msg) {
		if name := textPropertyNames[i]; !utf8.ValidString(*value) {
			properties[name+binarySuffix] = base64.StdEncoding.EncodeToString([]byte(*value))
		} else if *value != "" {
			properties[name] = *value
		}
	}
	if msg.Priority > 0 {
		properties["priority"] = strconv.Itoa(int(msg.Priority))
	}
	if !msg.Timestamp.IsZero() {
		properties["timestamp"] = strconv.FormatInt(msg.Timestamp.Unix(), 10)
	}
	return properties
}

// fromMessage is the inverse of ToMessage. Of another broker's message, it
// keeps the last of repeated headers, and sends those with a type as strings.
func fromMessage(stored deadletter.Message) (amqp.Publishing, error) {
	msg := amqp.Publishing{Headers: amqp.Table{}, Body: stored.Payload, DeliveryMode: amqp.Persistent}
	headers := slices.Clip(stored.Headers)
	if keyType := stored.Properties[keyTypeProperty]; stored.Key != nil || keyType != "" {
		headers = append(headers, deadletter.Header{Name: deadletter.KeyHeader, Type: keyType, Value: stored.Key})
	}
	for _, header := range headers {
		kind, ours := strings.CutPrefix(header.Type, typePrefix)
		if !ours {
			kind = "string"
			if header.Value == nil {
				kind = "null"
			}
		}
		value, err := decodeValue(kind, header.Value)
		if err != nil {
			return amqp.Publishing{}, fmt.Errorf("header %.60q: %w", header.Name, err)
		}
		msg.Headers[header.Name] = value
	}
	err := restoreProperties(&msg, stored.Properties)
	return msg, err
}

func restoreProperties(msg *amqp.Publishing, properties map[string]string) (err error) {
	for i, value := range textProperties(msg) {
		name := textPropertyNames[i]
		*value = properties[name]
		if encoded, ok := properties[name+binarySuffix]; ok {
			raw, err := base64.StdEncoding.DecodeString(encoded)
			if err != nil {
				return fmt.Errorf("property %s: %w", name+binarySuffix, err)
			}
			*value = string(raw)
		}
	}
	if text, ok := properties["priority"]; ok {
		if msg.Priority, err = parseInteger[uint8](text); err != nil {
			return fmt.Errorf("property priority: %w", err)
		}
	}
	if text, ok := properties["timestamp"]; ok {
		seconds, err := parseInteger[int64](text)
		if err != nil {
			return fmt.Errorf("property timestamp: %w", err)
		}
		msg.Timestamp = time.Unix(seconds, 0)
	}
	return nil
}

// Storable leaves out what the broker would act on, which a letter from another kind may have.
func Storable(stored deadletter.Message) (amqp.Publishing, error) {
	msg, err := fromMessage(stored)
	maps.DeleteFunc(msg.Headers, func(name string, _ any) bool { return isWithheld(name) || name == deadletter.RecordHeader })
	return msg, err
}

var deathReasons = map[string]string{
	"rejected":       "a consumer rejected it",
	"expired":        "it expired",
	"maxlen":         "its queue was over its length limit",
	"delivery_limit": "it reached its queue's delivery limit",
}

// RawOf describes a message in a dead-letter queue, in the same way however
// often it has been read.
func RawOf(d *amqp.Delivery) deadletter.Raw {
	raw := deadletter.Raw{Message: ToMessage(Sendable(d)), Record: FailureRecord(d), Origin: OriginOf(d)}
	maps.DeleteFunc(raw.Origin.Withheld, func(name, _ string) bool { return isCount(name) })
	if len(raw.Origin.Withheld) == 0 {
		raw.Origin.Withheld = nil
	}
	// The delivery's own address leads to the dead-letter queue.
	raw.Origin.Exchange, raw.Origin.RoutingKey = "", ""

	deaths, _ := d.Headers["x-death"].([]any)
	// Spring AMQP republishes a message with whatever deaths it had on its way.
	if _, republished := d.Headers["x-original-exchange"]; republished || len(deaths) == 0 {
		return raw
	}
	latest, _ := deaths[0].(amqp.Table)
	queue, _ := latest["queue"].(string)
	if queue == "" {
		return raw
	}
	reason := asText(latest["reason"])
	raw.Move = &deadletter.Move{Queue: queue, Why: cmp.Or(deathReasons[reason], reason)}
	if at, ok := latest["time"].(time.Time); ok && validTime(at) {
		raw.At = at.UTC()
	}
	raw.Origin.Exchange, _ = latest["exchange"].(string)
	if keys, _ := latest["routing-keys"].([]any); len(keys) > 0 {
		raw.Origin.RoutingKey = asText(keys[0])
	}
	return raw
}

// FailureRecord returns the failure record, unparsed, or nil.
func FailureRecord(d *amqp.Delivery) []byte {
	if value, ok := d.Headers[deadletter.RecordHeader]; ok {
		return []byte(asText(value))
	}
	return nil
}
