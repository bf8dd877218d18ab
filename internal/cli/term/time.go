package term

import (
	"fmt"
	"time"
)

// Unknown stands for what a broker or a letter cannot tell.
const Unknown = "unknown"

const day = 24 * time.Hour

// Timestamp writes a time so that --since takes it.
func Timestamp(at time.Time) string {
	if at.IsZero() {
		return Unknown
	}
	return at.UTC().Format(time.RFC3339)
}

// formatDuration writes a duration in its two largest units.
func formatDuration(d time.Duration) string {
	d = max(d, 0)
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd%02dh", d/day, d%day/time.Hour)
	}
}

// Ago says how long ago at was.
func Ago(at time.Time) string {
	if at.IsZero() {
		return Unknown
	}
	return formatDuration(time.Since(at)) + " ago"
}

// Elapsed says how long a command took.
func Elapsed(took time.Duration) string {
	if took < 10*time.Second {
		return fmt.Sprintf("%.1fs", took.Seconds())
	}
	return formatDuration(took)
}
