package rabbitmq_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/brokertest"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/syncbuffer"
	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/tcpproxy"
	"github.com/mulligan/mulligan/middleware"
)

const (
	waitLimit = 90 * time.Second
	poll      = 20 * time.Millisecond

	topic       = "orders"
	queue       = "orders-billing"
	deadLetters = "orders-billing-dlq"

	// runVariable lets a child process find its parent's virtual host.
	runVariable = "MULLIGAN_RABBITMQ_TEST_RUN"
)

func TestMain(m *testing.M) {
	if os.Getenv(runVariable) == "" {
		_ = os.Setenv(runVariable, rand.Text())
	}
	goleak.VerifyTestMain(m, brokertest.LeakOptions()...)
}

// sandbox is one test's virtual host, and a config that reaches it through a proxy.
type sandbox struct {
	testing.TB
	// direct is the URL that avoids the proxy.
	direct   string
	proxy    *tcpproxy.Proxy
	broker   brokers.BrokerConfig
	consumer brokers.ConsumerConfig
	options  []rabbitmq.Option
	hooks    []brokers.Option
	log      syncbuffer.Buffer
}

// vhosts is the set of those in use. The sites of one test share theirs.
var vhosts sync.Map

func newSandbox(t testing.TB) *sandbox {
	sum := sha256.Sum256([]byte(os.Getenv(runVariable) + t.Name()))
	vhost := fmt.Sprintf("mulligan-%x", sum[:8])
	address, err := url.Parse(testbrokers.RabbitMQ(t))
	require.NoError(t, err)
	if _, exists := vhosts.LoadOrStore(vhost, struct{}{}); !exists {
		manage(t, http.MethodPut, "/vhosts/"+vhost, "{}")
		t.Cleanup(func() {
			vhosts.Delete(vhost)
			manage(t, http.MethodDelete, "/vhosts/"+vhost, "")
		})
	}
	manage(t, http.MethodPut, "/permissions/"+vhost+"/"+address.User.Username(), `{"configure":".*","write":".*","read":".*"}`)
	address.Path = "/" + vhost
	return sandboxAt(t, address.String())
}

func sandboxAt(t testing.TB, direct string) *sandbox {
	address, err := url.Parse(direct)
	require.NoError(t, err)
	s := &sandbox{TB: t, direct: direct, proxy: tcpproxy.New(t, address.Host)}
	address.Host = s.proxy.Addr()
	s.broker = brokers.BrokerConfig{URL: address.String(), Provision: true}
	s.consumer = brokers.ConsumerConfig{Topic: topic, Retry: brokers.RetryConfig{
		MaxAttempts: new(3), InitialDelay: new(50 * time.Millisecond), Multiplier: new(1.0), Jitter: new(0.0),
	}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.log.String())
		}
	})
	return s
}

// manage calls the shared broker's management API.
func manage(t testing.TB, method, path, body string) {
	manageAt(t, testbrokers.RabbitMQManagement(t), method, path, body)
}

func manageAt(t testing.TB, api, method, path, body string) {
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, api+"/api"+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Close = true
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Less(t, response.StatusCode, 300, "%s %s", method, path)
}

// raw runs fn with RabbitMQ's own client.
func (s *sandbox) raw(fn func(*amqp.Channel) error) {
	s.Helper()
	conn, err := amqp.Dial(s.direct)
	require.NoError(s, err)
	defer conn.Close()
	channel, err := conn.Channel()
	require.NoError(s, err)
	require.NoError(s, fn(channel))
}

func (s *sandbox) publishRaw(exchange, key string, msg amqp.Publishing) {
	s.Helper()
	s.raw(func(channel *amqp.Channel) error {
		require.NoError(s, channel.Confirm(false))
		confirm, err := channel.PublishWithDeferredConfirm(exchange, key, false, false, msg)
		require.NoError(s, err)
		require.True(s, confirm.Wait())
		return nil
	})
}

func (s *sandbox) declareQueue(name string, args amqp.Table) {
	s.Helper()
	s.raw(func(channel *amqp.Channel) error {
		_, err := channel.QueueDeclare(name, true, false, false, false, args)
		return err
	})
}

