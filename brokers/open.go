package brokers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/brokers/internal/quarantine"
	"github.com/mulligan/mulligan/brokers/internal/yamlconfig"
)

// Open checks cfg and connects to each of its brokers, through the drivers
// among opts. ctx bounds the connecting alone, as does a limit of 30 seconds.
// It does not wait for a broker that consumers only drain.
// Faults in cfg are of type [*ConfigError].
func Open(ctx context.Context, cfg Config, opts ...Option) (*Client, error) {
	c, err := newClient(cfg, opts)
	if err != nil || c.lazy {
		return c, err
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, b := range c.brokers {
		if !b.isOnlyDrained() {
			group.Go(func() error { return c.ping(ctx, b) })
		}
	}
	if err := group.Wait(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// newClient returns a client that has yet to connect.
func newClient(cfg Config, opts []Option) (*Client, error) {
	routes, err := cfg.routes()
	if err != nil {
		return nil, err
	}
	c := &Client{options: newOptions(opts), config: cfg, file: cfg.file, brokers: map[string]*broker{}, consumers: map[string]*consumer{}}
	c.closed, c.setClosed = context.WithCancel(context.Background())
	c.process = quarantine.NewProcess()
	c.close = sync.OnceValue(c.shutDown)

	routesIn := map[string][]driver.Route{}
	for _, name := range sortedKeys(cfg.Brokers) {
		err := c.addBroker(cfg, name, routes[name])
		if namespace := namespaceOf(cfg.Brokers[name]); err == nil {
			routesIn[namespace] = append(routesIn[namespace], routes[name]...)
			err = cfg.checkNames(name, routesIn[namespace])
		}
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	for _, b := range c.brokers {
		for _, old := range b.consumers {
			if cons := c.consumers[old.route.Consumer]; old.isOld {
				cons.old, old.rules = old, cons.rules
			}
		}
	}
	return c, nil
}

// namespaceOf is the same for brokers whose names can clash. On AWS each account has its own.
func namespaceOf(settings BrokerConfig) string {
	if namingAt(settings.URL) == (naming{}) {
		return settings.URL
	}
	account, _, _ := strings.Cut(strings.TrimSpace(settings.RoleARN), ":role/")
	return settings.URL + " " + account
}

func (c *Client) addBroker(cfg Config, name string, routes []driver.Route) error {
	opened, err := c.resolve(cfg, name, routes)
	if err != nil {
		return err
	}
	settings := cfg.Brokers[name]
	url := strings.TrimSpace(settings.URL)
	b := &broker{Broker: opened, name: name, address: brokerurl.Redact(url), naming: namingAt(url), provision: settings.Provision}
	c.brokers[name] = b

	owners := map[string]*consumer{}
	for _, route := range routes {
		added := newConsumer(cfg, b, route)
		if !added.isOld {
			c.consumers[route.Consumer] = added
		}
		b.consumers = append(b.consumers, added)
		owners[cfg.route(route.Consumer, name).DeadLetterQueue] = added
	}
	for _, reader := range b.consumers {
		reader.deadLettersOf = owners[reader.route.Topic]
	}
	return nil
}

// newConsumer completes a route that b has resolved.
func newConsumer(cfg Config, b *broker, route driver.Route) *consumer {
	settings := cfg.Consumers[route.Consumer]
	route.RedriveQueue, route.Lease = cmp.Or(route.RedriveQueue, route.Queue), cmp.Or(route.Lease, defaultLease)
	route.MostPrefetched = settings.RateLimit.within(route.Lease)
	if settings.DrainFrom != "" { // two brokers share the rate
		route.MostPrefetched = settings.RateLimit.within(route.Lease / 2)
	}
	added := &consumer{broker: b, route: route, rules: settings.rules(cfg.Service, route), isOld: settings.DrainFrom == b.name && b.name != ""}
	added.maxRounds = cmp.Or(settings.Recover, &RecoverConfig{}).Rounds()
	added.identity.init(strings.TrimSpace(cfg.Brokers[b.name].URL))
	if route.Base != b.naming.plainBase(settings.Topic, route.Consumer) {
		added.identity.scope = route.Base
	}
	return added
}

// resolve opens the named broker, and has it resolve routes in place. A consumer that
// has moved for the sake of strict order drains its old broker in the order that it had there.
func (c *Client) resolve(cfg Config, name string, routes []driver.Route) (driver.Broker, error) {
	for {
		opened, err := c.openBroker(cfg, name)
		if err != nil {
			return nil, err
		}
		resolved := slices.Clone(routes)
		if err = opened.Resolve(resolved); err == nil {
			copy(routes, resolved)
			return opened, nil
		}
		fault, _ := errors.AsType[*driver.ConfigError](err)
		weakened := false
		for i := range routes {
			isOld := cfg.Consumers[routes[i].Consumer].DrainFrom == name
			if fault != nil && fault.Key == "ordering" && fault.Consumer == routes[i].Consumer && isOld && routes[i].Ordering == OrderStrict {
				routes[i].Ordering, weakened = OrderKey, true
			}
		}
		if closeErr := opened.Close(); closeErr != nil || !weakened {
			return nil, errors.Join(c.withLine(name, err), closeErr)
		}
	}
}

func (c *Client) openBroker(cfg Config, name string) (driver.Broker, error) {
	settings := cfg.Brokers[name]
	url := strings.TrimSpace(settings.URL) // a secret read from a file often ends in a newline
	d, ok := c.drivers[brokerurl.Scheme(url)]
	if !ok {
		return nil, c.noDriver(name, brokerurl.Scheme(url))
	}
	tls, err := cfg.loadTLS(name)
	if err != nil {
		return nil, err
	}
	opened, err := d.Open(driver.Settings{
		URL:                 url,
		TLS:                 tls,
		TLSSource:           settings.TLS.source(),
		Username:            settings.Username,
		Password:            strings.TrimRight(settings.Password, "\r\n"),
		SASL:                settings.SASL,
		ManagementURL:       strings.TrimSpace(settings.ManagementURL),
		RoleARN:             strings.TrimSpace(settings.RoleARN),
		Provision:           settings.Provision,
		Exchange:            settings.Exchange,
		Partitions:          settings.Partitions,
		RetryPartitions:     settings.RetryPartitions,
		ReplicationFactor:   settings.ReplicationFactor,
		DeadLetterRetention: settings.DeadLetterRetention,
		Logger:              c.logger.With("broker", name),
		Pool:                c.pool,
	})
	if err != nil {
		return nil, c.withLine(name, err)
	}
	return opened, nil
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

// withLine gives a driver's refusal its file and line.
func (c *Client) withLine(broker string, err error) error {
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
