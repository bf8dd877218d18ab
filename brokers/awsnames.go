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

func (n naming) lastPart(name string) string {
	if n.awsRegion == "" {
		return name
	}
	return awsname.LastPart(name)
}

// base is TOPIC-CONSUMER, from which a consumer's other names are made.
func (n naming) base(topic, consumer string) string {
	if last := n.lastPart(topic); last != topic {
		topic = strings.TrimSuffix(last, ".fifo")
	}
	return topic + "-" + consumer
}

// beside reads a name that was found in queue. A plain one was written by someone
// in that queue's account and region, which need not be the reader's.
func (n naming) beside(queue, service, name string) string {
	at, err := awsname.Parse(queue, n.awsRegion)
	if n.awsRegion == "" || err != nil || awsname.IsAddress(name) {
		return n.canonical(name)
	}
	stem, fifo := strings.CutSuffix(name, ".fifo")
	if stem = strings.ReplaceAll(stem, ".", "-"); fifo {
		stem += ".fifo"
	}
	return at.Beside(service, stem).String()
}

// sameQueue asks the broker only where a name and an address may be one queue's.
func (b *broker) sameQueue(ctx context.Context, one, other string) (bool, error) {
	locator, ok := b.Broker.(driver.Locator)
	if one == other || !ok || b.naming.lastPart(one) != b.naming.lastPart(other) {
		return one == other, nil
	}
	one, err := locator.Locate(ctx, one)
	if err != nil {
		return false, err
	}
	other, err = locator.Locate(ctx, other)
	return one == other, err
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

// sameTopic knows a name and an address for one topic's. Where the account cannot be
// learnt they differ, so that publishing to an ARN needs nothing but the ARN.
func (c *Client) sameTopic(ctx context.Context, b *broker, one, other string) bool {
	locator, ok := b.Broker.(driver.Locator)
	if !ok || one == other || b.naming.lastPart(one) != b.naming.lastPart(other) {
		return one == other
	}
	var places []awsname.ARN
	err := c.call(ctx, func(ctx context.Context) error {
		for _, name := range []string{one, other} {
			address, err := locator.Locate(ctx, b.naming.canonical(name))
			if err != nil {
				return err
			}
			place, _ := awsname.Parse(address, "")
			places = append(places, place)
		}
		return nil
	})
	return err == nil && places[0].IsBeside(places[1])
}
