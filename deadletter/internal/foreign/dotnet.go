package foreign

import (
	"cmp"
	"encoding/json"
	"net/url"
	"regexp"
	"strings"
	"time"
)

var dotnetFormats = []format{
	{
		name:  "masstransit",
		wrote: hasAny("MT-Reason", "MT-Fault-Message", "MT-Fault-ExceptionType", "MT-Fault-InputAddress"),
		// MT-Fault-Address and MT-Host-Info are the sender's.
		headers: []string{
			"MT-Reason", "MT-Redelivery-Count", "MT-Fault-Message", "MT-Fault-ExceptionType", "MT-Fault-StackTrace", "MT-Fault-Timestamp",
			"MT-Fault-InputAddress", "MT-Fault-ConsumerType", "MT-Fault-MessageType", "MT-Fault-RetryCount", "MT-Fault-RedeliveryCount",
			"MT-Host-MachineName", "MT-Host-ProcessName", "MT-Host-ProcessId", "MT-Host-Assembly", "MT-Host-AssemblyVersion",
			"MT-Host-MassTransitVersion", "MT-Host-FrameworkVersion", "MT-Host-OperatingSystemVersion",
		},
		read:     readMassTransit,
		envelope: "MT-",
	},
	{
		name:  "nservicebus",
		wrote: hasAny("NServiceBus.FailedQ", "NServiceBus.ExceptionInfo.*"),
		headers: []string{
			"NServiceBus.FailedQ", "NServiceBus.ExceptionInfo.*", "NServiceBus.TimeOfFailure",
			"NServiceBus.Retries", "NServiceBus.Retries.Timestamp", "NServiceBus.FLRetries",
			"NServiceBus.ProcessingEndpoint", "NServiceBus.ProcessingMachine", "$.diagnostics.hostid", "$.diagnostics.hostdisplayname",
		},
		read:     readNServiceBus,
		bag:      "NServiceBus.AmazonSQS.Headers",
		envelope: "NServiceBus.",
	},
	{
		name:     "rebus",
		wrote:    hasAny("rbs2-error-details"),
		headers:  []string{"rbs2-error-details", "rbs2-source-queue", "rbs2-delivery-count", "rbs2-defer-count"},
		read:     readRebus,
		envelope: "rbs2-",
	},
	{
		name:  "wolverine",
		wrote: hasAll("exception-type", "exception-message", "exception-stack", "failed-at"),
		headers: []string{
			"exception-type", "exception-message", "exception-stack", "failed-at", "attempts",
			"original-destination", "original-partition", "original-offset", "wolverine-kafka-retry-*",
		},
		read: readWolverine,
	},
	{
		name:    "brighter",
		wrote:   hasAll("OriginalTopic", "RejectionTimestamp"),
		headers: []string{"OriginalTopic", "OriginalType", "RejectionTimestamp", "RejectionReason", "RejectionMessage", "HandledCount"},
		read:    readBrighterKafka,
	},
	{
		name:    "brighter",
		wrote:   hasAll("bag", "originalTopic", "rejectionTimestamp"),
		headers: []string{"originalTopic", "originalMessageType", "rejectionTimestamp", "rejectionReason", "rejectionMessage", "handled-count"},
		read:    readBrighterSQS,
		bag:     "bag",
	},
	{
		name:  "silverback",
		wrote: hasAll("x-failure-reason", "x-source-topic"),
		headers: []string{
			"x-failure-reason", "x-failed-attempts",
			"x-source-topic", "x-source-partition", "x-source-offset", "x-source-timestamp", "x-source-consumer-group-id",
		},
		read: readSilverback,
	},
	{
		name: "easynetq",
		wrote: func(msg Message) bool {
			// The assembly's name follows, after a comma or a colon.
			assembly, ok := strings.CutPrefix(msg.Properties["type"], "EasyNetQ.SystemMessages.Error")
			return ok && strings.IndexAny(assembly, ",:") == 0
		},
		read:  readEasyNetQ,
		fresh: true,
	},
}

func readMassTransit(msg Message, r *Failure) {
	r.Host = msg.header("MT-Host-MachineName")
	if msg.header("MT-Reason") == "dead-letter" {
		r.Error = "skipped: the endpoint has no consumer for this type of message"
		return
	}
	const prefix = "MT-Fault-"
	r.Error, r.ErrorType, r.Stack = msg.header(prefix+"Message"), msg.header(prefix+"ExceptionType"), msg.header(prefix+"StackTrace")
	r.Consumer, r.FailedAt = msg.header(prefix+"ConsumerType"), timeIn(msg.header(prefix+"Timestamp"))
	r.ReturnTo = queueIn(msg.header(prefix + "InputAddress"))
	// The retry count may be of the redeliveries, so a sum could be too high.
	r.Attempts = max(attemptsAfter(msg.header(prefix+"RetryCount")), attemptsAfter(msg.header("MT-Redelivery-Count")))
}

// queueIn takes a queue's name, or a URL that ends in it or has it in its query.
func queueIn(address string) string {
	if !strings.Contains(address, "://") {
		return address
	}
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return cmp.Or(u.Query().Get("queue"), u.Path[strings.LastIndexByte(u.Path, '/')+1:])
}

