package brokertest

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

// G6, the message is untouched, and G9, any producer will do.
var messageChecks = []check{
	messageIsUntouchedWhateverTheHandlerDoes,
	bareMessageReachesTheHandler,
	undecodableMessageIsDeadLetteredRaw,
	identicalMessagesAreDistinctDeadLetters,
}

func messageIsUntouchedWhateverTheHandlerDoes(s *scenario) {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	headed := keyed("order-17", "headers")
	maps.Copy(headed.Metadata, message.Metadata{"tenant": "acme", "Trace-ID": "007", "note": `größe <"7"> ☃`})
	sent := map[string]*message.Message{
		"headers": headed,
		"no-key":  order("no-key"),
		"empty":   message.NewMessage("empty", []byte{}),
		"binary":  message.NewMessage("binary", everyByte),
		"":        order(""),
	}
	s.start(func(msg *message.Message) error {
		clear(msg.Payload)
		clear(msg.Metadata)
		msg.Metadata.Set("added", "by the handler")
		brokers.SetKey(msg, "another")
		msg.UUID, msg.Payload = "another", []byte("another")
		return fail(msg)
	})
	s.publish(slices.Collect(maps.Values(sent))...)

	s.requireArrivals(billing, len(sent))
	for id, msg := range sent {
		assert.Equal(s, upTo(3), s.all(called).of(id).attempts(), "the attempts at %q", id)
		assert.Len(s, s.all(arrived).of(id).ids(), 1, "the dead letters of %q", id)
		for _, seen := range s.all(called, arrived).of(id) {
			metadata := maps.Clone(seen.Metadata)
			if seen.Kind == arrived { // a handler must not see the record
				delete(metadata, deadletter.RecordHeader)
			}
			assert.Equal(s, msg.Metadata, metadata, "%q %s, attempt %d", id, seen.Kind, seen.Attempt)
			assert.Equal(s, string(msg.Payload), string(seen.Payload), "%q %s, attempt %d", id, seen.Kind, seen.Attempt)
		}
		assert.Equal(s, string(msg.Payload), string(s.await(deadLettered, id, 1).Payload), "%q in the hook", id)
	}
}

func bareMessageReachesTheHandler(s *scenario) {
	s.skipWithout("PublishBare", s.fixture.PublishBare != nil)
	s.consumer.Concurrency = 1
	bare := string(order("").Payload)
	s.start(func(msg *message.Message) error {
		if string(msg.Payload) == bare {
			return fail(msg)
		}
		return nil
	})
	s.fixture.PublishBare(s.topic, bare)
	s.publish(order("ordinary"))

	s.awaitSuccess("ordinary")
	assert.Equal(s, bare, string(s.requireExhausted("", 3).Payload))
	assert.Equal(s, bare, string(s.await(called, "", 1).Payload))
}

func undecodableMessageIsDeadLetteredRaw(s *scenario) {
	plain := s.fixture.Driver
	s.fixture.Driver = undecodingDriver{plain}
	s.start(succeed)
	s.fixture.Driver = plain
	s.publish(keyed("k", "garbled"), keyed("k", "ordinary"))

	s.awaitSuccess("ordinary")
	letter := s.deadLetter()
	assert.Equal(s, deadletter.ReasonUndecodable, letter.Reason)
	assert.Equal(s, errGarbled.Error(), letter.Error)
	assert.EqualValues(s, order("garbled").Payload, letter.Payload)
	assert.Equal(s, []string{"ordinary"}, s.all(called).ids())
}

func identicalMessagesAreDistinctDeadLetters(s *scenario) {
	s.setPolicy(2, 0)
	s.start(fail)
	s.publish(keyed("k", "twin"), keyed("k", "twin"), order(""), order(""))

	ids := map[string]bool{}
	for _, arrival := range s.requireArrivals(billing, 4) {
		letter := s.letterIn(arrival)
		assert.Equal(s, 2, letter.Attempts)
		ids[letter.ID] = true
	}
	assert.Len(s, ids, 4)
	assert.ElementsMatch(s, []int{1, 1, 2, 2}, s.all(called).of("twin").attempts())
	assert.ElementsMatch(s, []int{1, 1, 2, 2}, s.all(called).of("").attempts())
}

var errGarbled = errors.New("unknown schema")

// undecodingDriver stands for a user's own codec: it cannot decode the message "garbled".
type (
	undecodingDriver   struct{ driver.Driver }
	undecodingBroker   struct{ driver.Broker }
	undecodingStream   struct{ driver.Stream }
	undecodingDelivery struct{ driver.Delivery }
)

func (d undecodingDriver) Open(settings driver.Settings) (driver.Broker, error) {
	broker, err := d.Driver.Open(settings)
	return undecodingBroker{broker}, err
}

func (b undecodingBroker) Consume(ctx context.Context, route driver.Route) (driver.Stream, error) {
	stream, err := b.Broker.Consume(ctx, route)
	return undecodingStream{stream}, err
}

func (s undecodingStream) Receive(ctx context.Context, limit int) ([]driver.Delivery, error) {
	deliveries, err := s.Stream.Receive(ctx, limit)
	return mapSlice(deliveries, func(d driver.Delivery) driver.Delivery { return undecodingDelivery{d} }), err
}

func (d undecodingDelivery) Decode(first *deadletter.Origin) (*message.Message, error) {
	msg, err := d.Delivery.Decode(first)
	if err == nil && msg.UUID == "garbled" {
		return nil, errGarbled
	}
	return msg, err
}
