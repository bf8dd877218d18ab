package console_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/deadletter/console"
)

func TestLinksLeadFromTheOverviewToALetter(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		recent := letter("recent", "card declined", "{}")
		recent.FailedAt = time.Now()
		s.add(append(series("timeout", 3), recent)...)

		overview := s.do(http.MethodGet, s.server.URL+"/ops/dead", nil).await(saying("4 dead letters at 1 of 4 consumers"))
		groups := overview.follow("billing")
		require.Contains(s, groups.text(), "1 arrival in the last 24 hours")
		require.Contains(s, groups.text(), "3 timeout for order *")
		list := groups.follow("timeout for order *")
		require.NotContains(s, list.text(), "card declined")
		require.Contains(s, list.follow("timeout for order 1").text(), "key-timeout-1")
		require.Contains(s, overview.follow("emails").await(saying("No dead letters")).text(), "✓")
	})
}

func TestSearch(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		late := letter("late", "it's 100% Broken", "needle")
		late.FailedAt = noon.Add(time.Hour)
		s.add(append(series("timeout", 2), late)...)
		list := s.get("letters?consumer=billing")
		for field, value := range map[string]string{"error": " 'S 100% b", "key": "key-late", "payload": "eedl", "since": "2026-03-01T12:30"} {
			found := list.press("Search", url.Values{field: {value}}).text()
			require.Contains(s, found, "1 letter found", field)
			require.Contains(s, found, "needle", field)
		}
		require.Contains(s, list.press("Search", url.Values{"until": {"2026-03-01T12:30"}}).text(), "2 letters found")
		require.Contains(s, list.press("Search", url.Values{"key": {"key"}}).text(), "No letter matches")
	})
}

func TestPagesHoldEveryLetterOnce(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.add(series("timeout", 120)...)
		first := s.get("letters?consumer=billing")
		second := first.follow("Older")
		third := second.follow("Older")
		require.NotContains(s, third.text(), "Older")
		var shown []string
		for _, p := range []page{first, second, third} {
			for _, input := range p.all("input") {
				label, _ := attribute(input, "aria-label")
				if id, found := strings.CutPrefix(label, "Select letter "); found {
					shown = append(shown, id)
				}
			}
		}
		require.ElementsMatch(s, s.left(), shown)
	})
}

func TestPayloadsAreShownAsTheyAre(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		s := newVirtualFixture(t, true)
		deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
		for payload, want := range map[string]string{
			`{"z":12345678901234567890,"a":[1.10,1e400,"\u00e9:"]}`: "{\n  \"z\": 12345678901234567890,\n  \"a\": [\n    1.10,\n    1e400,\n    \"\\u00e9:\"\n  ]\n}",
			"\x00\xffab":                 "00000000  00 ff 61 62                                       |..ab|\n",
			"\npay\u202e\u200b\u3164⟦\r": "\npay⟦U+202E⟧⟦U+200B⟧⟦U+3164⟧⟦U+27E6⟧⟦U+000D⟧",
			deep:                         deep,
			strings.Repeat("é", 200<<10): strings.Repeat("é", 128<<10) + "…",
		} {
			id := deadletter.NewID(payload)
			s.add(letter(id, "failed", payload))
			p := s.get("letter?consumer=billing&id=" + id)
			require.Equal(t, want, textOf(p.all("pre")[0]))
			require.Equal(t, payload, p.follow("Download").body)
		}
	})
}

func TestTimelineShowsRoundsAndGaps(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		s := newVirtualFixture(t, true)
		l := letter("one", "refused", "{}")
		l.Redrives, l.HistoryOmitted, l.History = 1, 2, []deadletter.Failure{
			{Attempt: 1, At: noon, Error: "slow"},
			{Attempt: 2, At: noon.Add(4 * time.Second), Error: "slow"},
			{Attempt: 5, At: noon.Add(time.Minute), Error: "busy"},
			{Attempt: 1, At: noon.Add(time.Hour), Error: "refused", Redrives: 1},
		}
		s.add(l)
		require.Regexp(t, `Attempt 1 failed .* slow Attempt 2 failed with the same error .* 4 s later 2 failures not recorded `+
			`Attempt 5 failed .* busy Redrive 1 Attempt 1 failed .* refused Dead-lettered: no attempt was left`, s.get("letter?consumer=billing&id=one").text())
	})
}

