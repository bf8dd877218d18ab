package bench_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	chartFile = flag.String("chart", "", "a file for BenchmarkPeers to draw its ratios in, as SVG")
	against   = flag.String("against", "", "this package's test binary from another commit, which BenchmarkPeers and BenchmarkIdle then have as their only peer")
	only      = flag.String("only", "", "a regular expression for the contenders that BenchmarkPeers runs")
)

const (
	handlerTime = 5 * time.Millisecond
	retryDelay  = 150 * time.Millisecond
)

// comparison is one kind of work, and who does it on each broker.
type comparison struct {
	name, title string
	work        work
	entries     map[string][]entry
}

// entry gives a contender enough messages for a few seconds. Mulligan comes
// first, and then the peer that it is charted against.
type entry struct {
	contender string
	count     int
}

var comparisons = []comparison{
	{"NoOp", "No-op handler", work{}, map[string][]entry{
		"Kafka":    {{mulligan, 300_000}, {stock, 300_000}, {plain, 300_000}},
		"RabbitMQ": {{mulligan, 50_000}, {stock, 50_000}, {plain, 50_000}},
	}},
	{"Slow", "5 ms handler", work{Sleep: handlerTime}, map[string][]entry{
		"Kafka":    {{mulligan, 40_000}, {stock, 2_000}, {plain, 40_000}},
		"RabbitMQ": {{mulligan, 30_000}, {stock, 30_000}, {plain, 30_000}},
	}},
	{"Poison", "No-op, 1% poison", work{Every: 100, Fault: poison, Delay: retryDelay}, map[string][]entry{
		"Kafka":    {{mulligan, 300_000}, {stock, 8_000}},
		"RabbitMQ": {{mulligan, 50_000}, {stock, 50_000}},
	}},
	{"Permanent", "All fail permanently", work{Every: 1, Fault: permanent, Delay: retryDelay}, map[string][]entry{
		"Kafka":    {{mulligan, 60_000}, {stock, 15_000}, {plain, 60_000}},
		"RabbitMQ": {{mulligan, 20_000}, {stock, 20_000}, {plain, 20_000}},
	}},
	{"Flaky", "5 ms, 10% fail once", work{Sleep: handlerTime, Every: 10, Fault: flaky, Delay: retryDelay}, map[string][]entry{
		"Kafka": {{mulligan, 40_000}, {springKafka, 10_000}},
	}},
}

// result is one trial's, or the median of several.
type result struct {
	// rate counts the healthy messages alone where there is poison.
	rate, megabytes float64
	// busy is the share of the time that the workers spent in the handler.
	busy float64
	// cpu is the process's own, in microseconds for each message.
	cpu float64
}

// table is how the contenders of one comparison did on one broker.
type table struct {
	title   string
	entries []entry
	results []result
}

// BenchmarkPeers runs the contenders of each comparison in turn, once for each
// iteration, and prints their medians and Mulligan's ratio to each.
func BenchmarkPeers(b *testing.B) {
	var tables []table
	onEachBroker(b, func(b *testing.B, k kind) {
		topics := &topicCache{b: b, kind: k, topics: map[int]queue{}}
		for _, r := range comparisons {
			if entries := r.entries[k.name]; entries != nil {
				if *against != "" {
					entries = []entry{entries[0], {otherBuild, entries[0].count}}
				}
				b.Run(r.name, func(b *testing.B) {
					tables = append(tables, table{k.name + ": " + r.title, entries, r.run(b, topics, entries)})
				})
			}
		}
	})

	fmt.Println("\n| Work | Contender | Messages a second | Mulligan's ratio to it | CPU a message | Peak memory | Workers busy |\n|---|---|--:|--:|--:|--:|--:|")
	for _, s := range tables {
		for i, r := range s.results {
			fmt.Printf("| %s | %s | %.0f | %.2f | %s | %s | %s |\n", s.title, s.entries[i].contender, r.rate, s.results[0].rate/r.rate,
				cell(r.cpu, " µs"), cell(r.megabytes, " MB"), cell(100*r.busy, "%"))
		}
	}
	if *chartFile != "" {
		require.NoError(b, os.WriteFile(*chartFile, chart(tables), 0o600))
	}
}

// cell leaves out what was not measured.
func cell(value float64, unit string) string {
	if value == 0 {
		return "–"
	}
	return fmt.Sprintf("%.0f%s", value, unit)
}

func (r comparison) run(b *testing.B, topics *topicCache, entries []entry) []result {
	rounds := make([][]result, len(entries))
	for b.Loop() {
		for i, e := range entries {
			w, outcome := r.work, result{}
			if w.Count = e.count; regexp.MustCompile(*only).MatchString(e.contender) {
				outcome = measure(b, topics, e.contender, w)
			}
			rounds[i] = append(rounds[i], outcome)
		}
	}
	medians := make([]result, len(entries))
	for i, results := range rounds {
		var rate, megabytes, busy, cpu []float64
		for _, r := range results {
			rate, megabytes, busy, cpu = append(rate, r.rate), append(megabytes, r.megabytes), append(busy, r.busy), append(cpu, r.cpu)
		}
		b.Logf("%s, messages a second: %.0f", entries[i].contender, rate)
		medians[i] = result{median(rate), median(megabytes), median(busy), median(cpu)}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(medians[0].rate/medians[1].rate, "ratio")
	return medians
}

func measure(b *testing.B, topics *topicCache, contender string, w work) result {
	if contender == springKafka {
		return runSpring(b, topics.kind, w)
	}
	q := topics.filled(b, w)
	defer q.discard(b)
	r := trial{Contender: contender, Queue: q, Work: w}.run(b)
	outcome := result{
		rate: r.Rate, megabytes: r.megabytes(), busy: r.Rate * r.Slept.Seconds() / float64(concurrency*w.Count),
		cpu: float64(r.CPU.Microseconds()) / float64(w.Count),
	}
	if w.Fault == poison {
		outcome.rate = r.HealthyRate
	}
	return outcome
}

// topicCache has a topic for each number of messages, which lasts as long as b.
type topicCache struct {
	b      *testing.B
	kind   kind
	topics map[int]queue
}

// filled returns a new consumer with the messages of w waiting for it.
func (s *topicCache) filled(b *testing.B, w work) queue {
	topic, used := s.topics[w.Count]
	if !used {
		topic = newTopic(s.b, s.kind)
		s.topics[w.Count] = topic
	}
	q := topic.newConsumer(b, w.Delay)
	if !used || !s.kind.keeps {
		q.fill(b, w, kibibyte)
	}
	return q
}
