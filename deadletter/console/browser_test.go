package console_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter/console"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

func startBrowser(t *testing.T) context.Context {
	if testing.Short() {
		t.Skip("needs a browser, and -short is set")
	}
	path, err := server.Chromium(t.Context())
	require.NoError(t, err)
	// The defaults turn off background networking and sync. Chromium cannot start its sandbox as root.
	opts := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(2*patience),
		// Back then loads a page again, as it does once a browser has dropped it.
		chromedp.Flag("disable-back-forward-cache", true),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), opts...)
	t.Cleanup(stop)
	ctx, quit := chromedp.NewContext(ctx)
	t.Cleanup(quit)
	require.NoError(t, chromedp.Do(ctx))
	return ctx
}

// tab is a console in the browser.
type tab struct {
	*fixture
	ctx context.Context
}

func openTab(browser context.Context, s *fixture) tab {
	ctx, closeTab := chromedp.NewContext(browser)
	s.Cleanup(closeTab)
	require.NoError(s, chromedp.Do(ctx, chromedp.EmulateViewport(1200, 760)))
	return tab{s, ctx}
}

func (t tab) do(steps ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	require.NoError(t, chromedp.Do(ctx, steps...))
}

// load does a step that leads to another page, and waits for that page.
func (t tab) load(step chromedp.Action[chromedp.Void]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, patience)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, step)
	require.NoError(t, err)
}

func evaluate[T any](t tab, expression string) T {
	t.Helper()
	value, err := chromedp.Run(t.ctx, chromedp.Evaluate[T](expression))
	require.NoError(t, err)
	return value
}

// see waits for words, and loads nothing itself.
func (t tab) see(words string) {
	t.Helper()
	for deadline := time.Now().Add(patience); !evaluate[bool](t, fmt.Sprintf("document.body.innerText.includes(%q)", words)); time.Sleep(poll) {
		require.True(t, time.Now().Before(deadline), "%q is not in:\n%s", words, evaluate[string](t, "document.body.innerText"))
	}
}

// pressKey sends a key and its character as one event, as a keyboard does.
// [chromedp.KeyEvent] sends them apart, so a page cannot cancel the character.
func (t tab) pressKey(key string) {
	t.Helper()
	_, err := chromedp.Call(t.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: kb.KeyDown, Key: key, Text: key})
	require.NoError(t, err)
}

// visit opens a page of the console.
func (t tab) visit(path string) {
	t.Helper()
	t.do(chromedp.Navigate(t.url(path)))
}

func (t tab) text() string { return evaluate[string](t, "document.body.innerText") }

// choose clicks the first link or button that is shown and whose text starts with label.
func (t tab) choose(label string) {
	t.Helper()
	control := fmt.Sprintf(`[...document.querySelectorAll("a, button")].find(e => e.checkVisibility() && e.textContent.startsWith(%q))`, label)
	require.True(t, evaluate[bool](t, "!!"+control), "there is no %q in:\n%s", label, t.text())
	t.load(chromedp.Evaluate[chromedp.Void](control + ".click()"))
}

// picture saves the page as it is, if pictures are wanted.
func (t tab) picture(name string) {
	if *screenshots != "" {
		t.save(filepath.Join(*screenshots, name+".png"))
	}
}

// inABrowser runs each test with a way to open consoles in one browser.
func inABrowser(t *testing.T, tests map[string]func(*testing.T, opener)) {
	t.Parallel()
	browser := startBrowser(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(t, func(s *fixture) tab { return openTab(browser, s) }) })
	}
}

type opener func(*fixture) tab

// withAndWithoutArchive makes a test of a console that allows changes, on both backends.
func withAndWithoutArchive(test func(tab)) func(*testing.T, opener) {
	return func(t *testing.T, open opener) {
		for name, archived := range map[string]bool{"archive": true, "scan": false} {
			t.Run(name, func(t *testing.T) { test(open(newFixture(t, inMemory, archived, console.AllowChanges()))) })
		}
	}
}

func click(selector string) chromedp.Action[chromedp.Void] {
	return chromedp.Click(chromedp.CSS(selector))
}

