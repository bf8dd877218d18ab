package awsfront_test

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestDeduplicationOutlivesDeleteForFiveMinutes(t *testing.T) {
	t.Parallel()
	f, advance := newQueueWithClock(t, attrs{"FifoQueue": "true"})
	require.NoError(t, f.send(ordered("first", "g", "d")))
	require.Equal(t, []string{"first"}, f.drain())

	advance(4 * time.Minute)
	require.NoError(t, f.send(ordered("repeat", "other", "d")))
	require.Empty(t, f.drain())

	advance(time.Minute)
	require.NoError(t, f.send(ordered("later", "g", "d")))
	require.Equal(t, []string{"later"}, f.drain())
}

func TestDeduplicationByContentAndGroup(t *testing.T) {
	t.Parallel()
	f := newQueue(t, attrs{"FifoQueue": "true", "ContentBasedDeduplication": "true", "DeduplicationScope": "messageGroup"})
	for _, want := range [][]string{{"same", "same"}, nil} {
		for _, group := range []string{"a", "b"} {
			require.NoError(t, f.send(sqs.SendMessageInput{MessageBody: new("same"), MessageGroupId: &group}))
		}
		require.Equal(t, want, f.drain())
	}
}

func TestFrontsShareQueuesAndDeduplication(t *testing.T) {
	t.Parallel()
	f := newQueue(t, attrs{"FifoQueue": "true"})
	other := connect(t, awsfront.New(t))
	other.url = f.url
	require.NoError(t, f.send(ordered("first", "g", "d")))
	require.Equal(t, []string{"first"}, other.drain())

	repeat, fresh := batchEntry("a", "repeat"), batchEntry("b", "fresh")
	repeat.MessageGroupId, repeat.MessageDeduplicationId = new("g"), new("d")
	fresh.MessageGroupId, fresh.MessageDeduplicationId = new("g"), new("e")
	out, err := other.sendBatch(repeat, fresh)
	require.NoError(t, err)
	require.Len(t, out.Successful, 2)
	require.Equal(t, []string{"fresh"}, f.drain())
}

func TestVisibilityEndsTwelveHoursAfterTheReceive(t *testing.T) {
	t.Parallel()
	const hour = 3600
	f, advance := newQueueWithClock(t, nil)
	require.NoError(t, f.send(text("x")))
	m := f.receive(0)[0]
	requireCode(t, invalid, f.hide(m, -1))
	require.NoError(t, f.hide(m, 12*hour-60))

	advance(11 * time.Hour)
	require.NoError(t, f.hide(m, hour-60))
	requireCode(t, invalid, f.hide(m, hour))
	out, err := f.sqs.ChangeMessageVisibilityBatch(t.Context(), &sqs.ChangeMessageVisibilityBatchInput{
		QueueUrl: f.url,
		Entries:  []types.ChangeMessageVisibilityBatchRequestEntry{{Id: new("a"), ReceiptHandle: m.ReceiptHandle, VisibilityTimeout: hour}},
	})
	require.NoError(t, err)
	require.Equal(t, attrs{"a": invalid}, failures(out.Failed))

	require.NoError(t, f.hide(m, 0))
	require.NoError(t, f.hide(f.receive(5)[0], 12*hour-60))

	_, err = f.sqs.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: f.url, VisibilityTimeout: 12*hour + 1})
	requireCode(t, invalid, err)
}

func TestBatchEntryWithNoTimeoutReleasesItsMessage(t *testing.T) {
	t.Parallel()
	f := newQueue(t, nil)
	require.NoError(t, f.send(text("x")))
	out, err := f.sqs.ChangeMessageVisibilityBatch(t.Context(), &sqs.ChangeMessageVisibilityBatchInput{
		QueueUrl: f.url,
		Entries:  []types.ChangeMessageVisibilityBatchRequestEntry{{Id: new("a"), ReceiptHandle: f.receive(0)[0].ReceiptHandle}},
	})
	require.NoError(t, err)
	require.Empty(t, failures(out.Failed))
	require.Len(t, f.receive(5), 1)
}

func TestFIFOReceiptExpiresWithItsVisibility(t *testing.T) {
	t.Parallel()
	f, advance := newQueueWithClock(t, attrs{"FifoQueue": "true", "VisibilityTimeout": "30"})
	require.NoError(t, f.send(ordered("extended", "a", "1")))
	require.NoError(t, f.send(ordered("expired", "b", "2")))
	got := f.receive(0)
	require.NoError(t, f.hide(got[0], 120))
	advance(time.Minute)
	require.NoError(t, f.remove(got[0]))
	requireCode(t, invalid, f.remove(got[1]))
	requireCode(t, invalid, f.hide(got[1], 30))
}
