package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"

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
	for _, list := range []func(context.Context, *conn.API, string) ([]alarm, error){plainAlarms, mathAlarms} {
		alarms, err := list(ctx, d.api.For(queue), awsname.LastPart(queue))
		if err != nil {
			results = append(results, unanswered(err))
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

func (d *checker) checkOneAlarm(ctx context.Context, a alarm) findings.Result {
	notifies, unsubscribedTopic, err := d.findRecipient(ctx, a)
	switch {
	case !a.ActionsEnabled:
		return findings.Fault(d.command(d.route.DeadLetterQueue, "cloudwatch", "enable-alarm-actions", "--alarm-names", a.AlarmName),
			"the actions of alarm %q are disabled, so it notifies nobody", a.AlarmName)
	case !notifies && err != nil:
		return unanswered(err)
	case !notifies && unsubscribedTopic != "":
		return findings.Fault(d.command(unsubscribedTopic, "sns", "subscribe", "--topic-arn", unsubscribedTopic, "--protocol", "email", "--notification-endpoint", "YOUR_ADDRESS"),
			"the topic of alarm %q has no confirmed subscription, so it notifies nobody", a.AlarmName)
	case !notifies:
		return findings.Fault(d.putAlarmCommand(), "alarm %q has no action, or only a topic that does not exist, so it notifies nobody", a.AlarmName)
	case len(a.Metrics) > 0:
		return findings.Passed("alarm %q watches it by metric math, which is not evaluated here, and notifies somebody", a.AlarmName)
	case !a.firesAtOne():
		return findings.Warning(d.putAlarmCommand(), "alarm %q is set to %s %v, so it does not tell one dead letter from none", a.AlarmName, a.ComparisonOperator, a.Threshold)
	default:
		return findings.Passed("alarm %q notifies somebody of the first dead letter", a.AlarmName)
	}
}

func (a alarm) firesAtOne() bool {
	return a.ComparisonOperator == "GreaterThanThreshold" && a.Threshold >= 0 && a.Threshold < 1 ||
		a.ComparisonOperator == "GreaterThanOrEqualToThreshold" && a.Threshold > 0 && a.Threshold <= 1
}

// findRecipient trusts an action that is no topic, such as a function or an incident.
func (d *checker) findRecipient(ctx context.Context, a alarm) (notifies bool, unsubscribedTopic string, err error) {
	for _, action := range a.AlarmActions {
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

type dimension struct{ Name, Value string }

func queueDimension(name string) dimension { return dimension{topology.AlarmDimension, name} }

type metric struct {
	Namespace, MetricName string
	Dimensions            []dimension
}

func (m metric) countsLettersIn(queue string) bool {
	return m.Namespace == topology.AlarmNamespace && m.MetricName == topology.AlarmMetric && slices.Equal(m.Dimensions, []dimension{queueDimension(queue)})
}

type alarm struct {
	metric
	AlarmName, ComparisonOperator string
	Threshold                     float64
	ActionsEnabled                bool
	AlarmActions                  []string
	// Metrics takes the place of metric in an alarm that uses metric math.
	Metrics []metricQuery
}

type metricQuery struct{ MetricStat struct{ Metric metric } }

type alarmPage struct {
	MetricAlarms []alarm
	NextToken    string
}

func plainAlarms(ctx context.Context, api *conn.API, queue string) ([]alarm, error) {
	var page alarmPage
	err := api.AskCloudWatch(ctx, "DescribeAlarmsForMetric", topology.JSONText(map[string]any{
		"Namespace": topology.AlarmNamespace, "MetricName": topology.AlarmMetric, "Dimensions": []dimension{queueDimension(queue)},
	}), &page)
	return slices.DeleteFunc(page.MetricAlarms, func(found alarm) bool { return !found.countsLettersIn(queue) }), err
}

// mathAlarms reads all of the region's alarms, since CloudWatch has no index of these.
func mathAlarms(ctx context.Context, api *conn.API, queue string) (alarms []alarm, err error) {
	for input := (map[string]any{"MaxRecords": 100}); ; {
		var page alarmPage
		err := api.AskCloudWatch(ctx, "DescribeAlarms", topology.JSONText(input), &page)
		for _, found := range page.MetricAlarms {
			if slices.ContainsFunc(found.Metrics, func(q metricQuery) bool { return q.MetricStat.Metric.countsLettersIn(queue) }) {
				alarms = append(alarms, found)
			}
		}
		if input["NextToken"] = page.NextToken; err != nil || page.NextToken == "" {
			return alarms, err
		}
	}
}
