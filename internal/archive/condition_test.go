package archive_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/storetest"
)

var awkward = []string{"", "\x00", "'", `"`, "%", "_", `\`, "?", "$1", "\xff", "\xc3", "\ufffd", "é", "É", "İ", "a", "A", "7", "07"}

func TestWhereAgreesWithFilterMatch(t *testing.T) {
	onEachStore(t, func(t *testing.T, store *archive.Store) {
		epoch := time.Date(2026, time.March, 1, 10, 0, 0, 0, time.UTC)
		letters := storetest.Letters("declined", len(awkward)+1)
		for i, text := range awkward {
			l, next := &letters[i], awkward[(i+5)%len(awkward)]
			l.ID, l.Reason, l.Key = fmt.Sprint(i, text), deadletter.Reason(text), []byte(text)
			l.Error, l.Payload, l.Build = text+next+"z", []byte(next+text), text
			l.Stack = `,"version":"a"`
			l.FailedAt = epoch.Add(time.Duration(i) * 400 * time.Microsecond)
		}
		last := &letters[len(awkward)]
		last.Key, last.Payload, last.Error, last.FailedAt = nil, nil, "", time.Time{}
		storetest.Add(t, store, letters...)

		stored := storetest.List(t, store)
		require.Len(t, stored, len(letters))
		ids, groups := slices.Concat(only(stored...).IDs, only(letters...).IDs), []string{"", "\x00", "\xff", "%"}
		for _, letter := range stored {
			groups = append(groups, letter.GroupID())
		}
		agree := func(t require.TestingT, filters ...deadletter.Filter) {
			view, want := store, []string{}
			for _, f := range filters {
				view = view.Where(f)
			}
			for _, letter := range stored {
				if filters[0].Match(&letter) && filters[len(filters)-1].Match(&letter) {
					want = append(want, letter.ID)
				}
			}
			require.ElementsMatch(t, want, allPages(t, view.Page, 100), "%#v", filters)
		}
		for _, text := range awkward {
			agree(t, deadletter.Filter{Keys: []string{text}})
			agree(t, deadletter.Filter{Reasons: []deadletter.Reason{deadletter.Reason(text)}})
			agree(t, deadletter.Filter{Builds: []string{text, "7"}})
			agree(t, deadletter.Filter{Error: text})
			agree(t, deadletter.Filter{Contains: text})
		}

		some := func(t *rapid.T, of []string) []string {
			return rapid.SliceOfN(rapid.SampledFrom(of), 1, 12).Draw(t, "list")
		}
		filter := rapid.Custom(func(t *rapid.T) (f deadletter.Filter) {
			text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(awkward), 1, 2).Draw(t, "text"), "")
			at := epoch.Add(time.Duration(rapid.IntRange(-1, 32).Draw(t, "at")) * 250 * time.Microsecond)
			for _, field := range rapid.SliceOfN(rapid.IntRange(0, 6), 1, 2).Draw(t, "fields") {
				[]func(){
					func() { f.IDs = some(t, ids) }, func() { f.Groups = some(t, groups) }, func() { f.Keys = some(t, awkward) },
					func() { f.Error = text }, func() { f.Contains = text }, func() { f.Since = at }, func() { f.Until = at },
				}[field]()
			}
			return f
		})
		rapid.Check(t, func(t *rapid.T) { agree(t, rapid.SliceOfN(filter, 1, 2).Draw(t, "filters")...) })
	})
}
