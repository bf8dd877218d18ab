package sqs_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/internal/testbrokers"
)

type object = map[string]any

// cloudWatch calls moto, which reads a signature's scope and does not verify it.
func (c *cloud) cloudWatch(operation string, input object) {
	body, err := json.Marshal(input)
	require.NoError(c, err)
	req, err := http.NewRequestWithContext(context.Background(), http.MethodPost, testbrokers.Moto(c), bytes.NewReader(body))
	require.NoError(c, err)
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=testing/20260101/"+region+"/monitoring/aws4_request, SignedHeaders=host, Signature=0")
	req.Header.Set("Content-Type", "application/x-amz-json-1.0")
	req.Header.Set("X-Amz-Target", "GraniteServiceVersion20100801."+operation)
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	require.NoError(c, err)
	defer resp.Body.Close()
	require.Equal(c, http.StatusOK, resp.StatusCode, operation)
}

func (c *cloud) putAlarm(alarm object) {
	// This is AWS's default, and not moto's.
	input := object{"ActionsEnabled": true}
	maps.Copy(input, alarm)
	c.cloudWatch("PutMetricAlarm", input)
	c.Cleanup(func() { c.cloudWatch("DeleteAlarms", object{"AlarmNames": []any{alarm["AlarmName"]}}) })
}

func (s *service) alarmTopic() string {
	out, err := s.sns.CreateTopic(s.Context(), &sns.CreateTopicInput{Name: new(s.topic + "-alarms")})
	require.NoError(s, err)
	return *out.TopicArn
}

func (c *cloud) subscribeOnCall(topicARN string) string {
	_, err := c.sns.Subscribe(c.Context(), &sns.SubscribeInput{TopicArn: &topicARN, Protocol: new("email"), Endpoint: new("on-call@example.com")})
	require.NoError(c, err)
	return topicARN
}

func depthOf(queue string) object {
	return object{"Namespace": "AWS/SQS", "MetricName": "ApproximateNumberOfMessagesVisible", "Dimensions": []object{{"Name": "QueueName", "Value": queue}}}
}

func (s *service) alarm(actions ...string) object {
	alarm := object{
		"AlarmName": s.topic + "'s $(alarm)", "Statistic": "Maximum", "Period": 60, "EvaluationPeriods": 1,
		"ComparisonOperator": "GreaterThanOrEqualToThreshold", "Threshold": 1, "AlarmActions": append([]string{}, actions...),
	}
	maps.Copy(alarm, depthOf(s.dlq))
	return alarm
}

func TestDoctorJudgesTheAlarm(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edit    func(s *service, alarm object)
		verdict driver.Verdict
		detail  string
	}{
		"good":          {func(*service, object) {}, driver.Passed, "first dead letter"},
		"another queue": {func(s *service, a object) { maps.Copy(a, depthOf(s.queue)) }, driver.Fault, "no CloudWatch alarm"},
		"no action":     {func(_ *service, a object) { delete(a, "AlarmActions") }, driver.Fault, "has no action"},
		"deleted topic": {func(_ *service, a object) { a["AlarmActions"] = []string{arn("sns", "gone")} }, driver.Fault, "notifies nobody"},
		"function":      {func(_ *service, a object) { a["AlarmActions"] = []string{arn("lambda", "function:page")} }, driver.Passed, "notifies somebody"},
		"high":          {func(_ *service, a object) { a["Threshold"] = 100 }, driver.Warning, "100"},
		"metric math": {func(s *service, a object) {
			maps.DeleteFunc(a, func(key string, _ any) bool { return depthOf("")[key] != nil })
			a["Metrics"] = []object{{"Id": "m", "MetricStat": object{"Metric": depthOf(s.dlq), "Period": 60, "Stat": "Maximum"}}, {"Id": "e", "Expression": "FILL(m, 0)"}}
		}, driver.Passed, "metric math"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newService(t, "sqs")
			alarm := s.alarm(s.subscribeOnCall(s.alarmTopic()))
			c.edit(s, alarm)
			s.putAlarm(alarm)
			s.expect("alarm", c.verdict, c.detail)
		})
	}
}

func TestDoctorFindsAnAlarmThatNotifiesNobody(t *testing.T) {
	s := newService(t, "sqs")
	alarm := s.alarm(s.alarmTopic())
	s.putAlarm(alarm)
	s.expect("alarm", driver.Fault, "no confirmed subscription")
	s.cloudWatch("DisableAlarmActions", object{"AlarmNames": []any{alarm["AlarmName"]}})
	s.expect("alarm", driver.Fault, "disabled")
}

// stubAWS is an HTTP client that opens no connection.
type stubAWS func(r *http.Request, body string) (status int, reply string)

func (answer stubAWS) Do(r *http.Request) (*http.Response, error) {
	body, err := io.ReadAll(r.Body)
	status, reply := answer(r, string(body))
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(reply))}, err
}

func TestAlarmsAreReadFromTheRegionsCloudWatchPastThrottlingAndPages(t *testing.T) {
	t.Parallel()
	for region, host := range map[string]string{"eu-west-1": "monitoring.eu-west-1.amazonaws.com", "cn-north-1": "monitoring.cn-north-1.amazonaws.com.cn"} {
		lastPage, err := json.Marshal(object{"MetricAlarms": []object{{
			"ActionsEnabled": true, "AlarmActions": []string{arn("lambda", "function:page")},
			"Metrics": []object{{"MetricStat": object{"Metric": depthOf("orders-billing-dlq")}}},
		}}})
		require.NoError(t, err)
		calls := 0
		stub := stubAWS(func(r *http.Request, body string) (int, string) {
			if r.URL.Host != host {
				return http.StatusBadRequest, `{"__type":"com.amazonaws.sqs#QueueDoesNotExist"}`
			}
			assert.Contains(t, r.Header.Get("Authorization"), region+"/monitoring/aws4_request")
			switch calls++; {
			case calls == 1:
				return http.StatusBadRequest, `{"__type":"com.amazon.coral.availability#ThrottlingException"}`
			case strings.Contains(body, `"NextToken":"more"`):
				return http.StatusOK, string(lastPage)
			}
			return http.StatusOK, `{"NextToken":"more"}`
		})
		client, err := brokers.Open(t.Context(), templateConfig("sqs://"+region, "billing"),
			sqs.Driver(sqs.WithConfig(func(cfg *aws.Config) { cfg.HTTPClient = stub })))
		require.NoError(t, err)
		findings, err := client.Examine(t.Context(), "billing")
		require.NoError(t, err)
		assert.Equal(t, driver.Passed, findings[len(findings)-1].Verdict, findings[len(findings)-1].Detail)
		assert.Equal(t, 4, calls)
		assert.NoError(t, client.Close())
	}
}
