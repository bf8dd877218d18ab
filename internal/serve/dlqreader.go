package serve

import (
	"maps"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/awsname"
)

// readerOf names a consumer of cfg that reads owner's dead-letter queue, if
// there is one. Archiving would take letters from under it.
func readerOf(cfg brokers.Config, owner, queue string) string {
	// A consumer need not name its broker where there is only one.
	urlOf := func(consumer string) string {
		if broker, named := cfg.Brokers[cfg.Consumers[consumer].Broker]; named && len(cfg.Brokers) > 1 {
			return strings.TrimSpace(broker.URL)
		}
		return ""
	}
	// SQS spells a name otherwise than the config does.
	isQueue := func(name string) bool { return plainName(name) == plainName(queue) }
	for _, name := range slices.Sorted(maps.Keys(cfg.Consumers)) {
		if other := cfg.Consumers[name]; urlOf(name) == urlOf(owner) && (isQueue(other.Topic) || isQueue(other.Queue)) {
			return name
		}
	}
	return ""
}

func plainName(name string) string {
	return strings.ReplaceAll(strings.TrimSuffix(awsname.LastPart(name), ".fifo"), ".", "-")
}
