package rabbitmq_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/certs"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// These need TLS, or change the whole node, so they share one of their own.
func TestOnAPrivateNode(t *testing.T) {
	t.Parallel()
	if testing.Short() {
		t.Skip("it starts a broker")
	}
	files := certs.New(t)
	secure, err := server.StartSecureRabbitMQ(t.Context(), t.TempDir(), files)
	require.NoError(t, err)
	node := privateNode{secure, files}
	t.Cleanup(func() { assert.NoError(t, node.Stop()) })

	t.Run("TLS", node.testTLS)
	t.Run("an alarm fails publishes and shows in the health check", node.testAlarm)
	t.Run("a leader that does not answer is not taken for an empty queue", node.testSilentLeader)
	t.Run("slow leaders are waited for, each in turn", node.testSlowLeaders)
	t.Run("a look at the waiting retries waits for a slow leader", node.testLookAtASlowWaitQueue)
	// It is last, since it leaves the timeout short.
	t.Run("consumer_timeout", node.testConsumerTimeout)
}

type privateNode struct {
	*server.SecureRabbitMQ
	files certs.Files
}

func (node privateNode) control(t *testing.T, args ...string) {
	_, err := node.RabbitMQCtl(t.Context(), args...)
	require.NoError(t, err)
}

// sideBySide runs subtests at once. With t.Parallel they would wait for their turns
// behind the whole package, while the node runs idle.
type sideBySide struct {
	sync.WaitGroup
	t *testing.T
}

func (s *sideBySide) Run(name string, test func(*testing.T)) {
	s.Go(func() { s.t.Run(name, test) })
}

func (node privateNode) testAlarm(t *testing.T) {
	s := sandboxAt(t, node.Env[testbrokers.EnvRabbitMQ])
	s.consumer.Topic = "alarmed"
	client := s.open()
	publisher, err := client.Publisher("main")
	require.NoError(t, err)
	require.NoError(t, publisher.Publish("alarmed", orders(300)...))

	s.declareQueue("limited", limitedTo(1))
	s.fill("limited", 5, 10)
	limited := s.storeIn("limited")
	s.list(limited)

	node.control(t, "set_vm_memory_high_watermark", "0")
	var publishing sync.WaitGroup
	publishing.Go(func() {
		for t.Context().Err() == nil && publisher.Publish("alarmed", order("0")) == nil {
			time.Sleep(poll)
		}
	})
	s.await("the alarm", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := client.Health(ctx)
		return err != nil && strings.Contains(err.Error(), "alarm")
	})
	assert.ErrorContains(t, publisher.Publish("alarmed", order("0")), "alarm")
	var handled successes
	s.serve(handled.handle)
	s.await("consuming to go on", func() bool { return handled.distinct() == 300 })

	_, err = deadletter.Select(t.Context(), limited, deadletter.Filter{})
	assert.ErrorContains(t, err, "alarm")
	assert.Equal(t, 5, s.inspect("limited").Messages)

	node.control(t, "set_vm_memory_high_watermark", "0.6")
	s.await("health", func() bool { return client.Health(t.Context()) == nil })
	assert.NoError(t, publisher.Publish("alarmed", order("0")))
	require.NoError(t, client.Close())
	publishing.Wait()
}

func (node privateNode) testSilentLeader(t *testing.T) {
	s := sandboxAt(t, node.Env[testbrokers.EnvRabbitMQ])
	s.consumer.Topic = "frozen"
	s.provision()
	s.fill("frozen-billing-dlq", 25, 10)
	client, store := s.open(), s.store()
	const leader = "'%2F_frozen-billing-dlq'"

	node.control(t, "eval", "sys:suspend("+leader+").")
	require.Zero(t, s.inspect("frozen-billing-dlq").Messages)
	s.requireCounts(client, brokers.Stats{Backlog: new(0), Waiting: new(0)})

	node.control(t, "eval", "{ok, _} = timer:apply_after(2000, sys, resume, ["+leader+"]), ok.")
	_, coverage := s.list(store)
	assert.Equal(t, deadletter.Coverage{Size: 25, Scanned: 25, Matched: 25}, coverage)

	// With no process at all, the broker's zeros come at once.
	node.control(t, "eval", "ra:stop_server(quorum_queues, {"+leader+", node()}).")
	require.Zero(t, s.inspect("frozen-billing-dlq").Messages)
	_, err := deadletter.Select(t.Context(), store, deadletter.Filter{})
	assert.ErrorContains(t, err, "confirm that queue")
}

