package brokers

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/brokers/internal/yamlconfig"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/retry"
)

const (
	defaultConcurrency = 16
	defaultLease       = 30 * time.Second
	defaultMaxPause    = time.Hour

	receiptSuffix, suspectSuffix = "-receipts", "-suspects"
)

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
		findDeadLetterReaders(siblings)
	}
	return routes, errors.Join(errs...)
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
		DeadLetterQueue: cmp.Or(names.canonical(consumer.DeadLetterQueue), base+attempt.DeadLetterSuffix),
		ReceiptQueue:    base + receiptSuffix,
		SuspectQueue:    base + suspectSuffix,
		MaxPause:        maxPause,
		Policy:          consumer.Retry.over(c.Retry.over(retry.DefaultPolicy())),
		Ordering:        cmp.Or(consumer.Ordering, OrderKey),
		Concurrency:     cmp.Or(consumer.Concurrency, defaultConcurrency),
		Timeout:         attempt.Timeout(consumer.Timeout),
		Start:           cmp.Or(consumer.Start, StartOldest),
		Lease:           consumer.Lease,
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
