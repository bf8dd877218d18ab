package bench_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

var (
	chartFile = flag.String("chart", "", "a file for BenchmarkPeers to draw its ratios in, as SVG")
	against   = flag.String("against", "", "this package's test binary from another commit, which BenchmarkPeers and BenchmarkIdle then have as their only peer")
	only      = flag.String("only", "", "a regular expression for the contenders that BenchmarkPeers runs")
)

const (
	handlerTime = 5 * time.Millisecond
	retryDelay  = 150 * time.Millisecond
	// callTolerance is the share by which the mean duration of a call may be off.
	callTolerance = 0.02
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
		"Kafka":    {{mulligan, 300_000}, {parallelConsumer, 300_000}, {stock, 300_000}, {plain, 300_000}},
		"RabbitMQ": {{mulligan, 50_000}, {stock, 50_000}, {plain, 50_000}},
	}},
	{"FromFirst", "No-op, from the first call", work{FromFirst: true}, map[string][]entry{
		"Kafka": {{mulligan, 200_000}, {stock, 200_000}},
	}},
	{"Slow", "5 ms handler", work{Sleep: handlerTime}, map[string][]entry{
		"Kafka":    {{mulligan, 40_000}, {parallelConsumer, 40_000}, {stock, 2_000}, {plain, 40_000}},
		"RabbitMQ": {{mulligan, 30_000}, {stock, 30_000}, {plain, 30_000}},
	}},
	{"FewKeys", "5 ms, 20 keys", work{Sleep: handlerTime, Keys: 20}, map[string][]entry{
		"Kafka": {{mulligan, 12_000}, {parallelConsumer, 12_000}},
	}},
	// The hottest key has about 5% of the messages, which take 3 seconds in a row.
	{"Skewed", "5 ms, 1,000 skewed keys", work{Sleep: handlerTime, Keys: 1000, Skew: 0.75}, map[string][]entry{
		"Kafka": {{mulligan, 12_000}, {parallelConsumer, 12_000}},
	}},
	{"Strict", "5 ms, strict order, 1% fail once", work{Sleep: handlerTime, Keys: 1000, Strict: true, Every: 100, Fault: flaky, Delay: retryDelay}, map[string][]entry{
		"Kafka": {{mulligan, 30_000}, {parallelConsumer, 30_000}},
	}},
	{"Poison", "No-op, 1% poison", work{Every: 100, Fault: poison, Delay: retryDelay}, map[string][]entry{
		"Kafka":    {{mulligan, 300_000}, {parallelConsumer, 300_000}, {stock, 8_000}},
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
	contender string
	// workers is how many handlers can run at once.
	workers int
	// rate counts the healthy messages alone where there is poison.
	rate, megabytes float64
	// busy is the share of the time that the workers spent in the handler.
	busy float64
	// cpu is the process's own, in microseconds for each message.
	cpu float64
	// call is the mean measured duration of a call that sleeps, in milliseconds.
	call float64
}

// table is how the contenders of one comparison did on one broker.
type table struct {
	title   string
	results []result
}

// ratio is Mulligan's rate as a multiple of r's, or 0 if -only left Mulligan out.
func (s table) ratio(r result) float64 {
	if s.results[0].contender != mulligan {
		return 0
	}
	return s.results[0].rate / r.rate
}

// peer returns the first contender after Mulligan. The plain client is a ceiling, and no peer.
func (s table) peer() (_ result, found bool) {
	if len(s.results) < 2 || s.results[0].contender != mulligan || s.results[1].contender == plain {
		return result{}, false
	}
	return s.results[1], true
}

// BenchmarkPeers runs the contenders of each comparison in turn, once for each
// iteration, and prints their medians and Mulligan's ratio to each.
func BenchmarkPeers(b *testing.B) {
	wanted, err := regexp.Compile(*only)
	require.NoError(b, err, "-only")
	var tables []table
	onEachBroker(b, func(b *testing.B, k kind) {
		topics := &topicCache{b: b, kind: k, topics: map[contents]queue{}}
		for _, r := range comparisons {
			entries := slices.Clone(r.entries[k.name])
			if entries != nil && *against != "" {
				entries = []entry{entries[0], {otherBuild, entries[0].count}}
			}
			entries = slices.DeleteFunc(entries, func(e entry) bool { return !wanted.MatchString(e.contender) })
			if len(entries) == 0 {
				continue
			}
			b.Run(r.name, func(b *testing.B) {
				s := table{k.name + ": " + r.title, r.run(b, topics, entries)}
				tables = append(tables, s)
				b.ReportMetric(0, "ns/op")
				if peer, found := s.peer(); found {
					b.ReportMetric(s.ratio(peer), "ratio")
				}
			})
		}
	})

	fmt.Println("\n| Work | Contender | Workers | Messages a second | Mulligan's ratio to it | Mean call | CPU a message | Peak memory | Workers busy |")
	fmt.Println("|---|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, s := range tables {
		for _, r := range s.results {
			fmt.Printf("| %s | %s | %d | %.0f | %s | %s | %s | %s | %s |\n", s.title, r.contender, r.workers, r.rate, cell("%.2f", s.ratio(r)),
				cell("%.2f ms", r.call), cell("%.0f µs", r.cpu), cell("%.0f MB", r.megabytes), cell("%.0f%%", 100*r.busy))
		}
	}
	if *chartFile != "" {
		require.NoError(b, os.WriteFile(*chartFile, chart(tables), 0o600))
	}
}

// cell leaves out what was not measured.
func cell(format string, value float64) string {
	if value == 0 {
		return "–"
	}
	return fmt.Sprintf(format, value)
}

func (r comparison) run(b *testing.B, topics *topicCache, entries []entry) []result {
	java := &javaPeer{}
	rounds := make([][]result, len(entries))
	for b.Loop() {
		for i, e := range entries {
			w := r.work
			w.Count = e.count
			rounds[i] = append(rounds[i], measure(b, topics, java, e.contender, w))
		}
	}
	medians := make([]result, len(entries))
	for i, results := range rounds {
		var rate, megabytes, busy, cpu, call []float64
		for _, r := range results {
			rate, megabytes, busy = append(rate, r.rate), append(megabytes, r.megabytes), append(busy, r.busy)
			cpu, call = append(cpu, r.cpu), append(call, r.call)
		}
		b.Logf("%s, messages a second: %.0f", entries[i].contender, rate)
		medians[i] = result{entries[i].contender, results[0].workers, median(rate), median(megabytes), median(busy), median(cpu), median(call)}
	}
	return medians
}

func measure(b *testing.B, topics *topicCache, java *javaPeer, contender string, w work) result {
	if contender == springKafka {
		return runSpring(b, topics.kind, w)
	}
	tr := trial{Contender: contender, Queue: topics.filled(b, w), Work: w}
	defer tr.Queue.discard(b)
	var r report
	if contender == parallelConsumer {
		r = java.run(b, tr)
	} else {
		r = tr.run(b)
	}
	call := r.meanCall()
	if (call - w.Sleep).Abs().Seconds() > callTolerance*w.Sleep.Seconds() {
		b.Errorf("%s: a call took %v on average, not %v, so its rate is not comparable: run on a quieter machine", contender, call, w.Sleep)
	}
	workers := tr.workers(b)
	outcome := result{
		workers: workers, rate: r.Rate, megabytes: r.megabytes(), busy: r.Rate * r.Slept.Seconds() / float64(workers*w.Count),
		cpu: float64(r.CPU.Microseconds()) / float64(w.Count), call: 1000 * call.Seconds(),
	}
	if w.Fault == poison {
		outcome.rate = r.HealthyRate
	}
	return outcome
}

// workers is how many handlers the contender can run at once.
func (tr trial) workers(b *testing.B) int {
	pooled := tr.Contender != stock && (tr.Contender != plain || tr.Work.Sleep > 0)
	switch {
	case pooled:
		return concurrency
	case tr.Queue.kind().name == "Kafka":
		partitions, err := kafkaPartitions(tr.Queue)
		require.NoError(b, err)
		return partitions
	case tr.Contender == stock:
		return stockRabbitMQHandlers(tr.Work)
	default:
		return 1
	}
}

// contents is all that makes one topic's messages differ from another's.
type contents struct {
	count, keys int
	skew        float64
}

// topicCache has a topic for each set of messages, which lasts as long as b.
type topicCache struct {
	b      *testing.B
	kind   kind
	topics map[contents]queue
}

// filled returns a new consumer with the messages of w waiting for it.
func (s *topicCache) filled(b *testing.B, w work) queue {
	key := contents{w.Count, w.Keys, w.Skew}
	topic, used := s.topics[key]
	if !used {
		topic = newTopic(s.b, s.kind)
		s.topics[key] = topic
	}
	if w.Strict {
		topic.Ordering = brokers.OrderStrict
	}
	q := topic.newConsumer(b, w.Delay)
	if !used || !s.kind.keeps {
		q.fill(b, w, kibibyte)
	}
	return q
}
