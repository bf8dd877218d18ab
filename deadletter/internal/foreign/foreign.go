// Package foreign reads the dead letters of other tools, such as Spring,
// MassTransit and Lambda, and takes their headers off again for a redrive. To add
// a tool, add a format to the table in the file of its platform.
//
// It knows no broker, and nothing of Mulligan's own failure record.
package foreign

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// CountLimit is the largest count that a message is believed to have.
const CountLimit = 1 << 30

// ambiguous names the format of a message with several tools' headers, and no
// sign of which came last.
const ambiguous = "ambiguous"

// Failure is what one tool says of a message. Its fields are those of a failure
// record, and are zero where the tool does not say.
type Failure struct {
	Format                          string
	Error, ErrorType, Stack         string
	Topic, Consumer, ReturnTo, Host string
	Attempts                        int
	FirstFailedAt, FailedAt         time.Time
	Origin                          Origin
	// Fresh is set if the tool wrote a new message, so that whatever else is on it came later.
	Fresh bool

	format *format
}

// Origin is where a message stood on the broker when it first failed.
type Origin struct {
	Partition            *int32
	Offset               *int64
	Exchange, RoutingKey string
	PublishedAt          time.Time
}

// LastFailure returns nil if msg has failed in no known tool. origin is what the
// broker knows, and stands wherever the tool says nothing.
//
// Of several failures, the times or the order of the headers show which is the
// last. If they do not, the result quotes them all and names no destination, since
// a guess could send the letter to the wrong consumer.
func LastFailure(msg Message, origin Origin) *Failure {
	failures := failuresOf(msg, origin)
	switch {
	case len(failures) == 0:
		return nil
	case len(failures) == 1:
		return &failures[0]
	case !slices.ContainsFunc(failures, func(f Failure) bool { return f.FailedAt.IsZero() }):
		return new(slices.MaxFunc(failures, func(a, b Failure) int { return a.FailedAt.Compare(b.FailedAt) }))
	}
	if i := appendedLast(failures, msg.Headers); i >= 0 {
		return &failures[i]
	}
	quotes := make([]string, len(failures))
	for i, f := range failures {
		quotes[i] = f.Format + ": " + firstLine(f.Error)
	}
	return &Failure{Format: ambiguous, Error: strings.Join(quotes, "; "), Origin: origin}
}

// Strip returns msg without what the named format's tool added on its failures.
// It leaves the caller's headers and payload as they are.
func Strip(msg Message, name string) Message {
	if name == ambiguous {
		for _, f := range failuresOf(msg, Origin{}) {
			msg = f.format.strip(msg)
		}
	}
	for i := range formats {
		if formats[i].name == name {
			msg = formats[i].strip(msg)
		}
	}
	return msg
}

// format is how another library, or a service, writes dead letters. Wherever it
// names a header, a final "*" stands for any ending.
type format struct {
	// name is stored in failure records.
	name string
	// wrote recognises its letter. A count or a common name alone is no proof.
	wrote func(Message) bool
	// headers are those that it adds on a failure or a retry, which a redrive drops.
	headers []string
	// read sets FailedAt only if the tool gives the time.
	read func(Message, *Failure)

	// bag names a header that holds its headers as one JSON object.
	bag string
	// envelope is set if it keeps headers in a JSON payload, and begins their names.
	envelope string
	// prepends is set if it puts its headers before those that the message had.
	prepends bool
	// fresh is set if it writes a new message, with none of the old one's headers.
	// Whatever else is on its letter has been added since.
	fresh bool
}

var formats = slices.Concat(springFormats, kafkaFormats, dotnetFormats, awsFormats, []format{{
	name:    "watermill", // its PoisonQueue middleware
	wrote:   hasAny("reason_poisoned", "topic_poisoned"),
	headers: []string{"reason_poisoned", "topic_poisoned", "handler_poisoned", "subscriber_poisoned"},
	read: func(msg Message, r *Failure) {
		r.Error, r.Topic, r.Consumer = msg.header("reason_poisoned"), msg.header("topic_poisoned"), msg.header("handler_poisoned")
	},
}})

func (f *format) adds(name string) bool {
	return slices.ContainsFunc(f.headers, func(pattern string) bool { return nameMatches(pattern, name) })
}

// failuresOf returns a failure for each tool that the message has failed in. It can
// have failed in one, been sent on, and failed in another.
func failuresOf(msg Message, origin Origin) []Failure {
	var failures []Failure
	for i := range formats {
		format := &formats[i]
		if unpacked := format.unpack(msg); format.wrote(unpacked) {
			f := Failure{Format: format.name, Origin: origin, Fresh: format.fresh, format: format}
			format.read(unpacked, &f)
			f.Error = cmp.Or(f.Error, f.ErrorType, "an error with no message")
			failures = append(failures, f)
		}
	}
	if slices.ContainsFunc(failures, func(f Failure) bool { return !f.Fresh }) {
		return slices.DeleteFunc(failures, func(f Failure) bool { return f.Fresh })
	}
	return failures
}

// appendedLast returns the index of the failure whose headers all follow those of
// the others, or -1.
func appendedLast(failures []Failure, headers []Header) int {
	// Where a broker keeps no order, its driver sorts the headers by name.
	sorted := slices.IsSortedFunc(headers, func(a, b Header) int { return strings.Compare(a.Name, b.Name) })
	if sorted || slices.ContainsFunc(failures, func(f Failure) bool { return f.format.prepends }) {
		return -1
	}
	last, seen := -1, make([]bool, len(failures))
	for _, header := range headers {
		i := slices.IndexFunc(failures, func(f Failure) bool { return f.format.adds(header.Name) })
		if i < 0 || i == last {
			continue
		}
		if seen[i] {
			return -1
		}
		last, seen[i] = i, true
	}
	if slices.Contains(seen, false) {
		return -1
	}
	return last
}
