package rabbitmq

import (
	"cmp"
	"crypto/rand"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// copyHeader is the one header that is added to a message which is replaced by a copy.
	copyHeader = "mulligan-copy"
	// maxPasses is how many passes at once can tell their own copies.
	maxPasses = 4
)

// copyNote is what copyHeader says of the copying. It is zero for an original.
type copyNote struct {
	// first and latest are when the letter was copied.
	first, latest time.Time
	// finished lists the latest passes that must not read the letter again.
	finished []string
	// owedTo is the pass that has yet to give the letter to its caller.
	owedTo string
	// id is unique to this copy.
	id string
	// source is the message that it replaces.
	source source
}

// stored is a message in a dead-letter queue, as it was before any copying.
type stored struct {
	amqp.Delivery
	note copyNote
	// size is about how many bytes of memory it holds.
	size int
}

// uncopied takes copyHeader off d, and puts back what a copy cannot carry itself.
func uncopied(d amqp.Delivery) stored {
	header, ok := d.Headers[copyHeader].(amqp.Table)
	if !ok {
		return stored{Delivery: d, size: sizeOf(&d)}
	}
	delete(d.Headers, copyHeader)
	text := func(name string) string {
		value, _ := header[name].(string)
		return value
	}
	date := func(name string) time.Time {
		at, _ := time.Parse(time.RFC3339Nano, text(name))
		return at
	}
	d.Exchange, d.RoutingKey, d.UserId, d.Expiration = text("exchange"), text("routing_key"), text("user_id"), text("expiration")
	if cc, ok := header["CC"]; ok {
		d.Headers["CC"] = cc
	}
	note := copyNote{first: date("first_at"), latest: date("at"), finished: strings.Fields(text("finished")), owedTo: text("owed_to")}
	note.id, note.source.name = text("id"), text("source")
	note.source.returns, _ = header["source_returns"].(int64)
	return stored{Delivery: d, note: note, size: sizeOf(&d)}
}

// uncopyable returns a copyHeader with what a copy of d cannot carry itself. The
// broker refuses another's user_id, and would send the copy to each CC.
func uncopyable(d *amqp.Delivery) amqp.Table {
	header := amqp.Table{}
	setText(header, map[string]string{"exchange": d.Exchange, "routing_key": d.RoutingKey, "user_id": d.UserId, "expiration": d.Expiration})
	if cc, ok := d.Headers["CC"]; ok {
		header["CC"] = cc
	}
	return header
}

// setText leaves out the empty values.
func setText(table amqp.Table, values map[string]string) {
	for name, value := range values {
		if value != "" {
			table[name] = value
		}
	}
}

// finishedBy returns the note for a copy that pass will not read again.
func (n copyNote) finishedBy(pass string) copyNote {
	if !slices.Contains(n.finished, pass) {
		n.finished = append([]string{pass}, n.finished[:min(len(n.finished), maxPasses-1)]...)
	}
	return n
}

// isFrom reports whether pass has made this copy, or one that it stems from.
func (n copyNote) isFrom(pass string) bool {
	return n.owedTo == pass || slices.Contains(n.finished, pass)
}

// replacement returns the copy to store now. It expires by lifetime, unless that
// is 0 or s has an expiration of its own.
func (s *stored) replacement(now time.Time, lifetime time.Duration) amqp.Publishing {
	first := cmp.Or(s.note.first, now)
	header := uncopyable(&s.Delivery)
	setText(header, map[string]string{
		"first_at": first.UTC().Format(time.RFC3339Nano), "at": now.UTC().Format(time.RFC3339Nano),
		"finished": strings.Join(s.note.finished, " "), "owed_to": s.note.owedTo, "id": rand.Text(),
	})
	if source := s.asSource(); source.name != "" {
		header["source"], header["source_returns"] = source.name, source.returns
	}

	msg := sendable(&s.Delivery)
	maps.Copy(msg.Headers, s.Headers)
	maps.DeleteFunc(msg.Headers, func(name string, _ any) bool { return isCount(name) || isRouting(name) })
	msg.Headers[copyHeader], msg.DeliveryMode = header, s.DeliveryMode
	// AMQP does not say when the original arrived, so its time counts from the
	// first copy: no letter expires early, and reading keeps none for ever.
	if lifetime = cmp.Or(s.expiration(), lifetime); lifetime > 0 {
		msg.Expiration = strconv.FormatInt(max(lifetime-now.Sub(first), 0).Milliseconds()+1, 10)
	}
	return msg
}

// expiration is 0 for a message that has none.
func (s *stored) expiration() time.Duration {
	milliseconds, _ := strconv.ParseInt(s.Expiration, 10, 64)
	return time.Duration(milliseconds) * time.Millisecond
}
