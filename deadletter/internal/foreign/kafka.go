package foreign

import "cmp"

// kafkaFormats are Kafka's own, and the JVM frameworks for Kafka other than Spring.
var kafkaFormats = []format{
	{name: "kafka-connect", wrote: hasAny("__connect.errors.*"), headers: []string{"__connect.errors.*"}, read: readKafkaConnect},
	{name: "kafka-streams", wrote: hasAny("__streams.errors.*"), headers: []string{"__streams.errors.*"}, read: readKafkaStreams},
	{
		name:    "kafka-share-group",
		wrote:   hasAny("__dlq.errors.topic", "__dlq.errors.message"),
		headers: []string{"__dlq.errors.*"},
		read:    readShareGroup,
	},
	{
		name: "smallrye", // Quarkus's messaging
		wrote: func(msg Message) bool {
			return hasAll("dead-letter-reason", "dead-letter-topic")(msg) || hasAll("delayed-retry-reason", "delayed-retry-topic")(msg)
		},
		headers: []string{
			"dead-letter-exception-class-name", "dead-letter-reason", "dead-letter-cause-class-name", "dead-letter-cause",
			"dead-letter-topic", "dead-letter-partition", "dead-letter-offset", "delayed-retry-*", "deserialization-failure-*",
		},
		read:     readSmallRye,
		prepends: true,
	},
	{
		name:    "micronaut",
		wrote:   hasAny("micronaut-kafka-exception-*"),
		headers: []string{"micronaut-kafka-exception-*", "micronaut-kafka-original-*", "micronaut-kafka-retry-*"},
		read:    readMicronaut,
	},
}

func readKafkaConnect(msg Message, r *Failure) {
	const prefix = "__connect.errors."
	readTextOrigin(msg, prefix, r)
	r.Consumer, r.ErrorType = msg.header(prefix+"connector.name"), msg.header(prefix+"exception.class.name")
	r.Error, r.Stack = msg.header(prefix+"exception.message"), msg.header(prefix+"exception.stacktrace")
}

func readKafkaStreams(msg Message, r *Failure) {
	const prefix = "__streams.errors."
	readTextOrigin(msg, prefix, r)
	r.Error, r.ErrorType, r.Stack = msg.header(prefix+"message"), msg.header(prefix+"exception"), msg.header(prefix+"stacktrace")
}

func readShareGroup(msg Message, r *Failure) {
	const prefix = "__dlq.errors."
	readTextOrigin(msg, prefix, r)
	r.Error, r.Consumer, r.Attempts = msg.header(prefix+"message"), msg.header(prefix+"group"), countIn(msg.header(prefix+"delivery.count"))
	// Unless the group copies records, the letter only points at one. Sent to the
	// topic, it would be an empty message.
	if msg.Key == nil && len(msg.Payload) == 0 {
		r.Topic = ""
	}
}

// readSmallRye finds the latest failure first among repeated headers.
func readSmallRye(msg Message, r *Failure) {
	prefix, origin := "dead-letter-", msg.firstHeader
	if !msg.has("dead-letter-topic") {
		// Each retry topic has named itself, so the first topic is the last.
		prefix, origin = "delayed-retry-", msg.header
		r.Attempts = attemptsAfter(msg.header(prefix + "count"))
		r.FirstFailedAt = timeInMillis(msg.header(prefix + "first-processing-timestamp"))
		r.Origin.PublishedAt = timeInMillis(msg.header(prefix + "original-timestamp"))
	}
	r.Error = cmp.Or(msg.firstHeader(prefix+"reason"), msg.firstHeader(prefix+"cause"))
	r.ErrorType, r.Topic = msg.firstHeader(prefix+"exception-class-name"), origin(prefix+"topic")
	r.Origin.setPosition(origin(prefix+"partition"), origin(prefix+"offset"))
}

func readMicronaut(msg Message, r *Failure) {
	const prefix = "micronaut-kafka-"
	readTextOrigin(msg, prefix+"original-", r)
	r.Error, r.ErrorType = msg.header(prefix+"exception-message"), msg.header(prefix+"exception-class")
	r.Attempts = attemptsAfter(msg.header(prefix + "retry-attempt"))
}

func readTextOrigin(msg Message, prefix string, r *Failure) {
	r.Topic = msg.header(prefix + "topic")
	r.Origin.setPosition(msg.header(prefix+"partition"), msg.header(prefix+"offset"))
}
