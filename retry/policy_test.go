package retry_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mulligan/mulligan/retry"
)

var errBoom = errors.New("boom")

func drawPolicy(t *rapid.T) retry.Policy {
	delays := rapid.Int64Range(0, int64(retry.DelayLimit))
	p := retry.Policy{
		MaxAttempts:  rapid.IntRange(1, 1_000_000).Draw(t, "max_attempts"),
		InitialDelay: time.Duration(delays.Draw(t, "initial_delay")),
		MaxDelay:     time.Duration(delays.Draw(t, "max_delay")),
		Multiplier:   rapid.OneOf(rapid.Float64Range(1, 4), rapid.Float64Range(1, math.MaxFloat64)).Draw(t, "multiplier"),
		Jitter:       rapid.Float64Range(0, 1).Draw(t, "jitter"),
	}
	require.NoError(t, p.Validate())
	return p
}

func drawAttempt(t *rapid.T) int { return rapid.IntRange(1, 2000).Draw(t, "attempt") }

func steady() retry.Policy {
	p := retry.DefaultPolicy()
	p.Jitter = 0
	return p
}

// backoff.Stop is negative, so the lower bound also rules it out.
func TestDelayStaysBetweenZeroAndTheCapAfterJitter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawPolicy(t)
		delay := p.Delay(drawAttempt(t))
		assert.GreaterOrEqual(t, delay, time.Duration(0))
		assert.LessOrEqual(t, delay, p.MaxDelay)
	})
}

func TestJitterMovesADelayByAtMostItsFraction(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, attempt := drawPolicy(t), drawAttempt(t)
		jittered, fraction := p.Delay(attempt), p.Jitter
		p.Jitter = 0
		exact := float64(p.Delay(attempt))
		assert.InDelta(t, exact, float64(jittered), exact*fraction+2)
	})
}

func TestJitterMovesDelaysBothWays(t *testing.T) {
	sides := map[bool]bool{}
	for range 200 {
		sides[retry.DefaultPolicy().Delay(1) > time.Second] = true
	}
	assert.Len(t, sides, 2)
}

func TestDelayNeverShrinksWithoutJitter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, attempt := drawPolicy(t), drawAttempt(t)
		p.Jitter = 0
		assert.LessOrEqual(t, p.Delay(attempt), p.Delay(attempt+1))
	})
}

func TestMultiplierOneKeepsTheDelayConstant(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawPolicy(t)
		p.Multiplier, p.Jitter = 1, 0
		assert.Equal(t, min(p.InitialDelay, p.MaxDelay), p.Delay(drawAttempt(t)))
	})
}

func TestDefaultDelaysDoubleUpToFiveMinutes(t *testing.T) {
	for i, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300} {
		assert.Equal(t, seconds*time.Second, steady().Delay(i+1), "attempt %d", i+1)
	}
}

func TestHugeAttemptsAndMultipliersReachTheCap(t *testing.T) {
	p := steady()
	p.MaxDelay = retry.DelayLimit
	assert.Equal(t, retry.DelayLimit, p.Delay(math.MaxInt))
	p.Multiplier = math.MaxFloat64
	assert.Equal(t, retry.DelayLimit, p.Delay(2))
}

func TestDecide(t *testing.T) {
	for name, c := range map[string]struct {
		attempt int
		err     error
		want    retry.Decision
	}{
		"an ordinary error waits":             {4, errBoom, retry.Decision{Delay: 8 * time.Second}},
		"the last attempt":                    {5, errBoom, retry.Decision{Verdict: retry.Exhausted}},
		"past a limit that has been lowered":  {9, errBoom, retry.Decision{Verdict: retry.Exhausted}},
		"permanent":                           {1, retry.Permanent(errBoom), retry.Decision{Verdict: retry.Hopeless}},
		"permanent on the last attempt":       {5, retry.Permanent(errBoom), retry.Decision{Verdict: retry.Hopeless}},
		"Permanent inside After":              {1, retry.After(retry.Permanent(errBoom), time.Hour), retry.Decision{Verdict: retry.Hopeless}},
		"After may pass max_delay":            {1, retry.After(errBoom, time.Hour), retry.Decision{Delay: time.Hour}},
		"After buys no further attempt":       {5, retry.After(errBoom, time.Hour), retry.Decision{Verdict: retry.Exhausted}},
		"a negative After means at once":      {1, retry.After(errBoom, -time.Hour), retry.Decision{}},
		"After at the limit is left as it is": {1, retry.After(errBoom, retry.DelayLimit), retry.Decision{Delay: retry.DelayLimit}},
		"After past the limit is capped":      {1, retry.After(errBoom, math.MaxInt64), retry.Decision{Delay: retry.DelayLimit, Capped: true}},
	} {
		assert.Equal(t, c.want, steady().Decide(c.attempt, c.err), name)
	}
}

func TestOnlyUnmarkedErrorsAreRetriedAtOnce(t *testing.T) {
	p := retry.Policy{ImmediateRetries: 2}
	assert.True(t, p.RetryAtOnce(2, errBoom))
	assert.False(t, p.RetryAtOnce(3, errBoom))
	assert.False(t, p.RetryAtOnce(1, retry.Permanent(errBoom)))
	assert.False(t, p.RetryAtOnce(1, retry.After(errBoom, time.Second)))
}

func TestValidateNamesTheKeyThatIsOutOfRange(t *testing.T) {
	for _, c := range []struct {
		key   string
		spoil func(*retry.Policy)
	}{
		{"max_attempts", func(p *retry.Policy) { p.MaxAttempts = 0 }},
		{"max_attempts", func(p *retry.Policy) { p.MaxAttempts = 1_000_001 }},
		{"immediate_retries", func(p *retry.Policy) { p.ImmediateRetries = -1 }},
		{"immediate_retries", func(p *retry.Policy) { p.ImmediateRetries = 101 }},
		{"initial_delay", func(p *retry.Policy) { p.InitialDelay = -1 }},
		{"max_delay", func(p *retry.Policy) { p.MaxDelay = retry.DelayLimit + 1 }},
		{"multiplier", func(p *retry.Policy) { p.Multiplier = 0.99 }},
		{"multiplier", func(p *retry.Policy) { p.Multiplier = math.NaN() }},
		{"multiplier", func(p *retry.Policy) { p.Multiplier = math.Inf(1) }},
		{"jitter", func(p *retry.Policy) { p.Jitter = 20 }},
		{"jitter", func(p *retry.Policy) { p.Jitter = math.NaN() }},
	} {
		p := retry.DefaultPolicy()
		c.spoil(&p)
		var fault *retry.PolicyError
		require.ErrorAs(t, p.Validate(), &fault, "%+v", p)
		assert.Equal(t, c.key, fault.Key)
	}
}

func TestListedDelaysAreKeptToAndTheLastIsRepeated(t *testing.T) {
	policy := retry.Policy{MaxAttempts: 5, Delays: []time.Duration{time.Hour, 0, retry.DelayLimit}}
	require.NoError(t, policy.Validate())
	for attempt, want := range []time.Duration{time.Hour, 0, retry.DelayLimit, retry.DelayLimit} {
		assert.Equal(t, want, policy.Delay(attempt+1))
	}

	policy.Jitter = 0.5
	seen := map[time.Duration]bool{}
	for range 100 {
		seen[policy.Delay(1)] = true
		assert.InDelta(t, time.Hour, policy.Delay(1), float64(time.Hour/2+1))
		assert.LessOrEqual(t, policy.Delay(3), retry.DelayLimit)
	}
	assert.Greater(t, len(seen), 50, "jitter moves a listed delay")
}
