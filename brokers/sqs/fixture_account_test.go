package sqs_test

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

const otherAccount, otherRegion = "111122223333", "us-east-2"

// place is an account and a region, as their owner sees them.
type place struct {
	*cloud
	account, region string
	sqs             *awssqs.Client
	sns             *sns.Client
}

var places = map[string][2]string{
	"here": {account, region}, "other account": {otherAccount, region}, "other region": {account, otherRegion}, "both": {otherAccount, otherRegion},
}

func (c *cloud) place(name string) place {
	p := place{cloud: c, account: places[name][0], region: places[name][1]}
	asOwner := []func(*middleware.Stack) error{smithyhttp.SetHeaderValue(awsfront.AccountHeader, p.account)}
	from := c.sqs.Options()
	cfg := aws.Config{Region: p.region, BaseEndpoint: from.BaseEndpoint, Credentials: from.Credentials, APIOptions: asOwner}
	p.sqs, p.sns = awssqs.NewFromConfig(cfg), sns.NewFromConfig(cfg)
	return p
}

func (p place) arn(service, name string) string {
	return "arn:aws:" + service + ":" + p.region + ":" + p.account + ":" + name
}

// publicURL is only ever read as a name: the driver calls its endpoint.
func (p place) publicURL(name string) string {
	return "https://sqs." + p.region + ".amazonaws.com/" + p.account + "/" + name
}

func (p place) queueURL(name string) *string { return new(p.front.URL + "/" + p.account + "/" + name) }

func (p place) addQueue(name string, attributes map[string]string) string {
	if strings.HasSuffix(name, ".fifo") {
		attributes = map[string]string{"FifoQueue": "true"}
	}
	_, err := p.sqs.CreateQueue(p.Context(), &awssqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
	require.NoError(p, err)
	p.Cleanup(func() {
		_, err := p.sqs.DeleteQueue(context.Background(), &awssqs.DeleteQueueInput{QueueUrl: p.queueURL(name)})
		assert.NoError(p, err)
	})
	return p.arn("sqs", name)
}

func (p place) addTopic(name string) string {
	out, err := p.sns.CreateTopic(p.Context(), &sns.CreateTopicInput{Name: &name})
	require.NoError(p, err)
	p.Cleanup(func() {
		_, err := p.sns.DeleteTopic(context.Background(), &sns.DeleteTopicInput{TopicArn: out.TopicArn})
		assert.NoError(p, err)
	})
	return *out.TopicArn
}

func (p place) attribute(queue, name string) string {
	out, err := p.sqs.GetQueueAttributes(p.Context(), &awssqs.GetQueueAttributesInput{QueueUrl: p.queueURL(queue), AttributeNames: []types.QueueAttributeName{"All"}})
	require.NoError(p, err)
	return out.Attributes[name]
}

func (p place) visible(queue string) string { return p.attribute(queue, "ApproximateNumberOfMessages") }

func (p place) awaitOne(queue string) {
	p.Helper()
	eventually(p.T, "a message in "+queue, func() bool { return p.visible(queue) == "1" })
}