func (s *sandbox) deleteQueue(name string) {
	s.Helper()
	s.raw(func(channel *amqp.Channel) error {
		_, err := channel.QueueDelete(name, false, false, false)
		return err
	})
}

func (s *sandbox) inspect(name string) (state amqp.Queue) {
	s.Helper()
	s.raw(func(channel *amqp.Channel) (err error) {
		state, err = channel.QueueDeclarePassive(name, true, false, false, false, nil)
		return err
	})
	return state
}

// takeRaw waits for one message, and removes it.
func (s *sandbox) takeRaw(name string) (d amqp.Delivery) {
	s.Helper()
	s.raw(func(channel *amqp.Channel) (err error) {
		s.await("a message in "+name, func() (found bool) {
			d, found, err = channel.Get(name, true)
			return found || err != nil
		})
		return err
	})
	return d
}

func (s *sandbox) takeLetter() (amqp.Delivery, deadletter.Record) {
	s.Helper()
	d := s.takeRaw(deadLetters)
	text, _ := d.Headers[deadletter.RecordHeader].(string)
	record, err := deadletter.ParseRecord([]byte(text))
	require.NoError(s, err)
	return d, record
}

func (s *sandbox) await(what string, condition func() bool) {
	s.Helper()
	for deadline := time.Now().Add(waitLimit); !condition(); time.Sleep(poll) {
		require.True(s, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

func (s *sandbox) awaitLog(text string) {
	s.Helper()
	s.await("the log to say "+text, func() bool { return strings.Contains(s.log.String(), text) })
}

func (s *sandbox) open() *brokers.Client {
	s.Helper()
	cfg := brokers.Config{
		Brokers:   map[string]brokers.BrokerConfig{"main": s.broker},
		Consumers: map[string]brokers.ConsumerConfig{"billing": s.consumer},
	}
	options := []brokers.Option{rabbitmq.Driver(s.options...), brokers.WithLogger(slog.New(slog.NewTextHandler(&s.log, nil)))}
	client, err := brokers.Open(s.Context(), cfg, append(options, s.hooks...)...)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, client.Close()) })
	return client
}

func (s *sandbox) provision() {
	s.Helper()
	client := s.open()
	require.NoError(s, client.Prepare(s.Context()))
	require.NoError(s, client.Close())
}

func (s *sandbox) publisher() message.Publisher {
	s.Helper()
	publisher, err := s.open().Publisher("main")
	require.NoError(s, err)
	return publisher
}

// serve runs handler until the client, which it returns, is closed.
func (s *sandbox) serve(handler message.NoPublishHandlerFunc) *brokers.Client {
	s.Helper()
	client := s.open()
	subscriber, err := client.Subscriber("billing")
	require.NoError(s, err)
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	require.NoError(s, err)
	router.AddConsumerHandler("billing", s.consumer.Topic, subscriber, handler).AddMiddleware(middleware.Retry())
	s.run(router)
	return client
}

func (s *sandbox) run(router *message.Router) {
	s.Helper()
	ended := make(chan error, 1)
	go func() { ended <- router.Run(context.Background()) }()
	select {
	case <-router.Running():
	case err := <-ended:
		require.FailNow(s, "the router did not start", "%v", err)
	}
	s.Cleanup(func() {
		assert.NoError(s, router.Close())
		assert.NoError(s, <-ended)
	})
}

func order(id string) *message.Message { return message.NewMessage(id, []byte("order "+id)) }

func orders(count int) (msgs []*message.Message) {
	for i := range count {
		msgs = append(msgs, order(fmt.Sprint(i)))
	}
	return msgs
}

func next[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(waitLimit):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

var errDeclined = errors.New("declined")

func decline(*message.Message) error { return errDeclined }

// successes counts the successes of each message.
type successes struct {
	mu     sync.Mutex
	counts map[string]int
	total  int
}

func (t *successes) handle(msg *message.Message) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[msg.UUID]++
	t.total++
	return nil
}

func (t *successes) distinct() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.counts)
}

func managedSandbox(t *testing.T) *sandbox {
	s := newSandbox(t)
	s.broker.ManagementURL = testbrokers.RabbitMQManagement(t)
	return s
}

