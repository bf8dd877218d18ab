package doctor

import (
	"fmt"

	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/internal/awsname"
)

// bestFirst ranks the results for a queue's alarms, of which one good one is enough.
var bestFirst = []driver.Verdict{driver.Passed, driver.Warning, driver.NotChecked, driver.Fault}

func (d *checker) checkAlarms(ctx context.Context) findings.Result {
	// A network that drops these calls must not use up the time of all the checks.
	ctx, cancel := context.WithTimeout(ctx, conn.CallTimeout)
	defer cancel()
	queue := d.route.DeadLetterQueue
	foreign, err := d.api.IsForeign(ctx, queue)
	if err != nil {
		return unanswered(err)
	}
	if foreign {
		return findings.NotChecked(useOtherAccount, "it is another account's, and so are its metrics and alarms")
	}
	var results []findings.Result
	client := d.api.For(queue).CloudWatch()
	for _, list := range []func(context.Context, *cloudwatch.Client, string) ([]types.MetricAlarm, error){plainAlarms, mathAlarms} {
		alarms, err := list(ctx, client, awsname.LastPart(queue))
		if err != nil {
			results = append(results, unanswered(fmt.Errorf("ask CloudWatch for alarms: %w", err)))
		}
		for _, found := range alarms {
			results = append(results, d.checkOneAlarm(ctx, found))
		}
		if slices.ContainsFunc(results, func(r findings.Result) bool { return r.Verdict == driver.Passed }) {
			break
		}
	}
	results = append(results, findings.Fault(d.putAlarmCommand(), "no CloudWatch alarm watches its %s, so dead letters can expire unnoticed", topology.AlarmMetric))
	return slices.MinFunc(results, func(a, b findings.Result) int {
		return slices.Index(bestFirst, a.Verdict) - slices.Index(bestFirst, b.Verdict)
	})
}

// unanswered spares the other checks: a network that reaches SQS need not reach CloudWatch.
func unanswered(err error) findings.Result {
	if denied, ok := errors.AsType[*conn.DeniedError](err); ok {
		return notAllowed(denied)
	}
	return findings.NotChecked("run the doctor again where it can reach CloudWatch and SNS", "%v", err)
}

func (d *checker) checkOneAlarm(ctx context.Context, a types.MetricAlarm) findings.Result {
	name, threshold := aws.ToString(a.AlarmName), aws.ToFloat64(a.Threshold)
	notifies, unsubscribedTopic, err := d.findRecipient(ctx, a.AlarmActions)
	switch {
	case !aws.ToBool(a.ActionsEnabled):
		return findings.Fault(d.command(d.route.DeadLetterQueue, "cloudwatch", "enable-alarm-actions", "--alarm-names", name),
			"the actions of alarm %q are disabled, so it notifies nobody", name)
	case !notifies && err != nil:
		return unanswered(err)
	case !notifies && unsubscribedTopic != "":
		return findings.Fault(d.command(unsubscribedTopic, "sns", "subscribe", "--topic-arn", unsubscribedTopic, "--protocol", "email", "--notification-endpoint", "YOUR_ADDRESS"),
			"the topic of alarm %q has no confirmed subscription, so it notifies nobody", name)
	case !notifies:
		return findings.Fault(d.putAlarmCommand(), "alarm %q has no action, or only a topic that does not exist, so it notifies nobody", name)
	case len(a.Metrics) > 0:
		return findings.Passed("alarm %q watches it by metric math, which is not evaluated here, and notifies somebody", name)
	case !firesAtOne(a.ComparisonOperator, threshold):
		return findings.Warning(d.putAlarmCommand(), "alarm %q is set to %s %v, so it does not tell one dead letter from none", name, a.ComparisonOperator, threshold)
	default:
		return findings.Passed("alarm %q notifies somebody of the first dead letter", name)
	}
}

func firesAtOne(operator types.ComparisonOperator, threshold float64) bool {
	return operator == types.ComparisonOperatorGreaterThanThreshold && threshold >= 0 && threshold < 1 ||
		operator == types.ComparisonOperatorGreaterThanOrEqualToThreshold && threshold > 0 && threshold <= 1
}

// findRecipient trusts an action that is no topic, such as a function or an incident.
func (d *checker) findRecipient(ctx context.Context, actions []string) (notifies bool, unsubscribedTopic string, err error) {
	for _, action := range actions {
		if !strings.Contains(action, ":sns:") {
			return true, "", nil
		}
		subscription, failure := topology.FindSubscription(ctx, d.api, action, func(string) bool { return true })
		switch {
		case subscription != "":
			return true, "", nil
		case failure == nil:
			unsubscribedTopic = action
		case !conn.IsNoTopic(failure):
			err = failure
		}
	}
	return false, unsubscribedTopic, err
}

// plainAlarms returns the alarms that are on the queue's metric itself.
func plainAlarms(ctx context.Context, client *cloudwatch.Client, queue string) ([]types.MetricAlarm, error) {
	out, err := client.DescribeAlarmsForMetric(ctx, &cloudwatch.DescribeAlarmsForMetricInput{
		Namespace: new(topology.AlarmNamespace), MetricName: new(topology.AlarmMetric),
		Dimensions: []types.Dimension{{Name: new(topology.AlarmDimension), Value: &queue}},
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(out.MetricAlarms, func(a types.MetricAlarm) bool {
		return !countsLetters(&types.Metric{Namespace: a.Namespace, MetricName: a.MetricName, Dimensions: a.Dimensions}, queue)
	}), nil
}

// mathAlarms returns the alarms that have the queue's metric as an input to metric math.
// It reads all of the region's alarms, since CloudWatch has no index of these.
func mathAlarms(ctx context.Context, client *cloudwatch.Client, queue string) (alarms []types.MetricAlarm, _ error) {
	readsQueue := func(q types.MetricDataQuery) bool {
		return q.MetricStat != nil && countsLetters(q.MetricStat.Metric, queue)
	}
	pages := cloudwatch.NewDescribeAlarmsPaginator(client, &cloudwatch.DescribeAlarmsInput{MaxRecords: new(int32(100))})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return alarms, err
		}
		for _, a := range page.MetricAlarms {
			if slices.ContainsFunc(a.Metrics, readsQueue) {
				alarms = append(alarms, a)
			}
		}
	}
	return alarms, nil
}

func countsLetters(m *types.Metric, queue string) bool {
	return m != nil && aws.ToString(m.Namespace) == topology.AlarmNamespace && aws.ToString(m.MetricName) == topology.AlarmMetric &&
		len(m.Dimensions) == 1 && aws.ToString(m.Dimensions[0].Name) == topology.AlarmDimension && aws.ToString(m.Dimensions[0].Value) == queue
}
