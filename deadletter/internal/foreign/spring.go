package foreign

import (
	"cmp"
	"math/big"
	"slices"
	"strings"
	"time"
)

var springFormats = []format{
	{
		name:    "spring-kafka",
		wrote:   hasAny("kafka_dlt-*", "kafka_exception-*", "kafka_key-exception-*"),
		headers: []string{"kafka_dlt-*", "kafka_original-*", "kafka_exception-*", "kafka_key-exception-*", "retry_topic-*"},
		read:    readSpringKafka,
	},
	{
		name:    "spring-amqp",
		wrote:   wroteSpringAMQP,
		headers: []string{"x-exception-message", "x-exception-stacktrace", "x-original-exchange", "x-original-routingKey"},
		read:    readSpringAMQP,
	},
	{
		name:  "spring-cloud-stream", // its Kafka binder
		wrote: wroteCloudStream,
		headers: []string{
			"x-exception-message", "x-exception-stacktrace", "x-exception-fqcn",
			"x-original-topic", "x-original-partition", "x-original-offset", "x-original-timestamp", "x-original-timestamp-type",
		},
		read: readCloudStream,
	},
}

func wroteCloudStream(msg Message) bool {
	return msg.has("x-original-topic") && hasAny("x-exception-fqcn", "x-exception-message", "x-exception-stacktrace")(msg)
}

// wroteSpringAMQP allows for Spring Cloud Stream's Kafka binder, which gives its exception the same names.
func wroteSpringAMQP(msg Message) bool {
	if msg.has("x-original-exchange") {
		return hasAny("x-original-routingKey", "x-exception-message", "x-exception-stacktrace")(msg)
	}
	return msg.has("x-exception-stacktrace") && !wroteCloudStream(msg)
}

// readSpringKafka takes the origin from the first of any repeated headers, since
// each recoverer on the way may add its own, and the exception from the last.
func readSpringKafka(msg Message, r *Failure) {
	first := func(name string) []byte {
		i := slices.IndexFunc(msg.Headers, func(h Header) bool { return h.Name == "kafka_dlt-"+name || h.Name == "kafka_"+name })
		if i < 0 {
			return nil
		}
		return msg.Headers[i].Value
	}
	last := func(name string) string { return cmp.Or(msg.header("kafka_dlt-"+name), msg.header("kafka_"+name)) }

	r.Topic, r.Consumer = string(first("original-topic")), string(first("original-consumer-group"))
	// The outer class is Spring's own wrapper around whatever the listener threw.
	r.ErrorType = cmp.Or(last("exception-cause-fqcn"), last("exception-fqcn"), last("key-exception-fqcn"))
	r.Error = cmp.Or(last("exception-message"), last("key-exception-message"))
	// The wrapper's message comes first, and may hold a whole method signature.
	if _, cause, found := strings.Cut(r.Error, "; "); found && isSpringWrapper(last("exception-fqcn")) {
		r.Error = cause
	}
	r.Stack = unwrappedStack(cmp.Or(last("exception-stacktrace"), last("key-exception-stacktrace")))
	r.Origin.setBinaryPosition(first("original-partition"), first("original-offset"))
	for _, value := range [][]byte{first("original-timestamp"), []byte(msg.header("retry_topic-original-timestamp"))} {
		if millis, ok := bigEndian(value); ok {
			r.Origin.PublishedAt = time.UnixMilli(millis)
		}
	}
	// Spring stores the number of the attempt that would have come next.
	if next, ok := bigEndian([]byte(msg.header("retry_topic-attempts"))); ok && next > 0 && next <= CountLimit {
		r.Attempts = int(next - 1)
	}
}

// readCloudStream takes the last of repeated headers, which each failure appends.
func readCloudStream(msg Message, r *Failure) {
	r.Topic, r.Error, r.ErrorType = msg.header("x-original-topic"), msg.header("x-exception-message"), msg.header("x-exception-fqcn")
	r.Stack = unwrappedStack(msg.header("x-exception-stacktrace"))
	// The wrapper's message may quote the whole of the failed message, so the trace is the better source.
	if class := thrownClass(r.Stack); isSpringWrapper(r.ErrorType) && class != "" && !isSpringWrapper(class) {
		r.ErrorType, r.Error = class, strings.TrimPrefix(firstLine(r.Stack[len(class):]), ": ")
	}
	r.Origin.setBinaryPosition([]byte(msg.header("x-original-partition")), []byte(msg.header("x-original-offset")))
	if millis, ok := bigEndian([]byte(msg.header("x-original-timestamp"))); ok {
		r.Origin.PublishedAt = plausible(time.UnixMilli(millis))
	}
}

func (o *Origin) setBinaryPosition(partition, offset []byte) {
	if n, ok := bigEndian(partition); ok && n == int64(int32(n)) {
		o.Partition = new(int32(n))
	}
	if n, ok := bigEndian(offset); ok {
		o.Offset = &n
	}
}

// bigEndian reads a number of any length, as Java's BigInteger writes them.
func bigEndian(data []byte) (int64, bool) {
	if len(data) == 0 || len(data) > 9 {
		return 0, false
	}
	n := new(big.Int).SetBytes(data)
	return n.Int64(), n.IsInt64()
}

// readSpringAMQP finds the exception's class only in the stack trace, which
// Spring AMQP 4.2 leaves out unless it is asked for it.
func readSpringAMQP(msg Message, r *Failure) {
	r.Stack = unwrappedStack(msg.header("x-exception-stacktrace"))
	r.ErrorType = thrownClass(r.Stack)
	r.Error = cmp.Or(msg.header("x-exception-message"), firstLine(r.Stack), "an exception with no message")
	r.Origin.Exchange, r.Origin.RoutingKey = msg.header("x-original-exchange"), msg.header("x-original-routingKey")
}

// springWrappers are the exceptions that Spring puts around what a listener threw.
var springWrappers = []string{
	".ListenerExecutionFailedException", ".TimestampedException", ".MessageHandlingException", ".MessagingException", ".RetryException",
}

func isSpringWrapper(class string) bool {
	return strings.HasPrefix(class, "org.springframework.") &&
		slices.ContainsFunc(springWrappers, func(name string) bool { return strings.HasSuffix(class, name) })
}

// unwrappedStack starts a trace at the listener's own exception. The wrappers'
// frames alone are longer than a record has room for.
func unwrappedStack(stack string) string {
	for isSpringWrapper(thrownClass(stack)) {
		_, cause, found := strings.Cut(stack, "\nCaused by: ")
		if !found {
			break
		}
		stack = cause
	}
	return stack
}

// thrownClass reads the start of a Java stack trace: "CLASS" or "CLASS: MESSAGE".
func thrownClass(stack string) string {
	if end := strings.IndexAny(stack, ":\r\n"); end >= 0 {
		return stack[:end]
	}
	return stack
}
