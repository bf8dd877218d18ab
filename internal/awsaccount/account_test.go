package awsaccount_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/sqs"
)

// account is the tests' own access to AWS, beside the driver's.
type account struct {
	url                        string
	topics, fifo, byVisibility bool
	sqs                        *awssqs.Client
	sns                        *sns.Client
}

// openAccount has the driver check the URL and the credentials, since its errors name the cure.
func openAccount(ctx context.Context, brokerURL string) (*account, error) {
	client, err := brokers.Open(ctx, brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": {URL: brokerURL}}}, sqs.Driver())
	if err != nil {
		return nil, err
	}
	if err := errors.Join(client.Ready(ctx), client.Close()); err != nil {
		return nil, err
	}
	u, err := url.Parse(brokerURL)
	if err != nil {
		return nil, err
	}
	cfg, err := config.LoadDefaultConfig(ctx, config.WithRegion(u.Host), config.WithRetryer(func() aws.Retryer {
		return awsretry.NewStandard(func(o *awsretry.StandardOptions) { o.MaxAttempts, o.RateLimiter = 8, ratelimit.None })
	}))
	if err != nil {
		return nil, err
	}
	query := u.Query()
	if query.Has("endpoint") {
		cfg.BaseEndpoint = new(query.Get("endpoint"))
	}
	return &account{
		url: brokerURL, topics: u.Scheme == "sns", fifo: query.Get("fifo") == "true", byVisibility: query.Has("retry"),
		sqs: awssqs.NewFromConfig(cfg), sns: sns.NewFromConfig(cfg),
	}, nil
}

func (a *account) spell(name string) string {
	name = strings.ReplaceAll(name, ".", "-")
	if a.fifo {
		name += ".fifo"
	}
	return name
}

func (a *account) publish(ctx context.Context, name, payload string) error {
	var group, deduplicationID *string
	if a.fifo {
		group, deduplicationID = new("bare"), new(rand.Text())
	}
	if a.topics {
		arns, err := a.topicARNs(ctx, name)
		if err != nil || len(arns) != 1 {
			return errors.Join(err, fmt.Errorf("%d topics have the name %s", len(arns), name))
		}
		_, err = a.sns.Publish(ctx, &sns.PublishInput{TopicArn: &arns[0], Message: &payload, MessageGroupId: group, MessageDeduplicationId: deduplicationID})
		return err
	}
	queue, err := a.sqs.GetQueueUrl(ctx, &awssqs.GetQueueUrlInput{QueueName: &name})
	if err != nil {
		return err
	}
	_, err = a.sqs.SendMessage(ctx, &awssqs.SendMessageInput{QueueUrl: queue.QueueUrl, MessageBody: &payload, MessageGroupId: group, MessageDeduplicationId: deduplicationID})
	return err
}

func (a *account) createQueue(ctx context.Context, name string) error {
	in := &awssqs.CreateQueueInput{QueueName: &name}
	if a.fifo {
		in.Attributes = map[string]string{"FifoQueue": "true"}
	}
	_, err := a.sqs.CreateQueue(ctx, in)
	return err
}

func (a *account) deleteQueue(ctx context.Context, name string) error {
	queue, err := a.sqs.GetQueueUrl(ctx, &awssqs.GetQueueUrlInput{QueueName: &name})
	if err != nil {
		return err
	}
	_, err = a.sqs.DeleteQueue(ctx, &awssqs.DeleteQueueInput{QueueUrl: queue.QueueUrl})
	return err
}

func (a *account) queueURLs(ctx context.Context, prefix string) (urls []string, _ error) {
	// Without MaxResults, SQS gives no token for a second page.
	pages := awssqs.NewListQueuesPaginator(a.sqs, &awssqs.ListQueuesInput{QueueNamePrefix: &prefix, MaxResults: new(int32(1000))})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("list the queues, which takes sqs:ListQueues: %w", err)
		}
		urls = append(urls, page.QueueUrls...)
	}
	return urls, nil
}

func (a *account) topicARNs(ctx context.Context, prefix string) (arns []string, _ error) {
	if !a.topics {
		return nil, nil
	}
	for pages := sns.NewListTopicsPaginator(a.sns, &sns.ListTopicsInput{}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("list the topics, which takes sns:ListTopics: %w", err)
		}
		for _, topic := range page.Topics {
			if arn := aws.ToString(topic.TopicArn); strings.HasPrefix(arn[strings.LastIndex(arn, ":")+1:], prefix) {
				arns = append(arns, arn)
			}
		}
	}
	return arns, nil
}

var runPrefix = regexp.MustCompile(`^` + commonPrefix + `[a-z2-7]{8}-$`)

// deleteAll goes by a listing, since a process that a test has killed cannot say what it created.
func (a *account) deleteAll(ctx context.Context, prefix string) error {
	if !runPrefix.MatchString(prefix) {
		return fmt.Errorf("%q is not the prefix of one run: give the one that it printed, like %sabcd2345-", prefix, commonPrefix)
	}
	arns, topicsErr := a.topicARNs(ctx, prefix)
	urls, queuesErr := a.queueURLs(ctx, prefix)
	errs := []error{topicsErr, queuesErr}
	for _, arn := range arns {
		if _, err := a.sns.DeleteTopic(ctx, &sns.DeleteTopicInput{TopicArn: &arn}); err != nil {
			errs = append(errs, fmt.Errorf("delete %s: %w", arn, err))
		}
	}
	for _, url := range urls {
		_, err := a.sqs.DeleteQueue(ctx, &awssqs.DeleteQueueInput{QueueUrl: &url})
		// A listing still shows a queue that has just been deleted.
		if _, gone := errors.AsType[*types.QueueDoesNotExist](err); err != nil && !gone {
			errs = append(errs, fmt.Errorf("delete %s: %w", url, err))
		}
	}
	return errors.Join(errs...)
}
