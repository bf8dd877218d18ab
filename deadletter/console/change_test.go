package console_test

import (
	"net/http"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter/console"
)

func TestRedriveOfAGroupLeavesLaterArrivals(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.consume("orders", true)
		s.add(append(series("timeout", 5), letter("other", "declined", "{}"))...)
		groups := s.get("groups?consumer=billing")
		s.add(letter("late", "timeout for order 9", "{}"))

		run := groups.follow("Redrive").press("Redrive 5 letters", nil).ended()
		require.Contains(s, run.text(), "Done5 of 5 redriven The canaries were handled")
		s.requireReceived("timeout-0", "timeout-1", "timeout-2", "timeout-3", "timeout-4")
		require.Equal(s, []string{"other", "late"}, s.left())
		require.Contains(s, run.follow("Back").follow("Letters").text(), "2 letters")
		require.Contains(s, run.follow("Activity").text(), "Redrive 5 letters of billing Group: timeout for order * Done")
	})
}

func TestCanaryStopsARedriveByDefault(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.consume("orders", false)
		s.add(series("timeout", 10)...)
		run := s.get("groups?consumer=billing").follow("Redrive").press("Redrive", url.Values{"canaries": nil}).ended()
		require.Contains(s, run.text(), "Still failing3 of 10 sent")
		s.requireReceived("timeout-0", "timeout-1", "timeout-2")
	})
}

func TestALetterThatCameBackIsNotTheOneShown(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.add(series("timeout", 2)...)
		list := s.get("letters?consumer=billing")
		stale := list.follow("Delete all")
		list.press("Delete selected", list.ticks("timeout-0")).press("Delete 1 letter", nil).ended()
		again := series("timeout", 1)[0]
		again.Redrives = 1
		s.add(again)

		stale.press("Delete 2 letters", nil).ended()
		require.Equal(s, []string{"timeout-0"}, s.left())
	})
}

func TestAPageFromAnotherArchiveOrFromNoneActsOnNothing(t *testing.T) {
	onBothBackends(t, func(before *fixture) {
		after := newVirtualFixture(before.T, true, console.AllowChanges())
		before.add(series("timeout", 3)...)
		after.add(series("declined", 3)...)
		shown := before.get("letters?consumer=billing").follow("Delete all").Request.URL.RawQuery

		refused := after.do(http.MethodPost, after.url("delete?"+shown), url.Values{"ticket": {"ABCDEFGHIJKLMNOPQRSTUVWXYZ"}})
		require.Contains(after, refused.text(), "That page is out of date")
		for _, path := range []string{"delete?", "redrive?", "export?"} {
			require.Equal(after, http.StatusConflict, after.get(path+shown).StatusCode, path)
		}
		require.Len(after, after.left(), 3)
	})
}

func TestEmptySelectionIsNotEverything(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.add(series("timeout", 2)...)
		list := s.get("letters?consumer=billing")
		for _, button := range []string{"Delete selected", "Redrive selected", "Export selected"} {
			require.Contains(s, list.press(button, nil).text(), "No letter is selected")
		}
		unfixed := s.do(http.MethodPost, s.url("delete?consumer=billing&all=1"), url.Values{"ticket": {"ABCDEFGHIJKLMNOPQRSTUVWXYZ"}})
		require.Contains(s, unfixed.text(), "does not say which letters were shown")
		require.Len(s, s.left(), 2)
	})
}

func TestDoubleSubmitSendsOnce(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.consume("orders", true)
		s.add(series("timeout", 2)...)
		confirm := s.get("groups?consumer=billing").follow("Redrive")
		runs := make([]page, 4)
		var clicks sync.WaitGroup
		for i := range runs {
			clicks.Go(func() { runs[i] = confirm.press("Redrive", nil) })
		}
		clicks.Wait()
		runs[0].ended()
		for _, run := range append(runs, confirm.press("Redrive", nil)) {
			require.Equal(s, runs[0].Request.URL, run.Request.URL)
		}
		s.requireReceived("timeout-0", "timeout-1")
		require.Len(s, s.get("activity").all("tr"), 2, "a heading and one run")
	})
}

