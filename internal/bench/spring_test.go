package bench_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/spring"
)

// springWorkers is the concurrency of the listener in Bench.java.
const springWorkers = 4

// runSpring times the Spring program, whose work is fixed, after it has warmed
// up on the first half of the messages. Its retry topic is named for the topic,
// so it needs a new one each time. Its heap is small, to be fair to its memory.
// Its sleep is neither corrected nor measured.
func runSpring(b *testing.B, k kind, w work) result {
	jar, err := spring.Jar(b.Context())
	require.NoError(b, err)
	q := newQueue(b, k, w.Delay)
	q.fill(b, w, kibibyte)

	java := exec.CommandContext(b.Context(), "java", "-XX:+UseSerialGC", "-Xmx64m", "-jar", jar,
		"--spring.profiles.active=bench", "--spring.kafka.bootstrap-servers="+seeds(q)[0],
		"--bench.topic="+q.Topic, "--bench.warmup="+strconv.Itoa(w.Count/2), "--bench.count="+strconv.Itoa(w.Count/2))
	java.Stderr = os.Stderr
	out, err := java.Output()
	require.NoError(b, err)
	var r struct {
		Handled, Seconds float64
		PeakBytes        float64 `json:"peak_rss_bytes"`
	}
	require.NoError(b, json.Unmarshal(out, &r))

	// It reports only after a success for each message.
	require.NoError(b, administerKafka(q, func(client sarama.Client, _ sarama.ClusterAdmin) error {
		retries, err := written(client, q.Topic+"-retry")
		require.Equal(b, w.failing(), retries, "Spring's retries")
		return err
	}))
	return result{workers: springWorkers, rate: r.Handled / r.Seconds, megabytes: r.PeakBytes / 1e6}
}