// Each leader answers well within a second of the one before, and all of them take longer than that.
func (node privateNode) testSlowLeaders(t *testing.T) {
	s := sandboxAt(t, node.Env[testbrokers.EnvRabbitMQ])
	s.consumer.Topic = "slow"
	s.provision()
	s.addWaitQueues(topology.SpareTiers...)
	s.fill("slow-billing-retry-2h", 4, 10)
	client := s.open()

	node.control(t, "eval", `[begin
		Leader = list_to_atom("%2F_slow-billing-retry-" ++ Tier), sys:suspend(Leader), timer:apply_after(Ms, sys, resume, [Leader])
	end || {Tier, Ms} <- [{"250ms", 500}, {"3s", 1000}, {"45s", 1500}, {"10m", 2000}, {"2h", 2500}]], ok.`)
	assert.Equal(t, new(4), statsOf(t, client).Waiting)
}

func (node privateNode) testLookAtASlowWaitQueue(t *testing.T) {
	s := sandboxAt(t, node.Env[testbrokers.EnvRabbitMQ])
	s.consumer.Topic = "stalled"
	s.provision()
	s.fill("stalled-billing-retry-10m", 1, 10)
	waiting, err := s.open().Waiting("billing")
	require.NoError(t, err)
	stall := func() {
		node.control(t, "eval", `Leader = '%2F_stalled-billing-retry-10m', sys:suspend(Leader), timer:apply_after(3000, sys, resume, [Leader]), ok.`)
	}

	stall()
	look, err := waiting.Scan(t.Context(), deadletter.ReadOnly)
	require.NoError(t, err)
	defer func() { assert.NoError(t, look.Close(t.Context())) }()
	stall()
	page, err := look.Next(t.Context())
	require.NoError(t, err)
	assert.Len(t, page, 1)
}

func (node privateNode) testConsumerTimeout(t *testing.T) {
	node.control(t, "eval", "application:set_env(rabbit, consumer_timeout, 3000), application:set_env(rabbit, channel_tick_interval, 200).")
	subtests := sideBySide{t: t}
	defer subtests.Wait()

	subtests.Run("a handler that outlasts consumer_timeout does not loop", func(t *testing.T) {
		s := sandboxAt(t, node.Env[testbrokers.EnvRabbitMQ])
		s.consumer.Topic, s.consumer.Concurrency, s.consumer.Retry.MaxAttempts = "overrun", 1, new(2)
		s.outlastTimeouts()
		assert.NotContains(t, s.log.String(), "the broker cancelled the consumer")
	})

	subtests.Run("a pause outlasts consumer_timeout", func(t *testing.T) {
		s := sandboxAt(t, node.Env[testbrokers.EnvRabbitMQ])
		s.options = []rabbitmq.Option{rabbitmq.WithMaxIdle(150 * time.Millisecond)}
		s.consumer.Topic, s.consumer.Concurrency, s.consumer.Outage = "paused", 8, &brokers.OutageConfig{}
		require.NoError(t, s.publisher().Publish("paused", orders(60)...))
		var handled successes
		var up atomic.Bool
		s.serve(func(msg *message.Message) error {
			if !up.Load() {
				return errDeclined
			}
			return handled.handle(msg)
		})
		s.awaitLog("pausing")
		time.Sleep(8 * time.Second) // enough releases to have each message's count reset
		up.Store(true)
		s.await("every message", func() bool { return handled.distinct() == 60 })
		assert.Zero(t, s.inspect("paused-billing-dlq").Messages)
		assert.NotContains(t, s.log.String(), "level=ERROR")
		assert.NotContains(t, s.log.String(), "is a suspect")
	})

	subtests.Run("a scan that outlasts consumer_timeout says so and loses nothing", func(t *testing.T) {
		sandboxAt(t, node.Env[testbrokers.EnvRabbitMQ]).outlastTimeoutInAScan()
	})
}

