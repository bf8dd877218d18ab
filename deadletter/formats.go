package deadletter

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Format says what a record was pieced together from, for a letter that no
// Mulligan consumer wrote.
type Format string

// The formats.
const (
	FormatSpringKafka       Format = "spring-kafka"
	FormatSpringAMQP        Format = "spring-amqp"
	FormatSpringCloudStream Format = "spring-cloud-stream" // its Kafka binder
	FormatSmallRye          Format = "smallrye"            // Quarkus's messaging
	FormatMicronaut         Format = "micronaut"
	FormatKafkaConnect      Format = "kafka-connect"
	FormatKafkaStreams      Format = "kafka-streams"
	FormatKafkaShareGroup   Format = "kafka-share-group"

	FormatMassTransit Format = "masstransit"
	FormatNServiceBus Format = "nservicebus"
	FormatRebus       Format = "rebus"
	FormatWolverine   Format = "wolverine"
	FormatBrighter    Format = "brighter"
	FormatSilverback  Format = "silverback"
	FormatEasyNetQ    Format = "easynetq"

	FormatLambda               Format = "lambda"
	FormatLambdaDestination    Format = "lambda-destination"
	FormatEventBridge          Format = "eventbridge"
	FormatEventBridgeScheduler Format = "eventbridge-scheduler"
	FormatEventBridgePipes     Format = "eventbridge-pipes"

	FormatWatermill Format = "watermill" // its PoisonQueue middleware
	FormatBroker    Format = "broker"    // RabbitMQ's x-death, or an SQS redrive policy
	FormatAmbiguous Format = "ambiguous" // several tools' headers, with no sign of which came last
	FormatDamaged   Format = "damaged"   // a failure record that cannot be read
	FormatNone      Format = "none"
)

// tool is another library, or a service, that writes dead letters. Wherever it
// names a header, a final "*" stands for any ending.
type tool struct {
	format Format
	// wrote recognises its letter. A count or a common name alone is no proof.
	wrote func(Message) bool
	// headers are those that it adds on a failure or a retry, which a redrive drops.
	headers []string
	// read sets FailedAt only if the tool gives the time.
	read func(Message, *Record)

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

var tools = slices.Concat(springTools, kafkaTools, dotnetTools, awsTools, []tool{{
	format:  FormatWatermill,
	wrote:   hasAny("reason_poisoned", "topic_poisoned"),
	headers: []string{"reason_poisoned", "topic_poisoned", "handler_poisoned", "subscriber_poisoned"},
	read: func(msg Message, r *Record) {
		r.Error, r.Topic, r.Consumer = msg.Header("reason_poisoned"), msg.Header("topic_poisoned"), msg.Header("handler_poisoned")
	},
}})

func (t *tool) adds(name string) bool {
	return slices.ContainsFunc(t.headers, func(pattern string) bool { return nameMatches(pattern, name) })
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

// report is what one tool says of a message's failure.
type report struct {
	Record
	tool *tool
}

// reportsOn returns a report for each tool that the message has failed in. It can
// have failed in one, been sent on, and failed in another.
func reportsOn(msg Message, origin Origin) []report {
	var reports []report
	for i := range tools {
		t := &tools[i]
		if unpacked := t.unpack(msg); t.wrote(unpacked) {
			r := report{Record{Format: t.format, Origin: origin}, t}
			t.read(unpacked, &r.Record)
			r.Error = cmp.Or(r.Error, r.ErrorType, "an error with no message")
			reports = append(reports, r)
		}
	}
	isFresh := func(r report) bool { return r.tool.fresh }
	if slices.ContainsFunc(reports, func(r report) bool { return !isFresh(r) }) {
		return slices.DeleteFunc(reports, isFresh)
	}
	return reports
}

// lastOf returns the report of the last failure, if the times or the order of the
// headers show which that is. Otherwise it returns one that quotes them all and
// names no destination, since a guess could send the letter to the wrong consumer.
func lastOf(reports []report, msg Message, origin Origin) report {
	if len(reports) == 1 {
		return reports[0]
	}
	if !slices.ContainsFunc(reports, func(r report) bool { return r.FailedAt.IsZero() }) {
		return slices.MaxFunc(reports, func(a, b report) int { return a.FailedAt.Compare(b.FailedAt) })
	}
	if i := appendedLast(reports, msg.Headers); i >= 0 {
		return reports[i]
	}
	quotes := make([]string, len(reports))
	for i, r := range reports {
		quotes[i] = string(r.Format) + ": " + firstLine(r.Error)
	}
	return report{Record{Format: FormatAmbiguous, Error: strings.Join(quotes, "; "), Origin: origin}, &tool{}}
}

// appendedLast returns the index of the report whose headers all follow those of
// the others, or -1.
func appendedLast(reports []report, headers []Header) int {
	// Where a broker keeps no order, its driver sorts the headers by name.
	sorted := slices.IsSortedFunc(headers, func(a, b Header) int { return strings.Compare(a.Name, b.Name) })
	if sorted || slices.ContainsFunc(reports, func(r report) bool { return r.tool.prepends }) {
		return -1
	}
	last, seen := -1, make([]bool, len(reports))
	for _, header := range headers {
		i := slices.IndexFunc(reports, func(r report) bool { return r.tool.adds(header.Name) })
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

// stripped returns msg without what the format's tool added on its failures.
func (f Format) stripped(msg Message) Message {
	if f == FormatAmbiguous {
		for _, r := range reportsOn(msg, Origin{}) {
			msg = r.tool.strip(msg)
		}
	}
	for i := range tools {
		if tools[i].format == f {
			msg = tools[i].strip(msg)
		}
	}
	return msg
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
	if n, err := strconv.Atoi(text); err == nil && n > 0 && n < countLimit {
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
