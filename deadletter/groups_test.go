package deadletter_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

// inLetters writes a number in letters, which no pattern folds.
func inLetters(n int) string {
	return strings.Map(func(digit rune) rune { return digit - '0' + 'g' }, strconv.Itoa(n))
}

func groupsOf(t *testing.T, n int, errorOf func(i int) string) []deadletter.Group {
	letters := make([]deadletter.Letter, n)
	for i := range letters {
		letters[i].Error = errorOf(i)
	}
	store := storeOf(t, letters...)
	store.pageSize = len(letters)
	groups, _, err := deadletter.Groups(t.Context(), store, deadletter.Filter{})
	require.NoError(t, err)
	return groups
}

func TestGroupsPastTheLimitAreCountedAsOne(t *testing.T) {
	groups := groupsOf(t, 10_005, func(i int) string { return inLetters(i % 10_003) })
	assert.Len(t, groups, 10_001)
	assert.Equal(t, deadletter.Group{Pattern: "(all other errors)", Count: 3, ExampleError: "hgggg"}, groups[0])
	assert.Equal(t, 2, groups[1].Count, "a known pattern still joins its group")
}

func TestTheLargestCauseIsFoundBehindManySmallOnes(t *testing.T) {
	groups := groupsOf(t, 60_000, func(i int) string {
		if i < 30_000 {
			return inLetters(i)
		}
		return "status 503"
	})
	id := deadletter.Record{Error: "status 503"}.GroupID()
	assert.Equal(t, deadletter.Group{ID: id, Pattern: "status 503", Count: 30_000, ExampleError: "status 503"}, groups[0])
}
