package deadletter_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mulligan/mulligan/deadletter"
)

const cutSuffix = "…[cut]"

// hostileText repeats characters that grow when escaped, or that a broker refuses.
func hostileText(t *rapid.T, label string) string {
	pieces := rapid.SampledFrom([]string{"a", "\x00", "\x1b", "\n", `"`, `\`, "<", "é", "😀", "\u2028", "\ufffe", "\uffff", "\xff", "\xe2\x82"})
	unit := strings.Join(rapid.SliceOfN(pieces, 0, 4).Draw(t, label), "")
	return strings.Repeat(unit, rapid.SampledFrom([]int{1, 30, 600, 5000}).Draw(t, label+" repeats"))
}

func drawRecord(t *rapid.T) deadletter.Record {
	r := waitingRecord()
	r.Error, r.Stack, r.Displaced = hostileText(t, "error"), hostileText(t, "stack"), hostileText(t, "displaced")
	if rapid.Bool().Draw(t, "hostile origin") {
		r.Origin = deadletter.Origin{MessageID: hostileText(t, "message id"), Withheld: map[string]string{"CC": hostileText(t, "CC")}}
	}
	r.Attempts, r.Redrives, r.History = rapid.IntRange(1, 200).Draw(t, "attempts"), 2, nil
	text := hostileText(t, "history")
	for i := range r.Attempts {
		r.History = append(r.History, deadletter.Failure{Attempt: i + 1, At: tenOClock, Error: text})
	}
	return r
}

// asStored replaces each invalid byte, as JSON does.
func asStored(text string) string { return string([]rune(text)) }

func TestAnyRecordFitsParsesKeepsItsCountsAndShowsTheCut(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		r, limit := drawRecord(t), rapid.SampledFrom([]int{1024, 4096, deadletter.MaxRecordSize, 1 << 20}).Draw(t, "limit")
		history := slices.Clone(r.History)
		data := r.Encode(limit)
		assert.True(t, slices.EqualFunc(history, r.History, func(a, b deadletter.Failure) bool { return a.Error == b.Error }), "the history was modified")

		require.LessOrEqual(t, len(data), min(limit, deadletter.MaxRecordSize))
		assert.False(t, strings.ContainsFunc(string(data), func(c rune) bool { return c < ' ' || c == 0xfffe || c == 0xffff }), "SQS would refuse it")

		got := parse(t, data)
		assert.Equal(t,
			[]any{r.ID, r.Topic, r.Consumer, r.Attempts, r.Redrives, r.FirstFailedAt, r.RetryAt, len(r.History)},
			[]any{got.ID, got.Topic, got.Consumer, got.Attempts, got.Redrives, got.FirstFailedAt, got.RetryAt, len(got.History) + got.HistoryOmitted})
		if n := len(got.History); n > 0 {
			assert.Equal(t, []int{1, r.Attempts}, []int{got.History[0].Attempt, got.History[n-1].Attempt})
		}
		if got.Error != asStored(r.Error) {
			start, wasCut := strings.CutSuffix(got.Error, cutSuffix)
			assert.True(t, wasCut && strings.HasPrefix(asStored(r.Error), start), "the error became %q", got.Error)
		}
		whole := got.Error == asStored(r.Error) && got.Stack == asStored(r.Stack) && got.Displaced == asStored(r.Displaced) && got.HistoryOmitted == 0
		assert.True(t, whole || got.Truncated)
	})
}

func TestTheLastErrorOutlastsTheHistory(t *testing.T) {
	r := waitingRecord()
	r.Error, r.History = strings.Repeat("e", 5000), nil
	for attempt := 1; attempt <= 30; attempt++ {
		r.History = append(r.History, deadletter.Failure{Attempt: attempt, At: tenOClock, Error: r.Error})
	}
	got := parse(t, r.Encode(deadletter.MaxRecordSize))
	assert.Equal(t, r.Error, got.Error)
	assert.Equal(t, 30, len(got.History)+got.HistoryOmitted)
	assert.Contains(t, got.History[0].Error, cutSuffix)
}

func TestOversizedUnknownFieldsAreDroppedBeforeTheError(t *testing.T) {
	r := parse(t, fmt.Appendf(nil, `{"v":1,"error":"boom","attempts":2,"blob":%q}`, strings.Repeat("x", 9000)))
	assert.Equal(t,
		deadletter.Record{Version: 1, Error: "boom", Attempts: 2, History: []deadletter.Failure{}, Truncated: true},
		parse(t, r.Encode(deadletter.MaxRecordSize)))
}

func TestEvenHostileNamesFit(t *testing.T) {
	name := strings.Repeat("\x00", 9000)
	r := deadletter.Record{Version: 1, ID: name, Topic: name, Consumer: name, Reason: deadletter.Reason(name), Error: name, Host: name}
	assert.LessOrEqual(t, len(r.Encode(deadletter.MaxRecordSize)), deadletter.MaxRecordSize)
}

func TestADisplacedRecordCanStillBeParsedAfterACut(t *testing.T) {
	inner, outer := fullRecord(), waitingRecord()
	inner.Error = strings.Repeat("i", 7000)
	outer.Error, outer.Displaced = strings.Repeat("o", 3000), string(inner.Encode(deadletter.MaxRecordSize))

	got := parse(t, []byte(parse(t, outer.Encode(deadletter.MaxRecordSize)).Displaced))
	assert.Equal(t, inner.Attempts, got.Attempts)
	assert.Contains(t, got.Error, "iii")
}

// Any producer can send such a header. Cutting each level once for each
// budget of the level above it would take exponential time.
func TestDeeplyNestedRecordsAreCutInBoundedWork(t *testing.T) {
	r := waitingRecord()
	r.Error = strings.Repeat("e", 7000)
	for range 7 {
		data, err := json.Marshal(r)
		require.NoError(t, err)
		r.Displaced = string(data)
	}
	allocations := testing.AllocsPerRun(1, func() {
		assert.LessOrEqual(t, len(r.Encode(deadletter.MaxRecordSize)), deadletter.MaxRecordSize)
	})
	assert.Less(t, allocations, 20_000.0)
}
