package manual_test

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/middleware"
	"github.com/mulligan/mulligan/middleware/cqrsconfig"
)

func _(router *message.Router, client *brokers.Client, cfg brokers.Config, marshaler cqrs.CommandEventMarshaler, opened, deposited func(context.Context, *Order) error) {
	router.AddMiddleware(middleware.Retry())
	groups, err := cqrs.NewEventGroupProcessorWithConfig(router, cqrsconfig.Groups(client, cfg, marshaler))
	check(err)
	err = groups.AddHandlersGroup("statements", cqrs.NewGroupEventHandler(opened), cqrs.NewGroupEventHandler(deposited))
	check(err)
}
