package console_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter/console"
	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
	"github.com/mulligan/mulligan/internal/testbrokers/tcpproxy"
)

// onBroker returns a fixture with one consumer at address, and billing in memory.
func onBroker(t *testing.T, address string, archived bool) *fixture {
	name := "console-" + strings.ToLower(rand.Text()[:10])
	s := newFixture(t, fmt.Sprintf(`
brokers:
  main: {url: "memory://"}
  real: {url: %q, provision: true, partitions: 1}
consumers:
  billing: {broker: main, topic: orders}
  %s: {broker: real, topic: %[2]s, retry: {max_attempts: 1}}
`, address, name), archived, console.AllowChanges())
	s.consumer = name
	return s
}

// onRabbitMQ puts a proxy between the console and the broker.
func onRabbitMQ(t *testing.T, archived bool) (*fixture, *tcpproxy.Proxy) {
	address, err := url.Parse(testbrokers.RabbitMQ(t))
	require.NoError(t, err)
	wire := tcpproxy.New(t, address.Host)
	address.Host = wire.Addr()
	return onBroker(t, address.String(), archived), wire
}

func TestRedriveAndDeleteOnEveryBroker(t *testing.T) {
	t.Parallel()
	for name, address := range map[string]func(testing.TB) string{
		"Kafka":    testbrokers.Kafka,
		"RabbitMQ": testbrokers.RabbitMQ,
		"SQS":      func(t testing.TB) string { return "sqs://us-east-1?endpoint=" + awsfront.New(t).URL },
	} {
		for backend, archived := range map[string]bool{"archive": true, "scan": false} {
			t.Run(name+"/"+backend, func(t *testing.T) {
				t.Parallel()
				redriveAndDelete(onBroker(t, address(t), archived))
			})
		}
	}
}

func redriveAndDelete(s *fixture) {
	s.consume(s.consumer, true)
	s.add(append(series("declined", 2), series("timeout", 4)...)...)
	groups := s.get("").follow(s.consumer)
	if s.archive == nil {
		require.Contains(s, groups.text(), "the whole queue, 6 letters")
	}
	s.add(letter("late", "timeout for order 9", "{}"))

	run := groups.follow("Redrive").press("Redrive 4 letters", nil).ended()
	require.Contains(s, run.text(), "Done4 of 4 redriven The canaries were handled")
	s.requireReceived("timeout-0", "timeout-1", "timeout-2", "timeout-3")
	run = run.follow("Back").follow("Delete").press("Delete 2 letters", nil).ended()
	require.Contains(s, run.text(), "Done2 of 2 deleted")
	rest := run.follow("Back").follow("Letters").text()
	require.Contains(s, rest, "Redrive all 1 ")
	require.Contains(s, rest, "timeout for order 9")
}

func TestAStoppedConsumersQueueMayHideRetries(t *testing.T) {
	t.Parallel()
	s, _ := onRabbitMQ(t, false)
	require.NoError(t, s.client.Prepare(t.Context(), s.consumer))
	waiting := s.get("waiting?consumer=" + s.consumer).await(saying("No retry waits"))

	publisher, err := s.client.Publisher("real")
	require.NoError(t, err)
	require.NoError(t, publisher.Publish(s.consumer, message.NewMessage("1", nil)))
	waiting = waiting.await(saying("paused or stopped, with 1 message in its queue"))
	require.NotContains(t, waiting.text(), "No retry waits")
	confirm := waiting.follow("Retry all now").await(saying("Run the waiting retries now?"))
	confirm.press("Retry now", nil).await(saying("runs as soon as the broker delivers it"))
}

func TestBrokerThatIsDownSparesTheRest(t *testing.T) {
	t.Parallel()
	s, wire := onRabbitMQ(t, false)
	wire.Refuse(true)
	overview := s.get("").await(saying("Down")).await(saying("broker real at"))
	require.NotContains(t, overview.text(), "guest", "the URL's credentials")
	require.Equal(t, http.StatusServiceUnavailable, overview.follow(s.consumer).StatusCode)
	overview.follow("billing").await(saying("No dead letters"))
}

func TestArchiveAnswersWhileTheBrokerHangs(t *testing.T) {
	t.Parallel()
	s, wire := onRabbitMQ(t, true)
	wire.Stall(true)
	defer wire.Cut()
	s.add(series("timeout", 2)...)
	groups := s.get("").follow(s.consumer)
	require.Contains(t, groups.text(), "timeout for order *")
	require.Contains(t, groups.text(), "Asking…", "the page came before the broker's answer")
	require.Contains(t, groups.follow("Delete").press("Delete", nil).ended().text(), "2 of 2 deleted")
}
