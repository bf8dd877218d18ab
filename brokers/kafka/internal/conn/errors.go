package conn

import (
	"errors"
	"fmt"
	"strings"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
)

// errNoNodes comes from a node that is starting, or has been out of touch with the controller.
var errNoNodes = errors.New("it answers, but lists no node that is up")

var errNoLeader = errors.New("it has no leader (start a node that holds one of its replicas)")

// unreachableError is for a node that did not answer, for no fault of the settings.
type unreachableError struct{ error }

func (e unreachableError) Unwrap() error { return e.error }

// Transient makes err one that IsTransient accepts.
func Transient(err error) error { return unreachableError{err} }

// IsTransient reports whether err is one that a failover causes and ends.
func IsTransient(err error) bool {
	return has[unreachableError](err) || IsAny(err, errNoLeader, sarama.ErrIncompleteResponse,
		sarama.ErrLeaderNotAvailable, sarama.ErrNotLeaderForPartition, sarama.ErrReplicaNotAvailable, sarama.ErrBrokerNotAvailable,
		sarama.ErrUnknownTopicOrPartition, // from a leader that lags: a topic that the metadata lacks is a missingError
		sarama.ErrFencedLeaderEpoch, sarama.ErrUnknownLeaderEpoch, sarama.ErrOffsetNotAvailable,
		sarama.ErrRequestTimedOut, sarama.ErrNetworkException, sarama.ErrKafkaStorageError, sarama.ErrThrottlingQuotaExceeded,
		sarama.ErrNotEnoughReplicas, sarama.ErrNotEnoughReplicasAfterAppend,
		sarama.ErrOffsetsLoadInProgress, sarama.ErrConsumerCoordinatorNotAvailable, sarama.ErrNotCoordinatorForConsumer,
		sarama.ErrNotController, sarama.ErrControllerNotAvailable)
}

type missingError struct{ error }

// MissingTopics returns an error from [driver.Missing] that IsMissing accepts.
func MissingTopics(topics ...string) error {
	things := make([]string, len(topics))
	for i, topic := range topics {
		things[i] = fmt.Sprintf("topic %q", topic)
	}
	return missingError{driver.Missing(things...)}
}

// OutOfReach reports whether err is that of a topic that is missing, or closed to this user.
func OutOfReach(err error) bool { return IsMissing(err) || IsDenied(err) }

// IsMissing reports whether err is from MissingTopics.
func IsMissing(err error) bool { return has[missingError](err) }

// IsDenied reports whether err is for lack of a permission.
func IsDenied(err error) bool { return has[DeniedError](err) }

// DeniedError lists missing permissions, each as `Read on topic "orders"`.
type DeniedError []string

func (e DeniedError) Error() string {
	return fmt.Sprintf("permission denied: this user lacks %s (grant that in the cluster's ACLs)", strings.Join(e, ", "))
}

// DeniedOnTopics says that this user lacks operation on each topic.
func DeniedOnTopics(operation sarama.AclOperation, topics ...string) (lacking DeniedError) {
	for _, topic := range topics {
		lacking = append(lacking, fmt.Sprintf("%s on topic %q", operation.String(), topic))
	}
	return lacking
}

// DeniedOnGroup says that this user lacks operation on a group.
func DeniedOnGroup(operation sarama.AclOperation, group string) DeniedError {
	return DeniedError{fmt.Sprintf("%s on group %q", operation.String(), group)}
}

// AsError is nil for Kafka's code for success, which sarama makes an error too.
func AsError(code sarama.KError) error {
	if code == sarama.ErrNoError {
		return nil
	}
	return code
}

func has[E error](err error) bool { return errors.As(err, new(E)) }

// IsAny is [errors.Is] for several targets.
func IsAny(err error, targets ...error) bool {
	for _, target := range targets {
		if errors.Is(err, target) {
			return true
		}
	}
	return false
}
