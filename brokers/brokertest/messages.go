package brokertest

import (
	"maps"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/brokers"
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

	s.arrivals(billing, len(sent))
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
		assert.Equal(s, string(msg.Payload), string(s.await(condemned, id, 1).Payload), "%q in the hook", id)
	}
}

func bareMessageReachesTheHandler(s *scenario) {
	s.need("PublishBare", s.fixture.PublishBare != nil)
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
	assert.Equal(s, bare, string(s.exhausts("", 3).Payload))
	assert.Equal(s, bare, string(s.await(called, "", 1).Payload))
}

func undecodableMessageIsDeadLetteredRaw(s *scenario) {
	plain := s.fixture.Driver
	s.fixture.Driver = fussyDriver{plain}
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
	s.policy(2, 0)
	s.start(fail)
	s.publish(keyed("k", "twin"), keyed("k", "twin"), order(""), order(""))

	ids := map[string]bool{}
	for _, arrival := range s.arrivals(billing, 4) {
		letter := s.letterIn(arrival)
		assert.Equal(s, 2, letter.Attempts)
		ids[letter.ID] = true
	}
	assert.Len(s, ids, 4)
	assert.ElementsMatch(s, []int{1, 1, 2, 2}, s.all(called).of("twin").attempts())
	assert.ElementsMatch(s, []int{1, 1, 2, 2}, s.all(called).of("").attempts())
}
