// Package topology knows a route's topics: their names, what they should be, what
// exists, and how to create what is missing. It reads and writes no record.
package topology

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
)

var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

// CheckName fails for a topic's name that Kafka would refuse.
func CheckName(name string) error {
	if !topicName.MatchString(name) || name == "." || name == ".." {
		return fmt.Errorf("the topic name %q is not one that Kafka allows: use at most 249 letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}

// CheckNames returns a [driver.ConfigError] if Kafka would refuse the name of one of the route's topics.
func CheckNames(route driver.Route) error {
	for _, topic := range append([]string{route.Topic}, RetryTopics(route)...) {
		if err := CheckName(topic); err != nil {
			return &driver.ConfigError{Consumer: route.Consumer, Key: "topic", Problem: err.Error()}
		}
	}
	if err := CheckName(RemovalsTopic(route.DeadLetterQueue)); err != nil {
		return &driver.ConfigError{Consumer: route.Consumer, Key: "dead_letter_queue", Problem: err.Error()}
	}
	return nil
}

// StartFlag is the partition whose commit shows that the route's group has begun: the
// first of the first retry topic, on which no member of stock Watermill commits.
func StartFlag(route driver.Route) conn.TopicPartition {
	return conn.TopicPartition{Topic: route.RedriveQueue, Partition: 0}
}

// RemovalsTopic names the compacted companion of a dead-letter topic. Kafka cannot
// delete one record, so a record there says that a letter is removed.
func RemovalsTopic(deadLetterTopic string) string { return deadLetterTopic + "-resolved" }

// Roles has the topics of a config's routes, other than their sources.
type Roles map[string]Role

// Add records the topics of one route.
func (r Roles) Add(route driver.Route) {
	for _, spec := range Specs(route, LongestTier, 0)[1:] {
		r[spec.Name] = spec.Role
	}
}

// Has reports whether topic is one that Mulligan keeps for a consumer of this config.
func (r Roles) Has(topic string) bool { return r[topic] != "" }

// OtherConsumer returns the consumer of the route's topic, outside this config, whose retry topic that is.
// Retry topics are named after the consumer, so a group's commits show under which names it has run.
func (r Roles) OtherConsumer(route driver.Route, topic string) (name string, found bool) {
	rest, ofTopic := strings.CutPrefix(topic, route.Topic+"-")
	if !ofTopic || !driver.IsRetryQueue(rest) || r.Has(topic) {
		return "", false
	}
	return rest[:strings.LastIndex(rest, "-retry-")], true
}
