package spring_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

var update = flag.Bool("update", false, "rewrite deadletter/testdata/spring with what Spring writes")

// listener is one of those in Billing.java.
type listener struct {
	topic, broker, group string
	// counts is whether its dead letters say how many attempts were made.
	counts bool
	// terse is whether they leave out the stack trace, and with it the class.
	terse bool
}

var listeners = []listener{
	{topic: "retryable", broker: "kafka", group: "-billing", counts: true},
	{topic: "blocking", broker: "kafka", group: "-blocking-billing"},
	{topic: "republished", broker: "rabbitmq", terse: true},
	{topic: "traced", broker: "rabbitmq"},
}

// failure is what an order with some fault must be listed with.
type failure struct {
	fault, errorType, error string
	attempts                int
}

func (l listener) failures() []failure {
	garbled := failure{"garbled", "org.springframework.kafka.support.serializer.DeserializationException", "failed to deserialize", 1}
	if l.broker == "rabbitmq" {
		garbled = failure{"garbled", "org.springframework.amqp.support.converter.MessageConversionException", "Failed to convert Message content", 1}
	}
	return []failure{
		{"plain", "java.lang.IllegalStateException", "no stock; try later", 3},
		{"silent", "java.lang.UnsupportedOperationException", "java.lang.UnsupportedOperationException", 3},
		{"nested", "java.lang.IllegalArgumentException", "card refused:\ncafé closed", 3},
		garbled,
	}
}

// operator works on the dead letters of one listener.
type operator struct {
	t    *testing.T
	shop *shop
	listener
	binary string
}

