package sqs_test

import (
	"context"
	"slices"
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
	d := s.desk()
	d.stock("", 60)

	_, coverage := d.list()
	assert.Equal(t, deadletter.Coverage{Size: 60, Scanned: 25, Matched: 25,
		Shortfall: "SQS hides letters while they are read, so a scan covers at most 25"}, coverage)
	s.assertVisible(s.dlq, 60)

	d.mustRedrive(60, deadletter.RedriveOptions{})
	s.assertVisible(s.queue, 60)
	s.awaitEmpty(s.dlq)
}

func TestScanOfExactlyItsLimitIsComplete(t *testing.T) {
	s := newService(t, "sqs")
	s.options = []sqs.Option{sqs.WithScanLimit(25)}
	d := s.desk()
	d.stock("", 25)
	_, coverage := d.list()
	assert.Equal(t, deadletter.Coverage{Size: 25, Scanned: 25, Matched: 25}, coverage)
}

func TestFIFOScanCoversTheHeadsAndARedriveOfAllKeepsTheOrder(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	d := s.desk()
	ids := d.stock("A", 25)

	letters, coverage := d.list()
	assert.Len(t, letters, 10)
	assert.Equal(t, 25, coverage.Size)
	assert.Contains(t, coverage.Shortfall, "first letters of each message group")

	d.mustRedrive(25, deadletter.RedriveOptions{})
	s.start(succeed)
	s.awaitCalls(25)
	assert.Equal(t, ids, s.calledIDs())
}

func TestRemovalUnderWayDoesNotHideAShortfall(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	s.desk().stock("A", 11)
	var deleted, confirm chan struct{}
	s.editReply = func(output any) {
		if _, ok := output.(*awssqs.DeleteMessageBatchOutput); ok && confirm != nil {
			close(deleted)
			<-confirm
		}
	}
	cursor := s.desk().scan()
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
	d := newService(t, "sqs").desk()
	d.stock("", 3)
	d.receive(d.dlq, 60)
	letters, coverage := d.list()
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
	d := s.desk()
	d.stock("", 5)
	_, coverage := d.list()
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
	d := s.desk()
	d.stock("", 2)
	d.receive(d.dlq, 10)
	until = time.Now().Add(12 * time.Second)
	_, coverage := d.list()
	assert.Equal(t, deadletter.Coverage{Size: 2, Scanned: 2, Matched: 2}, coverage)
}

func TestScanEndsWhileLettersKeepArriving(t *testing.T) {
	d := newService(t, "sqs").desk()
	d.stock("", 4)
	// With a letter out of reach, the count cannot tell the pass that it is done.
	d.receive(d.dlq, 120)
	cursor, err := d.store.Scan(t.Context(), deadletter.ReadOnly)
	require.NoError(t, err)
	defer func() { assert.NoError(t, cursor.Close(t.Context())) }()
	d.front.SetHook(func(ctx context.Context, call awsfront.Call) awsfront.Fault {
		if call.Action == "ReceiveMessage" {
			_, _ = d.sqs.SendMessage(ctx, &awssqs.SendMessageInput{QueueUrl: d.queueURL(d.dlq), MessageBody: new("late")})
		}
		return awsfront.Fault{}
	})

	assert.Len(t, readAll(t, cursor), 3)
	arrivals, err := cursor.Arrivals(t.Context())
	require.NoError(t, err)
	assert.Greater(t, arrivals, 3)
}

func TestHeldLettersAreHiddenBrieflyAndExtended(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	var mu sync.Mutex
	var covers []int32
	s.intercept = func(input any) {
		mu.Lock()
		defer mu.Unlock()
		switch in := input.(type) {
		case *awssqs.ReceiveMessageInput:
			covers = append(covers, in.VisibilityTimeout)
		case *awssqs.ChangeMessageVisibilityBatchInput:
			covers = append(covers, in.Entries[0].VisibilityTimeout)
		}
	}
	d := s.desk()
	d.stock("", 3)
	cursor := d.scan()
	mu.Lock()
	covers = slices.DeleteFunc(covers, func(cover int32) bool { return cover == 0 }) // the census has given its letters back
	mu.Unlock()
	entries := readAll(t, cursor)

	time.Sleep(21 * time.Second) // a FIFO queue refuses a handle whose cover has run out
	s.assertVisible(s.dlq, 0)
	require.NoError(t, cursor.Remove(t.Context(), entries))
	s.awaitEmpty(s.dlq)
	mu.Lock()
	defer mu.Unlock()
	for _, cover := range covers {
		assert.InDelta(t, 20, cover, 5)
	}
}

func TestRedriveThatMayNotDeleteSendsNothing(t *testing.T) {
	d := newService(t, "sqs").desk()
	d.stock("", 1)
	d.front.SetHook(func(_ context.Context, call awsfront.Call) (fault awsfront.Fault) {
		if call.Action == "DeleteMessageBatch" || call.Action == "ListDeadLetterSourceQueues" {
			fault.Err = awsfront.AccessDenied
		}
		return fault
	})
	selection, err := deadletter.Select(t.Context(), d.store, deadletter.Filter{})
	require.NoError(t, err, "looking needs neither")
	_, err = deadletter.Redrive(t.Context(), selection, d.store, deadletter.RedriveOptions{})
	assert.ErrorContains(t, err, "allow sqs:DeleteMessage")
	d.assertVisible(d.queue, 0)
}
