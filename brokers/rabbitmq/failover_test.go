package rabbitmq_test

import (
	"context"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/internal/testbrokers/tcpproxy"
)

// addHost adds to the sandbox's URL a second way to its node.
func (s *sandbox) addHost() *tcpproxy.Proxy {
	second := tcpproxy.New(s, s.address().Host)
	s.broker.URL = strings.Replace(s.broker.URL, s.address().Path, ","+second.Addr()+s.address().Path, 1)
	return second
}

// briefly gives a check as long as an orchestrator would.
func (s *sandbox) briefly(check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Second)
	defer cancel()
	return check(ctx)
}

func (s *sandbox) awaitHealth(client *brokers.Client, text string) {
	s.Helper()
	s.await("the health check to say "+text, func() bool {
		err := s.briefly(client.Health)
		return err != nil && strings.Contains(err.Error(), text)
	})
}

func (s *sandbox) awaitHealthy(client *brokers.Client) {
	s.Helper()
	s.await("the health check to pass", func() bool { return s.briefly(client.Health) == nil })
}

func TestPublishMovesFromAFrozenHostToTheNext(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.addHost()
	publisher := s.publisher()
	require.NoError(t, publisher.Publish(topic, order("before")))
	s.proxy.Stall(true)
	require.NoError(t, publisher.Publish(topic, order("during")))
	assert.Equal(t, 2, s.inspect(queue).Messages)
}

func TestPublishOutlastsALostConnection(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	publisher := s.publisher()
	require.NoError(t, publisher.Publish(topic, order("before")))
	s.proxy.Refuse(true)
	s.proxy.Cut()
	defer time.AfterFunc(time.Second, func() { s.proxy.Refuse(false) }).Stop()
	require.NoError(t, publisher.Publish(topic, order("during")))
	assert.Equal(t, 2, s.inspect(queue).Messages)
}

func TestPublishNamesWhyItsTimeRanOut(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	mock := s.mock(version42)
	broker, err := rabbitmq.Driver().Open(driver.Settings{URL: s.broker.URL})
	require.NoError(t, err)
	defer broker.Close()
	mock.withholdConfirms.Store(true)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	published := make(chan error, 1)
	go func() { published <- broker.Publish(ctx, topic, orders(1)) }()

	s.await("the ping to fail", func() bool { err = broker.Ping(t.Context()); return err != nil })
	assert.ErrorContains(t, err, `does not confirm what is sent to exchange "orders"`)
	s.await("a second try", func() bool { return s.inspect(queue).Messages == 2 })
	cancel()
	assert.ErrorContains(t, next(t, published), "no majority")
	s.await("the ping to pass", func() bool { return broker.Ping(t.Context()) == nil })
}

func TestPingsWithLittleTimeGetPastAFrozenFirstHost(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.addHost()
	s.proxy.Stall(true)
	broker := s.openDriver()
	s.await("a ping", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 900*time.Millisecond)
		defer cancel()
		return broker.Ping(ctx) == nil
	})
}

func TestConsumerLeavesAFrozenHostAndNamesIt(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.addHost()
	var handled successes
	client := s.serve(handled.handle)
	s.proxy.Stall(true)
	s.publishRaw(topic, "", amqp.Publishing{Body: []byte("during")})

	s.awaitLog("the node at " + s.proxy.Addr() + " has stopped answering")
	s.await("the message", func() bool { return handled.distinct() == 1 })
	s.awaitHealth(client, s.proxy.Addr()+" does not answer: retries")
	s.await("readiness", func() bool { return s.briefly(client.Ready) == nil })
	s.proxy.Stall(false)
	s.awaitHealthy(client)
}

func TestConsumerLeavesANodeThatIsCutOff(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	cutOff := s.mock(version42)
	s.addHost()
	client := s.serve(decline)
	cutOff.withholdGets.Store(true)
	s.awaitHealth(client, "no majority")
	s.awaitLog("is cut off")
	s.awaitHealthy(client)
	assert.Equal(t, 1, s.inspect(queue).Consumers)
}

func TestAWaitQueueThatIsDownByItselfStopsNoConsumer(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.mock(version42).downQueue.Store(new(queue + "-retry-10m"))
	var handled successes
	client := s.serve(handled.handle)
	s.publishRaw(topic, "", amqp.Publishing{Body: []byte("healthy")})
	s.await("the message", func() bool { return handled.distinct() == 1 })
	s.awaitHealthy(client)
}

func TestWaitingIsUnknownWhileAHostIsSilent(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	second := s.addHost()
	client := s.open()
	second.Stall(true)
	s.requireCounts(client, brokers.Stats{Backlog: new(0), DeadLetters: new(0)})
	assert.Contains(t, s.finding("host", `host "`+second.Addr()+`"`, driver.Warning).Detail, "no answer")

	second.Stall(false)
	second.Refuse(true)
	s.requireCounts(client, brokers.Stats{Backlog: new(0), Waiting: new(0), DeadLetters: new(0)}) // a node that is down holds up nothing
}

func TestWaitingIsUnknownWhileTheManagementAPIHangs(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.broker.ManagementURL = "http://" + silentAddress(t)
	assert.Nil(t, statsOf(t, s.open()).Waiting)
}

func TestRetriesThatAreDueAndCannotReturnAreCounted(t *testing.T) {
	t.Parallel()
	s := managedSandbox(t)
	s.provision()
	s.raw(func(channel *amqp.Channel) error { return channel.QueueUnbind(queue, "", queue+"-retry", nil) })
	s.fill(queue+"-retry-250ms", 3, 10)
	s.await("the expiry", func() bool { return s.inspect(queue+"-retry-250ms").Messages == 0 })
	client := s.open()
	s.await("the count", func() bool { return assert.ObjectsAreEqual(new(3), statsOf(t, client).Waiting) })
}

func TestZerosThatCannotBeConfirmedAreUnknown(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.fill(deadLetters, 2, 10)
	observer := s.as("", &grant{".*", "^$", "^$"})
	stats := statsOf(t, observer.open())
	assert.Contains(t, stats.PauseUnknown, "missing permission")
	assert.Equal(t, brokers.Stats{DeadLetters: new(2), PauseUnknown: stats.PauseUnknown}, stats)
}
