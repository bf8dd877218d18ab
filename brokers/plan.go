package brokers

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/brokers/internal/yamlconfig"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/retry"
)

const (
	defaultConcurrency = 16
	maxConcurrency     = 10_000
	defaultLease       = 30 * time.Second
	maxLease           = 12 * time.Hour
	defaultMaxPause    = time.Hour
	// longestPause is half the time for which a waiting retry is kept.
	longestPause  = 7 * 24 * time.Hour
	maxNameLength = 255
)

var consumerName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,255}$`)

// routes checks all that does not depend on a driver, applies the defaults, and
// returns each broker's routes in the order of their consumers' names.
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
	if err := c.checkPolicy("retry", c.Retry.over(retry.DefaultPolicy()), c.Retry.InitialDelay != nil); err != nil {
		return nil, errors.Join(append(errs, err)...)
	}
	routes := map[string][]driver.Route{}
	for _, name := range sortedKeys(c.Consumers) {
		broker, err := c.brokerOf(name)
		route := c.route(name)
		errs = append(errs, err, c.checkRoute(route))
		routes[broker] = append(routes[broker], route)
	}
	for _, siblings := range routes {
		markDeadLetterReaders(siblings)
	}
	return routes, errors.Join(errs...)
}

func (c Config) checkBroker(name string) error {
	broker, key := c.Brokers[name], "brokers."+name
	switch {
	case broker.URL == "":
		return c.file.errorf(key+".url", "is missing or empty: give one, such as kafka://localhost:9092")
	case brokerurl.Scheme(broker.URL) == "":
		return c.file.errorf(key+".url", "has no scheme: start it with memory://, kafka://, amqp://, sqs:// or sns://")
	case broker.Password != "" && broker.Username == "":
		return c.file.errorf(key+".username", "is missing or empty beside a password: give both")
	case broker.Partitions < 0:
		return c.file.errorf(key+".partitions", "%d is negative: use 1 or more", broker.Partitions)
	case broker.DeadLetterRetention < 0:
		return c.file.errorf(key+".dead_letter_retention", "%v is negative: use a time such as 30d, or 0s for no limit", broker.DeadLetterRetention)
	case broker.ReplicationFactor < 0:
		return c.file.errorf(key+".replication_factor", "%d is negative: use 1 or more", broker.ReplicationFactor)
	}
	return nil
}

func (c Config) brokerOf(consumer string) (string, error) {
	name, key, known := c.Consumers[consumer].Broker, "consumers."+consumer+".broker", sortedKeys(c.Brokers)
	if name == "" && len(known) == 1 {
		return known[0], nil
	}
	if name == "" {
		return "", c.file.errorf(key, "is needed where there are several brokers: choose from %s", strings.Join(known, ", "))
	}
	if _, ok := c.Brokers[name]; !ok {
		return "", c.file.errorf(key, "unknown broker %q (%s)", brokerurl.RedactName(name), yamlconfig.Suggest(name, known))
	}
	return name, nil
}

func (c Config) route(name string) driver.Route {
	consumer := c.Consumers[name]
	broker, _ := c.brokerOf(name) // routes reports one that is unknown
	names := namingAt(c.Brokers[broker].URL)
	base := names.base(consumer.Topic, name)
	var maxPause time.Duration
	if consumer.Outage != nil {
		maxPause = cmp.Or(consumer.Outage.MaxPause, defaultMaxPause)
	}
	return driver.Route{
		Consumer:        name,
		Topic:           names.canonical(consumer.Topic),
		Base:            base,
		Queue:           names.canonical(consumer.Queue),
		DeadLetterQueue: cmp.Or(names.canonical(consumer.DeadLetterQueue), base+"-dlq"),
		ReceiptQueue:    base + receiptSuffix,
		SuspectQueue:    base + "-suspects",
		MaxPause:        maxPause,
		Policy:          consumer.Retry.over(c.Retry.over(retry.DefaultPolicy())),
		Ordering:        cmp.Or(consumer.Ordering, OrderKey),
		Concurrency:     cmp.Or(consumer.Concurrency, defaultConcurrency),
		Timeout:         attempt.Timeout(consumer.Timeout),
		Start:           cmp.Or(consumer.Start, StartOldest),
		Lease:           consumer.Lease,
	}
}

func (c Config) checkRoute(route driver.Route) error {
	consumer, key := c.Consumers[route.Consumer], "consumers."+route.Consumer
	const badName = "%.60q is not a usable name: use at most 255 bytes of printable text, with no space at either end"
	switch {
	case !consumerName.MatchString(route.Consumer):
		return c.file.errorf(key, "a consumer's name goes into the names of queues: use only letters, digits and _ . -")
	case route.Topic == "":
		return c.file.errorf(key+".topic", "is missing or empty: name the topic to read")
	case !usableName(consumer.Topic):
		return c.file.errorf(key+".topic", badName, consumer.Topic)
	case !usableName(consumer.Queue):
		return c.file.errorf(key+".queue", badName, consumer.Queue)
	case !usableName(consumer.DeadLetterQueue):
		return c.file.errorf(key+".dead_letter_queue", badName, consumer.DeadLetterQueue)
	case route.DeadLetterQueue == route.Topic:
		return c.file.errorf(key+".dead_letter_queue", "is the consumer's own topic, so dead letters would loop: choose another name")
	case route.Concurrency < 1 || route.Concurrency > maxConcurrency:
		return c.file.errorf(key+".concurrency", "%d is out of range: use 1 to %d", route.Concurrency, maxConcurrency)
	case route.Ordering != OrderNone && route.Ordering != OrderKey && route.Ordering != OrderStrict:
		return c.file.errorf(key+".ordering", "unknown ordering %.40q: use none, key or strict", route.Ordering)
	case route.Start != StartOldest && route.Start != StartNewest:
		return c.file.errorf(key+".start", "unknown start %.40q: use oldest or newest", route.Start)
	case route.Timeout < 0:
		return c.file.errorf(key+".timeout", "%v is negative: use 0s for no timeout, or in Go brokers.NoTimeout", consumer.Timeout)
	case route.Lease != 0 && (route.Lease < time.Second || route.Lease > maxLease):
		return c.file.errorf(key+".lease", "%v is out of range: use 1s to 12h", route.Lease)
	case route.MaxPause < 0 || route.MaxPause > longestPause:
		return c.file.errorf(key+".outage.max_pause", "%v is out of range: use up to 168h", route.MaxPause)
	}
	return c.checkPolicy(key+".retry", route.Policy, cmp.Or(consumer.Retry.InitialDelay, c.Retry.InitialDelay) != nil)
}

// checkPolicy lets max_delay cap the default initial_delay, but not one that was chosen.
func (c Config) checkPolicy(key string, policy retry.Policy, delayChosen bool) error {
	if fault, ok := errors.AsType[*retry.PolicyError](policy.Validate()); ok {
		return c.file.errorf(key+"."+fault.Key, "%s", fault.Problem)
	}
	if delayChosen && policy.InitialDelay > policy.MaxDelay {
		return c.file.errorf(key+".initial_delay", "%v is more than max_delay, %v: raise max_delay", policy.InitialDelay, policy.MaxDelay)
	}
	return nil
}

func usableName(name string) bool {
	return len(name) <= maxNameLength && utf8.ValidString(name) && name == strings.TrimSpace(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}
