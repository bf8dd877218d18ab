package sqs_test

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/aws/smithy-go/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/brokertest"
	"github.com/mulligan/mulligan/brokers/sqs"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
	"github.com/mulligan/mulligan/internal/testbrokers/tcpproxy"
)

func (c *cloud) assertVisible(queue string, n int) {
	c.Helper()
	assert.Equal(c, fmt.Sprint(n), c.attributesOf(queue)["ApproximateNumberOfMessages"], "the visible messages in %s", queue)
}

// editReplies lets edit play what AWS does and moto does not.
func editReplies(edit func(output any)) func(*middleware.Stack) error {
	return func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("edit",
			func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
				out, metadata, err := next.HandleInitialize(ctx, in)
				edit(out.Result)
				return out, metadata, err
			}), middleware.Before)
	}
}

func (s *service) set(queue, attribute, value string) {
	_, err := s.sqs.SetQueueAttributes(s.Context(), &awssqs.SetQueueAttributesInput{QueueUrl: s.queueURL(queue), Attributes: map[string]string{attribute: value}})
	require.NoError(s, err)
}

const (
	region = "eu-west-1"
	// account is moto's.
	account = "123456789012"
)

func TestMain(m *testing.M) {
	awsfront.SetEnv()
	// The tests mostly wait for delays of whole seconds. The command line still overrides this.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, brokertest.LeakOptions()...)
}

// cloud is one test's AWS. The driver reaches it through proxy and front; the
// test's own clients have another front, so they are neither counted nor cut off.
type cloud struct {
	*testing.T
	front *awsfront.Front
	proxy *tcpproxy.Proxy
	sqs   *awssqs.Client
	sns   *sns.Client

	// intercept, if set before the driver is used, sees and may edit the input of its calls.
	intercept func(input any)
	// editReply is the same for their output, and options are added to the driver's.
	editReply func(output any)
	options   []sqs.Option
	// made is the set of the CreateQueue and CreateTopic calls' names.
	made sync.Map
}

type madeQueue string

type madeTopic string

func newCloud(t *testing.T) *cloud {
	c := &cloud{T: t, front: awsfront.New(t)}
	c.proxy = tcpproxy.New(t, strings.TrimPrefix(c.front.URL, "http://"))
	cfg := aws.Config{
		Region: region, BaseEndpoint: &awsfront.New(t).URL,
		Credentials: credentials.NewStaticCredentialsProvider("testing", "testing", ""),
	}
	watch(&cfg, c.noteCreation)
	c.sqs, c.sns = awssqs.NewFromConfig(cfg), sns.NewFromConfig(cfg)
	c.awaitRoom()
	t.Cleanup(c.clear)
	return c
}

func watch(cfg *aws.Config, see func(input any)) {
	cfg.APIOptions = append(cfg.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("watch",
			func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
				see(in.Parameters)
				return next.HandleInitialize(ctx, in)
			}), middleware.Before)
	})
}

func (c *cloud) noteCreation(input any) {
	switch input := input.(type) {
	case *awssqs.CreateQueueInput:
		c.made.Store(madeQueue(*input.QueueName), nil)
	case *sns.CreateTopicInput:
		c.made.Store(madeTopic(*input.Name), nil)
	}
}

// clear ignores errors, since a test may have deleted a queue itself.
func (c *cloud) clear() {
	for made := range c.made.Range {
		switch name := made.(type) {
		case madeQueue:
			_, _ = c.sqs.DeleteQueue(context.Background(), &awssqs.DeleteQueueInput{QueueUrl: c.queueURL(string(name))})
		case madeTopic:
			_, _ = c.sns.DeleteTopic(context.Background(), &sns.DeleteTopicInput{TopicArn: new(arn("sns", string(name)))})
		}
	}
}

func (c *cloud) driver() brokers.Driver {
	return sqs.Driver(append(c.options, sqs.WithConfig(func(cfg *aws.Config) {
		if c.editReply != nil {
			cfg.APIOptions = append(cfg.APIOptions, editReplies(c.editReply))
		}
		watch(cfg, func(input any) {
			c.noteCreation(input)
			if c.intercept != nil {
				c.intercept(input)
			}
		})
	}))...)
}

