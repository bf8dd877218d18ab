package brokers_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

const operated = billing + `archive:
  url: sqlite://${MULLIGAN_DIR}/archive.db
  retention: ${MULLIGAN_KEEP}
alerts:
  webhook: https://example.com/${MULLIGAN_HOOK}
`

func TestAServiceStartsWithoutTheVariablesOfTheArchiveAndAlerts(t *testing.T) {
	_, err := openText(t, operated)
	require.NoError(t, err)

	t.Setenv("MULLIGAN_KEEP", "90d")
	cfg, err := brokers.ParseConfig("mulligan.yaml", []byte(operated))
	require.NoError(t, err)
	assert.ErrorContains(t, cfg.CheckArchive(), "mulligan.yaml:8: archive.url: the environment variable MULLIGAN_DIR is not set")
	assert.ErrorContains(t, cfg.CheckAlerts(), "mulligan.yaml:11: alerts.webhook: the environment variable MULLIGAN_HOOK is not set")
	assert.Equal(t, "${MULLIGAN_DIR}", cfg.Archive.URL, "it must be neither empty nor another file")
	assert.Equal(t, "${MULLIGAN_HOOK}", cfg.Alerts.Webhook)

	t.Setenv("MULLIGAN_DIR", "/data")
	t.Setenv("MULLIGAN_HOOK", "secret")
	cfg, err = brokers.ParseConfig("mulligan.yaml", []byte(operated))
	require.NoError(t, err)
	assert.NoError(t, cfg.CheckArchive())
	assert.NoError(t, cfg.CheckAlerts())
	assert.Equal(t, brokers.ArchiveConfig{URL: "sqlite:///data/archive.db", Retention: 90 * 24 * time.Hour}, cfg.Archive)
	assert.Equal(t, "https://example.com/secret", cfg.Alerts.Webhook)
}

func TestAnArchiveWhoseRetentionIsUnsetCannotBeOpened(t *testing.T) {
	t.Setenv("MULLIGAN_DIR", "/data")
	cfg, err := brokers.ParseConfig("mulligan.yaml", []byte(operated))
	require.NoError(t, err)
	assert.ErrorContains(t, cfg.CheckArchive(), "archive.retention: the environment variable MULLIGAN_KEEP")
	assert.Equal(t, "${MULLIGAN_KEEP}", cfg.Archive.URL, "the default retention would trim too soon")
}

func TestADurationTakesDays(t *testing.T) {
	for text, hours := range map[string]time.Duration{"1d": 24, "14d": 336, "1.5d": 36, "1d12h": 36} {
		cfg := parse(t, billing+"    timeout: "+text)
		assert.Equal(t, hours*time.Hour, cfg.Consumers["billing"].Timeout, text)
	}
	for _, none := range []string{"0d", "0s", "0"} {
		assert.Equal(t, brokers.NoTimeout, parse(t, billing+"    timeout: "+none).Consumers["billing"].Timeout, none)
	}
	for _, text := range []string{"d", "1dd", "1.2.3d", "1 d", "1days", "1e3d", "999999999d"} {
		_, err := openText(t, billing+"    timeout: "+text)
		assert.ErrorContains(t, err, "is not a duration", text)
	}
}

func TestDeadLetterRetention(t *testing.T) {
	const key = oneBroker + "    dead_letter_retention: "
	assert.Equal(t, 30*24*time.Hour, parse(t, key+"30d").Brokers["main"].DeadLetterRetention)
	assert.Zero(t, parse(t, key+"0s").Brokers["main"].DeadLetterRetention)
	_, err := openText(t, key+"-1d")
	assert.ErrorContains(t, err, "mulligan.yaml:4: brokers.main.dead_letter_retention: -24h0m0s is negative")
}
