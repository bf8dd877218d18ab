package sqs_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestPurgeSparesALetterThatSQSMovedAfterTheSelection(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			op := newService(t, kind).otherToolsOperator()
			op.send(op.dlq, awssqs.SendMessageInput{MessageBody: new("selected"), MessageGroupId: new("A")})
			op.send(op.queue, awssqs.SendMessageInput{MessageBody: new("unselected"), MessageGroupId: new("A")})
			op.freezeCounts()
			selection := storetest.SelectAll(t, op.store)
			stop := op.keepFailing()
			op.awaitEmpty(op.queue)
			stop()

			result, err := deadletter.Purge(t.Context(), selection, nil)
			require.NoError(t, err)
			assert.Equal(t, deadletter.Result{Selected: 1, Done: 1}, result)
			assert.Equal(t, "unselected", *op.take(op.dlq).Body)
		})
	}
}

func TestMovedLettersAreAllRedrivenWhileTheCountLags(t *testing.T) {
	s := newService(t, "sqs")
	s.pretendMoved(func(*types.Message) {})
	op := s.otherToolsOperator()
	for i := range 150 {
		if i == 20 {
			op.freezeCounts()
		}
		s.send(s.dlq, awssqs.SendMessageInput{MessageBody: new("moved")})
	}
	op.mustRedrive(150, deadletter.RedriveOptions{})
	s.assertVisible(s.queue, 150)
	s.awaitEmpty(s.dlq)
}

func TestRedriveSendsNoLetterTwiceThoughAllComeBack(t *testing.T) {
	s := newService(t, "sqs")
	// No clock can tell these from the letters that were selected.
	s.pretendMoved(sentAnHourAgo)
	op := s.otherToolsOperator()
	for range 30 {
		s.send(s.dlq, awssqs.SendMessageInput{MessageBody: new("moved")})
	}
	op.freezeCounts()
	defer s.keepFailing()()
	op.mustRedrive(30, deadletter.RedriveOptions{Rate: 10})
	eventually(t, "all to come back", func() bool { return s.attributesOf(s.dlq)["ApproximateNumberOfMessages"] == "30" })
}

// An archiving scan ends after a fixed time, so it must not spend that on reading.
func TestRemovingBeginsBeforeALongQueueHasBeenRead(t *testing.T) {
	const letters = 300
	s := newService(t, "sqs")
	s.options = []sqs.Option{sqs.WithSnapshotTime(1500 * time.Millisecond)}
	op := s.operator()
	op.addLetters("", letters)
	var polls atomic.Int32
	op.front.SetHook(func(_ context.Context, call awsfront.Call) awsfront.Fault {
		if call.Action == "ReceiveMessage" && polls.Add(1) > 8 {
			time.Sleep(2 * time.Second)
		}
		return awsfront.Fault{}
	})
	cursor, err := op.store.Scan(t.Context(), deadletter.Removing)
	require.NoError(t, err)
	first, err := cursor.Next(t.Context())
	require.NoError(t, err)
	assert.Less(t, int(polls.Load()), letters/10)
	op.front.SetHook(nil)
	require.NoError(t, cursor.Remove(t.Context(), first))
	require.NoError(t, cursor.Close(t.Context()))

	result, err := deadletter.Purge(t.Context(), storetest.SelectAll(t, op.store), nil)
	require.NoError(t, err)
	assert.Equal(t, letters-len(first), result.Done)
}