// url completes a kind of broker such as "sqs" or "sns&fifo=true".
func (c *cloud) url(kind string) string {
	return kind[:3] + "://" + region + "?endpoint=http://" + c.proxy.Addr() + kind[3:]
}

func (c *cloud) queueURL(name string) *string { return new(c.front.URL + "/" + account + "/" + name) }

func arn(service, name string) string {
	return "arn:aws:" + service + ":" + region + ":" + account + ":" + name
}

func (c *cloud) setReachable(reachable bool) {
	if c.proxy.Refuse(!reachable); !reachable {
		c.proxy.Cut()
	}
}

func (c *cloud) createQueue(name string, attributes map[string]string) {
	_, err := c.sqs.CreateQueue(c.Context(), &awssqs.CreateQueueInput{QueueName: &name, Attributes: attributes})
	require.NoError(c, err)
}

func (c *cloud) deleteQueue(name string) {
	_, err := c.sqs.DeleteQueue(c.Context(), &awssqs.DeleteQueueInput{QueueUrl: c.queueURL(name)})
	require.NoError(c, err)
}

func (c *cloud) attributesOf(queue string) map[string]string {
	out, err := c.sqs.GetQueueAttributes(c.Context(), &awssqs.GetQueueAttributesInput{
		QueueUrl: c.queueURL(queue), AttributeNames: []types.QueueAttributeName{"All"},
	})
	require.NoError(c, err)
	return out.Attributes
}

func (c *cloud) awaitEmpty(queue string) {
	c.Helper()
	eventually(c.T, "queue "+queue+" to be empty", func() bool {
		counts := c.attributesOf(queue)
		return counts["ApproximateNumberOfMessages"]+counts["ApproximateNumberOfMessagesNotVisible"]+counts["ApproximateNumberOfMessagesDelayed"] == "000"
	})
}

// send sends as another producer would.
func (c *cloud) send(queue string, in awssqs.SendMessageInput) {
	in.QueueUrl = c.queueURL(queue)
	if strings.HasSuffix(queue, ".fifo") {
		in.MessageDeduplicationId = new(rand.Text())
	}
	_, err := c.sqs.SendMessage(c.Context(), &in)
	require.NoError(c, err)
}

// receive waits for one message, and hides it for that many seconds.
func (c *cloud) receive(queue string, hide int32) (m types.Message) {
	c.Helper()
	eventually(c.T, "a message in "+queue, func() bool {
		out, err := c.sqs.ReceiveMessage(c.Context(), &awssqs.ReceiveMessageInput{
			QueueUrl: c.queueURL(queue), WaitTimeSeconds: 2, VisibilityTimeout: hide,
			MessageAttributeNames: []string{"All"}, MessageSystemAttributeNames: []types.MessageSystemAttributeName{"All"},
		})
		require.NoError(c, err)
		if len(out.Messages) > 0 {
			m = out.Messages[0]
		}
		return len(out.Messages) > 0
	})
	return m
}

// take waits for one message and deletes it.
func (c *cloud) take(queue string) types.Message {
	c.Helper()
	m := c.receive(queue, 60)
	_, err := c.sqs.DeleteMessage(c.Context(), &awssqs.DeleteMessageInput{QueueUrl: c.queueURL(queue), ReceiptHandle: m.ReceiptHandle})
	assert.NoError(c, err)
	return m
}

func text(value string) types.MessageAttributeValue {
	return types.MessageAttributeValue{DataType: new("String"), StringValue: &value}
}

const secret = "hunter2"

func (c *cloud) denyAction(action string) {
	c.front.SetHook(func(_ context.Context, call awsfront.Call) (fault awsfront.Fault) {
		if call.Action == action {
			fault.Err = awsfront.AccessDenied
		}
		return fault
	})
}
