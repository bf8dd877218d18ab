package topology

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/internal/awsname"
	"github.com/mulligan/mulligan/internal/wait"
)

// Queue is what SQS says of a queue. The zero value is one that does not exist.
type Queue struct {
	// Name is as the caller gave it, which may be the ARN.
	Name, URL, ARN   string
	MaxSize          int
	RetentionSeconds int
	// VisibilitySeconds is the queue's default, which each receive may override.
	VisibilitySeconds int
	// MaxReceives and RedriveTarget, an ARN, are zero without a redrive policy.
	MaxReceives    int
	RedriveTarget  string
	AccessPolicy   string
	HighThroughput bool
	// keyReuse is in seconds, and goes with KMSKey.
	KMSKey, keyReuse string

	// The counts are estimates, made just after AsOf on SQS's clock.
	Visible, Hidden, Delayed int
	AsOf                     time.Time
}

// Depth counts all of q's messages, visible or not.
func (q Queue) Depth() int { return q.Visible + q.Hidden + q.Delayed }

// Retention is how long q keeps a message.
func (q Queue) Retention() time.Duration { return time.Duration(q.RetentionSeconds) * time.Second }

// Exists reports whether q was found.
func (q Queue) Exists() bool { return q.URL != "" }

// SiblingARN is the ARN that a queue of that name has, or will have, beside q.
func (q Queue) SiblingARN(name string) string { return q.Place() + ":" + awsname.LastPart(name) }

// Place is q's ARN without its name.
func (q Queue) Place() string { return q.ARN[:max(strings.LastIndex(q.ARN, ":"), 0)] }

// IsBeside reports whether a redrive policy can lead from q to other, which SQS allows
// only within one account and region.
func (q Queue) IsBeside(other Queue) bool { return q.Place() == other.Place() }

type redrivePolicy struct {
	Target string `json:"deadLetterTargetArn"`
	// MaxReceives is read with or without quotes.
	MaxReceives json.Number `json:"maxReceiveCount"`
}

// RedriveTo writes a redrive policy.
func RedriveTo(targetARN string, maxReceives int) string {
	return JSONText(redrivePolicy{Target: targetARN, MaxReceives: json.Number(strconv.Itoa(maxReceives))})
}

// HasQueue needs no permission to read the attributes of a queue with a plain name.
func HasQueue(ctx context.Context, api *conn.API, name string) (bool, error) {
	if awsname.IsARN(name) {
		q, err := FindQueue(ctx, api, name)
		return q.Exists(), err
	}
	_, err := api.QueueURL(ctx, name)
	if conn.IsNoQueue(err) {
		return false, nil
	}
	return err == nil, err
}

// FindQueue returns the zero Queue if there is none of that name.
func FindQueue(ctx context.Context, api *conn.API, name string) (Queue, error) {
	var q Queue
	url, err := api.QueueURL(ctx, name)
	if err == nil {
		q, err = DescribeQueue(ctx, api.For(name), name, url)
	}
	if conn.IsNoQueue(err) {
		return Queue{}, nil
	}
	return q, err
}

// RequireQueue is like [FindQueue], but a missing queue is an error.
func RequireQueue(ctx context.Context, api *conn.API, name string) (Queue, error) {
	if err := checkQueueName(name); err != nil {
		return Queue{}, err
	}
	q, err := FindQueue(ctx, api, name)
	if err == nil && !q.Exists() {
		err = Missing("queue", name)
	}
	return q, err
}

// DescribeQueue reads a queue's settings and counts. api must be that of the queue's region.
func DescribeQueue(ctx context.Context, api *conn.API, name, url string) (Queue, error) {
	asked := time.Now()
	out, err := api.SQS.GetQueueAttributes(ctx, &awssqs.GetQueueAttributesInput{
		QueueUrl: &url, AttributeNames: []types.QueueAttributeName{types.QueueAttributeNameAll},
	})
	if err != nil {
		return Queue{}, fmt.Errorf("read the attributes of queue %q: %w", name, err)
	}
	q := Queue{Name: name, URL: url, ARN: out.Attributes["QueueArn"], AccessPolicy: out.Attributes["Policy"], KMSKey: out.Attributes["KmsMasterKeyId"]}
	q.keyReuse = out.Attributes["KmsDataKeyReusePeriodSeconds"]
	q.HighThroughput = hasAll(out.Attributes, HighThroughput)
	q.AsOf = onServerClock(asked, out.ResultMetadata)
	for attribute, number := range map[string]*int{
		"MaximumMessageSize":                    &q.MaxSize,
		"MessageRetentionPeriod":                &q.RetentionSeconds,
		"VisibilityTimeout":                     &q.VisibilitySeconds,
		"ApproximateNumberOfMessages":           &q.Visible,
		"ApproximateNumberOfMessagesNotVisible": &q.Hidden,
		"ApproximateNumberOfMessagesDelayed":    &q.Delayed,
	} {
		*number, err = strconv.Atoi(out.Attributes[attribute])
		if err != nil {
			return Queue{}, fmt.Errorf("read the %s of queue %q: %w", attribute, name, err)
		}
	}
	if text := out.Attributes["RedrivePolicy"]; text != "" {
		var policy redrivePolicy
		err = json.Unmarshal([]byte(text), &policy)
		if err == nil {
			q.RedriveTarget = policy.Target
			q.MaxReceives, err = strconv.Atoi(policy.MaxReceives.String())
		}
		if err != nil {
			return Queue{}, fmt.Errorf("read the RedrivePolicy of queue %q: %w", name, err)
		}
	}
	return q, nil
}

func hasAll(attributes, wanted map[string]string) bool {
	for name, value := range wanted {
		if attributes[name] != value {
			return false
		}
	}
	return true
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

func setAttribute(ctx context.Context, api *conn.API, q Queue, name, value string) error {
	_, err := api.For(q.Name).SQS.SetQueueAttributes(ctx, &awssqs.SetQueueAttributesInput{QueueUrl: &q.URL, Attributes: map[string]string{name: value}})
	if err != nil {
		return fmt.Errorf("set the %s of queue %q: %w", name, q.Name, err)
	}
	return nil
}

// createQueue adopts the queue if another process has just created it.
func createQueue(ctx context.Context, api *conn.API, name string, attributes map[string]string) (Queue, error) {
	_, err := api.SQS.CreateQueue(ctx, &awssqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
	if err != nil && !conn.HasCode(err, "QueueAlreadyExists", "QueueNameExists") {
		return Queue{}, fmt.Errorf("create queue %q: %w", name, err)
	}
	// SQS may take a second to admit that a new queue exists.
	for tries := 1; ; tries++ {
		q, err := FindQueue(ctx, api, name)
		if q.Exists() || err != nil {
			return q, err
		}
		if !wait.Sleep(ctx, conn.QuickRetry.Delay(tries)) {
			return Queue{}, fmt.Errorf("wait for the new queue %q: %w", name, ctx.Err())
		}
	}
}
