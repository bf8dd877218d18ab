package brokers

import (
	"context"
	"strings"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/internal/awsname"
)

// naming reads the names of one broker's topics and queues, which on AWS may be
// ARNs or URLs. Its zero value, for any other broker, takes each name as it is.
type naming struct{ awsRegion string }

func namingAt(url string) naming {
	if driverPackages[brokerurl.Scheme(url)] != "sqs" {
		return naming{}
	}
	_, rest, _ := strings.Cut(brokerurl.Redact(strings.TrimSpace(url)), "://")
	return naming{strings.TrimSuffix(rest, "/")}
}

// canonical gives a queue's URL and its ARN one spelling.
func (n naming) canonical(name string) string {
	if n.awsRegion == "" {
		return name
	}
	return awsname.Canonical(name, n.awsRegion)
}

// stem is what stands for a topic in the names that are made from it.
func (n naming) stem(topic string) string {
	if last := awsname.LastPart(topic); n.awsRegion != "" && last != topic {
		return strings.TrimSuffix(last, awsname.FIFOSuffix)
	}
	return topic
}

// plainBase is a consumer's base name if neither a naming nor its base_name gives it another.
func (n naming) plainBase(topic, consumer string) string { return n.stem(topic) + "-" + consumer }

// beside reads a name that was found in queue. A plain one was written by someone
// in that queue's account and region, which need not be the reader's.
func (n naming) beside(queue, service, name string) string {
	at, err := awsname.Parse(queue, n.awsRegion)
	if n.awsRegion == "" || err != nil || awsname.IsAddress(name) {
		return n.canonical(name)
	}
	return at.Beside(service, awsname.ReplaceDots(name)).String()
}

// sameName reports whether two names or addresses are those of one queue or topic.
// It asks the broker only to compare a name with an address that ends in it.
func (b *broker) sameName(ctx context.Context, one, other string) (bool, error) {
	locator, ok := b.Broker.(driver.Locator)
	if !ok {
		return one == other, nil
	}
	return awsname.Same(b.naming.canonical(one), b.naming.canonical(other), func(name string) (string, error) {
		return locator.Locate(ctx, name)
	})
}

// noteReturnAddress has a consumer's records give its redrive queue's address where a plain
// name would be read as another queue's: in a dead-letter queue that may be elsewhere.
func (c *consumer) noteReturnAddress(ctx context.Context) error {
	locator, ok := c.broker.Broker.(driver.Locator)
	if !ok || !awsname.IsAddress(c.route.DeadLetterQueue) {
		return nil
	}
	address, err := locator.Locate(ctx, c.route.RedriveQueue)
	if err == nil {
		c.returnAddress.Store(&address)
	}
	return err
}

// returnTo is for a record's ReturnTo.
func (c *consumer) returnTo() string {
	if address := c.returnAddress.Load(); address != nil {
		return *address
	}
	return c.route.RedriveQueue
}
