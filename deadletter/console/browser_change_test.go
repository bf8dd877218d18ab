package console_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/deadletter/console"
)

func TestChangesInABrowser(t *testing.T) {
	inABrowser(t, map[string]func(*testing.T, opener){
		"an edit fails again":            withAndWithoutArchive(anEditFailsAgain),
		"an edit is handled":             anEditIsHandled,
		"another change has the letters": anotherChangeHasTheLetters,
	})
}

func (t tab) edit(id, payload string) {
	t.Helper()
	t.visit("letter?consumer=billing&id=" + id)
	t.choose("Edit")
	t.do(chromedp.Evaluate[chromedp.Void]("document.querySelector('textarea').value = `" + payload + "`"))
	t.load(click("#go"))
}

func anEditFailsAgain(t tab) {
	t.consume("orders", false)
	t.add(letter("one", "bad amount", "the old amount"))
	t.edit("one", "the new amount")
	t.see("Still failing")
	t.picture("run-edit-failed")
	if t.archive == nil {
		t.see("The original is still in the queue")
	}
	t.choose("Open the original")
	t.see("the old amount")
	t.see("the new amount")
}

func anEditIsHandled(test *testing.T, open opener) {
	t := open(newFixture(test, inMemory, true, console.AllowChanges(), console.WithUser(onCall)))
	t.consume("orders", true)
	t.add(letter("one", "bad amount", "the old amount"))
	t.edit("one", "the new amount")
	t.see("it handled")
	t.choose("Open the original")
	for _, next := range []string{"Open the edit", "Open the original"} {
		require.Regexp(t, `Edited by on-call, \d{4}-`, t.text())
		t.see("the old amount")
		t.see("the new amount")
		t.picture("before " + next)
		t.choose(next)
	}
}

func anotherChangeHasTheLetters(test *testing.T, open opener) {
	t := open(newFixture(test, inMemory, false, console.AllowChanges()))
	t.add(series("timeout", 2)...)
	t.visit("groups?consumer=billing")
	other, err := deadletter.SelectAll(t.Context(), t.queue())
	require.NoError(t, err)
	defer other.Close(t.Context())
	t.choose("Delete")
	t.choose("Delete 2")
	t.see("another process")
	t.picture("run-waiting")
	require.Len(t, t.left(), 2)
	require.NoError(t, other.Close(t.Context()))
	t.see("2 of 2 deleted")
}