func (s *sandbox) address() *url.URL {
	address, err := url.Parse(s.direct)
	require.NoError(s, err)
	return address
}

// openDriver opens the driver with no routes, as for a queue that no config knows.
func (s *sandbox) openDriver() driver.Broker {
	s.Helper()
	broker, err := rabbitmq.Driver(s.options...).Open(driver.Settings{
		URL: s.broker.URL, Username: s.broker.Username, Password: s.broker.Password, Logger: slog.New(slog.DiscardHandler),
	})
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, broker.Close()) })
	return broker
}

func (s *sandbox) setPolicy(name, pattern string, priority int, definition string) {
	manage(s, http.MethodPut, "/policies"+s.address().Path+"/"+name,
		fmt.Sprintf(`{"pattern":%q,"priority":%d,"apply-to":"queues","definition":%s}`, pattern, priority, definition))
}

func limitless(t testing.TB) amqp.Table {
	if isVersion3(t) {
		return amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(math.MaxInt32)}
	}
	return amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": int64(-1)}
}

func limitedTo(deliveries int) amqp.Table {
	return amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": deliveries}
}

// fill adds count messages of size bytes, whose payloads start with their numbers.
func (s *sandbox) fill(name string, count, size int) {
	s.Helper()
	s.raw(func(channel *amqp.Channel) (err error) {
		require.NoError(s, channel.Confirm(false))
		confirms := make([]*amqp.DeferredConfirmation, count)
		for i := range confirms {
			body := append(fmt.Appendf(nil, "%06d", i), make([]byte, size-6)...)
			confirms[i], err = channel.PublishWithDeferredConfirm("", name, false, false, amqp.Publishing{Body: body, DeliveryMode: amqp.Persistent})
			require.NoError(s, err)
		}
		for _, confirm := range confirms {
			require.True(s, confirm.Wait())
		}
		return nil
	})
}

func (s *sandbox) store() *brokers.DeadLetterQueue {
	s.Helper()
	store, err := s.open().DeadLetters("billing")
	require.NoError(s, err)
	return store
}

func (s *sandbox) storeIn(name string) *brokers.DeadLetterQueue {
	s.Helper()
	store, err := s.open().DeadLettersIn("main", name)
	require.NoError(s, err)
	return store
}

func (s *sandbox) list(store deadletter.Store) (letters []deadletter.Letter, coverage deadletter.Coverage) {
	s.Helper()
	coverage, err := deadletter.Walk(s.Context(), store, deadletter.Filter{}, func(letter deadletter.Letter) error {
		letters = append(letters, letter)
		return nil
	})
	require.NoError(s, err)
	return letters, coverage
}

func numbers(letters []deadletter.Letter) (all []string) {
	for _, letter := range letters {
		all = append(all, string(letter.Payload[:6]))
	}
	return all
}

func statsOf(t testing.TB, client *brokers.Client) brokers.Stats {
	t.Helper()
	stats, err := client.Stats(t.Context(), "billing")
	require.NoError(t, err)
	return stats
}

// requireCounts asks again while a count is unknown, as any is while its queue's leader is
// slow. No answer may have a wrong count, or one where want has none.
func (s *sandbox) requireCounts(client *brokers.Client, want brokers.Stats) {
	s.Helper()
	want.InFlight = want.Backlog // each caller's is 0
	s.await("the counts", func() bool {
		got := statsOf(s, client)
		filled := got
		filled.Backlog, filled.Waiting = cmp.Or(got.Backlog, want.Backlog), cmp.Or(got.Waiting, want.Waiting)
		filled.DeadLetters, filled.InFlight = cmp.Or(got.DeadLetters, want.DeadLetters), cmp.Or(got.InFlight, want.InFlight)
		require.Equal(s, want, filled)
		return assert.ObjectsAreEqual(want, got)
	})
}

// silentAddress takes connections and never answers.
func silentAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func openError(t *testing.T, broker brokers.BrokerConfig, consumers map[string]brokers.ConsumerConfig, within time.Duration) error {
	ctx, cancel := context.WithTimeout(t.Context(), within)
	defer cancel()
	_, err := brokers.Open(ctx, brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": broker}, Consumers: consumers}, rabbitmq.Driver())
	require.Error(t, err)
	return err
}
