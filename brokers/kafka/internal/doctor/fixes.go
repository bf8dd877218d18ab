package doctor

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/kafka/internal/conn"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
	"github.com/mulligan/mulligan/internal/shell"
)

// fixes writes the cures that are commands for the scripts that come with Kafka.
// A topic's name needs no quoting, since it has passed [topology.CheckName].
type fixes struct{ cluster *conn.Cluster }

func (f fixes) set(topic, setting, value string) string {
	return topology.SetCommand(f.cluster, topic, setting, value)
}

func (f fixes) show(topic string) string {
	return fmt.Sprintf("kafka-configs.sh %s --describe --all --topic %s", f.cluster.ScriptFlags(), topic)
}

func (f fixes) remove(topic string) string {
	return fmt.Sprintf("kafka-topics.sh %s --delete --topic %s", f.cluster.ScriptFlags(), topic)
}

// replicate is a sentence, since the command needs a file that places each replica.
func (fixes) replicate(topic string, replicas int) string {
	return fmt.Sprintf("give each partition of topic %s %d replicas, with kafka-reassign-partitions.sh", topic, replicas)
}

// resource is a kind of thing on which a permission is granted.
type resource string

const (
	topicResource resource = "topic"
	groupResource resource = "group"
)

var iamActions = map[resource]map[sarama.AclOperation]string{
	topicResource: {
		sarama.AclOperationDescribe:        "kafka-cluster:DescribeTopic",
		sarama.AclOperationDescribeConfigs: "kafka-cluster:DescribeTopicDynamicConfiguration",
	},
	groupResource: {sarama.AclOperationDescribe: "kafka-cluster:DescribeGroup"},
}

// grant is a sentence under an IAM login, to which ACLs do not apply.
func (f fixes) grant(kind resource, name string, operations ...sarama.AclOperation) string {
	var actions, flags []string
	for _, operation := range operations {
		actions = append(actions, iamActions[kind][operation])
		flags = append(flags, "--operation "+operation.String())
	}
	if f.cluster.UsesIAM() {
		return fmt.Sprintf("allow %s on %s %s in the IAM policy of these AWS credentials", strings.Join(actions, " and "), kind, name)
	}
	principal := "User:" + cmp.Or(f.cluster.Username(), "NAME")
	return fmt.Sprintf("kafka-acls.sh %s --add --allow-principal %s --%s %s %s",
		f.cluster.ScriptFlags(), shell.Quote(principal), kind, shell.Quote(name), strings.Join(flags, " "))
}
