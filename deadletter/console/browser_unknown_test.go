package console_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/deadletter/console"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

func TestWhatIsNotSeenInABrowser(t *testing.T) {
	inABrowser(t, map[string]func(*testing.T, opener){
		"a broker is down":                      aBrokerIsDown,
		"letters are left in the queue":         lettersAreLeftInTheQueue,
		"letters arrive after an empty scan":    lettersArriveAfterAnEmptyScan,
		"letters arrive while a page is open":   withAndWithoutArchive(lettersArriveWhileAPageIsOpen),
		"the archive has letters filed apart":   theArchiveHasLettersFiledApart,
		"a queue has another consumer's letter": aQueueHasAnotherConsumersLetter,
		"the broker will expire a letter":       theBrokerWillExpireALetter,
		"figures move during a slow redrive":    figuresMoveDuringASlowRedrive,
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
	t := open(newFixture(test, inMemory, true))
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
	t := open(newFixture(test, inMemory, false))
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
	t.awaitFigure("Dead letters", "at least 4")
	t.picture("slow-redrive")
	require.NoError(t, s.queue().Send(t.Context(), series("another", 1))[0])
	t.awaitFigure("Backlog", "2")
	require.Equal(t, "at least 4", t.figure("Dead letters"))

	run.press("Stop", nil).ended()
	require.Eventually(t, func() bool { return !saying("Redriving")(t.text()) }, patience, poll)
}

// elsewhere is the queue of a consumer at some broker that the console does not know.
type elsewhere deadletter.Owner

func (e elsewhere) Owner(context.Context) deadletter.Owner { return deadletter.Owner(e) }

func theArchiveHasLettersFiledApart(test *testing.T, open opener) {
	t := open(newFixture(test, inMemory, true))
	moved := elsewhere{Broker: deadletter.Broker{Kind: "kafka", Address: "old-cluster:9092"}, Topic: "orders", Consumer: "billing"}
	require.NoError(t, t.archive.StoreOf(moved).Add(t.Context(), series("timeout", 7)))
	otherService := elsewhere{Broker: moved.Broker, Topic: "invoices", Consumer: "billing"}
	require.NoError(t, t.archive.StoreOf(otherService).Add(t.Context(), series("declined", 2)))
	t.visit("")
	t.see("more may be waiting to be adopted")
	t.requireNotAllClear()
	t.choose("billing")
	t.see(`"old-cluster:9092" (7 unresolved)`)
	t.see("mulligan adopt billing --from")
	t.requireNotAllClear()
	require.NotRegexp(t, "timeout|declined|invoices", t.text())
	t.picture("unclaimed")
}

func aQueueHasAnotherConsumersLetter(test *testing.T, open opener) {
	t := open(newFixture(test, inMemory, false, console.AllowChanges()))
	t.add(letter("own", "timeout", "{}"))
	queue, err := t.client.DeadLettersIn("main", t.queue().Name())
	require.NoError(t, err)
	stray := letter("stray", "no address", "{}")
	stray.Consumer = "shipping"
	require.NoError(t, queue.Add(t.Context(), []deadletter.Letter{stray}))
	t.visit("letters?consumer=billing")
	t.see("Another consumer's")
	t.picture("stray-letter")
	t.choose("Delete all")
	t.choose("Delete 2")
	t.see("Done in part")
	t.see("1 of 2 deleted")
	t.picture("run-skipped")
	require.Equal(t, []string{"stray"}, t.left())
}

func theBrokerWillExpireALetter(test *testing.T, open opener) {
	t := open(onBroker(test, "sqs://us-east-1?endpoint="+awsfront.New(test).URL, false))
	t.add(letter("one", "timeout", "{}"))
	t.visit("groups?consumer=" + t.consumer)
	t.see("The broker deletes a letter after 14 days in the queue. The first of these expires in 13 days.")
	t.choose("Letters")
	require.Contains(t, evaluate[string](t, "document.querySelector('tbody').innerText"), "expires in 13 days")
	t.picture("expiry-letters")
	t.choose("timeout")
	t.see("This letter expires in 13 days")
	t.picture("expiry-letter")
}
