package manual_test

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/retry"
)

// choose-errors.md
func _(err, errNoCustomer error) error {
	if errors.Is(err, errNoCustomer) {
		return retry.Defer(err, time.Minute) // its CustomerCreated may be on the way
	}
	return err
}

// handle-in-batches.md
func _(router *message.Router, sub message.Subscriber, insert middleware.BatchFunc) {
	handler := middleware.Batch(500, 50*time.Millisecond, func(ctx context.Context, msgs []*message.Message) error {
		return insert(ctx, msgs)
	})
	router.AddConsumerHandler("ledger", "orders", sub, handler).AddMiddleware(middleware.Retry())
}

// handle-in-batches.md
func _[Order any](ctx context.Context, msgs []*message.Message, save func(context.Context, []Order) error) error {
	failed := middleware.BatchErrors{}
	var orders []Order
	for i, msg := range msgs {
		var order Order
		if err := json.Unmarshal(msg.Payload, &order); err != nil {
			failed[i] = retry.Permanent(err)
			continue
		}
		orders = append(orders, order)
	}
	if err := save(ctx, orders); err != nil {
		return err
	}
	return failed
}

// set-retry-policy.md
func _(err error) error {
	return retry.Using("partner", err)
}

// share-a-config.md
func _(platform struct{ Files fs.FS }) (brokers.Config, error) {
	cfg, err := brokers.LoadConfig("mulligan.yaml", brokers.WithBase("platform", platform.Files))
	return cfg, err
}

// write-a-handler.md
func _(msg *message.Message, err error, sendByPost func() error) error {
	if info := retry.InfoFrom(msg.Context()); err != nil && info.Last {
		return sendByPost() // in place of a dead letter
	}
	return err
}