func TestLettersStayText(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		const markup = "</textarea></pre>\"'><marquee>\u202e"
		l := letter(markup, markup, markup)
		l.Headers, l.Host, l.Stack = []deadletter.Header{{Name: markup, Value: []byte(markup)}}, markup, markup
		s.add(l)
		list := s.get("letters?consumer=billing")
		one := list.follow("</textarea>")
		for _, p := range []page{s.get("groups?consumer=billing"), list, one, one.follow("Redrive"), one.follow("Edit")} {
			require.Contains(s, p.text(), `"'><marquee>⟦U+202E⟧`)
			require.NotContains(s, p.body, "\u202e")
			require.Empty(s, p.all("marquee"))
		}
	})
}

func TestExportHoldsWhatWasShown(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.add(append(series("timeout", 2), letter("other", "declined", "{}"))...)
		groups := s.get("groups?consumer=billing")
		s.add(letter("late", "timeout for order 9", "{}"))
		file := groups.follow("Export")
		require.Equal(s, "attachment; filename=billing-dead-letters.jsonl", file.Header.Get("Content-Disposition"))
		var ids []string
		require.NoError(s, deadletter.ReadExport(s.Context(), strings.NewReader(file.body), deadletter.Filter{}, func(l deadletter.Letter) error {
			ids = append(ids, l.ID)
			return nil
		}))
		require.Equal(s, []string{"timeout-0", "timeout-1"}, ids)
		require.Len(s, s.left(), 4)
	})
}

func TestPagesShareAScanUntilAskedForAnother(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		s := newVirtualFixture(t, false, console.AllowChanges())
		s.add(series("timeout", 2)...)
		require.Contains(t, s.get("groups?consumer=billing").text(), "This covers the whole queue, 2 letters")
		s.add(series("declined", 2100)...)
		list := s.get("letters?consumer=billing")
		list.await(saying("This covers 2 letters.")).await(saying("The queue now holds 2,102 letters"))
		list = list.press("Scan again", nil)
		require.Contains(t, list.text(), "This covers only 2,000 of about 2,102 letters")
		require.Contains(t, list.follow("Delete all").text(), "there may be more like these")
		require.Contains(t, list.follow("Export these 2,000").Header.Get("Content-Disposition"), "incomplete")
	})
}

func TestScansAreBoundedInMemory(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		s := newVirtualFixture(t, false, console.AllowChanges())
		letters := series("timeout", 40)
		for i := range letters {
			letters[i].Payload = make([]byte, 512<<10)
		}
		s.add(letters...)
		first := s.get("groups?consumer=billing")
		require.Contains(t, first.text(), "only 32 of about 40 letters: a scan stops at 16 MiB")
		require.Equal(t, http.StatusOK, first.follow("Delete").StatusCode)
		for range 4 {
			first.press("Scan again", nil)
		}
		require.Contains(t, first.follow("Delete").text(), "That scan has been forgotten")
	})
}

func TestArchiveSaysWhatIsStillInTheQueue(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		s := newVirtualFixture(t, true)
		require.NoError(t, s.queue().Add(t.Context(), series("timeout", 2)))
		s.get("").await(saying("2 in the queue"))
		require.Contains(t, s.get("groups?consumer=billing").text(), "not shown until archived: 2 letters")
	})
}

func TestSlowSearchIsNotAnOutage(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	reply := httptest.NewRecorder()
	newFixture(t, inMemory, true).handler.ServeHTTP(reply, httptest.NewRequestWithContext(ctx, http.MethodGet, "/letters?consumer=billing&payload=x", nil))
	require.Contains(t, reply.Body.String(), "narrow it")
}

func TestLostArchiveIsShownAsDown(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		s := newVirtualFixture(t, true)
		require.NoError(t, s.queue().Add(t.Context(), series("timeout", 2)))
		require.NoError(t, s.archive.Close())
		overview := s.get("").await(saying("2 in the queue"))
		require.Equal(t, http.StatusOK, overview.StatusCode)
		require.Contains(t, overview.text(), "The archive cannot be read")
		require.NotContains(t, overview.text(), "No dead letters")
		groups := overview.follow("billing")
		require.Equal(t, http.StatusServiceUnavailable, groups.StatusCode)
		require.Contains(t, groups.text(), "The archive cannot be read")
	})
}