// crawl sends one letter, and the next in a quarter of an hour.
var crawl = url.Values{"rate": {"0.001"}, "canaries": {"0"}}

func TestRedriveShowsProgressAndStops(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.consume("orders", true)
		s.add(series("timeout", 3)...)
		groups := s.get("groups?consumer=billing")
		run := groups.follow("Redrive").press("Redrive", crawl).await(saying("1 of 3 redriven"))
		require.Contains(s, s.get("groups?consumer=billing").text(), "Redriving 3 letters")
		require.Contains(s, groups.follow("Delete").press("Delete", nil).text(), "Another change is under way")

		require.Contains(s, run.press("Stop", nil).ended().text(), "Stopped1 of 3 redriven")
		s.requireReceived("timeout-0")
		require.Equal(s, []string{"timeout-1", "timeout-2"}, s.left())
	})
}

func TestCloseStopsARedriveAndWaits(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.add(series("timeout", 3)...)
		groups := s.get("groups?consumer=billing")
		groups.follow("Redrive").press("Redrive", crawl).await(saying("1 of 3 redriven"))
		require.NoError(s, s.handler.Close())
		require.Contains(s, s.get("activity").text(), "Stopped")
		require.Contains(s, groups.follow("Delete").press("Delete", nil).text(), "shutting down")
		require.Len(s, s.left(), 2)
	})
}

func onCall(*http.Request) string { return "on-call" }

func TestArchiveNotesWhoResolvedALetter(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		s := newVirtualFixture(t, true, console.AllowChanges(), console.WithUser(onCall))
		s.add(letter("a\nb", "timeout", "{}"), letter("kept", "declined", "{}"))
		list := s.get("letters?consumer=billing")
		list.press("Delete selected", list.ticks("a⟦U+000A⟧b")).press("Delete 1 letter", nil).ended()
		require.Equal(t, []string{"kept"}, s.left())
		resolved := list.follow("Resolved").follow("timeout").text()
		require.Contains(t, resolved, "Deleted by on-call")
		require.NotContains(t, resolved, "Edit and redrive")
	})
}

func TestEditSendsTheNewPayload(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.consume("orders", true)
		s.add(letter("one", "bad amount", "{\n\"amount\": -1}"), letter("two", "other", "{}"))
		editor := s.get("letter?consumer=billing&id=one").follow("Edit")

		slip := editor.press("Redrive", url.Values{"text": {"{\r\n\"amount\": 1,}"}})
		require.Contains(s, slip.text(), "no longer JSON. Line 2")
		require.Equal(s, "{\n\"amount\": 1,}", textOf(slip.all("textarea")[0]))
		require.Contains(s, editor.press("Redrive", url.Values{"text": {""}}).text(), "now empty")

		require.Contains(s, slip.press("Redrive", url.Values{"anyway": {"on"}}).ended().text(), "it handled what was sent")
		s.requireReceived("{\n\"amount\": 1,}")
		require.Equal(s, []string{"two"}, s.left())
	})
}

func TestEditOfBinaryIsInHex(t *testing.T) {
	onBothBackends(t, func(s *fixture) {
		s.consume("orders", true)
		s.add(letter("one", "bad", "\x00\xff\r\n"), letter("two", "bad", ""))
		editor := s.get("letter?consumer=billing&id=one").follow("Edit")
		require.Equal(s, "00 ff 0d 0a\n", textOf(editor.all("textarea")[0]))
		require.Contains(s, editor.press("Redrive", url.Values{"text": {"00 fg"}}).text(), "Byte 2 is not")
		editor.press("Redrive", url.Values{"text": {"01 FF\r\n0d 0a"}}).ended()
		s.requireReceived("\x01\xff\r\n")
	})
}

func TestEditHasALimit(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		s := newVirtualFixture(t, true, console.AllowChanges())
		s.add(letter("one", "bad", string(make([]byte, 1<<20+1))))
		require.Contains(t, s.get("letter?consumer=billing&id=one").follow("Edit").text(), "The limit is 1 MiB")
	})
}
