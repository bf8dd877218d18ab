package kafka_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
)

func subject(topic string) string { return fmt.Sprintf("topic %q", topic) }

// examine returns the findings that did not pass.
func (a *app) examine() []brokers.Finding {
	client := a.open()
	defer client.Close()
	findings, err := client.Examine(a.t.Context(), "billing")
	require.NoError(a.t, err)
	require.NotEmpty(a.t, findings)
	for _, finding := range findings {
		assert.Equal(a.t, finding.Verdict == driver.Passed, finding.Cure == "", finding)
	}
	return slices.DeleteFunc(findings, func(f brokers.Finding) bool { return f.Verdict == driver.Passed })
}

func (a *app) plan() map[string]brokers.Resource {
	resources, err := a.open().Plan(a.t.Context(), "billing")
	require.NoError(a.t, err)
	byName := map[string]brokers.Resource{}
	for _, resource := range resources {
		byName[resource.Name] = resource
	}
	return byName
}

// set takes a setting as NAME=VALUE.
func (c *cluster) set(topic, setting string) {
	name, value, _ := strings.Cut(setting, "=")
	change := map[string]sarama.IncrementalAlterConfigsEntry{name: {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &value}}
	require.NoError(c.t, c.admin().IncrementalAlterConfig(sarama.TopicResource, topic, change, false))
	require.Eventually(c.t, func() bool { return c.settings(topic)[name] == value }, timeLimit, 20*time.Millisecond)
}

// findsAndCures asserts that a setting gives one finding, and that its cure leaves none.
func (a *app) findsAndCures(topic, setting, check string, verdict driver.Verdict) {
	a.set(topic, setting)
	findings := a.examine()
	require.Len(a.t, findings, 1, setting)
	found := findings[0]
	assert.Equal(a.t, []string{subject(topic), check, string(verdict)}, []string{found.Subject, found.Check, string(found.Verdict)}, setting)

	better, ok := strings.CutPrefix(found.Cure, "kafka-configs.sh --bootstrap-server "+strings.Join(a.seeds, ",")+" --alter --topic "+topic+" --add-config ")
	require.True(a.t, ok, found.Cure)
	a.set(topic, better)
	require.Empty(a.t, a.examine(), found.Cure)
}

func TestPrepareCreatesWhatIsPlannedAndThatPassesClean(t *testing.T) {
	a := newApp(t)
	assert.Equal(t, "the source's + 65536", a.plan()[a.deadLetterTopic].Settings["max.message.bytes"])
	a.createTopic(a.topic, 2, map[string]*string{"max.message.bytes": new("2000000"), "unclean.leader.election.enable": new("true")})
	plan := a.plan()
	require.Len(t, plan, 7)
	assert.Equal(t, "false", plan[a.deadLetterTopic].Settings["unclean.leader.election.enable"])

	a.operator()
	for name, resource := range plan {
		assert.Equal(t, new(name == a.topic), resource.Exists, name)
		topics, err := a.admin().DescribeTopics([]string{name})
		require.NoError(t, err)
		actual := a.settings(name)
		actual["partitions"] = strconv.Itoa(len(topics[0].Partitions))
		actual["replication_factor"] = strconv.Itoa(len(topics[0].Partitions[0].Replicas))
		assert.Subset(t, actual, resource.Settings, name)
	}
	assert.Empty(t, a.examine())
}

func TestMissingTopicsAreFoundAndNotCreated(t *testing.T) {
	a := newApp(t)
	a.examine()
	findings := a.examine()
	require.Len(t, findings, 7)
	for _, found := range findings {
		want := driver.Fault
		if found.Subject == subject(a.group+"-receipts") || found.Subject == subject(a.deadLetterTopic+"-resolved") {
			want = driver.Warning
		}
		assert.Equal(t, brokers.Finding{Check: "topic", Verdict: want, Subject: found.Subject, Detail: found.Detail, Cure: "mulligan provision"}, found)
	}
}

func TestEachUnsafeSettingIsFoundAndItsCureMendsIt(t *testing.T) {
	a := newApp(t)
	a.consumer.Ordering = brokers.OrderStrict
	a.withEveryRetryTopic().operator()
	a.set(a.deadLetterTopic+"-resolved", "retention.ms=1000")
	a.set(a.group+"-retry-15m", "retention.ms=-1")
	for _, test := range []struct {
		topic, setting, check string
		verdict               driver.Verdict
	}{
		{a.deadLetterTopic, "cleanup.policy=compact", "compaction", driver.Fault},
		{a.group + "-retry-1m", "cleanup.policy=compact,delete", "compaction", driver.Fault},
		{a.deadLetterTopic + "-resolved", "cleanup.policy=compact,delete", "compaction", driver.Fault},
		{a.deadLetterTopic + "-resolved", "unclean.leader.election.enable=true", "unclean_election", driver.Warning},
		{a.deadLetterTopic, "retention.ms=1209600000", "retention", driver.Fault},
		{a.group + "-retry-24h", "retention.ms=3600000", "retention", driver.Fault},
		{a.group + "-suspects", "retention.ms=3600000", "retention", driver.Warning},
		{a.deadLetterTopic, "retention.bytes=1000000", "retention_bytes", driver.Fault},
		{a.deadLetterTopic, "max.message.bytes=1048588", "message_size", driver.Fault},
		{a.group + "-retry-5s", "max.message.bytes=1048589", "message_size", driver.Warning},
		{a.deadLetterTopic, "unclean.leader.election.enable=true", "unclean_election", driver.Warning},
		{a.topic, "cleanup.policy=compact", "compaction", driver.Warning},
		{a.topic, "retention.ms=1000", "retention", driver.Warning},
	} {
		a.findsAndCures(test.topic, test.setting, test.check, test.verdict)
	}
}

func TestReplicasAreCheckedOnALargerCluster(t *testing.T) {
	t.Parallel()
	fake, err := kfake.NewCluster(kfake.NumBrokers(3))
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	c := clusterAt(t, "kafka://"+strings.Join(fake.ListenAddrs(), ","))
	// kfake does not know this setting, so it is not checked here.
	examine := func(a *app) []brokers.Finding {
		return slices.DeleteFunc(a.examine(), func(f brokers.Finding) bool { return f.Check == "unclean_election" && f.Verdict == driver.NotChecked })
	}

	a := newAppOn(c)
	a.operator()
	assert.Empty(t, examine(a))
	a.set(a.deadLetterTopic, "min.insync.replicas=1")
	findings := examine(a)
	require.Len(t, findings, 1)
	assert.Equal(t, driver.Warning, findings[0].Verdict)
	assert.Contains(t, findings[0].Cure, a.deadLetterTopic+" --add-config min.insync.replicas=2")

	a = newAppOn(c)
	a.createTopic(a.deadLetterTopic, 1, nil)
	a.operator()
	findings = slices.DeleteFunc(examine(a), func(f brokers.Finding) bool { return f.Check != "replicas" })
	require.Len(t, findings, 1)
	assert.Equal(t, driver.Fault, findings[0].Verdict)
	assert.Equal(t, "give each partition of topic "+a.deadLetterTopic+" 3 replicas, with kafka-reassign-partitions.sh", findings[0].Cure)
}
