package kafka_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/syncbuffer"
)

const eightMiB = 8 << 20

// capped takes only the settings that MSK Serverless does, up to a size.
func capped(largest int) func(int16, map[string]string) string {
	return func(_ int16, settings map[string]string) string {
		for name := range settings {
			if !slices.Contains([]string{"cleanup.policy", "max.message.bytes", "retention.bytes", "retention.ms"}, name) {
				return "not configurable"
			}
		}
		if size, _ := strconv.Atoi(settings["max.message.bytes"]); size > largest {
			return "too large"
		}
		return ""
	}
}

func naming(setting string) func(int16, map[string]string) string {
	return func(_ int16, settings map[string]string) string {
		if settings[setting] != "" {
			return "not allowed here"
		}
		return ""
	}
}

func TestProvisionAsksForAsMuchRoomAsTheClusterAllows(t *testing.T) {
	for _, test := range []struct{ source, largest, want int }{
		{source: eightMiB, largest: eightMiB, want: eightMiB},
		{source: eightMiB - 1000, largest: eightMiB, want: eightMiB},
		{source: 3_000_000, largest: 3_000_000, want: 3_000_000},
		{source: 3_000_000, largest: eightMiB, want: 3_065_536},
	} {
		t.Run(fmt.Sprint(test), func(t *testing.T) {
			a := newApp(t)
			a.driver = (&imitation{refuse: capped(test.largest)}).driver(t)
			a.createTopic(a.topic, 1, map[string]*string{"max.message.bytes": new(strconv.Itoa(test.source)), "unclean.leader.election.enable": new("false")})
			var log syncbuffer.Buffer
			a.log = &log
			a.withEveryRetryTopic().operator()
			for topic, retention := range map[string]string{a.group + "-retry-24h": "1209600000", a.deadLetterTopic: "-1"} {
				assert.Subset(t, a.settings(topic), map[string]string{"max.message.bytes": strconv.Itoa(test.want), "retention.ms": retention}, topic)
			}
			assert.Equal(t, "compact", a.settings(a.deadLetterTopic + "-resolved")["cleanup.policy"])
			assert.Contains(t, log.String(), "no unclean.leader.election.enable")
		})
	}
}

func TestAtTheCapTheDoctorsCureCanBeDoneAndTheLargestMessageIsKept(t *testing.T) {
	a := newApp(t)
	a.driver = (&imitation{refuse: capped(eightMiB)}).driver(t)
	a.createTopic(a.topic, 1, map[string]*string{"max.message.bytes": new(strconv.Itoa(eightMiB))})
	op := a.operator()

	payload := make([]byte, eightMiB-100)
	_, _ = rand.Read(payload)
	a.produce(func(cfg *sarama.Config) { cfg.Producer.MaxMessageBytes = 2 * eightMiB }, &sarama.ProducerMessage{Topic: a.topic, Value: sarama.ByteEncoder(payload)})
	stop := a.start(func(*message.Message) error { return errors.New("card declined") })
	receive(t, a.deadLetters)
	stop()
	assert.True(t, slices.Equal(payload, op.onlyLetter().Payload))

	findings := a.examine()
	require.Len(t, findings, 3)
	for _, found := range findings {
		assert.Equal(t, driver.Warning, found.Verdict)
		assert.Contains(t, found.Cure, "--topic "+a.topic+" --add-config max.message.bytes=8323072")
	}
	a.set(a.topic, "max.message.bytes=8323072")
	assert.Empty(t, a.examine())
}

func TestProvisionLeavesOutOnlyWhatIsRefused(t *testing.T) {
	for _, refused := range []string{"max.message.bytes", "retention.bytes", "unclean.leader.election.enable"} {
		t.Run(refused, func(t *testing.T) {
			a := newApp(t)
			a.driver = (&imitation{refuse: naming(refused)}).driver(t)
			a.createTopic(a.topic, 1, map[string]*string{"unclean.leader.election.enable": new("true")})
			a.operator()

			results, err := a.admin().DescribeConfigs([]*sarama.ConfigResource{{Type: sarama.TopicResource, Name: a.deadLetterTopic}}, sarama.DescribeConfigsOptions{})
			require.NoError(t, err)
			named := []string{refused}
			for _, entry := range results[0].Configs {
				if entry.Source == sarama.SourceTopic {
					named = append(named, entry.Name)
				}
			}
			assert.ElementsMatch(t, []string{"cleanup.policy", "retention.ms", "max.message.bytes", "retention.bytes", "unclean.leader.election.enable"}, named)
		})
	}
}

func TestProvisionTakesTheThreeReplicasThatAClusterDemands(t *testing.T) {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(3))
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	a := newAppOn(clusterAt(t, "kafka://"+strings.Join(fake.ListenAddrs(), ",")))
	a.broker.ReplicationFactor = 2
	a.driver = (&imitation{refuse: func(replicas int16, _ map[string]string) string {
		if replicas != 3 {
			return "Topic replication factor must be 3"
		}
		return ""
	}}).driver(t)
	a.operator()
	topics, err := a.admin().DescribeTopics([]string{a.topic, a.deadLetterTopic})
	require.NoError(t, err)
	for _, topic := range topics {
		assert.Len(t, topic.Partitions[0].Replicas, 3, topic.Name)
	}
}

func TestProvisionGivesUpNothingThatWouldLoseMessages(t *testing.T) {
	for name, test := range map[string]struct {
		refuse      func(int16, map[string]string) string
		topic, cure string
	}{
		"a limit on age": {topic: "-dlq", cure: "set dead_letter_retention", refuse: func(_ int16, settings map[string]string) string {
			if settings["retention.ms"] == "-1" {
				return "not allowed here"
			}
			return ""
		}},
		"no compaction": {topic: "-dlq-resolved", cure: "retention.ms=-1", refuse: func(_ int16, settings map[string]string) string {
			if settings["cleanup.policy"] == "compact" {
				return "not allowed here"
			}
			return ""
		}},
		"less room than the source": {topic: "-retry-5s", cure: "create the topic yourself", refuse: naming("max.message.bytes")},
	} {
		t.Run(name, func(t *testing.T) {
			a := newApp(t)
			a.driver = (&imitation{refuse: test.refuse}).driver(t)
			a.createTopic(a.topic, 1, map[string]*string{"max.message.bytes": new("2000000")})
			err := a.open().Prepare(t.Context())
			require.ErrorContains(t, err, subject(a.group+test.topic))
			assert.ErrorContains(t, err, "not allowed here")
			assert.ErrorContains(t, err, test.cure)
			assert.False(t, *a.plan()[a.group+test.topic].Exists)
			t.Log(err)
		})
	}
}

func TestTheDoctorDoesNotAskToChangeAFixedSetting(t *testing.T) {
	a := newApp(t)
	a.driver = (&imitation{fixed: []string{"max.message.bytes", "unclean.leader.election.enable", "cleanup.policy"}}).driver(t)
	a.operator()
	a.set(a.deadLetterTopic, "max.message.bytes=1048588")
	a.set(a.deadLetterTopic, "unclean.leader.election.enable=true")
	a.set(a.deadLetterTopic, "cleanup.policy=compact")
	verdicts := map[string]driver.Verdict{}
	for _, found := range a.examine() {
		verdicts[found.Check] = found.Verdict
		assert.NotContains(t, found.Cure, "kafka-configs.sh")
	}
	assert.Equal(t, map[string]driver.Verdict{"message_size": driver.Warning, "unclean_election": driver.Warning, "compaction": driver.Fault}, verdicts)
}
