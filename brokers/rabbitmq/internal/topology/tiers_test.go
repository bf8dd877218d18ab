package topology

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/retry"
)

func TestEveryDelayIsOnTimeInFewHops(t *testing.T) {
	for _, tiers := range []Tiers{BaseTiers, TiersFor(retry.DefaultPolicy()), AllTiers} {
		for delay := time.Duration(0); delay <= retry.DelayLimit; delay += delay/200 + time.Millisecond {
			// Past a day, each further span of the longest tier is one more hop.
			longest := tiers[len(tiers)-1]
			mostHops := 13 + int((max(delay-24*time.Hour, 0)+longest-1)/longest)
			for remaining, hops := delay, 1; ; hops++ {
				tier, wait := tiers.Choose(remaining, delay)
				require.LessOrEqual(t, wait, tier)
				// At worst, the message ahead holds it for the whole tier.
				require.LessOrEqual(t, tier-remaining, delay/2+250*time.Millisecond, "a delay of %v", delay)
				require.LessOrEqual(t, hops, mostHops, "a delay of %v", delay)
				if remaining -= wait; remaining <= 0 {
					break
				}
			}
		}
	}
}

func TestPolicyAddsOneTierForEachDelay(t *testing.T) {
	policy := retry.DefaultPolicy()
	assert.ElementsMatch(t, append(Tiers{1500 * time.Millisecond, 6 * time.Second, 10 * time.Second}, BaseTiers...), TiersFor(policy))

	policy.InitialDelay, policy.MaxAttempts = 10*time.Millisecond, 3
	assert.Equal(t, BaseTiers, TiersFor(policy))

	policy.MaxAttempts, policy.MaxDelay = 5000, retry.DelayLimit
	assert.Contains(t, TiersFor(policy), 24*time.Hour)
	policy.InitialDelay = 0
	assert.Equal(t, BaseTiers, TiersFor(policy))
}
