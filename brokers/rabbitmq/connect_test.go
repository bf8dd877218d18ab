package rabbitmq_test

import (
	"context"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/rabbitmq"
	"github.com/mulligan/mulligan/internal/testbrokers/tcpproxy"
)

func TestWhatTheBrokerCannotServeIsAConfigError(t *testing.T) {
	type consumers = map[string]brokers.ConsumerConfig
	for name, c := range map[string]struct {
		exchange  *string
		consumers consumers
		want      string
	}{
		"strict":            {nil, consumers{"a": {Topic: "t", Ordering: brokers.OrderStrict}}, "consumers.a.ordering"},
		"long wait queue":   {nil, consumers{"a": {Topic: strings.Repeat("t", 241)}}, "over RabbitMQ's limit of 255"},
		"reserved topic":    {nil, consumers{"a": {Topic: "amq.orders"}}, "consumers.a.topic"},
		"reserved queue":    {nil, consumers{"a": {Topic: "t", Queue: "amq.q"}}, "consumers.a.queue"},
		"reserved exchange": {new("amq.mine"), nil, "brokers.main.exchange"},
		"a wait queue":      {nil, consumers{"a": {Topic: "t", DeadLetterQueue: "t-a-retry-3s"}}, "name of a wait queue"},
		"two on one queue":  {new(""), consumers{"a": {Topic: "t"}, "b": {Topic: "t"}}, "consumer a already reads"},
	} {
		t.Run(name, func(t *testing.T) {
			err := openError(t, brokers.BrokerConfig{URL: "amqp://" + silentAddress(t), Exchange: c.exchange}, c.consumers, time.Second)
			assert.ErrorAs(t, err, new(*brokers.ConfigError))
			assert.ErrorContains(t, err, c.want)
		})
	}
}

func TestBadlyEscapedPasswordIsNotShown(t *testing.T) {
	for _, password := range []string{"7731%zz", "7731 x", "7731/x", "7731?x", "7731#x", "x/7731", "x@y/7731", "7731\x01", "[7731"} {
		err := openError(t, brokers.BrokerConfig{URL: "amqp://user:" + password + "@" + silentAddress(t) + "/"}, nil, time.Second)
		assert.ErrorContains(t, err, "percent-encode")
		assert.NotContains(t, err.Error(), "7731")
	}
}

func TestOpenGivesUpOnASilentAddress(t *testing.T) {
	address := silentAddress(t)
	err := openError(t, brokers.BrokerConfig{URL: "amqp://user:hunter2@" + address}, nil, 100*time.Millisecond)
	assert.ErrorIs(t, err, context.DeadlineExceeded)
	assert.ErrorContains(t, err, address)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestWrongPasswordIsNotShown(t *testing.T) {
	t.Parallel()
	address, err := url.Parse(newSandbox(t).direct)
	require.NoError(t, err)
	address.User = url.UserPassword(address.User.Username(), "hunter2")
	err = openError(t, brokers.BrokerConfig{URL: address.String()}, nil, waitLimit)
	assert.ErrorContains(t, err, "username or password")
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestHostsThatAreSilentOrDownArePassed(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	silent, down, spare := silentAddress(t), tcpproxy.New(t, s.address().Host), tcpproxy.New(t, s.address().Host)
	down.Refuse(true)
	spare.Refuse(true)
	s.broker.URL = strings.Replace(s.broker.URL, s.proxy.Addr(), silent+","+down.Addr()+", "+s.proxy.Addr()+","+spare.Addr(), 1)
	var spareDials atomic.Int32
	s.options = append(s.options, rabbitmq.WithConfig(func(config *amqp.Config) {
		config.Dial = func(network, address string) (net.Conn, error) {
			if address == spare.Addr() {
				spareDials.Add(1)
			}
			return net.Dial(network, address)
		}
	}))
	client := s.open()

	before := spareDials.Load()
	spare.Refuse(false)
	s.proxy.Refuse(true)
	s.proxy.Cut()
	s.await("the next host", func() bool { return client.Health(t.Context()) == nil && spareDials.Load() > before })
}

func TestRefusalIsNotHeldUpByASilentHost(t *testing.T) {
	t.Parallel()
	address := newSandbox(t).address()
	address.Host, address.Path = silentAddress(t)+","+address.Host, address.Path+"-unknown"
	err := openError(t, brokers.BrokerConfig{URL: address.String()}, nil, waitLimit)
	assert.ErrorContains(t, err, "the virtual host does not exist")
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
}

func TestSettingsThatContradictAreConfigErrors(t *testing.T) {
	host := silentAddress(t)
	for want, broker := range map[string]brokers.BrokerConfig{
		"the URL has credentials too": {URL: "amqp://a:7731@" + host, Username: "a", Password: "7731"},
		"has TLS settings too":        {URL: "amqps://" + host + "?cacertfile=ca.pem", TLS: &brokers.TLSConfig{}},
		"connects in the clear":       {URL: "amqp://" + host + "?cacertfile=ca.pem"},
		"not a valid AMQP URL":        {URL: "amqp://a:7731@" + host + ",/"},
		"a password in the clear":     {URL: "amqps://" + host, TLS: &brokers.TLSConfig{}, ManagementURL: "http://a:7731@" + host},
		"reached over TLS":            {URL: "amqps://a:7731@" + host, ManagementURL: "http://" + host},
		"management_url: is not":      {URL: "amqp://" + host, ManagementURL: "http://a:7731/x@" + host},
		"write https://HOST:PORT":     {URL: "amqp://" + host, ManagementURL: host},
	} {
		err := openError(t, broker, nil, time.Second)
		assert.ErrorAs(t, err, new(*brokers.ConfigError))
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "7731")
	}
}
