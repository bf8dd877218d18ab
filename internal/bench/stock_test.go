package bench_test

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v2/pkg/amqp"
	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	amqp "github.com/rabbitmq/amqp091-go"
)

func stockKafka(ctx context.Context, tr trial, t *tally) error {
	reading, writing := wkafka.DefaultSaramaSubscriberConfig(), wkafka.DefaultSaramaSyncPublisherConfig()
	reading.Version, writing.Version = kafkaVersion, kafkaVersion
	reading.Consumer.Offsets.Initial = sarama.OffsetOldest
	writing.Producer.RequiredAcks = sarama.WaitForAll

	subscriber, err := wkafka.NewSubscriber(wkafka.SubscriberConfig{
		Brokers: seeds(tr.Queue), Unmarshaler: wkafka.DefaultMarshaler{}, OverwriteSaramaConfig: reading, ConsumerGroup: tr.Queue.name(),
	}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	publisher, err := wkafka.NewPublisher(wkafka.PublisherConfig{
		Brokers: seeds(tr.Queue), Marshaler: wkafka.DefaultMarshaler{}, OverwriteSaramaConfig: writing,
	}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	// One handler already serves each partition at once, and more would get none.
	return routeStock(ctx, t, subscriber, tr.Queue.Topic, 1, publisher, tr.Queue.deadLetterQueue())
}

func stockRabbitMQ(ctx context.Context, tr trial, t *tally) error {
	cfg := wamqp.NewDurableQueueConfig(tr.Queue.URL)
	cfg.TopologyBuilder = provisioned{}
	cfg.Consume.Qos.PrefetchCount = 256
	cfg.Publish.ConfirmDelivery, cfg.Publish.ChannelPoolSize = true, concurrency

	subscriber, err := wamqp.NewSubscriber(cfg, watermill.NopLogger{})
	if err != nil {
		return err
	}
	publisher, err := wamqp.NewPublisher(cfg, watermill.NopLogger{})
	if err != nil {
		return err
	}
	return routeStock(ctx, t, subscriber, tr.Queue.name(), stockRabbitMQHandlers(t.work), publisher, tr.Queue.deadLetterQueue())
}

// stockRabbitMQHandlers each take one message at a time. Where none blocks, one is fastest.
func stockRabbitMQHandlers(w work) int {
	if w.Sleep > 0 || w.Every > 0 {
		return concurrency
	}
	return 1
}

// provisioned leaves the quorum queues as they are.
type provisioned struct{}

func (provisioned) BuildTopology(*amqp.Channel, string, string, wamqp.Config, watermill.LoggerAdapter) error {
	return nil
}

func (provisioned) ExchangeDeclare(*amqp.Channel, string, wamqp.Config) error { return nil }

func routeStock(ctx context.Context, t *tally, sub message.Subscriber, topic string, handlers int, pub message.Publisher, poisonTopic string) error {
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	poisonQueue, err := middleware.PoisonQueue(tallied{pub, t}, poisonTopic)
	if err != nil {
		return err
	}
	router.AddMiddleware(poisonQueue, middleware.Retry{
		MaxRetries: maxAttempts - 1, InitialInterval: t.Delay, MaxInterval: t.Delay, Multiplier: 1,
		ShouldRetry: func(p middleware.RetryParams) bool { return !errors.Is(p.Err, errPermanent) },
	}.Middleware)
	for i := range handlers {
		router.AddConsumerHandler(strconv.Itoa(i), topic, sub, func(msg *message.Message) error { return t.handle(msg.Payload) })
	}

	// A stock subscriber that is stopping drops the acknowledgements in flight.
	lingering, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	context.AfterFunc(ctx, func() { time.AfterFunc(200*time.Millisecond, stop) })
	return errors.Join(router.Run(lingering), sub.Close(), pub.Close())
}

// tallied tells the tally of each dead letter.
type tallied struct {
	message.Publisher
	tally *tally
}

func (p tallied) Publish(topic string, msgs ...*message.Message) error {
	err := p.Publisher.Publish(topic, msgs...)
	if err == nil {
		p.tally.stored()
	}
	return err
}