func (d operator) mulligan(t require.TestingT, args ...string) []byte {
	cmd := exec.CommandContext(d.t.Context(), d.binary,
		append(args, "--url", brokerURL(d.t, d.broker), "--queue", d.shop.name+"-"+d.topic+"-dlt")...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return out
}

// list waits until there are n letters.
func (d operator) list(n int) (letters []deadletter.Letter) {
	require.EventuallyWithT(d.t, func(c *assert.CollectT) {
		letters = decodeLines[deadletter.Letter](c, d.mulligan(c, "list", "--json"))
		require.Equal(c, n, len(letters))
	}, patience, 500*time.Millisecond)
	return letters
}

func (d operator) find(letters []deadletter.Letter, id string) deadletter.Letter {
	i := slices.IndexFunc(letters, func(l deadletter.Letter) bool { return string(l.Key) == id || l.Properties["message_id"] == id })
	require.GreaterOrEqual(d.t, i, 0, "no letter for %s", id)
	return letters[i]
}

// lettersAreListed sends an order for each fault, whose id is the fault.
func (d operator) lettersAreListed() []deadletter.Letter {
	sent := map[string]line{}
	for _, f := range d.failures() {
		sent[f.fault] = d.shop.tell(d.t, d.broker, d.topic, f.fault, f.fault)
	}
	letters := d.list(len(sent))
	for _, f := range d.failures() {
		letter, want := d.find(letters, f.fault), d.record(f, sent[f.fault])
		if *update {
			d.save(f.fault, letter.Message, want)
		}
		assert.Equal(d.t, want, deadletter.Record{
			Version: letter.Version, Format: letter.Format, Reason: letter.Reason, Topic: letter.Topic, Consumer: letter.Consumer,
			Error: letter.Error, ErrorType: letter.ErrorType, Attempts: letter.Attempts, Origin: letter.Origin,
		})
		assert.True(d.t, strings.HasPrefix(letter.Stack, want.ErrorType), "the stack begins %.200q", letter.Stack)
		if d.broker == "kafka" {
			// Spring waits at least 100 ms between the attempts that it counts.
			earliest := want.Origin.PublishedAt.Add(time.Duration(max(want.Attempts-1, 0)) * 100 * time.Millisecond)
			assert.WithinRange(d.t, letter.FailedAt, earliest, time.Now())
		} else {
			assert.Zero(d.t, letter.FailedAt, "neither Spring AMQP nor RabbitMQ notes the time")
		}
	}
	return letters
}

// record is what is known of a failure without reading its letter.
func (d operator) record(f failure, sent line) deadletter.Record {
	r := deadletter.Record{
		Version: deadletter.RecordVersion, Reason: deadletter.ReasonUnknown, Error: f.error, ErrorType: f.errorType,
		Origin: deadletter.Origin{Partition: sent.Partition, Offset: sent.Offset, PublishedAt: time.UnixMilli(sent.Millis).UTC()},
	}
	if topic := d.shop.name + "-" + d.topic; d.broker == "kafka" {
		r.Format, r.Topic, r.Consumer = "spring-kafka", topic, d.shop.name+d.group
	} else {
		r.Format, r.Origin.Exchange, r.Origin.RoutingKey, r.Origin.MessageID = "spring-amqp", d.shop.name, topic, f.fault
	}
	if d.terse {
		r.ErrorType = ""
		if f.fault == "silent" {
			r.Error = "an exception with no message"
		}
	}
	if d.counts {
		r.Attempts = f.attempts
	}
	return r
}

// save writes a golden file: the message as Spring wrote it, but for the name
// of this run, and the record that must be read from it.
func (d operator) save(fault string, msg deadletter.Message, want deadletter.Record) {
	data, err := json.MarshalIndent(deadletter.Letter{Record: want, Message: msg}, "", "  ")
	require.NoError(d.t, err)
	text := strings.ReplaceAll(string(data), d.shop.name, "shop") + "\n"
	require.NoError(d.t, os.WriteFile("../../deadletter/testdata/spring/"+d.topic+"-"+fault+".json", []byte(text), 0o600))
}

// lettersAreRedriven removes the causes of two orders, and leaves two to fail again.
func (d operator) lettersAreRedriven(before []deadletter.Letter) []deadletter.Letter {
	d.shop.tell(d.t, "mend", d.topic, "silent")
	d.shop.tell(d.t, "mend", d.topic, "nested")
	d.mulligan(d.t, "redrive", "--all", "--yes")

	after := d.list(2)
	for _, id := range []string{"plain", "garbled"} {
		old, again := d.find(before, id), d.find(after, id)
		assert.Equal(d.t, old.Attempts, again.Attempts)
		assert.Equal(d.t, old.Error, again.Error)
		assert.Equal(d.t, old.Payload, again.Payload)
		if d.broker == "kafka" {
			assert.Greater(d.t, *again.Origin.Offset, *old.Origin.Offset)
		}
	}
	for id, want := range map[string][]bool{
		"plain":  {false, false, false, false, false, false},
		"silent": {false, false, false, true},
		"nested": {false, false, false, true},
	} {
		var handled []bool
		for _, attempt := range d.shop.attempts(d.t, len(want), d.topic, id) {
			handled = append(handled, attempt.Handled)
			assert.Equal(d.t, d.find(before, id).Origin.Partition, attempt.Partition, "%s keeps the partition that Java chose", id)
			assert.Equal(d.t, "7", string(attempt.Quantity), "%s keeps the type of its header", id)
		}
		assert.Equal(d.t, want, handled, id)
	}
	return after
}

func (d operator) aGarbledLetterIsCorrected(letters []deadletter.Letter) {
	payload := filepath.Join(d.t.TempDir(), "order.json")
	require.NoError(d.t, os.WriteFile(payload, []byte(`{"id":"corrected","fault":"none"}`), 0o600))
	d.shop.tell(d.t, "mend", d.topic, "corrected")
	d.mulligan(d.t, "redrive", "--id", d.find(letters, "garbled").ID, "--payload", payload, "--yes")
	assert.True(d.t, d.shop.attempts(d.t, 1, d.topic, "corrected")[0].Handled)
}
