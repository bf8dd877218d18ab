// Package warehouse is a service that reserves the stock for orders, many at a time.
package warehouse

import (
	"context"
	_ "embed"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/middleware"
)

// Config is the service's own file.
//
//go:embed mulligan.yaml
var Config []byte

// Handler fails a whole batch for one bad order, as an SQL statement would. Mulligan finds which it is.
func Handler(say func(format string, args ...any)) message.NoPublishHandlerFunc {
	return middleware.Batch(100, 50*time.Millisecond, func(_ context.Context, orders []*message.Message) error {
		for _, order := range orders {
			if string(order.Payload) == "unicorn" {
				return errors.New("an item is not in the catalogue")
			}
		}
		for _, order := range orders {
			say("reserved %s", order.Payload)
		}
		return nil
	})
}
