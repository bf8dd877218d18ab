package sqs_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sns"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
)

// examine returns the findings by check.
func (s *service) examine() map[string]driver.Finding {
	findings, err := s.open().Examine(s.Context(), "billing")
	require.NoError(s, err)
	byCheck := map[string]driver.Finding{}
	for _, f := range findings {
		assert.Equal(s, f.Verdict == driver.Passed, f.Cure == "", "only %+v's verdict decides whether it has a cure", f)
		byCheck[f.Check] = f
	}
	return byCheck
}

// expect checks one finding, and that its cure, if that is a command, works.
func (s *service) expect(check string, verdict driver.Verdict, detail string) {
	s.Helper()
	f := s.examine()[check]
	require.Equal(s, verdict, f.Verdict, "%+v", f)
	assert.Contains(s, f.Detail, detail)
	if strings.HasPrefix(f.Cure, "aws ") || strings.HasPrefix(f.Cure, "mulligan ") {
		s.runCure(f.Cure)
		f = s.examine()[check]
		assert.Equal(s, driver.Passed, f.Verdict, "after the cure: %+v", f)
	}
}

// runCure has a shell split a cure into words, and makes the calls that they stand for.
func (s *service) runCure(cure string) {
	out, err := exec.CommandContext(s.Context(), "sh", "-c", `aws() { printf '%s\t' "$@"; echo; }; mulligan() { aws mulligan "$@"; }; `+cure).Output()
	require.NoError(s, err)
	for line := range strings.Lines(string(out)) {
		words := strings.Split(line, "\t")
		flag := func(name string) *string { return &words[slices.Index(words, "--"+name)+1] }
		switch words[1] {
		case "provision":
			s.provision()
		case "set-queue-attributes":
			in := &awssqs.SetQueueAttributesInput{QueueUrl: flag("queue-url")}
			require.NoError(s, json.Unmarshal([]byte(*flag("attributes")), &in.Attributes))
			_, err = s.sqs.SetQueueAttributes(s.Context(), in)
		case "set-subscription-attributes":
			_, err = s.sns.SetSubscriptionAttributes(s.Context(), &sns.SetSubscriptionAttributesInput{
				SubscriptionArn: flag("subscription-arn"), AttributeName: flag("attribute-name"), AttributeValue: flag("attribute-value"),
			})
		case "subscribe":
			s.subscribeOnCall(*flag("topic-arn"))
		case "put-metric-alarm":
			var alarm object
			require.NoError(s, json.Unmarshal([]byte(strings.ReplaceAll(*flag("cli-input-json"), "YOUR_TOPIC_ARN", s.subscribeOnCall(s.alarmTopic()))), &alarm))
			s.putAlarm(alarm)
		case "enable-alarm-actions":
			s.cloudWatch("EnableAlarmActions", object{"AlarmNames": []string{*flag("alarm-names")}})
		default:
			require.Fail(s, "unknown command", line)
		}
		require.NoError(s, err)
	}
}

func TestPlanAndDoctorSeeWhatIsMissingAndChangeNothing(t *testing.T) {
	s := newService(t, "sns")
	assertPlan := func(exists bool) {
		plan, err := s.open().Plan(t.Context(), "billing")
		require.NoError(t, err)
		require.Len(t, plan, 6)
		for _, resource := range plan {
			assert.Equal(t, &exists, resource.Exists, resource.Name)
		}
		assert.Equal(t, "53", plan[3].Settings["maxReceiveCount"])
	}
	assertPlan(false)
	verdicts := map[string]driver.Verdict{}
	for check, f := range s.examine() {
		verdicts[check] = f.Verdict
	}
	assert.Equal(t, map[string]driver.Verdict{
		"queue": driver.Fault, "dead_letter_queue": driver.Fault, "suspect_queue": driver.Fault, "receipt_queue": driver.Warning,
		"topic": driver.Fault, "alarm": driver.Fault, "visibility": driver.Passed,
	}, verdicts)
	assert.ElementsMatch(t, []string{"GetQueueUrl", "GetSubscriptionAttributes", "GetCallerIdentity", "ListSubscriptionsByTopic", "DescribeAlarmsForMetric", "DescribeAlarms"}, slices.Collect(maps.Keys(s.front.Calls())))
	s.provision()
	assertPlan(true)
}

