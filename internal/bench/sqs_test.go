package bench_test

import (
	"bytes"
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

// BenchmarkSQS counts calls, which are what SQS charges for. An emulator's speed means nothing.
func BenchmarkSQS(b *testing.B) {
	front := awsfront.New(b)
	topic := queue{URL: "sqs://us-east-1?endpoint=" + front.URL, Topic: newName()}
	q := topic.newConsumer(b, retryDelay)

	b.Run("Loaded", func(b *testing.B) {
		w := work{Count: 2000, Sleep: handlerTime}
		for b.Loop() {
			q.fill(b, w, kibibyte)
			var deleted atomic.Int64
			front.SetHook(func(_ context.Context, call awsfront.Call) awsfront.Fault {
				if strings.HasPrefix(call.Action, "DeleteMessage") {
					deleted.Add(int64(len(call.Entries)))
				}
				return awsfront.Fault{}
			})
			before := front.Calls()
			r := trial{Contender: mulligan, Queue: q, Work: w}.start(b).wait(b)
			require.Equal(b, w.Count, bytes.Count(r.Calls, []byte{1}), "messages that were handled once")
			require.EqualValues(b, w.Count, deleted.Load(), "messages that were deleted")
			total, calls := since(front, before)
			b.Log(calls)
			b.ReportMetric(float64(total)/float64(w.Count), "calls/message")
		}
		b.ReportMetric(0, "ns/op")
	})
	b.Run("Idle", func(b *testing.B) {
		for b.Loop() {
			var before map[string]int
			idle(b, q, func() { before = front.Calls() })
			total, calls := since(front, before)
			require.Equal(b, total, calls["ReceiveMessage"]+calls["ListQueueTags"], "an idle consumer made other calls: %v", calls)
			require.InDelta(b, concurrency/2, calls["ReceiveMessage"], concurrency/2-1, "polls, each of which should last 20 seconds")
			b.ReportMetric(float64(calls["ReceiveMessage"])/idling.Minutes(), "polls/minute")
			b.ReportMetric(float64(calls["ListQueueTags"])/idling.Minutes(), "note-reads/minute")
		}
		b.ReportMetric(0, "ns/op")
	})
}

func since(front *awsfront.Front, before map[string]int) (total int, byAction map[string]int) {
	byAction = front.Calls()
	for action := range byAction {
		byAction[action] -= before[action]
		total += byAction[action]
	}
	return total, byAction
}
