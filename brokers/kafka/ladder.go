package kafka

import (
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
)

// ladder holds the longest wait of each retry topic. Waits of one order of
// size share a topic, so that a short one is never far behind a long one.
var ladder = []time.Duration{5 * time.Second, time.Minute, 15 * time.Minute, 24 * time.Hour}

func rungFor(delay time.Duration) time.Duration {
	for _, rung := range ladder {
		if delay <= rung {
			return rung
		}
	}
	return ladder[len(ladder)-1]
}

func retryTopics(route driver.Route) []string {
	topics := make([]string, len(ladder))
	for i, rung := range ladder {
		topics[i] = route.RetryQueue(rung)
	}
	return topics
}

// rungsOf has each topic that the route's group reads, with 0 for the source.
func rungsOf(route driver.Route) map[string]time.Duration {
	rungs := map[string]time.Duration{route.Topic: 0}
	for _, rung := range ladder {
		rungs[route.RetryQueue(rung)] = rung
	}
	return rungs
}
