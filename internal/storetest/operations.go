package storetest

import (
	"bytes"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
)

func groupsFindTheCauses(t *fixture) {
	declined := Letters("declined", 4)
	t.add(slices.Concat(Letters("timeout", 2), declined)...)

	groups, coverage, err := deadletter.Groups(t.Context(), t.store, deadletter.Filter{})
	require.NoError(t, err)
	assert.Equal(t, deadletter.Coverage{Size: 6, Scanned: 6, Matched: 6}, coverage)
	require.Len(t, groups, 2)
	assert.Equal(t, []string{"declined: order *", "timeout: order *"}, []string{groups[0].Pattern, groups[1].Pattern})
	assert.Equal(t, []int{4, 2}, []int{groups[0].Count, groups[1].Count})
	assert.WithinDuration(t, declined[0].FailedAt, groups[0].First, 0)
	assert.WithinDuration(t, declined[3].FailedAt, groups[0].Last, 0)
}

func purgeTakesOnlyWhatWasShown(t *fixture) {
	unwanted, others := Letters("declined", 5), Letters("timeout", 2)
	t.add(others[0], unwanted[0], unwanted[1], others[1], unwanted[2])

	selection := Select(t.T, t.store, deadletter.Filter{Groups: []string{unwanted[0].GroupID()}}, 3)
	t.add(unwanted[3:]...)
	assert.Equal(t, deadletter.Result{Selected: 3, Done: 3}, t.purge(selection))
	t.requireLetters(slices.Concat(others, unwanted[3:])...)
}

func purgeOfAllReachesBehindEveryHead(t *fixture) {
	letters := Letters("declined", 4)
	letters[1].Key, letters[2].Key = letters[0].Key, letters[0].Key
	t.add(letters...)

	coverage := Select(t.T, t.store, deadletter.Filter{Error: "no such error"}, 0).Coverage
	if t.HeadsOnly && coverage.Scanned < len(letters) {
		assert.GreaterOrEqual(t, coverage.Scanned, 2, "the head of each key")
		assert.NotEmpty(t, coverage.Shortfall, "a scan says what it has missed")
	} else {
		assert.Equal(t, deadletter.Coverage{Size: 4, Scanned: 4}, coverage)
	}
	assert.Equal(t, deadletter.Result{Selected: 4, Done: 4}, t.purge(SelectAll(t.T, t.store)))
	t.requireLetters()
}

func exportThenImportIsIdentical(t *fixture) {
	letters := awkwardLetters()
	t.add(letters...)

	var file bytes.Buffer
	coverage, err := deadletter.Export(t.Context(), t.store, deadletter.Filter{}, &file)
	require.NoError(t, err)
	assert.Equal(t, len(letters), coverage.Matched)
	t.requireLetters(letters...)

	t.store = t.Open(t.T)
	added, err := deadletter.Import(t.Context(), t.store, deadletter.Filter{}, bytes.NewReader(file.Bytes()))
	require.NoError(t, err)
	assert.Equal(t, len(letters), added)
	t.requireLetters(letters...)
}

// awkwardLetters could have come from any broker.
func awkwardLetters() []deadletter.Letter {
	letters := Letters("awkward", 9)
	letters[0].Payload = make([]byte, 256)
	for i := range letters[0].Payload {
		letters[0].Payload[i] = byte(i)
	}
	letters[1].Payload = []byte{}
	letters[2].Payload = nil
	letters[3].Key, letters[3].Headers = nil, nil
	letters[4].Key = []byte{0, 0xff, ' '}
	letters[5].Headers = []deadletter.Header{
		{Name: "z", Value: []byte("first")}, {Name: "a", Value: []byte{0xff, 0}}, {Name: "z", Value: []byte("second")},
		{Name: "null"}, {Name: "empty", Value: []byte{}},
	}
	letters[6].Headers = append(letters[6].Headers,
		deadletter.Header{Name: "count", Type: "amqp:int32", Value: []byte("7")},
		deadletter.Header{Name: "price", Type: "sqs:Number", Value: []byte("1.5")})
	letters[6].Properties = map[string]string{"content_type": "application/json"}
	letters[7].Error, letters[7].Stack = "größe \x1b[31m \x00 \uffff ☃", "goroutine 1:\n\tmain.go:7"
	letters[8].Format, letters[8].Reason = "watermill", deadletter.ReasonUnknown
	letters[8].Headers = append(letters[8].Headers, deadletter.Header{Name: "reason_poisoned", Value: []byte(letters[8].Error)})
	return letters
}

// A broker that deduplicates, or that remembers what was removed, may swallow it.
func letterThatWasPurgedCanBeAddedBack(t *fixture) {
	letters := Letters("declined", 2)
	t.add(letters...)
	assert.Equal(t, 2, t.purge(SelectAll(t.T, t.store)).Done)
	t.add(letters...)
	t.requireLetters(letters...)
}

func (t *fixture) purge(selection *deadletter.Selection) deadletter.Result {
	t.Helper()
	result, err := deadletter.Purge(t.Context(), selection, nil)
	require.NoError(t, err)
	return result
}
