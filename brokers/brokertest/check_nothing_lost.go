package brokertest

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/middleware"
)

// G2, nothing is lost.
var nothingLostChecks = []check{
	deadLetterWaitsForItsQueue,
	unwrittenDeadLetterSurvivesAStop,
	deadLetterIsWrittenUnderWatermillsTimeout,
	longHistoryIsCutToFit,
	largestPayloadArrivesWhole,
	tooLargePublishIsAnError,
}

// startWithUnwritableDeadLetter deletes the dead-letter queue, and then fails the message "bad".
func (s *scenario) startWithUnwritableDeadLetter() *service {
	s.Helper()
	s.skipWithout("DeleteQueue", s.fixture.DeleteQueue != nil)
	s.setPolicy(1, 0)
	s.consumer.Concurrency = 1
	s.provision()
	s.fixture.Broker.Provision = false
	svc := s.start(failing("bad"))
	s.fixture.DeleteQueue(s.deadLetterQueue(billing))
	s.publish(order("bad"))
	s.awaitLog("level=ERROR", "cannot write a dead letter")
	return svc
}

func deadLetterWaitsForItsQueue(s *scenario) {
	svc := s.startWithUnwritableDeadLetter()
	assert.ErrorContains(s, svc.health(), s.deadLetterQueue(billing))
	s.publish(order("good"))
	s.awaitSuccess("good") // so the stuck write does not occupy the only worker
	assert.Empty(s, s.all(deadLettered).ids(), "OnDeadLetter runs only after the write")

	s.provision()
	s.requireExhausted("bad", 1)
	s.poll("the health check to pass", svc.health)
}

func unwrittenDeadLetterSurvivesAStop(s *scenario) {
	s.startWithUnwritableDeadLetter().stop()

	s.provision()
	s.start(failing("bad"))
	assert.EqualValues(s, order("bad").Payload, s.deadLetter().Payload)
}

// Watermill's Timeout leaves a cancelled context on the message, on either side of Retry.
func deadLetterIsWrittenUnderWatermillsTimeout(s *scenario) {
	const timeout = 100 * time.Millisecond
	s.startUnder(waitForCancel, wmiddleware.Timeout(timeout), middleware.Retry(), wmiddleware.Timeout(timeout))
	s.publish(order("1"))

	assert.Equal(s, context.DeadlineExceeded.Error(), s.requireExhausted("1", 3).Error)
}

// No delay rounds up to no delay, so the 200 attempts are as quick as the broker
// whatever its DelayStep. One that counts receives must provision room for them all.
func longHistoryIsCutToFit(s *scenario) {
	const attempts = 200
	text := strings.Repeat("déclin ", 5<<10/len("déclin "))
	s.setPolicy(attempts, 0)
	s.start(func(*message.Message) error { return errors.New(text) })
	s.publish(order("1"))
	for n := 20; n <= attempts; n += 20 {
		s.await(called, "1", n)
	}

	letter := s.requireExhausted("1", attempts)
	assert.EqualValues(s, order("1").Payload, letter.Payload)
	assert.LessOrEqual(s, len(s.all(arrived)[0].Metadata[deadletter.RecordHeader]), deadletter.MaxRecordSize)
	assert.True(s, strings.HasPrefix(letter.Error, text[:1<<10]), "the record keeps the start of the error")
	assert.True(s, letter.Truncated)
	require.NotEmpty(s, letter.History)
	assert.Equal(s, attempts, letter.History[len(letter.History)-1].Attempt)
	if !s.target.CountsReceives {
		assert.Equal(s, 1, letter.History[0].Attempt)
		assert.Equal(s, attempts, len(letter.History)+letter.HistoryOmitted)
	}
}

// The first attempt leaves no room for a record as surely as the 200th, so three will do.
func largestPayloadArrivesWhole(s *scenario) {
	msg := textOfSize(s.target.MaxPayload)
	s.start(func(*message.Message) error { return errors.New(strings.Repeat("declined ", 5<<10/9)) })
	s.publish(msg)

	arrival := s.requireArrivals(billing, 1)[0]
	assert.Equal(s, upTo(3), s.all(called).attempts())
	assert.Equal(s, msg.UUID, arrival.ID)
	assert.True(s, bytes.Equal(msg.Payload, arrival.Payload), "the payload is whole: %d of %d bytes", len(arrival.Payload), len(msg.Payload))
	if letter, err := deadletter.FromMessage(arrival.message()); errors.Is(err, deadletter.ErrNoRecord) {
		s.awaitLog("went without one")
	} else if assert.NoError(s, err) {
		assert.Equal(s, 3, letter.Attempts)
		assert.Equal(s, deadletter.ReasonExhausted, letter.Reason)
	}
}

func tooLargePublishIsAnError(s *scenario) {
	s.start(succeed)
	err := s.publisher().Publish(s.topic, s.tooLarge())
	require.ErrorIs(s, err, driver.ErrTooLarge)
	assert.False(s, strings.Contains(err.Error(), secret), "the error holds the payload")

	s.publish(order("next"))
	s.awaitSuccess("next")
	s.waitQuietPeriod()
	assert.Equal(s, []string{"next"}, s.all(called).ids())
}

func (s *scenario) tooLarge() *message.Message { return textOfSize(s.target.MaxPayload + 64<<10) }

func textOfSize(size int) *message.Message {
	return message.NewMessage(watermill.NewUUID(), bytes.Repeat([]byte(secret), size/len(secret)+1)[:size])
}
