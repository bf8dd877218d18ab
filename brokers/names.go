package brokers

import (
	"cmp"
	"errors"

	"github.com/mulligan/mulligan/brokers/driver"
)

func markDeadLetterReaders(routes []driver.Route) {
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

// checkNames refuses a name that two consumers would share, once their driver
// has resolved it. A consumer may read another's dead-letter queue, as long as
// that forms no ring.
func (c Config) checkNames(routes []driver.Route) error {
	var errs []error
	type name struct{ kind, text string }
	owners := map[name]string{}
	claim := func(route driver.Route, key string, n name) bool {
		owner, taken := owners[n]
		if taken {
			errs = append(errs, c.file.errorf("consumers."+route.Consumer+key,
				"the name %q is already taken by consumer %s: choose another", n.text, owner))
		}
		owners[n] = route.Consumer
		return !taken
	}
	next := map[string]string{}
	for _, route := range routes {
		if claim(route, "", name{"retry queues", route.Base}) {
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
			next[route.Topic] = c.route(route.Consumer).DeadLetterQueue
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