func TestDoctorCuresAnAdoptedQueue(t *testing.T) {
	s := newService(t, "sns")
	s.createQueue(s.queue, nil)
	topic, err := s.sns.CreateTopic(t.Context(), &sns.CreateTopicInput{Name: &s.topic})
	require.NoError(t, err)
	assert.Equal(t, driver.Fault, s.examine()["subscription"].Verdict)
	_, err = s.sns.Subscribe(t.Context(), &sns.SubscribeInput{TopicArn: topic.TopicArn, Protocol: new("sqs"), Endpoint: new(arn("sqs", s.queue))})
	require.NoError(t, err)
	s.expect("subscription", driver.Warning, "no raw delivery")
	s.expect("access_policy", driver.Fault, "no access policy")
	s.set(s.queue, "Policy", `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"sqs:SendMessage"}]}`)
	s.expect("access_policy", driver.Warning, "does not name the topic")
	s.expect("redrive_policy", driver.Fault, "no redrive policy")
	s.redriveAfter(53, s.topic+"-billing-receipts")
	s.expect("redrive_policy", driver.Fault, "overlooked")
	s.set(s.dlq, "MessageRetentionPeriod", "86400")
	s.expect("retention", driver.Fault, "less than its source's 4")
	s.set(s.dlq, "MessageRetentionPeriod", "604800")
	s.expect("retention", driver.Fault, "after 7 days")
	s.set(s.dlq, "MaximumMessageSize", "1024")
	s.expect("message_size", driver.Fault, "takes 1024 bytes")
}

func TestDoctorJudgesMaxReceiveCountByTheWayOfRetrying(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		kind               string
		attempts, receives int
		outage             *brokers.OutageConfig
		verdict            driver.Verdict
		detail             string
	}{
		{"sqs", 1, 2, nil, driver.Fault, "under 3"},
		{"sqs", 9, 3, nil, driver.Warning, "few receives"},
		{"sqs", 3, 9, nil, driver.Passed, "is 9"},
		{"sqs&fifo=true", 1, 1, nil, driver.Fault, "under 2"},
		{"sqs&fifo=true", 2, 2, nil, driver.Warning, "few receives"},
		{"sqs&retry=visibility", 9, 8, nil, driver.Fault, "never has its 9 attempts"},
		{"sqs&retry=visibility", 3, 53, &brokers.OutageConfig{}, driver.Fault, "outage"},
	} {
		t.Run(fmt.Sprint(c.kind, c.attempts, c.receives), func(t *testing.T) {
			s := newService(t, c.kind)
			s.configure(brokers.ConsumerConfig{Outage: c.outage, Retry: brokers.RetryConfig{MaxAttempts: &c.attempts}})
			s.provision()
			s.redriveAfter(c.receives, s.dlq)
			s.expect("max_receive_count", c.verdict, c.detail)
		})
	}
}

func TestDoctorFindsAQueueThatDeletesAWaitingRetry(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		kind, retention string
		verdict         driver.Verdict
		detail          string
	}{
		{"sqs", "600", driver.Fault, "after 10m0s, and one may wait here for 15m0s"},
		{"sqs", "3600", driver.Passed, "for 15m0s"},
		{"sqs&fifo=true", "3600", driver.Fault, "may wait here for 3h0m0s"},
		{"sqs&fifo=true", "14400", driver.Passed, "for 3h0m0s"},
	} {
		t.Run(c.kind+c.retention, func(t *testing.T) {
			s := newService(t, c.kind)
			s.configure(brokers.ConsumerConfig{Retry: brokers.RetryConfig{
				MaxAttempts: new(3), InitialDelay: new(time.Hour), MaxDelay: new(5 * time.Hour), Multiplier: new(2.0), Jitter: new(0.0),
			}})
			s.provision()
			s.set(s.queue, "MessageRetentionPeriod", c.retention)
			s.expect("source_retention", c.verdict, c.detail)
		})
	}
}

func TestDoctorFindsAKeyThatSNSMayNotUse(t *testing.T) {
	s := newService(t, "sns")
	s.provision()
	s.set(s.queue, "KmsMasterKeyId", "alias/billing")
	s.expect("encryption", driver.NotChecked, "unless SNS may use that key")

	s.set(s.queue, "KmsMasterKeyId", "alias/aws/sqs")
	finding := s.examine()["encryption"]
	require.Equal(t, driver.Fault, finding.Verdict)
	s.runCure(finding.Cure)
	assert.NotContains(t, s.examine(), "encryption")
}

