package bench_test

import (
	"strconv"
	"testing"
	"time"
)

// healthyRounds is how often each side of a comparison takes its turn.
const healthyRounds = 5

// BenchmarkGrowth leaves many retries waiting, and then measures healthy
// messages beside them and, once all are due, their draining.
func BenchmarkGrowth(b *testing.B) {
	onEachBroker(b, func(b *testing.B, k kind) {
		healthy := work{Count: map[string]int{"Kafka": 300_000, "RabbitMQ": 100_000}[k.name]}
		began := time.Now()
		afterFilling(b, newQueue(b, k, time.Hour), healthy, 0)
		comparing := 2 * healthyRounds * time.Since(began)
		pace := afterFilling(b, newQueue(b, k, time.Hour), work{Count: 30_000, Every: 1, Fault: stranded}, 30_000).Rate

		for _, waiting := range []int{100_000, 1_000_000} {
			b.Run(strconv.Itoa(waiting), func(b *testing.B) {
				// The first retry must still be waiting when the healthy messages are done.
				delay := comparing*3/2 + time.Duration(1.3*float64(waiting)/pace)*time.Second
				for b.Loop() {
					q := newQueue(b, k, delay)
					failing := afterFilling(b, q, work{Count: waiting, Every: 1, Fault: stranded}, waiting)
					allDue := time.After(delay)
					healthy.From = waiting
					ratio, megabytes := againstNoneWaiting(b, q, healthy, waiting)
					<-allDue
					draining := trial{Contender: mulligan, Queue: q, Work: work{Count: waiting}}.run(b)

					b.Logf("peak MB: %.0f failing, %.0f beside the retries, %.0f draining", failing.megabytes(), megabytes, draining.megabytes())
					b.ReportMetric(max(failing.megabytes(), megabytes, draining.megabytes()), "peak-MB")
					b.ReportMetric(ratio, "healthy-ratio")
					b.ReportMetric(failing.Rate, "failed/s")
					b.ReportMetric(draining.Rate, "drained/s")
				}
				b.ReportMetric(0, "ns/op")
			})
		}
	})
}

// againstNoneWaiting returns the median rate of w on q, as a multiple of that of
// a consumer with no retries waiting, and q's highest peak. The two take turns,
// because a machine's speed drifts over the minutes that q takes to fill.
func againstNoneWaiting(b *testing.B, q queue, w work, waiting int) (ratio, megabytes float64) {
	unburdened := newQueue(b, q.kind(), time.Hour)
	var alone, beside []float64
	for range healthyRounds {
		alone = append(alone, afterFilling(b, unburdened, w, 0).Rate)
		r := afterFilling(b, q, w, waiting)
		beside, megabytes = append(beside, r.Rate), max(megabytes, r.megabytes())
	}
	b.Logf("healthy messages a second: %.0f alone, %.0f beside %d retries", alone, beside, waiting)
	return median(beside) / median(alone), megabytes
}

func afterFilling(b *testing.B, q queue, w work, waiting int) report {
	q.fill(b, w, kibibyte)
	return trial{Contender: mulligan, Queue: q, Work: w, Waiting: waiting}.run(b)
}