func (node privateNode) testTLS(t *testing.T) {
	files, strangers := node.files, certs.New(t)
	subtests := sideBySide{t: t}
	defer subtests.Wait()
	golden, err := filepath.Abs("testdata/definitions.json")
	require.NoError(t, err)
	trusted := &brokers.TLSConfig{CAFile: files.CA, CertFile: files.ClientCert, KeyFile: files.ClientKey}
	secured := func(t *testing.T) *sandbox {
		s := sandboxAt(t, node.Env[testbrokers.EnvRabbitMQ])
		s.broker = brokers.BrokerConfig{URL: "amqp://" + node.TLSAddr, TLS: trusted, Username: "guest", Password: "guest", Provision: true}
		return s
	}

	subtests.Run("a message is retried and dead-lettered, and the checks are made over https", func(t *testing.T) {
		s := secured(t)
		s.broker.ManagementURL = "https://" + node.HTTPSAddr + "/#/queues"
		s.serve(func(*message.Message) error { return errDeclined })
		require.NoError(t, s.publisher().Publish(topic, order("1")))
		_, record := s.takeLetter()
		assert.Equal(t, 3, record.Attempts)
		assert.Empty(t, s.problems())
	})

	subtests.Run("a management API that is not trusted is not asked", func(t *testing.T) {
		s := sandboxAt(t, node.Env[testbrokers.EnvRabbitMQ])
		s.broker.ManagementURL = "https://" + node.HTTPSAddr
		s.provision()
		assert.Contains(t, s.finding("ttl", `consumer "billing"`, driver.NotChecked).Detail, "unknown authority")
	})

	subtests.Run("the URL's query may name the files", func(t *testing.T) {
		s := secured(t)
		s.broker.TLS, s.broker.URL = nil, "amqps://"+node.TLSAddr+"?cacertfile="+files.CA+"&certfile="+files.ClientCert+"&keyfile="+files.ClientKey
		s.open()
	})

	subtests.Run("WithConfig reaches the client", func(t *testing.T) {
		s := secured(t)
		var dials, handshakes atomic.Int32
		s.options = append(s.options, rabbitmq.WithConfig(func(config *amqp.Config) {
			config.Dial = func(network, address string) (net.Conn, error) { dials.Add(1); return net.Dial(network, address) }
			config.TLSClientConfig.VerifyConnection = func(tls.ConnectionState) error { handshakes.Add(1); return nil }
		}))
		s.open()
		assert.Equal(t, [2]int32{1, 1}, [2]int32{dials.Load(), handshakes.Load()})
	})

	subtests.Run("rabbitmqctl imports the definitions", func(t *testing.T) {
		// Each run of rabbitmqctl starts an Erlang machine, so it does only what is tested.
		api := node.Env[testbrokers.EnvRabbitMQManagement]
		manageAt(t, api, http.MethodPut, "/vhosts/shop", "{}")
		manageAt(t, api, http.MethodPut, "/permissions/shop/guest", `{"configure":".*","write":".*","read":".*"}`)
		node.control(t, "import_definitions", golden)
		s := secured(t)
		s.broker.URL, s.broker.Provision = s.broker.URL+"/shop", false
		client := s.open()
		s.await("the import", func() bool { return client.Prepare(t.Context()) == nil })
	})

	tls12 := func(config *amqp.Config) { config.TLSClientConfig.MaxVersion = tls.VersionTLS12 }
	for name, c := range map[string]struct {
		address string
		tls     *brokers.TLSConfig
		change  func(*amqp.Config)
		want    string
	}{
		"another authority":     {node.TLSAddr, &brokers.TLSConfig{CAFile: strangers.CA}, nil, "certificate is not trusted"},
		"another name":          {node.TLSAddr, &brokers.TLSConfig{CAFile: files.CA, ServerName: "other"}, nil, "not other"},
		"no certificate":        {node.TLSAddr, &brokers.TLSConfig{CAFile: files.CA}, nil, "requires a client certificate"},
		"none under TLS 1.2":    {node.TLSAddr, &brokers.TLSConfig{CAFile: files.CA}, tls12, "requires a client certificate"},
		"a stranger's":          {node.TLSAddr, &brokers.TLSConfig{CAFile: files.CA, CertFile: strangers.ClientCert, KeyFile: strangers.ClientKey}, nil, "refuses the client certificate"},
		"TLS to a plain port":   {node.Addr, trusted, nil, "does not speak TLS"},
		"TLS cannot be removed": {node.Addr, trusted, func(config *amqp.Config) { config.TLSClientConfig = nil }, "does not speak TLS"},
		"plain to a TLS port":   {node.TLSAddr, nil, nil, "expects TLS"},
		"a wrong password":      {node.TLSAddr, trusted, nil, "refused the login"},
	} {
		subtests.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			broker := brokers.BrokerConfig{URL: "amqp://" + c.address, TLS: c.tls, Username: "guest", Password: "hunter2"}
			_, err := brokers.Open(ctx, brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": broker}}, rabbitmq.Driver(rabbitmq.WithConfig(c.change)))
			require.ErrorContains(t, err, c.want)
			assert.NotContains(t, err.Error(), "hunter2")
		})
	}
}
