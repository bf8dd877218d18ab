package deadletter_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/deadletter"
)

var (
	poisoned     = []string{"reason_poisoned", "declined", "topic_poisoned", "payments"}
	lambdaFailed = []string{"RequestID", "0b5e", "ErrorCode", "200", "ErrorMessage", "timed out"}
)

func massTransitFault(at time.Time) []string {
	return []string{"MT-Fault-Message", "no stock", "MT-Fault-InputAddress", "rabbitmq://mq/billing", "MT-Fault-Timestamp", at.Format(time.RFC3339)}
}

// unordered returns a message as RabbitMQ's and SQS's drivers do.
func unordered(pairs ...[]string) deadletter.Message {
	msg := headers(slices.Concat(pairs...)...)
	slices.SortStableFunc(msg.Headers, func(a, b deadletter.Header) int { return strings.Compare(a.Name, b.Name) })
	return msg
}

func TestAMessagesOwnHeadersMakeItNoToolsLetter(t *testing.T) {
	for _, msg := range []deadletter.Message{
		headers("ErrorMessage", "no stock"),
		headers("ErrorMessage", "no stock", "ErrorCode", "409"),
		headers("ErrorMessage", "no stock", "ErrorCode", "NO_STOCK", "RequestID", "0b5e"),
		headers("ERROR_CODE", "409", "ERROR_MESSAGE", "no stock"),
		headers("MT-Redelivery-Count", "3", "MT-Fault-Address", "rabbitmq://mq/faults", "MT-Fault-RetryCount", "2"),
		headers("NServiceBus.Retries", "2", "NServiceBus.MessageId", "0b5e"),
		headers("rbs2-defer-count", "2", "rbs2-source-queue", "billing"),
		headers("retry_topic-attempts", "\x04"),
		headers("attempts", "3", "exception-message", "no stock"),
		headers("HandledCount", "3", "OriginalTopic", "orders"),
		headers("x-failed-attempts", "3", "x-source-topic", "orders"),
		headers("delayed-retry-count", "2"),
		headers("__dlq.errors.delivery.count", "2"),
		headers("x-original-topic", "orders"),
		headers("x-exception-policy", "strict"),
		headers("reason_poisoned_by", "ann"),
		{Payload: []byte(`{"note":{"headers":{"rbs2-error-details":"no stock"}}}`)},
		{Payload: []byte(`{"requestContext":{"functionArn":"arn:aws:lambda:::function:f","condition":"Success"}}`)},
		{Properties: map[string]string{"type": "EasyNetQ.SystemMessages.ErrorCount, Shop"}},
	} {
		assert.Equal(t, deadletter.FormatNone, deadletter.Raw{Message: msg}.Letter().Format, "%q", msg)
	}
}

func TestALetterIsReadAlikeWhereHeadersKeepNoOrder(t *testing.T) {
	for name, s := range samples(t) {
		if name == "watermill-after-connect.json" {
			continue
		}
		want := deadletter.Raw{Message: s.Message.Message}.Letter().Record
		slices.SortStableFunc(s.Message.Headers, func(a, b deadletter.Header) int { return strings.Compare(a.Name, b.Name) })
		assert.Equal(t, want, deadletter.Raw{Message: s.Message.Message}.Letter().Record, name)
	}
}

func TestOfTwoToolsTheLaterFailureDecides(t *testing.T) {
	nServiceBus := []string{"NServiceBus.FailedQ", "shipping", "NServiceBus.TimeOfFailure", "2026-03-01 10:00:00:000000 Z"}
	for want, at := range map[string]time.Time{"billing": tenOClock.Add(time.Second), "shipping": tenOClock.Add(-time.Second)} {
		assert.Equal(t, want, deadletter.Raw{Message: unordered(massTransitFault(at), nServiceBus)}.Letter().ReturnTo)
	}
}

func TestLambdasHeadersYieldToAnyOtherTools(t *testing.T) {
	letter := deadletter.Raw{Message: headers(slices.Concat(poisoned, lambdaFailed)...)}.Letter()
	assert.Equal(t, deadletter.Format("watermill"), letter.Format)
	assert.Equal(t, headers(lambdaFailed...), letter.Format.Stripped(letter.Message))
}

