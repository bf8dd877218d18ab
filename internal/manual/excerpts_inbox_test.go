package manual_test

import (
	"context"
	"database/sql"
	"encoding/json"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/middleware/inbox"
	"github.com/mulligan/mulligan/retry"
)

func _(ctx context.Context, db *sql.DB, router *message.Router, sub message.Subscriber) error {
	once, err := inbox.New(ctx, db, inbox.Config{Key: orderNumber})
	router.AddConsumerHandler("billing", "orders", sub, addToBalance).AddMiddleware(middleware.Retry(), once.Middleware)
	return err
}

func addToBalance(msg *message.Message) error {
	ctx := msg.Context()
	_, err := inbox.Tx(ctx).ExecContext(ctx, `UPDATE balances SET orders = orders + 1 WHERE customer = $1`, msg.Metadata.Get("customer"))
	return err
}

func orderNumber(msg *message.Message) (string, error) {
	var order struct{ Number string }
	err := json.Unmarshal(msg.Payload, &order)
	return order.Number, retry.Permanent(err)
}
