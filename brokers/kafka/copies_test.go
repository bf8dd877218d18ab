package kafka_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mulligan/mulligan/retry"
)

func TestAFloodOfCopiesThatAreStuckHoldsUpNoHealthyMessageAndIsThenStoredOnce(t *testing.T) {
	const flood = 2500
	op := newApp(t).operator()
	op.keepLog()
	failing := numbered("failing", flood)
	op.produce(nil, bare(op.topic, append(failing, "healthy")...)...)
	unstuck, writes := make(chan struct{}), make(chan struct{}, flood)
	op.driver = (&imitation{before: func(request kmsg.Request) {
		if request.Key() == int16(kmsg.Produce) {
			writes <- struct{}{}
			select {
			case <-unstuck:
			case <-t.Context().Done():
			}
		}
	}}).driver(t)
	succeed, handled := collect()
	op.start(func(msg *message.Message) error {
		if strings.HasPrefix(string(msg.Payload), "failing") {
			return retry.Permanent(errDeclined)
		}
		return succeed(msg)
	})

	receive(t, handled)
	assert.Empty(t, op.deadLetters, "no hook is called before the confirm")
	close(unstuck)
	for range flood {
		receive(t, op.deadLetters)
	}
	listed, _ := op.list()
	assert.ElementsMatch(t, failing, listed)
	assert.Less(t, len(writes), flood/20, "the copies share requests")
}

func TestARetryRunsOnlyOnceItsOriginalIsCommitted(t *testing.T) {
	a := newApp(t)
	a.driver = (&imitation{before: func(request kmsg.Request) {
		if request.Key() == int16(kmsg.OffsetCommit) {
			time.Sleep(time.Second)
		}
	}}).driver(t)
	succeed, retried := collect()
	a.start(func(msg *message.Message) error {
		if retry.Attempt(msg.Context()) == 1 {
			return errDeclined
		}
		return succeed(msg)
	})

	// The first record of a partition waits for a commit in any case, so it takes two.
	for published := range int64(2) {
		a.publish(text("order"))
		receive(t, retried)
		offset, _ := a.committed(a.group, a.topic)
		assert.Equal(t, published+1, offset, "a crash now would bring back both")
	}
}
