package awsfront

import "time"

// StartWithClock starts a front with a memory of its own, on the given clock.
func StartWithClock(endpoint string, now func() time.Time) *Front {
	return start(endpoint, newMemory(now))
}
