package bench_test

import (
	"errors"
	"strings"

	"github.com/IBM/sarama"
)

func administerKafka(q queue, do func(sarama.Client, sarama.ClusterAdmin) error) error {
	client, err := dialKafka(q)
	if err != nil {
		return err
	}
	defer client.Close()
	if err := client.RefreshMetadata(q.Topic); err != nil && !errors.Is(err, sarama.ErrUnknownTopicOrPartition) {
		return err
	}
	admin, err := sarama.NewClusterAdminFromClient(client)
	if err != nil {
		return err
	}
	return do(client, admin)
}

func kafkaDepths(q queue) (found depths, _ error) {
	err := administerKafka(q, func(client sarama.Client, admin sarama.ClusterAdmin) (err error) {
		if found.deadLetters, err = written(client, q.deadLetterQueue()); err != nil {
			return err
		}
		if found.backlog, err = written(client, q.Topic); err != nil {
			return err
		}
		commits, err := admin.ListConsumerGroupOffsets(q.name(), nil)
		if err != nil {
			return err
		}
		for _, commit := range commits.Blocks[q.Topic] {
			found.backlog -= int(max(commit.Offset, 0))
		}
		groups, err := admin.DescribeConsumerGroups([]string{q.name()})
		if err == nil && groups[0].State == "Stable" {
			found.members = len(groups[0].Members)
		}
		return err
	})
	return found, err
}

// written counts the records of a topic from which none has been deleted.
func written(client sarama.Client, topic string) (count int, _ error) {
	partitions, err := client.Partitions(topic)
	for _, partition := range partitions {
		end, offsetErr := client.GetOffset(topic, partition, sarama.OffsetNewest)
		count, err = count+int(end), errors.Join(err, offsetErr)
	}
	return count, err
}

func kafkaPartitions(q queue) (count int, _ error) {
	err := administerKafka(q, func(client sarama.Client, _ sarama.ClusterAdmin) error {
		partitions, err := client.Partitions(q.Topic)
		count = len(partitions)
		return err
	})
	return count, err
}

func discardKafka(q queue) error {
	return administerKafka(q, func(_ sarama.Client, admin sarama.ClusterAdmin) error {
		topics, err := admin.ListTopics()
		for topic := range topics {
			if strings.HasPrefix(topic, q.name()) || q.Consumer == "" && topic == q.Topic {
				err = errors.Join(err, admin.DeleteTopic(topic))
			}
		}
		return err
	})
}
