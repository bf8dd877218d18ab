package attempt_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/retry"
)

var (
	errBoom = errors.New("boom")
	twice   = retry.Policy{MaxAttempts: 2, InitialDelay: time.Second, Multiplier: 1, MaxDelay: time.Second}
)

func hop(a *attempt.Tracker) *attempt.Tracker {
	return attempt.Resume(a.Encode(deadletter.MaxRecordSize), "orders", "billing")
}

func TestTheCountAndTheHistorySurviveAHop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, a := time.Now().UTC(), attempt.NewTracker("orders", "billing")
		fail(a, 1, errBoom)
		a = hop(a)
		assert.Empty(t, a.Reason)
		assert.Equal(t, start.Add(time.Second), a.RetryAt)

		time.Sleep(time.Second)
		fail(a, a.Attempts+1, fs.ErrClosed)
		assert.Equal(t, deadletter.ReasonExhausted, a.Reason)
		assert.Zero(t, a.RetryAt)
		assert.Equal(t, start, a.FirstFailedAt)
		assert.Equal(t, []deadletter.Failure{
			{Attempt: 1, At: start, Error: "boom"},
			{Attempt: 2, At: start.Add(time.Second), Error: fs.ErrClosed.Error()},
		}, a.History)
	})
}

func TestTheStoredDueTimeIsNeverEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Microsecond)
		a := attempt.NewTracker("orders", "billing")
		fail(a, 1, errBoom)
		assert.Equal(t, time.Second+999*time.Microsecond, time.Until(hop(a).RetryAt))
	})
}

func TestAnImpossibleDueTimeIsIgnored(t *testing.T) {
	a := attempt.NewTracker("orders", "billing")
	a.RetryAt = time.Now().AddDate(1, 0, 0)
	assert.Zero(t, hop(a).RetryAt)
}

func TestADeadLetterThatIsMovedBackStartsANewRound(t *testing.T) {
	a := attempt.NewTracker("orders", "billing")
	a.Identify("first", deadletter.Origin{MessageID: "first"})
	fail(a, 1, retry.Permanent(errBoom))
	firstID := a.ID

	a = hop(a)
	assert.Zero(t, a.Attempts)
	assert.Empty(t, a.ID)
	a.Identify("second", deadletter.Origin{MessageID: "second"})
	fail(a, 1, errBoom)

	assert.NotEqual(t, firstID, a.ID)
	assert.Empty(t, a.Reason)
	assert.Equal(t, "first", a.Origin.MessageID)
	require.Len(t, a.History, 2)
	assert.Equal(t, 1, a.History[1].Redrives)
}

func TestAForeignOrDamagedRecordDoesNotCountAndStaysVisible(t *testing.T) {
	for _, header := range []string{
		`{"v":1,"topic":"orders","consumer":"email","attempts":4}`,
		`{"v":1,"topic":"refunds","consumer":"billing","attempts":4}`,
		`{"v":1,"topic":"orders","consumer":"billing","attempts":4`,
	} {
		a := hop(attempt.Resume([]byte(header), "orders", "billing"))
		assert.Zero(t, a.Attempts)

		msg := message.NewMessage("", nil)
		a.HideRecord(msg)
		assert.Equal(t, header, msg.Metadata[deadletter.RecordHeader])
	}
}

func TestAConsumersOwnRecordIsConcealed(t *testing.T) {
	msg := message.NewMessage("", nil)
	msg.Metadata.Set(deadletter.RecordHeader, "{}")
	attempt.NewTracker("orders", "billing").HideRecord(msg)
	assert.Empty(t, msg.Metadata)
}

func TestAnIDBelongsToOneDeliveryAtOneConsumer(t *testing.T) {
	id := func(consumer, identity string) string {
		a := attempt.NewTracker("orders", consumer)
		a.Identify(attempt.NewID(a.Topic, a.Consumer, identity), deadletter.Origin{})
		return a.ID
	}
	first := id("billing", "0/17")
	assert.Equal(t, first, id("billing", "0/17"))
	assert.NotEqual(t, first, id("billing", "0/18"))
	assert.NotEqual(t, first, id("email", "0/17"))
	anonymous := id("billing", "")
	assert.NotEqual(t, anonymous, id("billing", ""))
}

func TestALongHistoryLosesItsMiddle(t *testing.T) {
	a := attempt.NewTracker("orders", "billing")
	for number := 1; number <= 1000; number++ {
		fail(a, number, errBoom)
	}
	require.Len(t, a.History, 128)
	assert.Equal(t, 872, a.HistoryOmitted)
	assert.Equal(t, 1, a.History[0].Attempt)
	assert.Equal(t, 1000, a.History[127].Attempt)
	assert.True(t, a.Truncated)
}

func TestTheErrorTypeLooksThroughWrappers(t *testing.T) {
	a := attempt.NewTracker("orders", "billing")
	fail(a, 1, retry.Permanent(fmt.Errorf("a: %w", retry.After(&fs.PathError{Err: errBoom}, 0))))
	assert.Equal(t, "*fs.PathError", a.ErrorType)
}

func TestAPanicIsAnOrdinaryFailureWithAStack(t *testing.T) {
	explode := func() (err error) {
		defer attempt.Recover(&err)
		panic(retry.Permanent(errBoom))
	}
	a := attempt.NewTracker("orders", "billing")
	fail(a, 1, explode())
	assert.Empty(t, a.Reason)
	assert.Equal(t, "panic: boom", a.Error)
	assert.Equal(t, "panic", a.ErrorType)
	assert.Contains(t, a.Stack, t.Name())

	fail(a, 2, errBoom)
	assert.Empty(t, a.Stack)
}

func TestAnErrorWhoseTextPanicsIsStillRecorded(t *testing.T) {
	a := attempt.NewTracker("orders", "billing")
	fail(a, 1, (*time.ParseError)(nil))
	assert.Equal(t, []string{"<nil>", "*time.ParseError"}, []string{a.Error, a.ErrorType})
}

func fail(a *attempt.Tracker, number int, err error) {
	a.Fail(&attempt.Rules{Policy: twice}, attempt.Failure{Number: number, Err: err}, slog.New(slog.DiscardHandler))
}

func TestAttemptsStayBoundedWhenEachRecordLosesItsTally(t *testing.T) {
	rules := &attempt.Rules{Policy: twice, Profiles: map[string]retry.Policy{"partner": retry.DefaultPolicy()}}
	a := attempt.NewTracker("orders", "billing")
	for a.Reason == "" && a.Attempts < 100 {
		a.Tally = deadletter.Tally{}
		a.Fail(rules, attempt.Failure{Number: a.Attempts + 1, Err: retry.Using("partner", errBoom)}, slog.New(slog.DiscardHandler))
	}
	assert.Equal(t, 2+4, a.Attempts)
}
