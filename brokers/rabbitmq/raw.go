package rabbitmq

import (
	"cmp"
	"maps"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/deadletter"
)

var deathReasons = map[string]string{
	"rejected":       "a consumer rejected it",
	"expired":        "it expired",
	"maxlen":         "its queue was over its length limit",
	"delivery_limit": "it reached its queue's delivery limit",
}

// rawOf describes a message in a dead-letter queue, in the same way however
// often it has been read.
func rawOf(d *amqp.Delivery) deadletter.Raw {
	raw := deadletter.Raw{Message: toNeutral(sendable(d)), Record: recordOf(d), Origin: originOf(d)}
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
	if at, ok := latest["time"].(time.Time); ok && spellable(at) {
		raw.At = at.UTC()
	}
	raw.Origin.Exchange, _ = latest["exchange"].(string)
	if keys, _ := latest["routing-keys"].([]any); len(keys) > 0 {
		raw.Origin.RoutingKey = asText(keys[0])
	}
	return raw
}

// expiryOf returns the earliest that the broker may delete s, in a queue whose
// TTL is ttl or 0. It is zero if never, or if nothing dates s.
func expiryOf(s *stored, raw *deadletter.Raw, ttl time.Duration) time.Time {
	if ttl == 0 && s.Expiration == "" {
		return time.Time{}
	}
	// AMQP does not say when a message arrived, but it was no sooner than this.
	arrived := cmp.Or(raw.Letter().FailedAt, raw.Origin.PublishedAt)
	var ends []time.Time
	if ttl > 0 {
		ends = append(ends, cmp.Or(s.note.latest, arrived).Add(ttl))
	}
	if s.expiration() > 0 {
		ends = append(ends, cmp.Or(s.note.first, arrived).Add(s.expiration()))
	}
	// A letter that has outlived its date came later than it says, as an imported one does.
	if len(ends) == 0 || slices.ContainsFunc(ends, time.Now().After) {
		return time.Time{}
	}
	return slices.MinFunc(ends, time.Time.Compare).UTC()
}

func recordOf(d *amqp.Delivery) []byte {
	if value, ok := d.Headers[deadletter.RecordHeader]; ok {
		return []byte(asText(value))
	}
	return nil
}

// sizeOf is about how many bytes of memory d holds.
func sizeOf(d *amqp.Delivery) int {
	size := meter{size: len(d.Body)}
	size.table(d.Headers)
	return size.size
}
