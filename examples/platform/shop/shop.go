// Package shop is a service that charges each order at a payment partner.
package shop

import (
	_ "embed"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/retry"
)

// Config is the service's own file.
//
//go:embed mulligan.yaml
var Config []byte

// Handler knows nothing of retries: the base's rules sort the partner's errors.
func Handler(say func(format string, args ...any)) message.NoPublishHandlerFunc {
	return func(order *message.Message) error {
		attempt := retry.Attempt(order.Context())
		if err := charge(string(order.Payload), attempt); err != nil {
			return err
		}
		say("charged %s at attempt %d", order.Payload, attempt)
		return nil
	}
}

// charge stands in for the partner.
func charge(item string, attempt int) error {
	switch {
	case item == "piano" && attempt < 5:
		return errors.New("POST /charges: status 429")
	case item == "unicorn":
		return errors.New("POST /charges: status 400")
	default:
		return nil
	}
}
