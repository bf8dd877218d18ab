package brokers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/brokers/internal/yamlconfig"
	"github.com/mulligan/mulligan/internal/attempt"
)

// assemble returns a client that has yet to connect.
func assemble(cfg Config, opts []Option) (*Client, error) {
	routes, err := cfg.routes()
	if err != nil {
		return nil, err
	}
	c := &Client{options: gather(opts), file: cfg.file, brokers: map[string]*broker{}, consumers: map[string]*consumer{}}
	c.closed, c.markClosed = context.WithCancel(context.Background())
	c.gate, c.opened = newExclusiveGate(), time.Now()
	c.close = sync.OnceValue(c.shutDown)

	routesAt := map[string][]driver.Route{}
	for _, name := range sortedKeys(cfg.Brokers) {
		err := c.addBroker(cfg, name, routes[name])
		if place := placeOf(cfg.Brokers[name]); err == nil {
			routesAt[place] = append(routesAt[place], routes[name]...)
			err = cfg.checkNames(routesAt[place])
		}
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

// placeOf is the same for brokers whose names can clash. On AWS each account has its own.
func placeOf(settings BrokerConfig) string {
	if namingAt(settings.URL) == (naming{}) {
		return settings.URL
	}
	account, _, _ := strings.Cut(strings.TrimSpace(settings.RoleARN), ":role/")
	return settings.URL + " " + account
}

func (c *Client) addBroker(cfg Config, name string, routes []driver.Route) error {
	settings := cfg.Brokers[name]
	url := strings.TrimSpace(settings.URL) // a secret read from a file often ends in a newline
	d, ok := c.drivers[brokerurl.Scheme(url)]
	if !ok {
		return c.noDriver(name, brokerurl.Scheme(url))
	}
	tls, err := cfg.loadTLS(name)
	if err != nil {
		return err
	}
	opened, err := d.Open(driver.Settings{
		URL:                 url,
		TLS:                 tls,
		Username:            settings.Username,
		Password:            strings.TrimRight(settings.Password, "\r\n"),
		SASL:                settings.SASL,
		ManagementURL:       strings.TrimSpace(settings.ManagementURL),
		RoleARN:             strings.TrimSpace(settings.RoleARN),
		Provision:           settings.Provision,
		Exchange:            settings.Exchange,
		Partitions:          settings.Partitions,
		ReplicationFactor:   settings.ReplicationFactor,
		DeadLetterRetention: settings.DeadLetterRetention,
		Logger:              c.logger.With("broker", name),
	})
	if err != nil {
		return c.locate(name, err)
	}
	b := &broker{Broker: opened, name: name, address: brokerurl.Redact(url), naming: namingAt(url), provision: settings.Provision}
	c.brokers[name] = b
	if err := b.Resolve(routes); err != nil {
		return c.locate(name, err)
	}

	owners := map[string]*consumer{}
	for _, route := range routes {
		route.RedriveQueue, route.Lease = cmp.Or(route.RedriveQueue, route.Queue), cmp.Or(route.Lease, defaultLease)
		added := &consumer{broker: b, route: route, rules: attempt.Rules{Policy: route.Policy, Timeout: route.Timeout}}
		added.brokerName.init(url)
		c.consumers[route.Consumer] = added
		b.consumers = append(b.consumers, added)
		owners[cfg.route(route.Consumer).DeadLetterQueue] = added
	}
	for _, reader := range b.consumers {
		reader.deadLettersOf = owners[reader.route.Topic]
	}
	return nil
}

// driverPackages names the package that serves each scheme, for the cure in an error.
var driverPackages = map[string]string{
	"memory": "memory", "kafka": "kafka", "amqp": "rabbitmq", "amqps": "rabbitmq", "sqs": "sqs", "sns": "sqs",
}

func (c *Client) noDriver(name, scheme string) error {
	cure := yamlconfig.Suggest(scheme, sortedKeys(c.drivers))
	if pkg, ok := driverPackages[scheme]; ok {
		cure = "pass " + pkg + ".Driver() to brokers.Open"
	}
	return c.file.errorf("brokers."+name+".url", "no driver for the scheme %q (%s)", scheme, cure)
}

// locate gives a driver's refusal its file and line.
func (c *Client) locate(broker string, err error) error {
	fault, ok := errors.AsType[*driver.ConfigError](err)
	switch {
	case !ok:
		return fmt.Errorf("broker %s: %w", broker, err)
	case fault.Consumer != "":
		return c.file.errorf("consumers."+fault.Consumer+"."+fault.Key, "%s", fault.Problem)
	default:
		return c.file.errorf("brokers."+broker+"."+fault.Key, "%s", fault.Problem)
	}
}
