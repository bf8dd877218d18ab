package awsfront_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func (f *fixture) attribute(name string) string {
	f.Helper()
	out, err := f.sqs.GetQueueAttributes(f.Context(), &sqs.GetQueueAttributesInput{QueueUrl: f.url, AttributeNames: []types.QueueAttributeName{"All"}})
	require.NoError(f, err)
	return out.Attributes[name]
}

func TestCountsLagAndThenCatchUp(t *testing.T) {
	t.Parallel()
	f, advance := newQueueWithClock(t, nil)
	f.front.LagCounts(time.Minute)
	require.Equal(t, "0", f.attribute("ApproximateNumberOfMessages"))
	require.NoError(t, f.send(text("x")))
	require.Equal(t, "0", f.attribute("ApproximateNumberOfMessages"))
	advance(time.Minute)
	require.Equal(t, "1", f.attribute("ApproximateNumberOfMessages"))
}

func TestEmptyPollLeavesTheMessages(t *testing.T) {
	t.Parallel()
	f := newQueue(t, nil)
	require.NoError(t, f.send(text("x")))
	f.front.SetHook(always(awsfront.Fault{Empty: true}))
	require.Empty(t, f.receive(1))
	f.front.SetHook(nil)
	require.Equal(t, []string{"x"}, f.drain())
}

func TestMovedMessageNamesItsSourceAndOnlyFIFODatesItAnew(t *testing.T) {
	t.Parallel()
	for _, fifo := range []bool{false, true} {
		settings, message := attrs{}, text("x")
		if fifo {
			settings["FifoQueue"], message = "true", ordered("x", "A", "1")
		}
		deadLetters := newQueue(t, settings)
		settings["RedrivePolicy"] = `{"maxReceiveCount":1,"deadLetterTargetArn":"` + deadLetters.attribute("QueueArn") + `"}`
		source := newQueue(t, settings)
		require.NoError(t, source.send(message))
		before := source.receive(1)[0]
		require.NotContains(t, before.Attributes, "DeadLetterQueueSourceArn")
		require.NoError(t, source.hide(before, 0))
		require.Empty(t, source.receive(1))

		after := deadLetters.receive(1)[0]
		require.Equal(t, source.attribute("QueueArn"), after.Attributes["DeadLetterQueueSourceArn"])
		require.Equal(t, fifo, after.Attributes["SentTimestamp"] != before.Attributes["SentTimestamp"])
	}
}
