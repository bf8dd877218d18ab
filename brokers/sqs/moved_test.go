package sqs_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/storetest"
)

// foreignDesk is for the dead letters of another tool, whose queue allows one receive.
func (s *service) foreignDesk() desk {
	s.provision()
	s.redriveAfter(1, s.dlq)
	s.cfg.Consumers = nil
	store, err := s.open().DeadLettersIn("main", s.dlq)
	require.NoError(s, err)
	return desk{s, store}
}

// failOnce is that tool, failing up to ten messages. SQS moves them at the next call.
func (s *service) failOnce(ctx context.Context) (failed int) {
	out, err := s.sqs.ReceiveMessage(ctx, &awssqs.ReceiveMessageInput{QueueUrl: s.queueURL(s.queue), MaxNumberOfMessages: 10, VisibilityTimeout: 1, WaitTimeSeconds: 1})
	if err != nil {
		return 0
	}
	return len(out.Messages)
}

// keepFailing runs that tool until stop is called.
func (s *service) keepFailing() (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var tool sync.WaitGroup
	tool.Go(func() {
		for ctx.Err() == nil {
			s.failOnce(ctx)
		}
	})
	return func() {
		cancel()
		tool.Wait()
	}
}

// stockMoved has SQS move n messages to the dead-letter queue, all of one group.
func (s *service) stockMoved(n int) {
	for i := range n {
		s.send(s.queue, awssqs.SendMessageInput{MessageBody: new(fmt.Sprint("order ", i)), MessageGroupId: new("A")})
	}
	defer s.keepFailing()()
	s.awaitEmpty(s.queue)
}

// pretendMoved saves the time of moving letters whose body starts with "moved".
func (s *service) pretendMoved(edit func(m *types.Message)) {
	s.editReply = func(output any) {
		if out, ok := output.(*awssqs.ReceiveMessageOutput); ok {
			for i, m := range out.Messages {
				if strings.HasPrefix(*m.Body, "moved") {
					m.Attributes["DeadLetterQueueSourceArn"] = arn("sqs", s.queue)
					edit(&out.Messages[i])
				}
			}
		}
	}
}

func sentAnHourAgo(m *types.Message) {
	m.Attributes["SentTimestamp"] = fmt.Sprint(time.Now().Add(-time.Hour).UnixMilli())
}

func TestLookingGivesALetterNoOrigin(t *testing.T) {
	d := newService(t, "sqs").foreignDesk()
	d.send(d.dlq, awssqs.SendMessageInput{MessageBody: new("sent straight here")})
	first, _ := d.list()
	again, _ := d.list()
	assert.Equal(t, first, again)

	_, err := d.redriveAll(deadletter.RedriveOptions{})
	assert.ErrorIs(t, err, deadletter.ErrUndeliverable)
	d.assertVisible(d.queue, 0)
}

func TestPurgeSparesALetterThatSQSMovedAfterTheSelection(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			d := newService(t, kind).foreignDesk()
			d.send(d.dlq, awssqs.SendMessageInput{MessageBody: new("selected"), MessageGroupId: new("A")})
			d.send(d.queue, awssqs.SendMessageInput{MessageBody: new("unselected"), MessageGroupId: new("A")})
			d.freezeCounts()
			selection := storetest.SelectAll(t, d.store)
			stop := d.keepFailing()
			d.awaitEmpty(d.queue)
			stop()

			result, err := deadletter.Purge(t.Context(), selection, nil)
			require.NoError(t, err)
			assert.Equal(t, deadletter.Result{Selected: 1, Done: 1}, result)
			assert.Equal(t, "unselected", *d.take(d.dlq).Body)
		})
	}
}

func TestMovedLettersAreAllRedrivenWhileTheCountLags(t *testing.T) {
	s := newService(t, "sqs")
	s.pretendMoved(func(*types.Message) {})
	d := s.foreignDesk()
	for i := range 150 {
		if i == 20 {
			d.freezeCounts()
		}
		s.send(s.dlq, awssqs.SendMessageInput{MessageBody: new("moved")})
	}
	d.mustRedrive(150, deadletter.RedriveOptions{})
	s.assertVisible(s.queue, 150)
	s.awaitEmpty(s.dlq)
}

func TestRedriveSendsNoLetterTwiceThoughAllComeBack(t *testing.T) {
	s := newService(t, "sqs")
	// No clock can tell these from the letters that were selected.
	s.pretendMoved(sentAnHourAgo)
	d := s.foreignDesk()
	for range 30 {
		s.send(s.dlq, awssqs.SendMessageInput{MessageBody: new("moved")})
	}
	d.freezeCounts()
	defer s.keepFailing()()
	d.mustRedrive(30, deadletter.RedriveOptions{Rate: 10})
	eventually(t, "all to come back", func() bool { return s.attributesOf(s.dlq)["ApproximateNumberOfMessages"] == "30" })
}

func TestScanEndsWhileSQSKeepsMovingOldMessages(t *testing.T) {
	s := newService(t, "sqs")
	s.options = []sqs.Option{sqs.WithCountLag(time.Second)}
	s.pretendMoved(sentAnHourAgo)
	s.intercept = func(input any) {
		if _, ok := input.(*awssqs.ReceiveMessageInput); ok {
			s.send(s.dlq, awssqs.SendMessageInput{MessageBody: new("moved")})
		}
	}
	letters, coverage := s.foreignDesk().list()
	assert.NotEmpty(t, letters)
	assert.Empty(t, coverage.Shortfall)
}

func TestCanariesWithNoReceiptsAreNotTakenForArrivals(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"sqs", "sqs&fifo=true"} {
		t.Run(kind, func(t *testing.T) {
			d := newService(t, kind).foreignDesk()
			d.stockMoved(15)
			d.freezeCounts()
			d.mustRedrive(15, deadletter.RedriveOptions{Canaries: 3, CanaryTimeout: 3 * time.Second})
		})
	}
}

func TestCanaryThatComesBackIsFoundBehindUnreadLetters(t *testing.T) {
	t.Parallel()
	for kind, letters := range map[string]int{"sqs": 150, "sqs&fifo=true": 15} {
		t.Run(kind, func(t *testing.T) {
			d := newService(t, kind).foreignDesk()
			d.stockMoved(letters)
			if kind == "sqs" {
				d.freezeCounts()
			}
			defer d.keepFailing()()
			result, err := d.redriveAll(deadletter.RedriveOptions{Canaries: 3})
			var stopped *deadletter.CanaryError
			require.ErrorAs(t, err, &stopped)
			assert.True(t, stopped.CameBack)
			assert.Equal(t, 3, result.Done)
		})
	}
}

func TestLettersReadAheadBeyondMemoryAreStillReturnedOnce(t *testing.T) {
	s := newService(t, "sqs")
	s.options = []sqs.Option{sqs.WithReadAhead(1)}
	d := s.desk()
	d.stock("", 45)
	cursor := d.scan()
	d.stock("late", 1)
	eventually(t, "the arrival", func() bool {
		arrivals, err := cursor.Arrivals(t.Context())
		require.NoError(t, err)
		return arrivals == 1
	})
	entries := readAll(t, cursor)
	assert.Len(t, entries, 45)
	assert.Empty(t, cursor.Shortfall())
	require.NoError(t, cursor.Remove(t.Context(), entries))
}