func TestTwoToolsInNoKnownOrderNameNoDestination(t *testing.T) {
	connect := []string{"__connect.errors.topic", "raw", "__connect.errors.exception.message", "no stock"}
	for name, msg := range map[string]deadletter.Message{
		"sorted":      unordered(massTransitFault(tenOClock), poisoned),
		"interleaved": headers(slices.Concat(poisoned[:2], connect, poisoned[2:])...),
		"prepended":   headers(slices.Concat([]string{"dead-letter-reason", "declined", "dead-letter-topic", "payments"}, connect)...),
	} {
		letter := deadletter.Raw{Message: msg}.Letter()
		assert.Equal(t, deadletter.Format("ambiguous"), letter.Format, name)
		assert.Contains(t, letter.Error, "no stock", name)
		assert.Contains(t, letter.Error, "declined", name)
		assert.Empty(t, letter.Topic+letter.ReturnTo, name)
		assert.Empty(t, letter.Format.Stripped(msg).Headers, name)
	}
}

func TestAMoveBeforeTheToolsFailureIsIgnored(t *testing.T) {
	letter := deadletter.Raw{
		Message: unordered(massTransitFault(tenOClock)), At: tenOClock.Add(-time.Hour),
		Move: &deadletter.Move{Queue: "wait", Why: "it expired"}, Origin: deadletter.Origin{Exchange: "delay", RoutingKey: "wait"},
	}.Letter()
	assert.Equal(t, deadletter.Format("masstransit"), letter.Format)
	assert.Equal(t, "billing", letter.ReturnTo)
	assert.Equal(t, tenOClock, letter.FailedAt)
	assert.Zero(t, letter.Origin)
}

func TestAMoveAfterTheToolsFailureDecides(t *testing.T) {
	for before, pairs := range map[string][]string{"no stock": massTransitFault(tenOClock), "timed out": lambdaFailed} {
		move := &deadletter.Move{Queue: "shipping", Why: "a consumer rejected it"}
		letter := deadletter.Raw{Message: unordered(pairs), At: tenOClock.Add(time.Hour), Move: move}.Letter()
		assert.Equal(t, deadletter.FormatBroker, letter.Format)
		assert.Equal(t, "shipping", letter.ReturnTo)
		assert.Equal(t, "moved by the broker: a consumer rejected it; before that: "+before, letter.Error)
	}
}

func TestAWaitingRetryKeepsItsRecordOverAnEarlierToolsHeaders(t *testing.T) {
	for _, pairs := range [][]string{poisoned, lambdaFailed, massTransitFault(tenOClock.Add(-time.Hour))} {
		letter := deadletter.Raw{Message: unordered(pairs), Record: []byte(golden(t, "waiting.json"))}.Letter()
		assert.Equal(t, waitingRecord().ID, letter.ID)
		assert.Equal(t, "orders", letter.Topic)
		assert.Equal(t, "dial: timeout", letter.Error)
	}
}

func TestARedrivenMessageThatFailsInAnotherToolIsThatToolsLetter(t *testing.T) {
	record := golden(t, "redriven.json")
	for want, pairs := range map[string][]string{"declined": poisoned, "no stock": massTransitFault(tenOClock.Add(2 * time.Hour))} {
		letter := deadletter.Raw{Message: unordered(pairs), Record: []byte(record)}.Letter()
		assert.Equal(t, want, letter.Error)
		assert.Equal(t, record, letter.Displaced)
	}
}

func TestMassTransitsAddressesNameTheQueue(t *testing.T) {
	for address, want := range map[string]string{
		"rabbitmq://mq:5672/billing":                       "billing",
		"rabbitmqs://mq/%2Fshop/orders?queue=billing%20eu": "billing eu",
		"amazonsqs://eu-west-1/dev/dev_billing":            "dev_billing",
		"rabbitmq://mq":                                    "",
		"rabbitmq://%":                                     "",
	} {
		assert.Equal(t, want, deadletter.Raw{Message: headers("MT-Fault-InputAddress", address)}.Letter().ReturnTo, address)
	}
}
