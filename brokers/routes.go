package brokers

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/brokers/internal/yamlconfig"
	"github.com/mulligan/mulligan/internal/attempt"
)

const (
	defaultConcurrency = 16
	defaultLease       = 30 * time.Second
	defaultMaxPause    = time.Hour

	receiptSuffix, suspectSuffix = "-receipts", "-suspects"
)

// routes checks all that does not depend on a driver, applies the defaults, and returns each
// broker's routes in the order of their consumers' names. A consumer that drains has two.
func (c Config) routes() (map[string][]driver.Route, error) {
	var errs []error
	if len(c.Brokers) == 0 {
		return nil, c.file.errorf("brokers", "there is no broker: add one, such as main: {url: memory://}")
	}
	if c.Archive.Retention < 0 {
		errs = append(errs, c.file.errorf("archive.retention", "%v is negative: use a time such as 720h", c.Archive.Retention))
	}
	if c.Alerts.After < 0 {
		errs = append(errs, c.file.errorf("alerts.after", "%v is negative: use a time such as 5m", c.Alerts.After))
	}
	for _, name := range sortedKeys(c.Brokers) {
		errs = append(errs, c.checkBroker(name))
	}
	shared, err := c.policies()
	if err := cmp.Or(err, c.checkNaming()); err != nil {
		return nil, errors.Join(append(errs, err)...)
	}
	routes := map[string][]driver.Route{}
	for _, name := range sortedKeys(c.Consumers) {
		broker, brokerErr := c.BrokerOf(name)
		keys, policyErr := shared.ofConsumer(name)
		route := c.route(name, broker)
		route.Policy, route.Profiles = keys.policy(), shared.profiles
		errs = append(errs, brokerErr, cmp.Or(c.checkRoute(route), policyErr, shared.checkRules("consumers."+name, c.Consumers[name].Rules)))
		routes[broker] = append(routes[broker], route)
		if old := c.Consumers[name].DrainFrom; old != "" {
			oldRoute := c.route(name, old)
			oldRoute.Policy, oldRoute.Profiles = route.Policy, route.Profiles
			routes[old] = append(routes[old], oldRoute)
		}
	}
	for _, siblings := range routes {
		findDeadLetterReaders(siblings)
	}
	return routes, cmp.Or(errors.Join(errs...), shared.checkDefaults())
}

// BrokerOf returns the name of a consumer's broker, which the config may leave
// out where there is only one beside the one that the consumer drains.
func (c Config) BrokerOf(consumer string) (string, error) {
	settings, key := c.Consumers[consumer], "consumers."+consumer
	name, old := settings.Broker, settings.DrainFrom
	if err := cmp.Or(c.checkBrokerExists(key+".broker", name), c.checkBrokerExists(key+".drain_from", old)); err != nil {
		return "", err
	}
	if name == "" {
		others := slices.DeleteFunc(sortedKeys(c.Brokers), func(other string) bool { return other == old && old != "" })
		if len(others) > 1 {
			return "", c.file.errorf(key+".broker", "is needed where there are several brokers: choose from %s", strings.Join(others, ", "))
		}
		name = append(others, old)[0]
	}
	if old != "" && hasSameQueues(c.Brokers[old], c.Brokers[name]) {
		return "", c.file.errorf(key+".drain_from", `is where the consumer is now: give its broker the new URL, or set drain_from to ""`)
	}
	return name, nil
}

// hasSameQueues sees through another login or spelling. On AWS the scheme and the query change a queue's name.
func hasSameQueues(a, b BrokerConfig) bool {
	a.URL, b.URL = strings.TrimSpace(a.URL), strings.TrimSpace(b.URL)
	if namingAt(a.URL) != (naming{}) {
		return namespaceOf(a) == namespaceOf(b)
	}
	var first, second brokerIdentity
	first.init(a.URL)
	second.init(b.URL)
	return first.Broker == second.Broker
}

// checkBrokerExists lets an empty name pass.
func (c Config) checkBrokerExists(key, name string) error {
	if _, ok := c.Brokers[name]; ok || name == "" {
		return nil
	}
	return c.file.errorf(key, "unknown broker %q (%s)", brokerurl.RedactName(name), yamlconfig.Suggest(name, sortedKeys(c.Brokers)))
}

// route returns a consumer's on the named broker, but for its policies.
func (c Config) route(name, broker string) driver.Route {
	consumer, names := c.Consumers[name], namingAt(c.Brokers[broker].URL)
	topic := names.stem(consumer.Topic)
	base, deadLetters := c.namesOf(name, topic)
	var maxPause time.Duration
	if consumer.Outage != nil {
		maxPause = cmp.Or(consumer.Outage.MaxPause, defaultMaxPause)
	}
	return driver.Route{
		Consumer:          name,
		Topic:             names.canonical(consumer.Topic),
		Base:              base,
		Queue:             names.canonical(consumer.Queue),
		DeadLetterQueue:   cmp.Or(names.canonical(consumer.DeadLetterQueue), deadLetters),
		OthersDeadLetters: c.othersDeadLetters(topic),
		ReceiptQueue:      base + receiptSuffix,
		SuspectQueue:      base + suspectSuffix,
		MaxPause:          maxPause,
		Ruled:             consumer.ruledProfiles(),
		Ordering:          cmp.Or(consumer.Ordering, OrderKey),
		Concurrency:       cmp.Or(consumer.Concurrency, defaultConcurrency),
		Timeout:           attempt.Timeout(consumer.Timeout),
		Start:             cmp.Or(consumer.Start, StartOldest),
		Lease:             consumer.Lease,
	}
}

func findDeadLetterReaders(routes []driver.Route) {
	deadLetterQueues := map[string]bool{}
	for _, route := range routes {
		deadLetterQueues[route.DeadLetterQueue] = true
	}
	for i := range routes {
		if route := &routes[i]; deadLetterQueues[route.Topic] {
			route.ReadsDeadLetters = true
			route.Queue = cmp.Or(route.Queue, route.Topic)
		}
	}
}
