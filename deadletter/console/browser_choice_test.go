package console_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter/console"
)

func TestChoosingLettersInABrowser(t *testing.T) {
	inABrowser(t, map[string]func(*testing.T, opener){
		"ticks stay with their letters":        withAndWithoutArchive(ticksStayWithTheirLetters),
		"letters with one id are told apart":   withAndWithoutArchive(lettersWithOneIDAreToldApart),
		"a held key confirms nothing":          withAndWithoutArchive(aHeldKeyConfirmsNothing),
		"what a page shows can be searched":    withAndWithoutArchive(whatAPageShowsCanBeSearched),
		"cancel goes back to where it started": withAndWithoutArchive(cancelGoesBack),
		"a bar leads to resolved letters":      aBarLeadsToResolvedLetters,
	})
}

// tick clicks the checkbox of the row that holds words.
func (t tab) tick(words string) {
	t.Helper()
	t.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(
		`[...document.querySelectorAll("tbody tr")].find(row => row.innerText.includes(%q)).querySelector("input").click()`, words)))
}

func (t tab) search(field, text string) {
	t.Helper()
	t.visit("letters?consumer=billing")
	t.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`document.querySelector(".search [name=%s]").focus()`, field)))
	_, err := chromedp.Call(t.ctx, input.InsertText, input.InsertTextParams{Text: text})
	require.NoError(t, err)
	t.choose("Search")
}

func ticksStayWithTheirLetters(t tab) {
	t.add(series("timeout", 5)...)
	t.visit("letters?consumer=billing")
	for _, payload := range []string{"timeout-1", "timeout-2", "timeout-3"} {
		t.tick(payload)
	}
	t.choose("timeout for order 2")
	t.add(letter("late", "late", "{}"))
	if t.archive == nil {
		t.get("letters?consumer=billing").press("Scan again", nil)
	}
	t.load(chromedp.Evaluate[chromedp.Void]("history.back()"))
	t.see("6 letters")
	t.see("3 selected")
	t.choose("Delete selected")
	t.choose("Delete 3 letters")
	t.see("3 of 3 deleted")
	require.Equal(t, []string{"timeout-0", "timeout-4", "late"}, t.left())
}

func lettersWithOneIDAreToldApart(t tab) {
	t.add(letter("copied", "first failed", "apples"), letter("copied", "second failed", "pears"), letter("copied", "third failed", "plums"))
	for failure, payload := range map[string]string{"first": "apples", "second": "pears", "third": "plums"} {
		t.visit("letters?consumer=billing")
		t.choose(failure)
		require.Equal(t, payload, evaluate[string](t, "document.getElementById('payload').innerText"))
	}
	t.visit("letters?consumer=billing")
	t.tick("pears")
	t.choose("Delete selected")
	t.choose("Delete 1 letter")
	t.see("1 of 1 deleted")
	t.visit("letters?consumer=billing")
	require.Regexp(t, `(?s)2 letters.*plums.*apples`, t.text())
}

// keepDown sends the repeats of a key that went down on the page before.
func (t tab) keepDown(key, text string, code int64) {
	t.Helper()
	t.do(chromedp.Evaluate[chromedp.Void](`addEventListener("submit", event => { event.preventDefault(); window.submitted = true })`))
	require.Eventually(t, func() bool { return evaluate[bool](t, "document.activeElement !== document.body") }, patience, poll)
	for range 5 {
		_, err := chromedp.Call(t.ctx, input.DispatchKeyEvent,
			input.DispatchKeyEventParams{Type: kb.KeyDown, Key: key, Text: text, WindowsVirtualKeyCode: code, AutoRepeat: new(true)})
		require.NoError(t, err)
	}
	require.False(t, evaluate[bool](t, "!!window.submitted"), "holding %s sent the form", key)
}

func aHeldKeyConfirmsNothing(t tab) {
	t.add(letter("one", "timeout", "{}"))
	t.visit("groups?consumer=billing")
	t.do(chromedp.Evaluate[chromedp.Void](`document.querySelector("[data-row-key=r]").focus()`))
	t.load(chromedp.KeyEvent(kb.Enter))
	t.keepDown("Enter", "\r", 13)
	t.keepDown("y", "y", 89)
	t.pressKey("y")
	require.True(t, evaluate[bool](t, "!!window.submitted"), "a key that is pressed anew confirms")

	t.visit("letter?consumer=billing&id=one")
	t.load(chromedp.KeyEvent("e"))
	t.keepDown("e", "e", 69)
	require.Equal(t, "{}", evaluate[string](t, "document.querySelector('textarea').value"))
}

func whatAPageShowsCanBeSearched(t tab) {
	t.add(
		letter("a", "charge  order 17:\tcard 4 was declined", `{"sku":"x","name":"y","note":"a, b: c"}`),
		letter("b", "charge  order 18:\tcard 5 was declined", `{"sku":"y","name":"x"}`),
		letter("c", "charge order 19: timeout", `{"sku": "z", "name": "x"}`),
	)
	t.visit("groups?consumer=billing")
	t.search("error", evaluate[string](t, "document.querySelector('.row').innerText"))
	t.see("2 letters found")

	for _, text := range []string{`"sku": "x"`, `sku": "x`, `"name": "y",   "note": "a, b: c"`} {
		t.search("payload", text)
		t.see("1 letter found")
		t.see("key-a")
	}
	t.search("payload", `"name": "x"`)
	t.see("key-c")
	t.picture("search-other-spacing")
	t.choose("1 letter with")
	t.see("key-b")
}

func cancelGoesBack(t tab) {
	t.add(append(series("timeout", 60), letter("other", "declined", "{}"))...)
	t.search("error", "timeout")
	t.choose("Older")
	t.tick("timeout-3")
	t.choose("Delete selected")
	t.choose("Cancel")
	require.Equal(t, "timeout", evaluate[string](t, "document.querySelector('.search [name=error]').value"))
	t.see("60 letters found")
	t.see("Latest")

	for _, path := range []string{"groups?consumer=billing", "letter?consumer=billing&id=other"} {
		t.visit(path)
		before := evaluate[string](t, "location.href")
		t.choose("Delete")
		t.choose("Cancel")
		require.Equal(t, before, evaluate[string](t, "location.href"))
	}
}

func aBarLeadsToResolvedLetters(test *testing.T, open opener) {
	t := open(newFixture(test, inMemory, true, console.AllowChanges()))
	letters := series("timeout", 3)
	for i := range letters {
		letters[i].FailedAt = time.Now().Add(-time.Hour).Truncate(time.Hour)
	}
	t.add(letters...)
	t.visit("letter?consumer=billing&id=timeout-0")
	t.choose("Delete")
	t.choose("Delete 1 letter")
	t.see("1 of 1 deleted")
	t.visit("groups?consumer=billing")
	t.load(click(".chart a rect.reach"))
	t.see("2 letters found")
	t.see("1 resolved letter")

	t.choose("Delete all")
	t.choose("Delete 2 letters")
	t.see("2 of 2 deleted")
	t.visit("groups?consumer=billing")
	t.load(click(".chart a rect.reach"))
	t.see("3 resolved letters found")
	t.see("timeout for order 2")
	t.picture("bar-resolved")
}
