package sqs

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/internal/wait"
)

// maxRetention is the longest that SQS keeps a message.
const maxRetention = 14 * 24 * time.Hour

// queue is what SQS says of a queue. The zero value is one that does not exist.
type queue struct {
	name, url, arn string
	maxSize        int
	// The retention and the default visibility timeout are in seconds.
	retention, visibility int
	// maxReceives and redriveTarget, an ARN, are zero without a redrive policy.
	maxReceives   int
	redriveTarget string
	accessPolicy  string
	kmsKey        string

	// The counts are estimates, made just after asOf on SQS's clock.
	visible, hidden, delayed int
	asOf                     time.Time
}

func (q queue) depth() int { return q.visible + q.hidden + q.delayed }

func (q queue) keeps() time.Duration { return time.Duration(q.retention) * time.Second }

func (q queue) exists() bool { return q.url != "" }

// siblingARN is the ARN that a queue of that name has, or will have, beside q.
func (q queue) siblingARN(name string) string { return strings.TrimSuffix(q.arn, q.name) + name }

type redrivePolicy struct {
	Target string `json:"deadLetterTargetArn"`
	// MaxReceives is read with or without quotes.
	MaxReceives json.Number `json:"maxReceiveCount"`
}

func redriveTo(target queue, maxReceives int) string {
	return jsonText(redrivePolicy{Target: target.arn, MaxReceives: json.Number(strconv.Itoa(maxReceives))})
}

func (a *api) queueURL(ctx context.Context, name string) (string, error) {
	out, err := a.sqs.GetQueueUrl(ctx, &awssqs.GetQueueUrlInput{QueueName: &name})
	if err != nil {
		return "", fmt.Errorf("find queue %q: %w", name, err)
	}
	return aws.ToString(out.QueueUrl), nil
}

func (a *api) hasQueue(ctx context.Context, name string) (bool, error) {
	_, err := a.queueURL(ctx, name)
	if isNoQueue(err) {
		return false, nil
	}
	return err == nil, err
}

func (a *api) findQueue(ctx context.Context, name string) (queue, error) {
	url, err := a.queueURL(ctx, name)
	if isNoQueue(err) {
		return queue{}, nil
	} else if err != nil {
		return queue{}, err
	}
	return a.describeQueue(ctx, name, url)
}

func (a *api) requireQueue(ctx context.Context, name string) (queue, error) {
	if err := checkName(name, maxQueueName); err != nil {
		return queue{}, err
	}
	q, err := a.findQueue(ctx, name)
	if err == nil && !q.exists() {
		err = driver.Missing(label("queue", name))
	}
	return q, err
}

func (a *api) describeQueue(ctx context.Context, name, url string) (queue, error) {
	asked := time.Now()
	out, err := a.sqs.GetQueueAttributes(ctx, &awssqs.GetQueueAttributesInput{
		QueueUrl: &url, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameAll},
	})
	if err != nil {
		return queue{}, fmt.Errorf("read the attributes of queue %q: %w", name, err)
	}
	q := queue{name: name, url: url, arn: out.Attributes["QueueArn"], accessPolicy: out.Attributes["Policy"], kmsKey: out.Attributes["KmsMasterKeyId"]}
	q.asOf = onServerClock(asked, out.ResultMetadata)
	for attribute, number := range map[string]*int{
		"MaximumMessageSize":                    &q.maxSize,
		"MessageRetentionPeriod":                &q.retention,
		"VisibilityTimeout":                     &q.visibility,
		"ApproximateNumberOfMessages":           &q.visible,
		"ApproximateNumberOfMessagesNotVisible": &q.hidden,
		"ApproximateNumberOfMessagesDelayed":    &q.delayed,
	} {
		if *number, err = strconv.Atoi(out.Attributes[attribute]); err != nil {
			return queue{}, fmt.Errorf("read the %s of queue %q: %w", attribute, name, err)
		}
	}
	if text := out.Attributes["RedrivePolicy"]; text != "" {
		var policy redrivePolicy
		if err = json.Unmarshal([]byte(text), &policy); err == nil {
			q.redriveTarget = policy.Target
			q.maxReceives, err = strconv.Atoi(policy.MaxReceives.String())
		}
		if err != nil {
			return queue{}, fmt.Errorf("read the RedrivePolicy of queue %q: %w", name, err)
		}
	}
	return q, nil
}

// onServerClock returns asked, when a call began, unless the reply's date shows
// that this machine's clock is wrong. That date is cut to a whole second.
func onServerClock(asked time.Time, reply middleware.Metadata) time.Time {
	date, ok := awsmiddleware.GetServerTime(reply)
	if latest := date.Add(time.Second); ok && (date.After(time.Now()) || latest.Before(asked)) {
		return latest
	}
	return asked
}

// createQueue adopts the queue if another process has just created it.
func (a *api) createQueue(ctx context.Context, name string, attributes map[string]string) (queue, error) {
	_, err := a.sqs.CreateQueue(ctx, &awssqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
	if err != nil && !hasCode(err, "QueueAlreadyExists", "QueueNameExists") {
		return queue{}, fmt.Errorf("create queue %q: %w", name, err)
	}
	// SQS may take a second to admit that a new queue exists.
	for tries := 1; ; tries++ {
		q, err := a.findQueue(ctx, name)
		if q.exists() || err != nil && !isNoQueue(err) {
			return q, err
		}
		if !wait.Sleep(ctx, hiccup.Delay(tries)) {
			return queue{}, fmt.Errorf("wait for the new queue %q: %w", name, ctx.Err())
		}
	}
}
