package topology

import (
	"slices"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/internal/wait"
	"github.com/mulligan/mulligan/retry"
)

// Tiers lists the delays of wait queues, shortest first. Each tier is one queue.
//
// A message expires only at the head of its queue. But none waits in a queue
// for longer than its tier, so a message is out within a tier of going in,
// whatever is ahead of it.
type Tiers []time.Duration

// AllTiers are the tiers that can exist. They name queues, and must not change.
var AllTiers = Tiers{
	250 * time.Millisecond, 500 * time.Millisecond, time.Second, 1500 * time.Millisecond,
	2 * time.Second, 3 * time.Second, 4 * time.Second, 6 * time.Second, 8 * time.Second, 10 * time.Second,
	15 * time.Second, 20 * time.Second, 30 * time.Second, 45 * time.Second, time.Minute, 90 * time.Second,
	2 * time.Minute, 3 * time.Minute, 4 * time.Minute, 6 * time.Minute, 8 * time.Minute, 10 * time.Minute,
	15 * time.Minute, 20 * time.Minute, 30 * time.Minute, 45 * time.Minute, time.Hour, 90 * time.Minute,
	2 * time.Hour, 3 * time.Hour, 4 * time.Hour, 6 * time.Hour, 8 * time.Hour, 12 * time.Hour, 16 * time.Hour, 24 * time.Hour,
}

// BaseTiers exist for every consumer. They make any delay in a few hops.
var BaseTiers = Tiers{250 * time.Millisecond, 3 * time.Second, 45 * time.Second, 10 * time.Minute, 2 * time.Hour}

// TiersFor adds to the base the tiers that make the policy's own delays, as a
// rule in one hop.
func TiersFor(policy retry.Policy) Tiers {
	tiers := slices.Clone(BaseTiers)
	for longest := range wait.Longest(policy) {
		i, _ := slices.BinarySearch(AllTiers, min(longest, AllTiers[len(AllTiers)-1]))
		if !tiers.Has(AllTiers[i]) {
			tiers = append(tiers, AllTiers[i])
		}
	}
	slices.Sort(tiers)
	return tiers
}

// Choose returns the tier, and the time to spend in it, for a retry that has
// remaining still to wait of its whole delay. Where the next tier up could make
// it too late, it spends all of the tier below and comes back early.
func (t Tiers) Choose(remaining, delay time.Duration) (tier, wait time.Duration) {
	remaining = max(remaining, 0)
	// The guarantee allows 250 ms more, which are left to the broker.
	slack := max(delay, remaining)/2 + 250*time.Millisecond
	i, _ := slices.BinarySearch(t, remaining)
	if i == 0 || i < len(t) && t[i]-remaining <= slack {
		return t[i], remaining
	}
	return t[i-1], t[i-1]
}

// Has reports whether tier is one of t.
func (t Tiers) Has(tier time.Duration) bool { return slices.Contains(t, tier) }

// NewMajorityCheck returns one that asks the wait queues which every consumer has.
func NewMajorityCheck(route driver.Route) *conn.MajorityCheck {
	check := &conn.MajorityCheck{Queue: route.Queue}
	for _, tier := range BaseTiers {
		check.WaitQueues = append(check.WaitQueues, route.RetryQueue(tier))
	}
	return check
}
