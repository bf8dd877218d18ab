package wait

import (
	"iter"
	"time"

	"github.com/mulligan/mulligan/retry"
)

// Longest yields, for each retry that policy allows, the most that its delay
// can come to with jitter.
func Longest(policy retry.Policy) iter.Seq[time.Duration] {
	return func(yield func(time.Duration) bool) {
		delay := float64(policy.InitialDelay)
		for i := range policy.MaxAttempts - 1 {
			limit := policy.MaxDelay
			if listed := len(policy.Delays); listed > 0 {
				delay, limit = float64(policy.Delays[min(i, listed-1)]), retry.DelayLimit
			}
			if !yield(time.Duration(min(delay*(1+policy.Jitter), float64(limit)))) {
				return
			}
			delay *= policy.Multiplier
		}
	}
}
