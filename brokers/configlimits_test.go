package brokers_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

// numbered repeats format with 1 to n, and the number before each, as its arguments.
func numbered(n int, format string) string {
	var text strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&text, format, i, i-1)
	}
	return text.String()
}

func parseCost(text string) (allocated uint64, err error) {
	data := []byte(text)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err = brokers.ParseConfig("mulligan.yaml", data)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, err
}

func TestAConfigOverALimitIsRefusedCheaply(t *testing.T) {
	const writtenOut = "over the limit of 4 MiB once"
	long := strings.Repeat("n", 100_000)
	t.Setenv("LONG", long)
	for name, c := range map[string]struct{ text, want string }{
		"a chain of merges": {
			oneBroker + "x-0: &a0 {}\n" + numbered(3000, "x-%d: &a%[1]d {<<: *a%d, k%[1]d: 1}\n") + "consumers: {billing: *a3000}", writtenOut,
		},
		"an aliased value": {
			oneBroker + "x-name: &name " + long + "\nconsumers:\n" + numbered(2000, "  c%[1]d: {topic: *name}\n"), writtenOut,
		},
		"an aliased key": {
			oneBroker + "x-name: &name " + long + "\n" + numbered(2000, "x-%[1]d: &a%[1]d {*name : 1}\n") + "retry: {<<: [" + numbered(2000, "*a%[1]d, ") + "]}", writtenOut,
		},
		"a repeated variable": {oneBroker + "    exchange: " + strings.Repeat("${LONG}", 2000), writtenOut},
		"a long name":         {"brokers:\n  ? " + long + "\n  : {url: memory://}", "a name is over the limit of 255 bytes"},
		"many brokers":        {"brokers:\n" + numbered(101, "  b%[1]d: {url: memory://}\n"), "brokers: has 101 entries, over the limit of 100"},
		"many consumers":      {oneBroker + "consumers:\n" + numbered(10_001, "  c%[1]d: {topic: t}\n"), "over the limit of 10000"},
		"many faults":         {oneBroker + "consumers:\n" + numbered(5000, "  c%[1]d:\n"), "topic: is missing"},
		"many faults that name every broker": {
			"brokers:\n" + numbered(100, "  "+long[:200]+"%[1]d: {url: memory://}\n") + "consumers:\n" + numbered(5000, "  c%[1]d: {topic: t}\n"), "is needed where",
		},
	} {
		t.Run(name, func(t *testing.T) {
			allocated, err := parseCost(c.text)
			assert.Less(t, allocated, uint64(150<<20))
			require.ErrorAs(t, err, new(*brokers.ConfigError))
			lines := strings.Split(err.Error(), "\n")
			assert.LessOrEqual(t, len(lines), 10)
			assert.Contains(t, fmt.Sprintf("%.300s", lines[0]), c.want)
		})
	}
}

func TestTheCostOfAConfigGrowsInProportion(t *testing.T) {
	cost := func(consumers int) uint64 {
		allocated, err := parseCost(oneBroker + "consumers:\n  c0: &c0 {topic: t, lease: 1m, retry: {max_attempts: 3}}\n" +
			numbered(consumers, "  c%d: &c%[1]d {<<: *c%d, topic: t%[1]d}\n"))
		require.NoError(t, err)
		return allocated
	}
	assert.Less(t, cost(5000), 12*cost(500))
}
