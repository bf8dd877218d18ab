package control_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/control"
	"github.com/mulligan/mulligan/deadletter"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// These are stored on brokers, so a change to one needs a new version.
const (
	pauseV1 = `{"v":1,"since":"2026-03-01T12:00:00Z","until":"2026-03-01T13:00:00Z","by":"ana","reason":"rollback"}`
	retryV1 = `{"v":1,"at":"2026-03-01T12:00:00Z","ids":["i"],"groups":["g"],"versions":["v1"],"keys":["/w=="],"error":"e","contains":"Yw==",` +
		`"since":"2026-03-01T11:00:00Z","until":"2026-03-01T12:00:00Z","held":[0,1772370000]}`
)

func TestNotesKeepFormatVersion1(t *testing.T) {
	pause := driver.Pause{Since: noon, Until: noon.Add(time.Hour), By: "ana", Reason: "rollback"}
	filter := deadletter.Filter{
		IDs: []string{"i"}, Groups: []string{"g"}, Builds: []string{"v1"}, Keys: []string{"\xff"}, Error: "e", Contains: "c", Since: noon.Add(-time.Hour), Until: noon,
	}
	notes, err := control.ToPause(pause)
	require.NoError(t, err)
	assert.Equal(t, map[string][]byte{"pause": []byte(pauseV1)}, notes)
	notes, err = control.ToRetry(filter, control.Holds{0, noon.Add(time.Hour).Unix()}, nil, noon)
	require.NoError(t, err)
	assert.Equal(t, [][]byte{[]byte(retryV1)}, slices.Collect(maps.Values(notes)))

	orders, ignored := control.Parse(map[string][]byte{"pause": []byte(pauseV1), "retry-A": []byte(retryV1)}, noon)
	assert.Empty(t, ignored)
	assert.Equal(t, &pause, orders.Pause)
	require.Len(t, orders.Retries, 1)
	assert.Equal(t, filter, orders.Retries[0].Filter)
}

func TestANoteThatCannotBeTrustedIsIgnored(t *testing.T) {
	for _, note := range [][2]string{
		{"pause", ""},
		{"pause", pauseV1[:40]},
		{"pause", strings.Replace(pauseV1, `"v":1`, `"v":2`, 1)},
		{"pause", strings.Replace(pauseV1, `"until":"2026`, `"until":"2036`, 1)},
		{"pause", strings.ReplaceAll(pauseV1, "2026", "2036")},
		{"retry-A", `{"v":1}`},
		{"retry-A", strings.Replace(retryV1, `"error"`, `"where"`, 1)},
		{"retry-A", strings.ReplaceAll(retryV1, "2026", "2036")},
		{"stop", pauseV1},
	} {
		orders, ignored := control.Parse(map[string][]byte{note[0]: []byte(note[1])}, noon)
		assert.Zero(t, orders, note)
		assert.Error(t, ignored[note[0]], note)
	}
}

func TestTheOldestOrdersToRetryMakeRoom(t *testing.T) {
	for text, kept := range map[string]int{"short": 8, strings.Repeat("x", 900): 3} {
		notes := map[string][]byte{"retry-damaged": []byte("{")}
		for i := range 20 {
			at := noon.Add(time.Duration(i) * time.Second)
			changes, err := control.ToRetry(deadletter.Filter{Error: text, Until: at}, nil, notes, at)
			require.NoError(t, err)
			maps.Copy(notes, changes)
			maps.DeleteFunc(notes, func(_ string, value []byte) bool { return value == nil })
		}
		orders, ignored := control.Parse(notes, noon)
		assert.Empty(t, ignored)
		require.Len(t, orders.Retries, kept)
		assert.Equal(t, noon.Add(time.Duration(20-kept)*time.Second), orders.Retries[0].At)
	}
}

func TestANoteThatIsTooLongIsRefused(t *testing.T) {
	_, err := control.ToPause(driver.Pause{Reason: strings.Repeat("x", 1024)})
	assert.ErrorContains(t, err, "shorten them")
	_, err = control.ToRetry(deadletter.Filter{IDs: slices.Repeat([]string{deadletter.NewID("")}, 100)}, nil, nil, noon)
	assert.ErrorContains(t, err, "choose by group")
}

func TestAHoldThatWasTakenOverIsDueOnlyIfTheOperatorCouldHaveSeenIt(t *testing.T) {
	hold := func(attempts int, delay time.Duration) *deadletter.Letter {
		return &deadletter.Letter{Record: deadletter.Record{Attempts: attempts, RetryAt: noon.Add(delay)}}
	}
	var seen control.Holds
	for _, letter := range []*deadletter.Letter{hold(1, time.Minute), hold(1, time.Second), hold(3, time.Hour), hold(900, time.Hour)} {
		seen.Add(letter)
	}
	state := control.State{Orders: control.Orders{Retries: []control.RetryNow{{Filter: deadletter.Filter{Until: noon}, Held: seen}}}}
	assert.True(t, state.MakesDue(hold(1, time.Minute)))
	assert.True(t, state.MakesDue(hold(900, time.Hour)))
	assert.False(t, state.MakesDue(hold(1, time.Minute+time.Second)))
	assert.False(t, state.MakesDue(hold(2, 2*time.Minute)))
}