func readNServiceBus(msg Message, r *Failure) {
	const prefix, exception = "NServiceBus.", "NServiceBus.ExceptionInfo."
	r.Error, r.ErrorType, r.Stack = msg.header(exception+"Message"), msg.header(exception+"ExceptionType"), msg.header(exception+"StackTrace")
	r.Consumer, r.Host = msg.header(prefix+"ProcessingEndpoint"), msg.header(prefix+"ProcessingMachine")
	r.ReturnTo, r.Attempts = msg.header(prefix+"FailedQ"), attemptsAfter(msg.header(prefix+"Retries"))
	// A colon comes before the microseconds, which no layout can say.
	stamp := msg.header(prefix + "TimeOfFailure")
	if i := strings.LastIndexByte(stamp, ':'); i >= 0 {
		at, _ := time.Parse("2006-01-02 15:04:05.000000 Z", stamp[:i]+"."+stamp[i+1:])
		r.FailedAt = plausible(at)
	}
}

var (
	rebusCount = regexp.MustCompile(`^(\d+) unhandled exceptions: `)
	// rebusEntry is the time before each exception. It is in the host's locale, up to its offset from UTC.
	rebusEntry = regexp.MustCompile(`(?:^|\n\r?\n)[^\n]{0,40}?[+-]\d\d:\d\d: `)
)

// readRebus takes the last of the exceptions that one header lists.
func readRebus(msg Message, r *Failure) {
	details := msg.header("rbs2-error-details")
	if count := rebusCount.FindStringSubmatch(details); count != nil {
		r.Attempts, details = countIn(count[1]), details[len(count[0]):]
		if entries := rebusEntry.FindAllStringIndex(details, -1); entries != nil {
			details = details[entries[len(entries)-1][1]:]
		}
	}
	readDotnetException(details, r)
	r.ReturnTo = queueIn(msg.header("rbs2-source-queue"))
}

// dotnetHeadline is "TYPE: MESSAGE", where some types put a code in brackets before the colon.
var dotnetHeadline = regexp.MustCompile(`^([\w.+]*Exception)(?: \(\w+\))?(?:: (.*))?$`)

// readDotnetException takes what an exception's ToString returns, or any other text.
func readDotnetException(text string, r *Failure) {
	r.Error = firstLine(text)
	if r.Error != strings.TrimSpace(text) {
		r.Stack = text
	}
	if parts := dotnetHeadline.FindStringSubmatch(r.Error); parts != nil {
		r.ErrorType, r.Error = parts[1], parts[2]
	}
}

func readWolverine(msg Message, r *Failure) {
	r.Error, r.ErrorType, r.Stack = msg.header("exception-message"), msg.header("exception-type"), msg.header("exception-stack")
	r.FailedAt = timeInMillis(msg.header("failed-at"))
	r.Attempts = max(countIn(msg.header("attempts")), countIn(msg.header("wolverine-kafka-retry-attempt")))
	if source := msg.header("wolverine-kafka-retry-source"); source != "" {
		// The other headers name the last retry topic.
		r.Topic = source
		return
	}
	r.Origin.setPosition(msg.header("original-partition"), msg.header("original-offset"))
	endpoint, err := url.Parse(msg.header("original-destination"))
	if err != nil {
		return
	}
	switch name := strings.TrimPrefix(endpoint.Path, "/"); endpoint.Host {
	case "queue":
		r.ReturnTo = name
	case "topic":
		r.Topic = name
	}
}

func readBrighterKafka(msg Message, r *Failure) {
	r.Error, r.ErrorType, r.Topic = msg.header("RejectionMessage"), msg.header("RejectionReason"), msg.header("OriginalTopic")
	r.FailedAt, r.Attempts = timeIn(msg.header("RejectionTimestamp")), countIn(msg.header("HandledCount"))
}

// readBrighterSQS names no destination, since originalTopic may be a queue or an SNS topic.
func readBrighterSQS(msg Message, r *Failure) {
	r.Error, r.ErrorType = msg.header("rejectionMessage"), msg.header("rejectionReason")
	r.FailedAt, r.Attempts = timeIn(msg.header("rejectionTimestamp")), countIn(msg.header("handled-count"))
}

// readSilverback gets "TYPE in ASSEMBLY" for an error, and no message.
func readSilverback(msg Message, r *Failure) {
	readTextOrigin(msg, "x-source-", r)
	r.Error, r.Consumer, r.Attempts = msg.header("x-failure-reason"), msg.header("x-source-consumer-group-id"), countIn(msg.header("x-failed-attempts"))
	r.ErrorType, _, _ = strings.Cut(r.Error, " in ")
	r.Origin.PublishedAt = timeIn(msg.header("x-source-timestamp"))
}

// readEasyNetQ names no destination: the payload is a report, which no consumer of the message could read.
func readEasyNetQ(msg Message, r *Failure) {
	var body struct{ Queue, Exception, DateTime string }
	if err := json.Unmarshal(msg.Payload, &body); err != nil {
		r.Error = "an error report that is not JSON"
		return
	}
	readDotnetException(body.Exception, r)
	r.Consumer, r.FailedAt = body.Queue, timeIn(body.DateTime)
}