func TestInABrowser(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)
	run := func(name string, test func(tab)) {
		t.Run(name, func(t *testing.T) { test(openTab(browser, newFixture(t, inMemory, true, console.AllowChanges()))) })
	}

	run("a narrow window still offers a redrive", func(t tab) {
		t.add(series("timeout", 4)...)
		t.do(chromedp.EmulateViewport(375, 760))
		t.visit("groups?consumer=billing")
		require.Positive(t, evaluate[int](t, `document.querySelector('[data-row-key="r"]').offsetWidth`))
	})
	run("keys lead to a redrive", func(t tab) {
		t.consume("orders", true)
		t.add(series("timeout", 4)...)
		t.do(chromedp.Navigate(t.url("")), chromedp.KeyEvent("?"))
		t.see("Next and previous row")
		t.do(chromedp.KeyEvent(kb.Escape + "j"))
		t.load(chromedp.KeyEvent(kb.Enter))
		t.load(chromedp.KeyEvent("l"))
		t.pressKey("/")
		t.do(chromedp.KeyEvent("order"))
		require.Equal(t, "order", evaluate[string](t, "document.activeElement.value"))
		t.do(chromedp.KeyEvent(kb.Escape + "*"))
		t.see("4 selected")
		t.do(chromedp.KeyEvent("jxjjkx"))
		t.see("2 selected")
		t.load(chromedp.KeyEvent("r"))
		t.load(click("#go"))
		t.see("2 of 2 redriven")
		t.see("it handled what was sent")
		t.requireReceived("timeout-0", "timeout-1")
	})

	run("progress is live", func(t tab) {
		t.add(series("timeout", 3)...)
		t.do(chromedp.Navigate(t.url("groups?consumer=billing")))
		t.load(click("[data-row-key=r]"))
		t.load(click("#go"))
		t.see("Waiting for the canaries")
		t.consume("orders", true)
		t.see("it handled what was sent")
		require.False(t, evaluate[bool](t, "!!document.getElementById('stop')"))
	})

	run("an edit keeps the other bytes, without JavaScript", func(t tab) {
		_, err := chromedp.Call(t.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
		require.NoError(t, err)
		t.consume("orders", true)
		var want []string
		for i, payload := range []string{"\n\ta\r\nb\rc\u00a0\u202e&amp;\n", "\r\n\ufeffa\r\n"} {
			t.add(letter(fmt.Sprint(i), "bad", payload))
			t.do(chromedp.Navigate(t.url(fmt.Sprint("letter?consumer=billing&id=", i))))
			require.True(t, evaluate[bool](t, "document.querySelector('.scripted').hidden"), "the script ran")
			t.load(click("[data-key=e]"))
			t.do(chromedp.SendKeys(chromedp.CSS("textarea"), "new"))
			t.load(click("#go"))
			want = append(want, "new"+payload)
			t.requireReceived(want...)
			t.get("activity").await(func(text string) bool { return !saying("Redriving")(text) })
		}
	})

	for name, c := range map[string]struct{ path, shown string }{"the overview": {"", "Consumers"}, "a list": {"letters?consumer=", "Redrive all 2"}} {
		t.Run(name+" fills in a slow broker's answer", func(t *testing.T) {
			s, wire := onRabbitMQ(t, true)
			s.consume(s.consumer, true)
			s.add(series("timeout", 2)...)
			page := openTab(browser, s)
			wire.Stall(true)
			defer wire.Stall(false)
			page.do(chromedp.Navigate(s.url(strings.Replace(c.path, "=", "="+s.consumer, 1))))
			page.see("Asking…")
			s.add(letter("late", "timeout for order 9", "{}"))
			wire.Stall(false)
			require.Eventually(t, func() bool { return !evaluate[bool](page, "document.body.innerText.includes('Asking…')") }, patience, poll)
			page.see("Up")
			page.see(c.shown)
		})
	}

	run("pages fit and follow the theme", tour)
}

// comeBackToTheTab spares a test the wait for a page's next update.
var comeBackToTheTab = chromedp.Evaluate[chromedp.Void](`document.dispatchEvent(new Event("visibilitychange"))`)
