package wire

import (
	"slices"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
)

// groupHeader names a retry's group, unless that has the default name.
const groupHeader = "mulligan-group"

func isGroupHeader(header *sarama.RecordHeader) bool { return string(header.Key) == groupHeader }

// NamedGroup is the route's group if its retries must name that, and otherwise empty.
func NamedGroup(route *driver.Route) string {
	if route.Queue == route.Base {
		return ""
	}
	return route.Queue
}

// WithGroup names the route's group as the owner of a retry.
func WithGroup(msg deadletter.Message, route driver.Route) deadletter.Message {
	if group := NamedGroup(&route); group != "" {
		msg.Headers = append(slices.Clip(msg.Headers), deadletter.Header{Name: groupHeader, Value: []byte(group)})
	}
	return msg
}

// OtherOwner is empty for a retry of the route's own group.
func OtherOwner(retry *sarama.ConsumerMessage, route driver.Route) string {
	owner := route.Base
	if named := lastHeader(retry, groupHeader); len(named) > 0 {
		owner = string(named)
	}
	if owner == route.Queue {
		return ""
	}
	return owner
}
