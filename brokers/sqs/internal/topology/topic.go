package topology

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sns"

	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/internal/awsname"
)

// Topic is what is known of a topic, and of one queue's subscription to it.
type Topic struct {
	// ARN is empty if there is no such topic.
	ARN             string
	SubscriptionARN string
	Subscribed, Raw bool
	Filter          string
	// Denied is the error that hid the subscription or its settings.
	Denied error
}

// FindTopic takes "" for a queue that does not exist. A topic that is named by ARN
// may be another account's, which as a rule allows sns:Subscribe and nothing else.
func FindTopic(ctx context.Context, api *conn.API, topic, queueARN string) (Topic, error) {
	located, err := api.Locate(ctx, awsname.SNS, topic)
	if err != nil {
		return Topic{}, err
	}
	t := Topic{ARN: located.String()}
	t.SubscriptionARN, err = FindSubscription(ctx, api, t.ARN, func(endpoint string) bool { return endpoint == queueARN })
	switch {
	case conn.IsNoTopic(err) && awsname.IsARN(topic):
		return Topic{}, &NoTopicError{topic}
	case conn.IsNoTopic(err):
		return Topic{}, nil
	case t.SubscriptionARN != "":
		t.Subscribed = true
		t.Raw, t.Filter, err = describeSubscription(ctx, api, t.ARN, t.SubscriptionARN)
	}
	if conn.IsDenied(err) && awsname.IsARN(topic) {
		t.Denied, err = err, nil
	}
	return t, err
}

// NoTopicError is a topic that is named by ARN and does not exist.
type NoTopicError struct{ arn string }

func (e *NoTopicError) Error() string { return Missing("topic", e.arn).Error() }

// findTopicARN returns the ARN of a topic, or "" if there is none.
func findTopicARN(ctx context.Context, api *conn.API, name string) (string, error) {
	located, err := api.Locate(ctx, awsname.SNS, name)
	if err != nil {
		return "", err
	}
	arn := located.String()
	_, err = api.For(arn).SNS.GetTopicAttributes(ctx, &sns.GetTopicAttributesInput{TopicArn: &arn})
	switch {
	case conn.IsNoTopic(err):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("find topic %q: %w", name, err)
	}
	return arn, nil
}

func findOrCreateTopic(ctx context.Context, api *conn.API, name, queueARN string) (Topic, error) {
	t, err := FindTopic(ctx, api, name, queueARN)
	if err == nil && t.ARN == "" {
		t.ARN, err = createTopic(ctx, api, name)
	}
	return t, err
}

func createTopic(ctx context.Context, api *conn.API, name string) (string, error) {
	out, err := api.SNS.CreateTopic(ctx, &sns.CreateTopicInput{Name: &name, Attributes: topicAttributes(name)})
	if conn.ExistsOtherwise(err) {
		located, err := api.Locate(ctx, awsname.SNS, name)
		return located.String(), err
	} else if err != nil {
		return "", fmt.Errorf("create topic %q: %w", name, err)
	}
	return aws.ToString(out.TopicArn), nil
}

// FindSubscription finds a confirmed subscription by its endpoint, or returns "". SNS
// has no call that looks one up without creating it.
func FindSubscription(ctx context.Context, api *conn.API, topicARN string, wanted func(endpoint string) bool) (string, error) {
	pages := sns.NewListSubscriptionsByTopicPaginator(api.For(topicARN).SNS, &sns.ListSubscriptionsByTopicInput{TopicArn: &topicARN})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return "", fmt.Errorf("list the subscriptions of %s: %w", topicARN, err)
		}
		for _, sub := range page.Subscriptions {
			// One that is pending or deleted has a word in place of its ARN.
			if arn := aws.ToString(sub.SubscriptionArn); strings.HasPrefix(arn, "arn:") && wanted(aws.ToString(sub.Endpoint)) {
				return arn, nil
			}
		}
	}
	return "", nil
}

func describeSubscription(ctx context.Context, api *conn.API, topicARN, subscriptionARN string) (raw bool, filter string, _ error) {
	out, err := api.For(topicARN).SNS.GetSubscriptionAttributes(ctx, &sns.GetSubscriptionAttributesInput{SubscriptionArn: &subscriptionARN})
	if err != nil {
		return false, "", fmt.Errorf("read the subscription %s: %w", subscriptionARN, err)
	}
	return strings.EqualFold(out.Attributes["RawMessageDelivery"], "true"), out.Attributes["FilterPolicy"], nil
}

// EnvelopingTopic returns the topic's ARN if it may feed the queue without raw delivery.
func EnvelopingTopic(ctx context.Context, api *conn.API, topic, queue string) (string, error) {
	located, err := api.Locate(ctx, awsname.SQS, queue)
	if err != nil {
		return "", err
	}
	t, err := FindTopic(ctx, api, topic, located.String())
	if _, absent := errors.AsType[*NoTopicError](err); absent {
		return "", nil // its dead letters are still to be read
	}
	if err != nil || t.Raw || !t.Subscribed && t.Denied == nil {
		return "", err
	}
	return t.ARN, nil
}

// subscribe changes no subscription that exists, and reports whether delivery is known to be raw.
func subscribe(ctx context.Context, api *conn.API, topicARN string, q Queue) (raw bool, _ error) {
	_, err := api.For(topicARN).SNS.Subscribe(ctx, &sns.SubscribeInput{
		TopicArn: &topicARN, Protocol: new("sqs"), Endpoint: &q.ARN,
		Attributes: subscriptionAttributes(),
	})
	if err != nil && !conn.ExistsOtherwise(err) {
		return false, fmt.Errorf("subscribe queue %q to %s: %w", q.Name, topicARN, err)
	}
	return err == nil, nil
}
