package serve

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

const rules = "../../docs/alerts.yml"

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs promtool, and -short is set")
	}
	path, err := server.Promtool(t.Context())
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "rules", rules)
	promtool(t, "", "test", "rules", "testdata/alerts_test.yml")
}

func TestMetricsAreWellFormedAndFeedTheRules(t *testing.T) {
	var metrics string
	withFixture(t, true, func(w *fixture) {
		w.fail("declined")
		m, _ := w.start()
		w.hears(w.opts.Poll * 12)
		metrics = scrape(m)
	})
	assert.Contains(t, metrics, "mulligan_oldest_letter_age_seconds{consumer=\"billing\"} 60\n")
	text, err := os.ReadFile(rules)
	require.NoError(t, err)
	own, _, _ := strings.Cut(string(text), "- name: mulligan-services") // package telemetry checks the rest
	for _, name := range regexp.MustCompile(`mulligan_\w+`).FindAllString(own, -1) {
		assert.Contains(t, metrics, name+`{consumer="billing"} `)
	}
	promtool(t, metrics, "check", "metrics")
}
