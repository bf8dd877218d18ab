package kafka_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka"
	"github.com/mulligan/mulligan/deadletter"
)

// openBroker opens the driver itself, as a process of its own would, with the app's route.
func (a *app) openBroker() driver.Broker {
	return a.openBrokerWith([]driver.Route{{Topic: a.topic, Base: a.group, DeadLetterQueue: a.deadLetterTopic}})
}

func (a *app) openBrokerWith(routes []driver.Route) driver.Broker {
	settings := driver.Settings{URL: a.broker.URL, Provision: a.broker.Provision, Logger: slog.New(slog.NewTextHandler(a.log, nil))}
	if a.broker.TLS != nil {
		authority, err := os.ReadFile(a.broker.TLS.CAFile)
		require.NoError(a.t, err)
		settings.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		settings.TLS.RootCAs.AppendCertsFromPEM(authority)
	}
	b, err := a.driver.Open(settings)
	require.NoError(a.t, err)
	a.t.Cleanup(func() { _ = b.Close() })
	require.NoError(a.t, b.Resolve(routes))
	return b
}

func (a *app) lock(b driver.Broker) (unlock func()) {
	lock, err := b.Lock(a.t.Context(), a.deadLetterTopic)
	require.NoError(a.t, err)
	return func() {
		require.NoError(a.t, lock.Err())
		require.NoError(a.t, lock.Unlock(a.t.Context()))
	}
}

// meter counts the bytes that a driver receives.
type meter struct{ received atomic.Int64 }

func (m *meter) driver() driver.Driver {
	return kafka.Driver(kafka.WithConfig(func(cfg *sarama.Config) { cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, m }))
}

func (m *meter) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	if err != nil {
		return nil, err
	}
	return meteredConn{conn, m}, nil
}

type meteredConn struct {
	net.Conn
	meter *meter
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.meter.received.Add(int64(n))
	return n, err
}

func TestALockKeepsOthersOutAndNamesItsHolder(t *testing.T) {
	a := newApp(t)
	a.operator()
	first, second := a.openBroker(), a.openBrokerWith(nil)
	a.lock(second)() // so that its connections are made
	unlock := a.lock(first)

	for _, b := range []driver.Broker{first, second} {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		_, err := b.Lock(ctx, a.deadLetterTopic)
		cancel()
		require.ErrorIs(t, err, deadletter.ErrBusy)
		require.ErrorContains(t, err, fmt.Sprint("process ", os.Getpid()))
	}
	unlock()
	a.lock(second)()
}

func TestContendersTakeTurnsHoweverTheRemovalsArePartitioned(t *testing.T) {
	a := newApp(t)
	a.createTopic(a.deadLetterTopic, 1, nil)
	a.createTopic(a.deadLetterTopic+"-resolved", 3, map[string]*string{"cleanup.policy": new("compact")})
	var inside atomic.Int32
	var contenders sync.WaitGroup
	for _, partitioner := range []string{"fnv", "murmur2", "fnv"} {
		a.broker.URL = a.url + "?partitioner=" + partitioner
		b := a.openBroker()
		contenders.Go(func() {
			for range 4 {
				lock, err := b.Lock(t.Context(), a.deadLetterTopic)
				if !assert.NoError(t, err) {
					return
				}
				assert.EqualValues(t, 1, inside.Add(1))
				assert.NoError(t, b.Ping(t.Context()))
				inside.Add(-1)
				assert.NoError(t, lock.Unlock(t.Context()))
			}
		})
	}
	contenders.Wait()

	notes := a.records(a.deadLetterTopic + "-resolved")
	require.NotEmpty(t, notes)
	for _, note := range notes {
		assert.Zero(t, note.Partition)
		assert.False(t, json.Valid(note.Value), "no reader of removals may take %q for one", note.Value)
	}
}

func TestTheNoteOfALongDeadHolderIsErased(t *testing.T) {
	a := newApp(t)
	a.operator()
	removals := a.deadLetterTopic + "-resolved"
	a.produce(nil, &sarama.ProducerMessage{Topic: removals, Key: sarama.StringEncoder("lock:OLD"), Value: sarama.StringEncoder("v1 1700000000 1 process 7 of pat@ops")})
	a.lock(a.openBroker())()
	assert.Empty(t, a.live(removals))
}

// live returns what compaction would leave of a topic.
func (c *cluster) live(topic string) map[string]string {
	values := map[string]string{}
	for _, record := range c.records(topic) {
		values[string(record.Key)] = string(record.Value)
		if record.Value == nil {
			delete(values, string(record.Key))
		}
	}
	return values
}

func TestLockingAMissingTopicCreatesNothing(t *testing.T) {
	a := newApp(t)
	_, err := a.openBroker().Lock(t.Context(), a.deadLetterTopic)
	require.ErrorContains(t, err, `missing on the broker: topic "`+a.deadLetterTopic+`"`)
	assert.Equal(t, new(false), a.plan()[a.deadLetterTopic+"-resolved"].Exists)
}

func TestTheClusterIsKnownByItsIDAtAnyAddress(t *testing.T) {
	a := newApp(t)
	identify := func() driver.Identity {
		identity, err := a.openBroker().(driver.Identifier).Identify(t.Context(), driver.Route{})
		require.NoError(t, err)
		return identity
	}
	direct := identify()
	assert.NotEmpty(t, direct.ID)
	assert.False(t, direct.Changeable)
	a.broker.URL = "kafka://" + a.proxy.Addr()
	assert.Equal(t, direct, identify())
}
