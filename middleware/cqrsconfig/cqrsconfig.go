// Package cqrsconfig returns the configs for Watermill's command, event and event
// group processors. Under them:
//
//   - a handler, or a group, reads through the consumer that has its name, from that consumer's topic;
//   - a message of another type is acknowledged, since it is for another handler;
//   - a message that cannot be unmarshalled, or that names no type, is a dead letter at once.
//
// The router needs middleware.Retry, without which such a message is retried first.
// The package knows no driver, and nothing of publishing.
package cqrsconfig

import (
	"errors"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/retry"
)

// Commands returns the config of a command processor. cfg is the one that client was opened with.
//
// Do not set AckCommandHandlingErrors in it: a command that failed would be lost, with no retry and no dead letter.
func Commands(client *brokers.Client, cfg brokers.Config, marshaler cqrs.CommandEventMarshaler) cqrs.CommandProcessorConfig {
	m := &permanentMarshaler{CommandEventMarshaler: marshaler}
	return cqrs.CommandProcessorConfig{
		Marshaler: m,
		GenerateSubscribeTopic: func(p cqrs.CommandProcessorGenerateSubscribeTopicParams) (string, error) {
			return cfg.Consumers[p.CommandHandler.HandlerName()].Topic, nil
		},
		SubscriberConstructor: func(p cqrs.CommandProcessorSubscriberConstructorParams) (message.Subscriber, error) {
			m.handledBy.Store(p.HandlerName, p.CommandName)
			return client.Subscriber(p.HandlerName)
		},
	}
}

// Events returns the config of an event processor. cfg is the one that client was opened with.
func Events(client *brokers.Client, cfg brokers.Config, marshaler cqrs.CommandEventMarshaler) cqrs.EventProcessorConfig {
	m := &permanentMarshaler{CommandEventMarshaler: marshaler}
	return cqrs.EventProcessorConfig{
		Marshaler:         m,
		AckOnUnknownEvent: true,
		GenerateSubscribeTopic: func(p cqrs.EventProcessorGenerateSubscribeTopicParams) (string, error) {
			return cfg.Consumers[p.EventHandler.HandlerName()].Topic, nil
		},
		SubscriberConstructor: func(p cqrs.EventProcessorSubscriberConstructorParams) (message.Subscriber, error) {
			m.handledBy.Store(p.HandlerName, p.EventName)
			return client.Subscriber(p.HandlerName)
		},
	}
}

// Groups returns the config of an event group processor. cfg is the one that client was opened with.
//
// A group is one consumer, so a retry calls each of its handlers for that event again.
func Groups(client *brokers.Client, cfg brokers.Config, marshaler cqrs.CommandEventMarshaler) cqrs.EventGroupProcessorConfig {
	m := &permanentMarshaler{CommandEventMarshaler: marshaler}
	return cqrs.EventGroupProcessorConfig{
		Marshaler:         m,
		AckOnUnknownEvent: true,
		GenerateSubscribeTopic: func(p cqrs.EventGroupProcessorGenerateSubscribeTopicParams) (string, error) {
			return cfg.Consumers[p.EventGroupName].Topic, nil
		},
		SubscriberConstructor: func(p cqrs.EventGroupProcessorSubscriberConstructorParams) (message.Subscriber, error) {
			m.handledBy.Store(p.EventGroupName, m.Name(p.EventGroupHandlers[0].NewEvent())) // Watermill refuses an empty group
			return client.Subscriber(p.EventGroupName)
		},
	}
}

var errNoName = errors.New("the message does not name its type: publish it through a command bus or an event bus")

// permanentMarshaler makes a permanent error of a message that it cannot read.
type permanentMarshaler struct {
	cqrs.CommandEventMarshaler
	// handledBy has, under the name of each handler or group, the name of a type that it handles.
	handledBy sync.Map
}

// NameFromMessage passes off a message with no name as one for its handler, so that it
// reaches Unmarshal. Otherwise every handler would take it for another's, and it would be lost.
func (m *permanentMarshaler) NameFromMessage(msg *message.Message) string {
	if name := m.CommandEventMarshaler.NameFromMessage(msg); name != "" {
		return name
	}
	handled, _ := m.handledBy.Load(message.HandlerNameFromCtx(msg.Context()))
	name, _ := handled.(string)
	return name
}

func (m *permanentMarshaler) Unmarshal(msg *message.Message, v any) error {
	name := m.CommandEventMarshaler.NameFromMessage(msg)
	if name == "" {
		return retry.Permanent(errNoName)
	}
	if err := m.CommandEventMarshaler.Unmarshal(msg, v); err != nil {
		return retry.Permanent(fmt.Errorf("unmarshal %s: %w", name, err))
	}
	return nil
}
