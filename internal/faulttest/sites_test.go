package faulttest

import (
	"net/url"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// A site is a broker, as a run uses it.
type site struct {
	// url contains addr, the broker's host and port.
	url, addr string
	consumers []promise
	// backlog is a number of messages that is large for this broker, and quick to publish.
	backlog int
	// hidesRetries is set where a waiting retry cannot be made to come early.
	hidesRetries bool
	// faults are those that only this kind of broker has.
	faults []fault
	// cluster is nil for a single node. Its clients have no proxy, and the default lease.
	cluster *cluster
	// createTopic, if set, makes the source before Mulligan can.
	createTopic func(name string)
	// createQueue, if set, makes a consumer's queue before Mulligan can.
	createQueue func(name string)
	// newLetters returns the payloads that have reached a dead-letter queue since
	// the last call. It uses the broker's own client, and no proxy.
	newLetters func(queue string) [][]byte
}

func (s site) orderings() map[string]brokers.Ordering {
	orderings := map[string]brokers.Ordering{}
	for _, c := range s.consumers {
		orderings[c.consumer] = brokers.OrderKey
		if c.strict {
			orderings[c.consumer] = brokers.OrderStrict
		}
	}
	return orderings
}

// A tenancy says whether a test may break its broker.
type tenancy bool

const (
	shared  tenancy = false
	private tenancy = true
)

// locate returns a broker's URL and, if it is private, its server.
func (own tenancy) locate(t *testing.T, kind server.Kind, variable string, sharedURL func(testing.TB) string) (*url.URL, *server.Server) {
	if testing.Short() {
		t.Skip("needs a broker, and -short is set")
	}
	var s *server.Server
	var raw string
	if own == private {
		var err error
		s, err = server.Start(t.Context(), kind, t.TempDir())
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, s.Stop()) })
		raw = s.Env[variable]
	} else {
		raw = sharedURL(t)
	}
	u, err := url.Parse(raw)
	require.NoError(t, err)
	return u, s
}

var (
	byKey    = promise{consumer: "key", delays: delays}
	strictly = promise{consumer: "strict", delays: delays, strict: true}
)

func apacheKafka(t *testing.T, own tenancy) site {
	u, s := own.locate(t, server.Kafka, testbrokers.EnvKafka, testbrokers.Kafka)
	return site{
		url: u.String(), addr: u.Host, consumers: []promise{byKey, strictly}, backlog: 1000, faults: []fault{restart(s)},
		newLetters: kafkaLetters(t, func() []string { return []string{u.Host} }),
	}
}

func kafkaLetters(t *testing.T, addrs func() []string) func(string) [][]byte {
	next := map[string]int64{}
	return func(topic string) (payloads [][]byte) {
		client, err := sarama.NewClient(addrs(), sarama.NewConfig())
		require.NoError(t, err)
		defer client.Close()
		end, err := client.GetOffset(topic, 0, sarama.OffsetNewest)
		require.NoError(t, err)
		if next[topic] == end {
			return nil
		}
		consumer, err := sarama.NewConsumerFromClient(client)
		require.NoError(t, err)
		partition, err := consumer.ConsumePartition(topic, 0, next[topic])
		require.NoError(t, err)
		defer partition.Close()
		for next[topic] < end {
			select {
			case record := <-partition.Messages():
				payloads, next[topic] = append(payloads, record.Value), record.Offset+1
			case <-time.After(waitLimit):
				t.Fatalf("%s has no record at offset %d", topic, next[topic])
			}
		}
		return payloads
	}
}

func rabbitMQ(t *testing.T, own tenancy) site {
	u, s := own.locate(t, server.RabbitMQ, testbrokers.EnvRabbitMQ, testbrokers.RabbitMQ)
	return site{
		// With this heartbeat, a stall that outlasts the lease ends the connection.
		url: u.String() + "?heartbeat=2", addr: u.Host, consumers: []promise{byKey}, backlog: 1000, faults: []fault{restart(s), memoryAlarm(s)},
		newLetters: rabbitMQLetters(t, u.String),
	}
}

func rabbitMQLetters(t *testing.T, nodeURL func() string) func(string) [][]byte {
	return func(queue string) (payloads [][]byte) {
		conn, err := amqp.Dial(nodeURL())
		require.NoError(t, err)
		defer conn.Close()
		channel, err := conn.Channel()
		require.NoError(t, err)
		for {
			letter, found, err := channel.Get(queue, true)
			require.NoError(t, err)
			if !found {
				return payloads
			}
			payloads = append(payloads, letter.Body)
		}
	}
}

func classicRabbitMQ(t *testing.T, own tenancy) site {
	s := rabbitMQ(t, own)
	s.createQueue = func(name string) {
		conn, err := amqp.Dial(s.url)
		require.NoError(t, err)
		defer conn.Close()
		channel, err := conn.Channel()
		require.NoError(t, err)
		_, err = channel.QueueDeclare(name, true, false, false, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic})
		require.NoError(t, err)
	}
	return s
}

func standardSQS(t *testing.T, own tenancy) site { return emulatedSQS(t, own, byKey, "", "") }

func fifoSQS(t *testing.T, own tenancy) site {
	c := strictly
	c.countsReceives = true
	return emulatedSQS(t, own, c, "&fifo=true", ".fifo")
}

// emulatedSQS is never restarted, since moto would forget its queues.
func emulatedSQS(t *testing.T, own tenancy, consumer promise, parameters, suffix string) site {
	moto, _ := own.locate(t, server.Moto, testbrokers.EnvAWS, testbrokers.Moto)
	front := awsfront.Start(moto.String())
	t.Cleanup(front.Close)
	u, err := url.Parse(front.URL)
	require.NoError(t, err)
	const region = "us-east-1"
	client := sqs.New(sqs.Options{
		Region: region, BaseEndpoint: new(moto.String()), Credentials: credentials.NewStaticCredentialsProvider("testing", "testing", ""),
	})
	return site{
		url: "sqs://" + region + "?endpoint=" + front.URL + parameters, addr: u.Host, consumers: []promise{consumer}, backlog: 200, faults: awsFaults(front),
		hidesRetries: true,
		newLetters: func(name string) (payloads [][]byte) {
			queue, err := client.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: new(name + suffix)})
			require.NoError(t, err)
			for {
				got, err := client.ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: queue.QueueUrl, MaxNumberOfMessages: 10})
				require.NoError(t, err)
				if len(got.Messages) == 0 {
					return payloads
				}
				removal := &sqs.DeleteMessageBatchInput{QueueUrl: queue.QueueUrl}
				for _, m := range got.Messages {
					payloads = append(payloads, []byte(*m.Body))
					removal.Entries = append(removal.Entries, types.DeleteMessageBatchRequestEntry{Id: m.MessageId, ReceiptHandle: m.ReceiptHandle})
				}
				removed, err := client.DeleteMessageBatch(t.Context(), removal)
				require.NoError(t, err)
				require.Empty(t, removed.Failed)
			}
		},
	}
}
