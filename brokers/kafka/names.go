package kafka

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/mulligan/mulligan/brokers/driver"
)

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func checkTopic(name string) error {
	if !topicName.MatchString(name) || name == "." || name == ".." {
		return fmt.Errorf("the topic name %q is not one that Kafka allows: use at most 249 letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}

func (b *broker) Resolve(routes []driver.Route) error {
	for i := range routes {
		route := &routes[i]
		route.Queue, route.QueueIsGroup = cmp.Or(route.Queue, route.Base), true
		route.RedriveQueue = route.RetryQueue(ladder[0])
		route.Lease = cmp.Or(route.Lease, defaultLease)
		b.inlets[route.RedriveQueue] = &inlet{route: *route}
		b.expiring[route.SuspectQueue] = true
		b.deadLetterTopics[route.DeadLetterQueue] = true
		for _, companion := range b.blueprints(*route)[1:] {
			b.companions[companion.name] = true
		}
		refuse := func(key, problem string) error {
			return &driver.ConfigError{Consumer: route.Consumer, Key: key, Problem: problem}
		}
		for _, topic := range append([]string{route.Topic}, retryTopics(*route)...) {
			if err := checkTopic(topic); err != nil {
				return refuse("topic", err.Error())
			}
		}
		if err := checkTopic(marksTopic(route.DeadLetterQueue)); err != nil {
			return refuse("dead_letter_queue", err.Error())
		}
	}
	return nil
}
