package console_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter/console"
)

func TestOutcomesInABrowser(t *testing.T) {
	inABrowser(t, map[string]func(*testing.T, opener){
		"all are sent and some come back": allAreSentAndSomeComeBack,
		"the canaries fail":               withAndWithoutArchive(theCanariesFail),
		"a run names its letters":         withAndWithoutArchive(aRunNamesItsLetters),
	})
}

const oneAttempt = `
brokers:
  main: {url: "memory://"}
consumers:
  billing: {topic: orders, retry: {max_attempts: 1}}
`

func allAreSentAndSomeComeBack(test *testing.T, open opener) {
	t := open(newFixture(test, oneAttempt, false, console.AllowChanges()))
	sub, err := t.client.Subscriber("billing")
	require.NoError(t, err)
	msgs, err := sub.Subscribe(context.Background(), "orders")
	require.NoError(t, err)
	var worker sync.WaitGroup
	defer worker.Wait()
	defer sub.Close()
	worker.Go(func() {
		handled := 0
		for msg := range msgs {
			if handled == 49 {
				msg.Nack()
				continue
			}
			handled++
			msg.Ack()
		}
	})
	t.add(series("timeout", 64)...)
	t.visit("groups?consumer=billing")
	t.choose("Redrive")
	t.choose("Redrive 64")
	t.see("came back")
	t.see("Every letter was sent")
	require.Regexp(t, `64 of 64 sent, (at least )?\d+ came back`, t.text())
	require.NotRegexp(t, `nothing more|redriven`, t.text())
	t.picture("run-came-back")
}

func theCanariesFail(t tab) {
	t.consume("orders", false)
	t.add(series("timeout", 38)...)
	t.visit("groups?consumer=billing")
	t.choose("Redrive")
	t.choose("Redrive 38")
	t.see("Still failing")
	require.Regexp(t, `3 of 38 sent, (at least )?\d came back`, t.text())
	t.see("35 letters")
	require.NotContains(t, t.text(), "redriven")
	t.picture("run-canaries-failed")
	t.visit("activity")
	t.see("came back")
}

func aRunNamesItsLetters(t tab) {
	t.add(append(series("timeout", 3), letter("first-id", "declined", "{}"), letter("second-id", "refused", "{}"))...)
	for path, names := range map[string]string{
		"groups?consumer=billing":                "timeout for order *",
		"letter?consumer=billing&id=first-id":    "first-id",
		"letters?consumer=billing&error=refused": "error contains refused",
	} {
		t.visit(path)
		if names == "timeout for order *" {
			t.choose(names)
		}
		t.choose("Delete")
		t.load(click("#go"))
		t.see("will not be delivered again")
		t.see(names)
		t.visit("activity")
		t.see(names)
	}
	t.picture("activity-named")
	if t.archive != nil {
		t.visit("letters?consumer=billing&resolved=1")
		t.see("5 resolved letters")
	}
}