func TestDoctorFindsAStandardDeadLetterQueueBesideAFIFOQueue(t *testing.T) {
	s := newService(t, "sqs&fifo=true")
	s.createQueue(s.queue, map[string]string{"FifoQueue": "true"})
	s.createQueue(strings.TrimSuffix(s.dlq, ".fifo"), nil)
	s.expect("queue_type", driver.Fault, "is a FIFO queue and")
}

func TestDoctorJudgesTheLeaseAndNotTheQueuesVisibilityTimeout(t *testing.T) {
	s := newService(t, "sqs")
	s.provision()
	s.configure(brokers.ConsumerConfig{Timeout: time.Hour})
	s.expect("visibility", driver.Passed, "VisibilityTimeout of 30s binds other readers only")
	s.configure(brokers.ConsumerConfig{Timeout: 13 * time.Hour})
	s.expect("visibility", driver.Fault, "12 hours")
	s.configure(brokers.ConsumerConfig{Lease: 2 * time.Second})
	s.expect("visibility", driver.Warning, "lease of 2s")
	s.configure(brokers.ConsumerConfig{Lease: 2 * time.Second, Timeout: time.Second})
	s.expect("visibility", driver.Passed, "2s")
}

func TestCheckWithoutPermissionIsNotMade(t *testing.T) {
	s := newService(t, "sns")
	s.provision()
	s.putAlarm(s.alarm(s.alarmTopic()))
	for action, checks := range map[string][]string{
		"sqs:GetQueueAttributes": {
			"queue", "dead_letter_queue", "suspect_queue", "receipt_queue", "redrive_policy", "max_receive_count",
			"queue_type", "retention", "source_retention", "message_size", "subscription", "access_policy",
		},
		"sns:GetSubscriptionAttributes":      {"subscription"},
		"sns:ListSubscriptionsByTopic":       {"topic", "subscription", "alarm"},
		"cloudwatch:DescribeAlarmsForMetric": {"alarm"},
	} {
		s.denyAction(action[strings.Index(action, ":")+1:])
		var unmade []string
		for check, f := range s.examine() {
			if f.Verdict == driver.NotChecked {
				unmade = append(unmade, check)
				assert.Equal(t, "allow "+action, f.Cure)
			}
		}
		assert.ElementsMatch(t, checks, unmade, action)
	}
	s.denyAction("ListSubscriptionsByTopic")
	plan, err := s.open().Plan(t.Context(), "billing")
	require.NoError(t, err)
	assert.Nil(t, plan[len(plan)-1].Exists)
}

func TestDoctorWarnsOfWhatMayKeepATopicsMessagesOut(t *testing.T) {
	s := newService(t, "sns")
	s.provision()
	s.set(s.queue, "Policy", fmt.Sprintf(`{"Statement":[{"Effect":"Deny","Condition":{"ArnEquals":{"aws:SourceArn":%q}}}]}`, arn("sns", s.topic)))
	denying := s.examine()["access_policy"]
	require.Equal(t, driver.Fault, denying.Verdict, "it allows nothing")
	s.runCure(denying.Cure)
	s.expect("access_policy", driver.Warning, "denies")

	subscriptions, err := s.sns.ListSubscriptionsByTopic(s.Context(), &sns.ListSubscriptionsByTopicInput{TopicArn: new(arn("sns", s.topic))})
	require.NoError(s, err)
	_, err = s.sns.SetSubscriptionAttributes(s.Context(), &sns.SetSubscriptionAttributesInput{
		SubscriptionArn: subscriptions.Subscriptions[0].SubscriptionArn, AttributeName: new("FilterPolicy"), AttributeValue: new(`{"kind":["paid"]}`),
	})
	require.NoError(s, err)
	s.expect("subscription", driver.Warning, "filter policy")
}

func TestDoctorFindsAnUnencryptedDeadLetterQueue(t *testing.T) {
	s := newService(t, "sqs")
	s.provision()
	s.set(s.queue, "KmsMasterKeyId", "alias/orders")
	s.expect("dead_letter_encryption", driver.Warning, "can be read without that key")
}
