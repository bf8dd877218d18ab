package topology

import (
	"maps"
	"slices"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/internal/wait"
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

// RequiredTier is the one that a consumer cannot do without. Hops through it alone make any delay on time.
const RequiredTier = 250 * time.Millisecond

// BaseTiers are provisioned for every consumer.
var BaseTiers = Tiers{RequiredTier, 10 * time.Minute}

// SpareTiers shorten the way for delays that no policy foresees, such as those of retry.After.
// A consumer uses those that exist, and creates one only when a retry needs it.
var SpareTiers = Tiers{3 * time.Second, 45 * time.Second, 2 * time.Hour}

// outageTier makes any wait up to [driver.LongestOutageWait] in a few hops.
const outageTier = 45 * time.Second

// manyHops is the most that a retry makes before a spare tier is worth its queue.
const manyHops = 8

// TiersFor returns the tiers that are provisioned for a route. To the base it adds one for
// each delay of the policy and the profiles, unless two hops through a shorter one will do.
func TiersFor(route driver.Route) Tiers {
	var fitting Tiers
	for _, policy := range append(slices.Collect(maps.Values(route.Profiles)), route.Policy) {
		for longest := range wait.Longest(policy) {
			i, _ := slices.BinarySearch(AllTiers, min(longest, AllTiers[len(AllTiers)-1]))
			fitting = fitting.With(AllTiers[i])
		}
	}
	tiers := slices.Clone(BaseTiers)
	if route.MaxPause > 0 {
		tiers = tiers.With(outageTier)
	}
	for _, tier := range fitting {
		if !slices.ContainsFunc(tiers, func(other time.Duration) bool { return tier/2 <= other && other <= tier }) {
			tiers = tiers.With(tier)
		}
	}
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

// Hops counts the stays that [Tiers.Choose] makes of what remains of a delay.
func (t Tiers) Hops(remaining, delay time.Duration) (hops int) {
	for {
		tier, stay := t.Choose(remaining, delay)
		if stay >= remaining {
			return hops + 1
		}
		whole := (remaining - 1) / tier
		hops, remaining = hops+int(whole), remaining-whole*tier
	}
}

// SpareFor returns the spare tier that t lacks and that would save a retry the
// most hops, if the retry has many to make and that tier at least halves them.
func (t Tiers) SpareFor(remaining, delay time.Duration) (best time.Duration, found bool) {
	hops := t.Hops(remaining, delay)
	if hops <= manyHops {
		return 0, false
	}
	fewest := hops/2 + 1
	for _, spare := range SpareTiers {
		if with := t.With(spare).Hops(remaining, delay); with < fewest {
			best, found, fewest = spare, true, with
		}
	}
	return best, found
}

// Has reports whether tier is one of t.
func (t Tiers) Has(tier time.Duration) bool { return slices.Contains(t, tier) }

// With returns t and tier, and leaves t as it is.
func (t Tiers) With(tier time.Duration) Tiers {
	i, found := slices.BinarySearch(t, tier)
	if found {
		return t
	}
	return slices.Concat(t[:i], Tiers{tier}, t[i:])
}

// Without returns t less tier, and leaves t as it is.
func (t Tiers) Without(tier time.Duration) Tiers {
	return slices.DeleteFunc(slices.Clone(t), func(other time.Duration) bool { return other == tier })
}

// NewMajorityCheck returns one that asks the wait queues which are provisioned for the route.
func NewMajorityCheck(route driver.Route) *conn.MajorityCheck {
	check := &conn.MajorityCheck{Queue: route.Queue}
	for _, tier := range TiersFor(route) {
		check.WaitQueues = append(check.WaitQueues, route.RetryQueue(tier))
	}
	return check
}
