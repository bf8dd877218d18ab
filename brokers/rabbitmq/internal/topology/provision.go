package topology

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

// Provision creates what is missing, and returns its specs.
func Provision(c *conn.Conn, specs []Spec) ([]Spec, error) {
	missing, err := FindMissing(c, specs)
	if err != nil {
		return nil, err
	}
	// A quorum queue is slow to create, so they are made side by side. The last
	// one waits for the others, since a queue without them looks adopted.
	last := max(len(missing)-1, 0)
	c.Creating.Store(len(missing) > 0)
	for _, stage := range [][]Spec{missing[:last], missing[last:]} {
		var group errgroup.Group
		for _, spec := range stage {
			group.Go(func() error { return create(c, spec) })
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
	}
	c.Creating.Store(false)
	// AMQP cannot ask whether a binding exists, and making one twice changes nothing.
	for _, spec := range specs {
		for _, to := range spec.BoundTo {
			if err := bind(c, spec, to); err != nil {
				return nil, fmt.Errorf("bind %v to %v: %w", spec, to, err)
			}
		}
	}
	return missing, nil
}

func create(c *conn.Conn, spec Spec) error {
	err := Declare(c, spec)
	if err == nil {
		return nil
	}
	// Another process may have made it meanwhile, in its own way.
	if missing, lookErr := FindMissing(c, []Spec{spec}); lookErr == nil && len(missing) == 0 {
		return nil
	}
	return fmt.Errorf("create %v: %w", spec, err)
}

// Declare creates an exchange or a queue. It is refused if one exists with other settings.
func Declare(c *conn.Conn, spec Spec) error {
	return c.OnChannel(func(channel *amqp.Channel) error {
		if spec.ExchangeKind != "" {
			return channel.ExchangeDeclare(spec.Name, spec.ExchangeKind, true, false, false, false, nil)
		}
		_, err := channel.QueueDeclare(spec.Name, true, false, false, false, spec.Args)
		return err
	})
}

func bind(c *conn.Conn, spec Spec, to wire.Address) error {
	silence := fmt.Errorf("the binding of %v is not stored: the cluster has no majority, or a node is frozen: %s", spec, conn.ClusterCure)
	return c.AbandonIfSlow(silence, func() error {
		return c.OnChannel(func(channel *amqp.Channel) error {
			return channel.QueueBind(spec.Name, to.Key, to.Exchange, false, nil)
		})
	})
}
