package topology

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/retry"
)

var defaultTiers = TiersFor(driver.Route{Policy: retry.DefaultPolicy()})

func withSpares(tiers Tiers) Tiers {
	for _, spare := range SpareTiers {
		tiers = tiers.With(spare)
	}
	return tiers
}

func TestEveryDelayIsOnTimeInFewHops(t *testing.T) {
	for _, tiers := range []Tiers{withSpares(BaseTiers), withSpares(defaultTiers), AllTiers} {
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

// travel follows a retry until it is due. held says how long a queue keeps it, which is from its stay to the whole tier.
func travel(tiers Tiers, delay time.Duration, held func(tier, stay time.Duration) time.Duration) (took time.Duration, hops int) {
	for hops == 0 || took < delay {
		took, hops = took+held(tiers.Choose(delay-took, delay)), hops+1
	}
	return took, hops
}

func unhindered(_, stay time.Duration) time.Duration { return stay }

// anyDelay is as likely to be of one magnitude as of another.
func anyDelay(random *rand.Rand) time.Duration {
	return time.Duration(math.Pow(float64(retry.DelayLimit/time.Millisecond), random.Float64()) * float64(time.Millisecond))
}

func TestAnyDelayIsOnTimeWhicheverOptionalQueuesAreLeft(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	holds := []func(tier, stay time.Duration) time.Duration{
		unhindered,
		func(tier, _ time.Duration) time.Duration { return tier },
		func(tier, stay time.Duration) time.Duration {
			return stay + time.Duration(random.Int64N(int64(tier-stay)+1))
		},
	}
	check := func(tiers Tiers, delay time.Duration) {
		for _, held := range holds {
			took, _ := travel(tiers, delay, held)
			// The guarantee's other 250 ms are the broker's.
			require.LessOrEqual(t, took-delay, delay/2+250*time.Millisecond, "a delay of %v through %v", delay, tiers)
		}
		took, hops := travel(tiers, delay, unhindered)
		require.Equal(t, delay, took)
		require.Equal(t, hops, tiers.Hops(delay, delay), "a delay of %v through %v", delay, tiers)
	}
	check(defaultTiers, 0)
	check(defaultTiers, retry.DelayLimit)
	for range 10_000 {
		check(defaultTiers, anyDelay(random))
	}
	for range 300 {
		left := Tiers{RequiredTier}
		for _, tier := range withSpares(defaultTiers) {
			if random.IntN(2) == 0 {
				left = left.With(tier)
			}
		}
		check(left, anyDelay(random))
	}
}

func TestTheDefaultPolicysDelaysTakeFewHops(t *testing.T) {
	for _, plain := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 8 * time.Second} {
		assert.LessOrEqual(t, defaultTiers.Hops(plain, plain), 2, "a delay of %v", plain)
		for delay := plain * 8 / 10; delay <= plain*12/10; delay += time.Millisecond {
			most := 3
			if delay < 834*time.Millisecond {
				most = 4 // 1500ms could make these too late
			}
			require.LessOrEqual(t, defaultTiers.Hops(delay, delay), most, "a delay of %v", delay)
			_, found := defaultTiers.SpareFor(delay, delay)
			require.False(t, found, "a delay of %v", delay)
		}
	}
}

func TestASpareTierIsWantedOnlyWhereItSavesManyHops(t *testing.T) {
	for delay, want := range map[time.Duration]time.Duration{
		30 * time.Second: 0, time.Minute: 45 * time.Second, 5 * time.Minute: 45 * time.Second,
		time.Hour: 0, 3 * time.Hour: 2 * time.Hour, retry.DelayLimit: 2 * time.Hour,
	} {
		spare, found := defaultTiers.SpareFor(delay, delay)
		assert.Equal(t, []any{want, want != 0}, []any{spare, found}, "a delay of %v", delay)
	}
	_, found := withSpares(defaultTiers).SpareFor(retry.DelayLimit, retry.DelayLimit)
	assert.False(t, found)
}

func TestADelayAddsATierUnlessOneIsHalfAsLong(t *testing.T) {
	assert.Equal(t, Tiers{250 * time.Millisecond, 1500 * time.Millisecond, 6 * time.Second, 10 * time.Minute}, defaultTiers)

	route := driver.Route{Policy: retry.DefaultPolicy()}
	route.Profiles = map[string]retry.Policy{"partner": {MaxAttempts: 4, Delays: []time.Duration{2 * time.Minute, time.Minute, time.Hour}}}
	assert.Equal(t, defaultTiers.With(time.Minute).With(time.Hour), TiersFor(route))

	route.Profiles = nil
	route.Policy.InitialDelay, route.Policy.MaxAttempts = 10*time.Millisecond, 3
	assert.Equal(t, BaseTiers, TiersFor(route))

	route.Policy.MaxAttempts, route.Policy.MaxDelay = 5000, retry.DelayLimit
	assert.LessOrEqual(t, TiersFor(route).Hops(24*time.Hour, 24*time.Hour), 2)
	route.Policy.InitialDelay = 0
	assert.Equal(t, BaseTiers, TiersFor(route))
}

func TestTheWaitsOfAnOutageTakeFewHops(t *testing.T) {
	tiers := TiersFor(driver.Route{Policy: retry.DefaultPolicy(), MaxPause: time.Hour})
	for delay := 2 * time.Second; delay <= driver.LongestOutageWait; delay += time.Second {
		require.LessOrEqual(t, tiers.Hops(delay, delay), manyHops, delay)
	}
}
