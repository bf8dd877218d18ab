package upgrade

import (
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

var brokerURLs = map[string]func(testing.TB) string{
	"kafka":    testbrokers.Kafka,
	"rabbitmq": testbrokers.RabbitMQ,
	"sqs":      func(t testing.TB) string { return "sqs://us-east-1?endpoint=" + awsfront.New(t).URL },
}

// With provision off, as it is by default, today's code has to make do with
// what the released version has created.
const config = `
brokers:
  main: {url: %q, partitions: 2}
consumers:
  billing:
    topic: %s
    retry: {max_attempts: 100}
`

// site is one service's config, which both versions read.
type site struct {
	*testing.T
	config string
}

func newTopic() string { return "upgrade-" + strings.ToLower(rand.Text()[:10]) }

// newSite has the released version provision a consumer, billing. archiveURL may be empty.
func newSite(t *testing.T, broker, topic, archiveURL string) site {
	text := fmt.Sprintf(config, brokerURLs[broker](t), topic)
	if archiveURL != "" {
		text += fmt.Sprintf("archive: {url: %q}\n", archiveURL)
	}
	s := site{t, filepath.Join(t.TempDir(), "mulligan.yaml")}
	require.NoError(t, os.WriteFile(s.config, []byte(text), 0o600))
	s.run(released, "provision")
	return s
}

// run requires status 0, and returns the standard output.
func (s site) run(v version, args ...string) string {
	s.Helper()
	p := s.start(v, args...)
	p.finish()
	return p.stdout.String()
}

func (s site) start(v version, args ...string) *process {
	return start(s.T, v.program("mulligan"), append(args, "--config", s.config)...)
}

func (s site) startService(v version, args ...string) service {
	return service{start(s.T, v.program("service"), append(args, "--config", s.config)...)}
}

// change runs a redrive or a purge, which must do exactly count letters.
func (s site) change(v version, verb string, count int, args ...string) {
	s.Helper()
	type result struct{ Selected, Done int }
	out := s.run(v, append([]string{verb, "billing", "--yes", "--json"}, args...)...)
	require.Equal(s, []result{{count, count}}, decodeLines[result](s.T, out), "%s %s", verb, args)
}

type stats struct {
	DeadLetters *int `json:"dead_letters"`
	Archived    *int
}

func (s site) stats(v version) stats {
	s.Helper()
	rows := decodeLines[stats](s.T, s.run(v, "stats", "billing", "--json"))
	require.Len(s, rows, 1)
	return rows[0]
}

// letters holds each letter's JSON fields, by its payload.
type letters map[string]map[string]any

func (l letters) payloads() []string { return slices.Sorted(maps.Keys(l)) }

func (s site) list(v version) letters {
	s.Helper()
	return s.decodeLetters(s.run(v, "list", "billing", "--json"))
}

func (s site) decodeLetters(text string) letters {
	s.Helper()
	found := letters{}
	for _, letter := range decodeLines[map[string]any](s.T, text) {
		payload := fmt.Sprint(letter["payload"])
		require.NotContains(s, found, payload, "a letter is there twice")
		found[payload] = letter
	}
	return found
}

// archiveWith runs serve until the queue is empty and it counts so many archived letters.
func (s site) archiveWith(v version, archived int) {
	s.Helper()
	serve := s.start(v, "serve", "--json", "--listen", "127.0.0.1:0", "--poll", "200ms")
	serve.await("its address", func() bool { return strings.Contains(serve.stdout.String(), "\n") })
	address := decodeLines[struct{ URL string }](s.T, serve.stdout.String())[0].URL
	want := fmt.Sprintf("mulligan_archived_letters{consumer=\"billing\"} %d\n", archived)
	serve.await(want, func() bool {
		metrics := s.get(address + "metrics")
		return strings.Contains(metrics, want) && strings.Contains(metrics, "mulligan_queued_letters{consumer=\"billing\"} 0\n")
	})
	serve.terminate()
}

func (s site) get(url string) string {
	request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, url, nil)
	require.NoError(s, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(s, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	assert.NoError(s, err)
	return string(body)
}

// with returns the same site, with more keys for its consumer and, after those, at the top level.
func (s site) with(keys string) site {
	text, err := os.ReadFile(s.config)
	require.NoError(s, err)
	s.config = filepath.Join(s.TempDir(), "mulligan.yaml")
	require.NoError(s, os.WriteFile(s.config, append(text, keys...), 0o600))
	return s
}
