package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/cli/term"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"90m":                       "2026-03-10T10:30:00Z",
		"7d":                        "2026-03-03T12:00:00Z",
		"1d12h":                     "2026-03-09T00:00:00Z",
		"2026-03-01":                "2026-03-01T00:00:00Z",
		"2026-03-01 10:05":          "2026-03-01T10:05:00Z",
		"2026-03-01t10:00:03.1z":    "2026-03-01T10:00:03Z",
		"2026-03-01T10:00:00+02:00": "2026-03-01T08:00:00Z",
	} {
		at, err := parseTime(text, now)
		require.NoError(t, err, text)
		assert.Equal(t, want, term.Timestamp(at), text)
	}
	for _, text := range []string{"d", "7", "-1h", "7days", "01/02/2026", "2026-02-30", "0001-01-01"} {
		_, err := parseTime(text, now)
		assert.Error(t, err, text)
	}
}
