package brokers_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

const (
	oneBroker = "brokers:\n  main:\n    url: memory://\n"
	// billing has six lines, so a key that is added to it stands on line 7.
	billing = oneBroker + "consumers:\n  billing:\n    topic: orders\n"
)

// parse leaves out the line numbers, so that configs can be compared.
func parse(t *testing.T, text string) brokers.Config {
	t.Helper()
	cfg, err := brokers.ParseConfig("mulligan.yaml", []byte(text))
	require.NoError(t, err)
	return brokers.Config{Service: cfg.Service, Brokers: cfg.Brokers, Naming: cfg.Naming, Retry: cfg.Retry, Profiles: cfg.Profiles, Consumers: cfg.Consumers}
}

func TestEveryKeyIsReadHoweverTheFileWasSaved(t *testing.T) {
	data, err := os.ReadFile("testdata/full.yaml")
	require.NoError(t, err)
	clean := string(data)
	want := brokers.Config{
		Brokers: map[string]brokers.BrokerConfig{
			"main":   {URL: "memory://", Provision: true, Partitions: 8, ReplicationFactor: 2},
			"legacy": {URL: "memory://legacy", Exchange: new("")},
		},
		Retry: brokers.RetryConfig{
			MaxAttempts: new(4), ImmediateRetries: new(1), InitialDelay: new(500 * time.Millisecond),
			Multiplier: new(1.5), MaxDelay: new(90 * time.Second), Jitter: new(0.0),
		},
		Consumers: map[string]brokers.ConsumerConfig{"billing": {
			Topic: "orders", Broker: "main", Queue: "invoices", DeadLetterQueue: "graveyard", Concurrency: 64,
			Ordering: brokers.OrderNone, Start: brokers.StartNewest, Timeout: 10 * time.Second, Lease: time.Minute,
			Retry: brokers.RetryConfig{MaxAttempts: new(3)},
		}},
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte order mark":  "\ufeff" + clean,
		"document markers": "---\n" + clean + "---\n",
		"quoted values":    strings.NewReplacer("64", `"64"`, "1.5", `'1.5'`, "true", `"true"`, "10s", `"10s"`).Replace(clean),
	} {
		assert.Equal(t, want, parse(t, text), name)
	}
}

func TestAnchorsAndMergesReadLikeACleanFile(t *testing.T) {
	assert.Equal(t, parse(t, oneBroker+`
consumers:
  billing: {topic: orders, concurrency: 2, lease: 1m, retry: {max_attempts: 3}}
  email: {topic: orders, concurrency: 8, retry: {max_attempts: 3}}
`), parse(t, oneBroker+`
x-quick: &quick {max_attempts: 3}
x-base: &base {topic: &topic orders, concurrency: 4, retry: *quick}
x-slow: &slow {concurrency: 2, lease: 1m}
consumers:
  billing: {<<: [*slow, *base]}
  email: {concurrency: 8, <<: *base, topic: *topic}
`))
}

func TestATowerOrACycleOfAnchorsIsReadOnce(t *testing.T) {
	tower := "x-0: &a0 {topic: orders}\n"
	for i := 1; i <= 100; i++ {
		tower += fmt.Sprintf("x-%d: &a%[1]d {<<: [*a%d, *a%[2]d, *a%[2]d]}\n", i, i-1)
	}
	assert.Equal(t, parse(t, billing), parse(t, oneBroker+tower+"consumers: {billing: *a100}"))
	assert.Equal(t, parse(t, billing), parse(t, oneBroker+"consumers: {billing: &self {topic: orders, <<: *self}}"))
}

func TestReadingStopsAfterTenFaults(t *testing.T) {
	var keys, consumers strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&keys, "  k%d: 1\n", i)
		fmt.Fprintf(&consumers, "  c%d: {<<: *wide}\n", i)
	}
	data := []byte(oneBroker + "x-wide: &wide\n" + keys.String() + "consumers:\n" + consumers.String())

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := brokers.ParseConfig("mulligan.yaml", data)
	runtime.ReadMemStats(&after)
	require.Error(t, err)
	assert.Len(t, strings.Split(err.Error(), "\n"), 10)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(32<<20), "a million merged keys were gathered")
}

func TestVariables(t *testing.T) {
	t.Setenv("SET", "value")
	t.Setenv("EMPTY", "")
	for text, want := range map[string]string{
		"${SET}":                   "value",
		"a-${SET}-${SET}":          "a-value-value",
		"${SET:-other}":            "value",
		"${MULLIGAN_UNSET:-a://b}": "a://b",
		"${MULLIGAN_UNSET:-}":      "",
		"${EMPTY:-other}":          "other",
		"${EMPTY}":                 "",
		"$${SET} $SET pa$$word $":  "${SET} $SET pa$$word $",
	} {
		assert.Equal(t, want, *parse(t, oneBroker+"    exchange: "+text).Brokers["main"].Exchange, text)
	}
}

func TestAVariablesValueStaysText(t *testing.T) {
	for _, value := range []string{"a\n    provision: true", "{a: [1]}", "*alias", "x # y", `"'`, "null", "007", "${HOME}", "$${", "${"} {
		t.Setenv("VALUE", value)
		assert.Equal(t, brokers.BrokerConfig{URL: "memory://", Exchange: &value}, parse(t, oneBroker+"    exchange: ${VALUE}").Brokers["main"])
	}
}

func TestAVariableCanHoldANumber(t *testing.T) {
	t.Setenv("WORKERS", "8\n")
	assert.Equal(t, 8, parse(t, billing+"    concurrency: ${WORKERS}").Consumers["billing"].Concurrency)
}

func TestLoadConfigTakesOneMebibyteAndNoMore(t *testing.T) {
	path := filepath.Join(t.TempDir(), "mulligan.yaml")
	_, err := brokers.LoadConfig(path)
	assert.ErrorIs(t, err, fs.ErrNotExist)

	largest := billing + strings.Repeat("#", 1<<20-len(billing))
	require.NoError(t, os.WriteFile(path, []byte(largest), 0o600))
	cfg, err := brokers.LoadConfig(path)
	require.NoError(t, err)
	assert.Equal(t, "orders", cfg.Consumers["billing"].Topic)

	require.NoError(t, os.WriteFile(path, []byte(largest+"#"), 0o600))
	_, err = brokers.LoadConfig(path)
	assert.EqualError(t, err, path+": the file is over the limit of 1 MiB: check that it is the config")
}
