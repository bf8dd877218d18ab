package main

import (
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
)

// The ends that an order can come to.
const (
	paid      = "paid"
	exhausted = "exhausted"
	permanent = "permanent"
)

var orders = []struct{ key, payload, end string }{
	{"order-1", `{"item":"a putter","bank":"up"}`, paid},
	{"order-2", `{"item":"twelve balls","bank":"slow"}`, paid},
	{"order-3", `{"item":"a driver","bank":"down"}`, exhausted},
	{"order-4", `{"item":"a glo`, permanent},
	{"order-5", `{"item":"an umbrella","bank":"up"}`, paid},
}

// batch labels the orders of one run. A durable broker may still hold those of
// a run that was interrupted.
type batch string

const batchHeader = "batch"

func newBatch() batch { return batch(watermill.NewUUID()) }

func (b batch) messages() []*message.Message {
	msgs := make([]*message.Message, len(orders))
	for i, o := range orders {
		msgs[i] = message.NewMessage(watermill.NewUUID(), []byte(o.payload))
		msgs[i].Metadata.Set(batchHeader, string(b))
		brokers.SetKey(msgs[i], o.key)
	}
	return msgs
}

// skipOthers is middleware that acknowledges what earlier runs left behind.
func (b batch) skipOthers(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if other := msg.Metadata.Get(batchHeader); other != "" && other != string(b) {
			return nil, nil
		}
		return next(msg)
	}
}
