package console_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhatIsNotSeenInABrowser(t *testing.T) {
	inABrowser(t, map[string]func(*testing.T, opener){
		"a broker is down":                    aBrokerIsDown,
		"letters are left in the queue":       lettersAreLeftInTheQueue,
		"letters arrive after an empty scan":  lettersArriveAfterAnEmptyScan,
		"letters arrive while a page is open": withAndWithoutArchive(lettersArriveWhileAPageIsOpen),
		"figures move during a slow redrive":  figuresMoveDuringASlowRedrive,
	})
}

func (t tab) requireNotAllClear() {
	t.Helper()
	require.NotContains(t, t.text(), "No dead letters")
	require.False(t, evaluate[bool](t, "!!document.querySelector('.tick')"))
}

// figure is a number in a consumer's heading.
func (t tab) figure(name string) string {
	return evaluate[string](t, `[...document.querySelectorAll(".figures dt")].find(e => e.innerText === "`+name+`").nextElementSibling.innerText`)
}

func (t tab) awaitFigure(name, want string) {
	t.Helper()
	require.Eventually(t, func() bool { return t.figure(name) == want }, patience, poll, "%s never became %s", name, want)
}

func aBrokerIsDown(test *testing.T, open opener) {
	s, wire := onRabbitMQ(test, true)
	s.consume(s.consumer, true)
	t := open(s)
	t.visit("groups?consumer=" + s.consumer)
	t.see("No dead letters")
	wire.Refuse(true)
	wire.Cut()
	defer wire.Refuse(false)
	for name, path := range map[string]string{"overview": "", "groups": "groups?consumer=" + s.consumer, "letters": "letters?consumer=" + s.consumer} {
		t.visit(path)
		t.see("Down")
		t.requireNotAllClear()
		t.picture("empty-broker-down-" + name)
	}
	t.visit("groups?consumer=" + s.consumer)
	require.Equal(t, "unknown", t.figure("Dead letters"))
}

func lettersAreLeftInTheQueue(test *testing.T, open opener) {
	t := open(newSite(test, inMemory, true))
	require.NoError(t, t.queue().Add(t.Context(), series("timeout", 120)))
	t.visit("")
	t.see("120 dead letters at 1 of 4 consumers")
	t.picture("queued-overview")
	t.choose("billing")
	t.see("120 letters")
	t.requireNotAllClear()
	require.Contains(t, t.figure("Dead letters"), "120")
	t.picture("queued-groups")
}

func lettersArriveAfterAnEmptyScan(test *testing.T, open opener) {
	t := open(newSite(test, inMemory, false))
	t.visit("groups?consumer=billing")
	t.see("No dead letters")
	t.picture("all-clear")
	t.add(series("timeout", 3)...)
	t.visit("groups?consumer=billing")
	t.requireNotAllClear()
	t.see("timeout for order *")
	t.awaitFigure("Dead letters", "3")

	t.add(series("declined", 2)...)
	t.visit("letters?consumer=billing&error=declined")
	t.see("The queue now holds 5 letters")
	require.NotContains(t, t.text(), "the whole queue")
	t.picture("stale-scan")
}

func lettersArriveWhileAPageIsOpen(t tab) {
	t.visit("groups?consumer=billing")
	t.see("No dead letters")
	t.add(series("timeout", 3)...)
	t.do(comeBackToTheTab)
	t.awaitFigure("Dead letters", "3")
	t.requireNotAllClear()
	t.picture("arrived-meanwhile")
}

// RabbitMQ cannot count a queue while a redrive holds its letters.
func figuresMoveDuringASlowRedrive(test *testing.T, open opener) {
	s, _ := onRabbitMQ(test, false)
	s.add(series("timeout", 5)...)
	run := s.get("groups?consumer="+s.consumer).follow("Redrive").press("Redrive", crawl).await(saying("1 of 5"))
	t := open(s)
	t.visit("groups?consumer=" + s.consumer)
	t.awaitFigure("Backlog", "1")
	require.Regexp(t, `^(at least )?4$`, t.figure("Dead letters"))
	t.picture("slow-redrive")
	s.consume(s.consumer, true)
	t.awaitFigure("Backlog", "0")
	require.Regexp(t, `^(at least )?4$`, t.figure("Dead letters"))

	run.press("Stop", nil).ended()
	require.Eventually(t, func() bool { return !saying("Redriving")(t.text()) }, patience, poll)
}
