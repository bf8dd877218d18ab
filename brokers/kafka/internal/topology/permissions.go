package topology

import (
	"context"
	"slices"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/fetch"
)

// Operations has a bit for each thing that this user may do with a topic.
type Operations int32

// Forbid is false where the broker does not tell. One that does sets Describe,
// without which it would not have shown the topic.
func (o Operations) Forbid(operation sarama.AclOperation) bool {
	return o&(1<<sarama.AclOperationDescribe) != 0 && o&(1<<operation) == 0
}

// CheckPermissions names all that a consumer lacks before it starts. It would
// otherwise learn that it may not write a dead letter when it has one to write.
// A cluster that does not answer is left for the stream to report.
func CheckPermissions(ctx context.Context, cluster *conn.Cluster, route driver.Route) error {
	read, written := []string{route.SuspectQueue, route.Topic}, []string{route.SuspectQueue, route.DeadLetterQueue}
	var lacking conn.DeniedError
	existing, err := describeVisible(ctx, cluster, slices.Concat(RetryTopics(route), read, []string{route.DeadLetterQueue})...)
	for _, tier := range Tiers {
		switch topic := route.RetryQueue(tier); {
		case tier <= NeededTier(route):
			read, written = append(read, topic), append(written, topic)
		case existing.Allowed[topic].Forbid(sarama.AclOperationRead) && mayHaveRecords(ctx, cluster, topic):
			read = append(read, topic)
		}
	}
	if err == nil {
		lacking = append(existing.lacking(sarama.AclOperationRead, read), existing.lacking(sarama.AclOperationWrite, written)...)
	}

	// Any node checks the permission before it finds that there is no such member.
	beat, err := conn.AskAnyWithRetries(ctx, cluster, func(node *sarama.Broker) (*sarama.HeartbeatResponse, error) {
		return node.Heartbeat(&sarama.HeartbeatRequest{Version: 2, GroupId: route.Queue, GenerationId: -1, MemberId: "mulligan-permission-check"})
	})
	if err == nil && beat.Err == sarama.ErrGroupAuthorizationFailed {
		lacking = append(lacking, conn.DeniedOnGroup(sarama.AclOperationRead, route.Queue)...)
	}
	if len(lacking) > 0 {
		return lacking
	}
	return nil
}

func mayHaveRecords(ctx context.Context, cluster *conn.Cluster, topic string) bool {
	ranges, err := fetch.Ranges(ctx, cluster, topic)
	return err != nil || slices.ContainsFunc(ranges, func(r fetch.Range) bool { return r.Start < r.End })
}

func (existing Existing) lacking(operation sarama.AclOperation, topics []string) (lacking conn.DeniedError) {
	for _, topic := range topics {
		if existing.Allowed[topic].Forbid(operation) {
			lacking = append(lacking, conn.DeniedOnTopics(operation, topic)...)
		}
	}
	return lacking
}
