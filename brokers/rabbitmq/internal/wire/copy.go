package wire

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/deadletter"
)

const (
	// CopyHeader is the one header that is added to a message which is replaced by a copy.
	CopyHeader = "mulligan-copy"
	// maxScans is how many scans at once can tell their own copies.
	maxScans = 4
)

// CopyInfo is what CopyHeader says of the copying. It is zero for an original.
type CopyInfo struct {
	// first and Latest are when the letter was copied.
	first, Latest time.Time
	// Finished lists the latest scans that must not read the letter again.
	Finished []string
	// PostponedBy is the scan that has yet to give the letter to its caller.
	PostponedBy string
	// id is unique to this copy.
	id string
	// Source is the message that it replaces.
	Source Source
}

// Stored is a message in a dead-letter queue, as it was before any copying.
type Stored struct {
	amqp.Delivery
	Info CopyInfo
	// Size is about how many bytes of memory it holds.
	Size int
}

// ParseStored takes CopyHeader off d, and puts back what a copy cannot carry itself.
func ParseStored(d amqp.Delivery) Stored {
	header, ok := d.Headers[CopyHeader].(amqp.Table)
	if !ok {
		return Stored{Delivery: d, Size: SizeOf(&d)}
	}
	delete(d.Headers, CopyHeader)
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
	info := CopyInfo{first: date("first_at"), Latest: date("at"), Finished: strings.Fields(text("finished")), PostponedBy: text("owed_to")}
	info.id, info.Source.Name = text("id"), text("source")
	info.Source.Returns, _ = header["source_returns"].(int64)
	return Stored{Delivery: d, Info: info, Size: SizeOf(&d)}
}

// NewCopyHeader returns a CopyHeader with what a copy of d cannot carry itself. The
// broker refuses another's user_id, and would send the copy to each CC.
func NewCopyHeader(d *amqp.Delivery) amqp.Table {
	header := amqp.Table{}
	setText(header, map[string]string{"exchange": d.Exchange, "routing_key": d.RoutingKey, "user_id": d.UserId, "expiration": d.Expiration})
	if cc, ok := d.Headers["CC"]; ok {
		header["CC"] = cc
	}
	return header
}

// FinishedBy returns the info for a copy that the scan will not read again.
func (i CopyInfo) FinishedBy(scanID string) CopyInfo {
	if !slices.Contains(i.Finished, scanID) {
		i.Finished = append([]string{scanID}, i.Finished[:min(len(i.Finished), maxScans-1)]...)
	}
	return i
}

// IsFrom reports whether the scan has made this copy, or one that it stems from.
func (i CopyInfo) IsFrom(scanID string) bool {
	return i.PostponedBy == scanID || slices.Contains(i.Finished, scanID)
}

// Replacement returns the copy to store now. It expires by lifetime, unless that
// is 0 or s has an expiration of its own.
func (s *Stored) Replacement(now time.Time, lifetime time.Duration) amqp.Publishing {
	first := cmp.Or(s.Info.first, now)
	header := NewCopyHeader(&s.Delivery)
	setText(header, map[string]string{
		"first_at": first.UTC().Format(time.RFC3339Nano), "at": now.UTC().Format(time.RFC3339Nano),
		"finished": strings.Join(s.Info.Finished, " "), "owed_to": s.Info.PostponedBy, "id": rand.Text(),
	})
	if source := s.AsSource(); source.Name != "" {
		header["source"], header["source_returns"] = source.Name, source.Returns
	}

	msg := Sendable(&s.Delivery)
	maps.Copy(msg.Headers, s.Headers)
	maps.DeleteFunc(msg.Headers, func(name string, _ any) bool { return isCount(name) || isRouting(name) })
	msg.Headers[CopyHeader], msg.DeliveryMode = header, s.DeliveryMode
	// AMQP does not say when the original arrived, so its time counts from the
	// first copy: no letter expires early, and reading keeps none for ever.
	lifetime = cmp.Or(s.expiration(), lifetime)
	if lifetime > 0 {
		msg.Expiration = strconv.FormatInt(max(lifetime-now.Sub(first), 0).Milliseconds()+1, 10)
	}
	return msg
}

// expiration is 0 for a message that has none.
func (s *Stored) expiration() time.Duration {
	milliseconds, _ := strconv.ParseInt(s.Expiration, 10, 64)
	return time.Duration(milliseconds) * time.Millisecond
}

// Source is a message as it was when a copy of it was made.
type Source struct {
	// Name is empty for a message that cannot be told from another that is alike.
	Name    string
	Returns int64
}

// AsSource describes s for a copy of it. Its name is stored there, so the hash must not change.
func (s *Stored) AsSource() Source {
	// Two messages are one letter only if they have an id, and are alike in every byte.
	record := FailureRecord(&s.Delivery)
	if id, _ := s.Headers[deadletter.UUIDHeader].(string); id == "" && record == nil && s.Info.id == "" {
		return Source{}
	}
	msg := Sendable(&s.Delivery)
	msg.Body = nil
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%s %v %v %d %d ", s.Info.id, msg, s.Headers["x-death"], len(record), len(s.Body))
	hash.Write(record)
	hash.Write(s.Body)
	returns, _ := DeliveryCount(&s.Delivery)
	return Source{hex.EncodeToString(hash.Sum(nil)[:16]), returns}
}

// ExpiryOf returns the earliest that the broker may delete s, in a queue whose
// TTL is ttl or 0. It is zero if never, or if nothing dates s.
func ExpiryOf(s *Stored, raw *deadletter.Raw, ttl time.Duration) time.Time {
	if ttl == 0 && s.Expiration == "" {
		return time.Time{}
	}
	// AMQP does not say when a message arrived, but it was no sooner than this.
	arrived := cmp.Or(raw.Letter().FailedAt, raw.Origin.PublishedAt)
	var ends []time.Time
	if ttl > 0 {
		ends = append(ends, cmp.Or(s.Info.Latest, arrived).Add(ttl))
	}
	if s.expiration() > 0 {
		ends = append(ends, cmp.Or(s.Info.first, arrived).Add(s.expiration()))
	}
	// A letter that has outlived its date came later than it says, as an imported one does.
	if len(ends) == 0 || slices.ContainsFunc(ends, time.Now().After) {
		return time.Time{}
	}
	return slices.MinFunc(ends, time.Time.Compare).UTC()
}

// setText leaves out the empty values.
func setText(table amqp.Table, values map[string]string) {
	for name, value := range values {
		if value != "" {
			table[name] = value
		}
	}
}
