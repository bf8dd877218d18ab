package sqs_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestScanStopsAtItsLimitAndARedriveOfAllDoesNot(t *testing.T) {
	s := newService(t, "sqs")
	s.options = []sqs.Option{sqs.WithScanLimit(25)}
	op := s.operator()
	op.addLetters("", 60)

	_, coverage := op.list()
	assert.Equal(t, deadletter.Coverage{Size: 60, Scanned: 25, Matched: 25,
		Shortfall: "SQS hides letters while they are read, so a scan covers at most 25"}, coverage)
	s.assertVisible(s.dlq, 60)

	op.mustRedrive(60, deadletter.RedriveOptions{})
	s.assertVisible(s.queue, 60)
	s.awaitEmpty(s.dlq)
}

func TestScanOfExactlyItsLimitIsComplete(t *testing.T) {
	s := newService(t, "sqs")
	s.options = []sqs.Option{sqs.WithScanLimit(25)}
	op := s.operator()
	op.addLetters("", 25)
	_, coverage := op.list()
	assert.Equal(t, deadletter.Coverage{Size: 25, Scanned: 25, Matched: 25}, coverage)
}

func TestFIFOScanCoversTheHeadsAndARedriveOfAllKeepsTheOrder(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	op := s.operator()
	ids := op.addLetters("A", 25)

	letters, coverage := op.list()
	assert.Len(t, letters, 10)
	assert.Equal(t, 25, coverage.Size)
	assert.Contains(t, coverage.Shortfall, "first letters of each message group")

	op.mustRedrive(25, deadletter.RedriveOptions{})
	s.start(succeed)
	s.awaitCalls(25)
	assert.Equal(t, ids, s.calledIDs())
}

func TestRemovalUnderWayDoesNotHideAShortfall(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	s.operator().addLetters("A", 11)
	var deleted, confirm chan struct{}
	s.editReply = func(output any) {
		if _, ok := output.(*awssqs.DeleteMessageBatchOutput); ok && confirm != nil {
			close(deleted)
			<-confirm
		}
	}
	cursor := s.operator().scanToRemove()
	heads := readAll(t, cursor)
	deleted, confirm = make(chan struct{}), make(chan struct{})
	var removal sync.WaitGroup
	defer removal.Wait()
	defer close(confirm)
	removal.Go(func() { assert.NoError(t, cursor.Remove(t.Context(), heads[:1])) })
	<-deleted

	assert.Empty(t, readAll(t, cursor))
	assert.NotEmpty(t, cursor.Shortfall())
}

func TestLettersThatAnotherReaderHidesAreAShortfall(t *testing.T) {
	op := newService(t, "sqs").operator()
	op.addLetters("", 3)
	op.receive(op.dlq, 60)
	letters, coverage := op.list()
	assert.Len(t, letters, 2)
	assert.Contains(t, coverage.Shortfall, "another reader")
}

func TestScanSurvivesEmptyRepliesAndDropsDuplicates(t *testing.T) {
	s := newService(t, "sqs")
	var replies atomic.Int32
	s.editReply = func(output any) {
		out, ok := output.(*awssqs.ReceiveMessageOutput)
		if !ok || len(out.Messages) == 0 {
			return
		}
		// The first two replies come empty, and the third's messages come again.
		n := replies.Add(1)
		for _, m := range out.Messages {
			if n <= 3 {
				_, err := s.sqs.ChangeMessageVisibility(t.Context(), &awssqs.ChangeMessageVisibilityInput{QueueUrl: s.queueURL(s.dlq), ReceiptHandle: m.ReceiptHandle})
				assert.NoError(t, err)
			}
		}
		if n <= 2 {
			out.Messages = nil
		}
	}
	op := s.operator()
	op.addLetters("", 5)
	_, coverage := op.list()
	assert.Equal(t, deadletter.Coverage{Size: 5, Scanned: 5, Matched: 5}, coverage)
	assert.GreaterOrEqual(t, replies.Load(), int32(4))
}

func TestScanReadsOnThroughALongRunOfRepeats(t *testing.T) {
	s := newService(t, "sqs")
	var first atomic.Pointer[types.Message]
	var until time.Time
	s.editReply = func(output any) {
		out, ok := output.(*awssqs.ReceiveMessageOutput)
		if !ok {
			return
		}
		if len(out.Messages) > 0 && first.CompareAndSwap(nil, &out.Messages[0]) {
			return
		}
		if repeat := first.Load(); repeat != nil && time.Now().Before(until) {
			out.Messages = append(out.Messages, *repeat)
		}
	}
	op := s.operator()
	op.addLetters("", 2)
	op.receive(op.dlq, 10)
	until = time.Now().Add(12 * time.Second)
	_, coverage := op.list()
	assert.Equal(t, deadletter.Coverage{Size: 2, Scanned: 2, Matched: 2}, coverage)
}

func TestScanEndsWhileLettersKeepArriving(t *testing.T) {
	op := newService(t, "sqs").operator()
	op.addLetters("", 4)
	// With a letter out of reach, the count cannot tell the scan that it is done.
	op.receive(op.dlq, 120)
	cursor, err := op.store.Scan(t.Context(), deadletter.ReadOnly)
	require.NoError(t, err)
	defer func() { assert.NoError(t, cursor.Close(t.Context())) }()
	op.front.SetHook(func(ctx context.Context, call awsfront.Call) awsfront.Fault {
		if call.Action == "ReceiveMessage" {
			_, _ = op.sqs.SendMessage(ctx, &awssqs.SendMessageInput{QueueUrl: op.queueURL(op.dlq), MessageBody: new("late")})
		}
		return awsfront.Fault{}
	})

	assert.Len(t, readAll(t, cursor), 3)
	arrivals, err := cursor.Arrivals(t.Context())
	require.NoError(t, err)
	assert.Greater(t, arrivals, 3)
}
