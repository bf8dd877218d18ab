package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/middleware/cqrsconfig"
	"github.com/mulligan/mulligan/middleware/inbox"
)

const welcomeHandler = "notifications.SendWelcomeLetterToTheCustomerOnceTheirAccountHasBeenOpened"

// Commands are JSON and events are Protobuf. StructName keeps the Go package out of a type's name.
var (
	commandMarshaler = keyed(cqrs.JSONMarshaler{GenerateName: cqrs.StructName})
	eventMarshaler   = keyed(cqrs.ProtoMarshaler{GenerateName: cqrs.StructName})
)

// keyed gives each message its account as its key.
func keyed(marshaler cqrs.CommandEventMarshaler) cqrs.CommandEventMarshaler {
	return cqrs.CommandEventMarshalerDecorator{
		CommandEventMarshaler: marshaler,
		DecorateFunc: func(v any, msg *message.Message) error {
			brokers.SetKey(msg, v.(interface{ GetAccount() string }).GetAccount())
			return nil
		},
	}
}

func newCommandBus(pub message.Publisher, topic string) (*cqrs.CommandBus, error) {
	return cqrs.NewCommandBusWithConfig(pub, cqrs.CommandBusConfig{
		GeneratePublishTopic: func(cqrs.CommandBusGeneratePublishTopicParams) (string, error) { return topic, nil },
		Marshaler:            commandMarshaler,
	})
}

// newEventBus writes to the outbox. Every event has the same topic, since there is no order between topics.
func newEventBus(topic string) (*cqrs.EventBus, error) {
	outbox := forwarder.NewPublisher(outboxPublisher{}, forwarder.PublisherConfig{})
	return cqrs.NewEventBusWithConfig(outbox, cqrs.EventBusConfig{
		GeneratePublishTopic: func(cqrs.GenerateEventPublishTopicParams) (string, error) { return topic, nil },
		Marshaler:            eventMarshaler,
	})
}

// newForwarder has a router of its own, since middleware.Retry refuses messages from another subscriber.
func newForwarder(db *sql.DB, pub message.Publisher, logger watermill.LoggerAdapter) (*forwarder.Forwarder, error) {
	return forwarder.NewForwarder(&outboxSubscriber{db: db, logger: logger}, pub, logger, forwarder.Config{})
}

func newRouter(ctx context.Context, client *brokers.Client, cfg brokers.Config, db *sql.DB) (*message.Router, error) {
	bus, err := newEventBus(cfg.Consumers["statements"].Topic)
	if err != nil {
		return nil, err
	}
	once, err := inbox.New(ctx, db, inbox.Config{})
	if err != nil {
		return nil, err
	}
	router, err := message.NewRouter(message.RouterConfig{}, nil)
	if err != nil {
		return nil, err
	}
	router.AddMiddleware(middleware.Retry(), once.Middleware)
	return router, addHandlers(router, client, cfg, bank{events: bus})
}

func addHandlers(router *message.Router, client *brokers.Client, cfg brokers.Config, b bank) error {
	commands, err := cqrs.NewCommandProcessorWithConfig(router, cqrsconfig.Commands(client, cfg, commandMarshaler))
	if err != nil {
		return err
	}
	events, err := cqrs.NewEventProcessorWithConfig(router, cqrsconfig.Events(client, cfg, eventMarshaler))
	if err != nil {
		return err
	}
	groups, err := cqrs.NewEventGroupProcessorWithConfig(router, cqrsconfig.Groups(client, cfg, eventMarshaler))
	if err != nil {
		return err
	}
	return errors.Join(
		commands.AddHandlers(cqrs.NewCommandHandler("deposit", b.deposit)),
		events.AddHandlers(cqrs.NewEventHandler(welcomeHandler, b.welcome)),
		groups.AddHandlersGroup("statements", cqrs.NewGroupEventHandler(b.opened), cqrs.NewGroupEventHandler(b.deposited)),
	)
}
