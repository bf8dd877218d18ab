package brokers

import (
	"errors"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
)

const (
	maxConcurrency = 10_000
	maxLease       = 12 * time.Hour
	// longestPause is half the time for which a waiting retry is kept.
	longestPause  = 7 * 24 * time.Hour
	maxNameLength = 255

	badName = "%.60q is not a usable name: use at most 255 bytes of printable text, with no space at either end"
)

var consumerName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,255}$`)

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
	case broker.RetryPartitions < 0:
		return c.file.errorf(key+".retry_partitions", "%d is negative: use 1 or more", broker.RetryPartitions)
	case broker.DeadLetterRetention < 0:
		return c.file.errorf(key+".dead_letter_retention", "%v is negative: use a time such as 30d, or 0s for no limit", broker.DeadLetterRetention)
	case broker.ReplicationFactor < 0:
		return c.file.errorf(key+".replication_factor", "%d is negative: use 1 or more", broker.ReplicationFactor)
	}
	return nil
}

func (c Config) checkRoute(route driver.Route) error {
	consumer, key := c.Consumers[route.Consumer], "consumers."+route.Consumer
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
	case !usableName(consumer.BaseName):
		return c.file.errorf(key+".base_name", badName, consumer.BaseName)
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
	case consumer.Recover != nil && (consumer.Recover.Interval() < time.Second || consumer.Recover.Interval() > longestPause):
		return c.file.errorf(key+".recover.every", "%v is out of range: use 1s to 7d", consumer.Recover.Every)
	case consumer.Recover != nil && (consumer.Recover.Rounds() < 1 || consumer.Recover.Rounds() > 100):
		return c.file.errorf(key+".recover.max_rounds", "%d is out of range: use 1 to 100", consumer.Recover.MaxRounds)
	case consumer.ExpiresAfter < 0:
		return c.file.errorf(key+".expires_after", "%v is negative: use a time such as 5m, or 0s for never", consumer.ExpiresAfter)
	case !consumer.RateLimit.isValid():
		return c.file.errorf(key+".rate_limit", "%v is out of range: use 1/h to 1000000/s, or none", consumer.RateLimit)
	}
	return nil
}

func usableName(name string) bool {
	return len(name) <= maxNameLength && utf8.ValidString(name) && name == strings.TrimSpace(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

// checkNames refuses a name that two consumers would share, once their driver
// has resolved it. A consumer may read another's dead-letter queue, as long as
// that forms no ring.
func (c Config) checkNames(broker string, routes []driver.Route) error {
	var errs []error
	type name struct{ kind, text string }
	owners := map[name]string{}
	claim := func(route driver.Route, key string, n name) bool {
		owner, taken := owners[n]
		if taken {
			cure := "choose another"
			if c.Naming != (NamingConfig{}) {
				cure += ", or put {topic} and {consumer} in the names under naming" + c.file.where("naming")
			}
			errs = append(errs, c.file.errorf("consumers."+route.Consumer+key, "the name %q is already taken by consumer %s: %s", n.text, owner, cure))
		}
		owners[n] = route.Consumer
		return !taken
	}
	next := map[string]string{}
	for _, route := range routes {
		baseIsFree := claim(route, "", name{"retry queues", route.Base})
		if baseIsFree {
			claim(route, "", name{"queue", route.ReceiptQueue})
			claim(route, "", name{"queue", route.SuspectQueue})
		}
		claim(route, ".dead_letter_queue", name{"queue", route.DeadLetterQueue})
		switch {
		case route.QueueIsGroup:
			claim(route, ".queue", name{"group that reads " + route.Topic, route.Queue})
		case route.ReadsDeadLetters:
			claim(route, ".queue", name{"dead-letter reader", route.Queue})
		default:
			claim(route, ".queue", name{"queue", route.Queue})
		}
		if route.ReadsDeadLetters {
			next[route.Topic] = c.route(route.Consumer, broker).DeadLetterQueue
		}
	}
	for _, route := range routes {
		for topic, hops := next[route.Topic], 0; topic != "" && hops < len(next); topic, hops = next[topic], hops+1 {
			if topic == route.Topic {
				return c.file.errorf("consumers."+route.Consumer+".dead_letter_queue",
					"leads back to topic %q, so dead letters would loop: choose another name", route.Topic)
			}
		}
	}
	return errors.Join(errs...)
}
