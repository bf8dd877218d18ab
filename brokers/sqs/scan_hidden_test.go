package sqs_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestScannedLettersAreHiddenBrieflyAndExtended(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	var mu sync.Mutex
	var timeouts []int32
	s.intercept = func(input any) {
		mu.Lock()
		defer mu.Unlock()
		switch in := input.(type) {
		case *awssqs.ReceiveMessageInput:
			timeouts = append(timeouts, in.VisibilityTimeout)
		case *awssqs.ChangeMessageVisibilityBatchInput:
			timeouts = append(timeouts, in.Entries[0].VisibilityTimeout)
		}
	}
	op := s.operator()
	op.addLetters("", 3)
	cursor := op.scanToRemove()
	mu.Lock()
	timeouts = slices.DeleteFunc(timeouts, func(seconds int32) bool { return seconds == 0 }) // the snapshot has released its letters
	mu.Unlock()
	entries := readAll(t, cursor)

	time.Sleep(21 * time.Second) // a FIFO queue refuses a handle whose visibility timeout has run out
	s.assertVisible(s.dlq, 0)
	require.NoError(t, cursor.Remove(t.Context(), entries))
	s.awaitEmpty(s.dlq)
	mu.Lock()
	defer mu.Unlock()
	for _, seconds := range timeouts {
		assert.InDelta(t, 20, seconds, 5)
	}
}

func TestLetterThatComesAgainAfterItsRemovalIsRemovedAgain(t *testing.T) {
	op := newService(t, "sqs").operator()
	op.addLetters("", 3)
	op.front.SetQuirks(awsfront.Quirks{DuplicateDeleted: 1})
	cursor := op.scanToRemove()
	require.NoError(t, cursor.Remove(t.Context(), readAll(t, cursor)))
	eventually(t, "the copies to be received", func() bool {
		arrivals, err := cursor.Arrivals(t.Context())
		require.NoError(t, err)
		require.Zero(t, arrivals)
		return op.attributesOf(op.dlq)["ApproximateNumberOfMessages"] == "0"
	})
	require.NoError(t, cursor.Close(t.Context()))

	letters, _ := op.list()
	assert.Empty(t, letters)
}

// The reply with a letter's first handle is overtaken by the one with its second.
func TestLetterIsDeletedByItsLatestHandleWhicheverArrivesLast(t *testing.T) {
	s := newService(t, "sqs")
	var first sync.Once
	s.editReply = func(output any) {
		out, ok := output.(*awssqs.ReceiveMessageOutput)
		if !ok || len(out.Messages) == 0 {
			return
		}
		var late bool
		first.Do(func() { late = true })
		if late {
			time.Sleep(500 * time.Millisecond)
		}
	}
	op := s.operator()
	op.addLetters("", 1)
	op.front.SetQuirks(awsfront.Quirks{DuplicateHidden: 1})
	cursor := op.scanReadOnly()
	found, err := cursor.Next(t.Context())
	require.NoError(t, err)
	require.Empty(t, readAll(t, cursor))
	require.NoError(t, cursor.Remove(t.Context(), found))
	require.NoError(t, cursor.Close(context.Background()))

	assert.Equal(t, map[awsfront.Quirk]int{awsfront.HiddenDuplicate: 1}, op.front.QuirkCounts())
	assert.Equal(t, "0", op.attributesOf(op.dlq)["ApproximateNumberOfMessagesNotVisible"])
}
