package foreign

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Message is what a tool's letter is recognised by.
type Message struct {
	Key        []byte
	Headers    []Header
	Properties map[string]string
	Payload    []byte
}

// Header has the fields of a deadletter.Header.
type Header struct {
	Name  string
	Type  string
	Value []byte
}

// header returns the value of the last header with that name, or "".
func (m Message) header(name string) string {
	for _, header := range slices.Backward(m.Headers) {
		if header.Name == name {
			return string(header.Value)
		}
	}
	return ""
}

func nameMatches(pattern, name string) bool {
	if prefix, open := strings.CutSuffix(pattern, "*"); open {
		return strings.HasPrefix(name, prefix)
	}
	return name == pattern
}

func (m Message) has(pattern string) bool {
	return slices.ContainsFunc(m.Headers, func(h Header) bool { return nameMatches(pattern, h.Name) })
}

func hasAny(patterns ...string) func(Message) bool {
	return func(msg Message) bool { return slices.ContainsFunc(patterns, msg.has) }
}

func hasAll(patterns ...string) func(Message) bool {
	return func(msg Message) bool {
		return !slices.ContainsFunc(patterns, func(pattern string) bool { return !msg.has(pattern) })
	}
}

// firstHeader is for a name that is repeated.
func (m Message) firstHeader(name string) string {
	if i := slices.IndexFunc(m.Headers, func(h Header) bool { return h.Name == name }); i >= 0 {
		return string(m.Headers[i].Value)
	}
	return ""
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimSpace(line)
}

// countIn returns 0 for text that is no possible count.
func countIn(text string) int {
	if n, err := strconv.Atoi(text); err == nil && n > 0 && n < CountLimit {
		return n
	}
	return 0
}

// attemptsAfter turns a count of retries into one of attempts, which is 0 if it is not known.
func attemptsAfter(retries string) int {
	if n := countIn(retries); n > 0 || retries == "0" {
		return n + 1
	}
	return 0
}

// timeIn reads RFC 3339, and returns zero for anything else.
func timeIn(text string) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, text)
	return plausible(at)
}

// timeInMillis reads milliseconds since 1970, and returns zero for anything else.
func timeInMillis(text string) time.Time {
	millis, _ := strconv.ParseInt(text, 10, 64)
	return plausible(time.UnixMilli(millis))
}

func plausible(at time.Time) time.Time {
	if at.Unix() <= 0 || at.UTC().Year() > 9999 {
		return time.Time{}
	}
	return at.UTC()
}

// setPosition takes a Kafka partition and an offset as decimal text.
func (o *Origin) setPosition(partition, offset string) {
	if n, err := strconv.ParseInt(partition, 10, 32); err == nil {
		o.Partition = new(int32(n))
	}
	if n, err := strconv.ParseInt(offset, 10, 64); err == nil {
		o.Offset = &n
	}
}
