package deadletter

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// randomCauses returns a few large causes among many small ones, in one of several orders.
func randomCauses(random *rand.Rand) []int {
	zipf := rand.NewZipf(random, 1.1+random.Float64(), 1, 1<<random.IntN(12))
	causes := make([]int, random.IntN(3000))
	unique := random.IntN(3)
	for i := range causes {
		causes[i] = int(zipf.Uint64())
		if random.IntN(3) < unique {
			causes[i] = 10_000 + i
		}
	}
	switch random.IntN(3) {
	case 0:
		slices.Sort(causes)
	case 1:
		slices.Sort(causes)
		slices.Reverse(causes)
	}
	return causes
}

func letterOfCause(cause int) *Letter {
	return &Letter{Record: Record{Error: strings.Map(func(digit rune) rune { return digit - '0' + 'g' }, strconv.Itoa(cause))}}
}

func TestGroupCountsAgreeWithAFullCountInAnyOrder(t *testing.T) {
	const listed, counted = 10, 100
	var exactRuns, lowerBounds int
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		causes := randomCauses(random)
		summary := groupCounts{groupLimit: listed, counterLimit: counted}
		times := map[string][]int64{}
		for _, cause := range causes {
			letter := letterOfCause(cause)
			letter.FailedAt = time.Unix(random.Int64N(1e9), 0)
			times[letter.Error] = append(times[letter.Error], letter.FailedAt.Unix())
			summary.add(letter)
			if len(summary.counters) > counted || len(summary.texts) > 2*listed {
				t.Fatalf("seed %d: %d counters and %d texts are kept", seed, len(summary.counters), len(summary.texts))
			}
		}
		slack := len(causes) / (counted / 2)
		if len(times) <= counted {
			slack = 0
			exactRuns++
		}

		total, smallest, unlisted := 0, len(causes), maps.Clone(times)
		for _, group := range summary.sorted() {
			total += group.Count
			if group.ID == "" {
				continue
			}
			all := times[group.Pattern]
			smallest = min(smallest, len(all))
			delete(unlisted, group.Pattern)
			require.Equal(t, group.Pattern, group.ExampleError, "seed %d", seed)
			if group.AtLeast {
				lowerBounds++
				require.Positive(t, slack, "seed %d: every pattern had a counter", seed)
				require.LessOrEqual(t, group.Count, len(all), "seed %d", seed)
				require.GreaterOrEqual(t, group.Count, len(all)-slack, "seed %d", seed)
				continue
			}
			require.Len(t, all, group.Count, "seed %d", seed)
			require.Equal(t, [2]int64{slices.Min(all), slices.Max(all)}, [2]int64{group.First.Unix(), group.Last.Unix()}, "seed %d", seed)
		}
		require.Len(t, causes, total, "seed %d", seed)
		require.Equal(t, min(len(times), listed), len(times)-len(unlisted), "seed %d", seed)
		for pattern, all := range unlisted {
			require.LessOrEqual(t, len(all), smallest+slack, "seed %d: %q is not listed", seed, pattern)
		}
	}
	assert.Positive(t, exactRuns)
	assert.Positive(t, lowerBounds)
}
