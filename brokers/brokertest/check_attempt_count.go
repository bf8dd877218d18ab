package brokertest

import (
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

// G4, the count is durable and belongs to one message, one consumer and one round.
var countChecks = []check{
	countSurvivesARestartAndAPolicyEdit,
	countSurvivesAKill,
	damagedOrForeignRecordDoesNotCount,
	deadLetterPublishedBackStartsANewRound,
}

func countSurvivesARestartAndAPolicyEdit(s *scenario) {
	const delay = 4 * time.Second
	s.setPolicy(10, delay)
	first := s.start(func(msg *message.Message) error {
		switch attemptOf(msg) {
		case 1:
			return retry.After(fail(msg), 0)
		case 2:
			return fail(msg)
		default:
			return waitForCancel(msg) // only a stalled test comes here
		}
	})
	s.publish(order("1"))
	s.await(retried, "1", 2)
	first.stop()
	before := len(s.all(called))

	// The new policy reaches neither the delay that the message is in nor its next attempt.
	s.setPolicy(2, 100*time.Millisecond)
	s.start(fail)
	letter := s.deadLetter()
	calls := s.all(called)
	require.Len(s, calls.attempts(), before+1)
	s.assertResumes(calls[before], 3, before > 2)
	assert.GreaterOrEqual(s, calls[before].At.Sub(s.await(failed, "1", 2).At), delay)
	assert.Equal(s, calls[before].Attempt, letter.Attempts)
	if !s.target.CountsReceives {
		assert.Equal(s, upTo(3), mapSlice(letter.History, func(f deadletter.Failure) int { return f.Attempt }))
	}
}

// assertResumes checks the first call after a service has gone, which may have
// interrupted the attempt with the wanted number.
func (s *scenario) assertResumes(call event, want int, interrupted bool) {
	s.Helper()
	if !s.target.CountsReceives {
		assert.Equal(s, want, call.Attempt, "the attempt at which %q resumes", call.ID)
		return
	}
	if interrupted {
		want++
	}
	// A long poll can outlive its process, and take one receive that nobody sees.
	assert.Contains(s, []int{want, want + 1}, call.Attempt, "the attempt at which %q resumes", call.ID)
}

// Both messages have failed three times at the kill: one waits, and one is in its fourth attempt.
func countSurvivesAKill(s *scenario) {
	s.setPolicy(5, 0)
	s.consumer.Lease = 3 * time.Second
	victim := s.role("victim", func() {
		s.start(func(msg *message.Message) error {
			switch attempt := attemptOf(msg); {
			case attempt > 3:
				return waitForCancel(msg)
			case attempt == 3 && msg.UUID == "waiting":
				return retry.After(errDeclined, 5*time.Second)
			default:
				return errDeclined
			}
		})
		s.publish(order("waiting"), order("running"))
	})

	process := victim.spawn()
	s.await(retried, "waiting", 3)
	s.await(called, "running", 4)
	// Delivery is at least once: a copy whose acknowledgement dies with the
	// process comes back, with its older count. These get the time to go out.
	time.Sleep(2 * quietPeriod)
	process.kill()
	before := s.all(called)

	s.consumer.Lease = lease
	s.start(succeed)
	if s.target.Volatile {
		s.publish(order("new"))
		s.awaitSuccess("new")
		assert.Equal(s, []string{"new"}, s.all(called)[len(before):].ids(), "nothing survives the process")
		return
	}
	for _, id := range []string{"waiting", "running"} {
		s.assertResumes(s.await(succeeded, id, 1), 4, len(before.of(id)) > 3)
	}
	s.requireNoDeadLetter()
}

func damagedOrForeignRecordDoesNotCount(s *scenario) {
	const record = `{"v":1,"id":"x","topic":%q,"consumer":%q,"attempts":%d,"retry_at":%q}`
	later := time.Now().Add(time.Hour).Format(time.RFC3339)
	headers := map[string]string{
		"cut-short":      `{"v":1,"attempts":9`,
		"negative-count": fmt.Sprintf(record, s.topic, billing, -9, later),
		"other-consumer": fmt.Sprintf(record, s.topic, "email", 9, later),
		"other-topic":    fmt.Sprintf(record, "refunds", billing, 9, later),
	}
	s.start(fail)
	for id, header := range headers {
		msg := order(id)
		msg.Metadata.Set(deadletter.RecordHeader, header)
		s.publish(msg)
	}

	for _, arrival := range s.requireArrivals(billing, len(headers)) {
		id, letter := arrival.ID, s.letterIn(arrival)
		assert.Equal(s, upTo(3), s.all(called).of(id).attempts(), id)
		assert.Equal(s, 3, letter.Attempts, id)
		assert.Equal(s, headers[id], letter.Displaced, id)
		for _, call := range s.all(called).of(id) {
			assert.Equal(s, headers[id], call.Metadata[deadletter.RecordHeader], "%s keeps the header that it came with", id)
		}
	}
}

func deadLetterPublishedBackStartsANewRound(s *scenario) {
	s.setPolicy(2, 0)
	s.start(fail)
	s.publish(order("1"))
	first := s.requireExhausted("1", 2)

	s.publish(s.all(arrived)[0].message())
	second := s.letterIn(s.requireArrivals(billing, 2)[1])
	assert.Equal(s, []int{1, 2, 1, 2}, s.all(called).attempts())
	assert.Equal(s, 2, second.Attempts)
	assert.Equal(s, 1, second.Redrives)
	assert.NotEqual(s, first.ID, second.ID)
	assert.Equal(s, first.FirstFailedAt, second.FirstFailedAt)
	require.Len(s, second.History, 2*len(first.History))
	assert.Equal(s, first.History, second.History[:len(first.History)])
	for _, call := range s.all(called) {
		assert.NotContains(s, call.Metadata, deadletter.RecordHeader)
	}
}
