package topology

import (
	"context"
	"fmt"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/management"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

// FindMissing returns the specs of what does not exist. A queue that is down exists.
func FindMissing(c *conn.Conn, specs []Spec) (missing []Spec, _ error) {
	for _, spec := range specs {
		err := c.OnChannel(func(channel *amqp.Channel) error {
			if spec.ExchangeKind != "" {
				return channel.ExchangeDeclarePassive(spec.Name, spec.ExchangeKind, true, false, false, false, nil)
			}
			return c.AbandonIfSlow(conn.NoLeader(spec.Name), func() error {
				if spec.Kind() == "stream" {
					return conn.FindUncounted(channel, spec.Name)
				}
				_, err := conn.PassiveDeclare(channel, spec.Name)
				return err
			})
		})
		if conn.IsNotFound(err) {
			missing = append(missing, spec)
		} else if err != nil && !conn.IsDown(err) {
			return nil, fmt.Errorf("look for %v: %w", spec, c.ExplainPassiveDeclare(err))
		}
	}
	return missing, nil
}

// Require returns the optional specs that are missing, or an error if any other is.
func Require(c *conn.Conn, specs []Spec) ([]Spec, error) {
	missing, err := FindMissing(c, specs)
	if slices.ContainsFunc(missing, func(spec Spec) bool { return !spec.Optional }) {
		return nil, driver.Missing(Describe(missing)...)
	}
	return missing, err
}

// RequireQueue returns an error from [driver.Missing] unless the queue exists.
func RequireQueue(c *conn.Conn, queue string) error {
	_, err := Require(c, []Spec{{Name: queue}})
	return err
}

// Existing is what a route has on the broker, beside what it should have. It must be closed.
type Existing struct {
	Route driver.Route
	// PublishedTo is where the route's messages are published.
	PublishedTo  wire.Address
	MajorVersion int
	Specs        []Spec
	// API tells what AMQP cannot.
	API *management.Reader
	// found is by a spec's description. It lacks those that the user may not look for.
	found map[string]bool
}

// ReadExisting looks for all that the route needs, and creates nothing. api may be nil.
func (n *Names) ReadExisting(ctx context.Context, endpoint *conn.Endpoint, api *management.API, route driver.Route) (*Existing, error) {
	e := &Existing{Route: route, PublishedTo: n.AddressOf(route.Topic), found: map[string]bool{}}
	var vhost string
	err := endpoint.Administer(ctx, func(c *conn.Conn) error {
		vhost, e.MajorVersion = c.Config.Vhost, c.MajorVersion()
		e.Specs = append(n.RouteSpecs(route, e.MajorVersion), ControlSpecs(endpoint)...)
		for _, spec := range e.Specs {
			missing, err := FindMissing(c, []Spec{spec})
			if err == nil {
				e.found[spec.String()] = len(missing) == 0
			} else if !conn.IsDenied(err) {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	e.API = api.Open(vhost)
	return e, nil
}

// Close ends the use of the management API.
func (e *Existing) Close() { e.API.Close() }

// Has reports whether spec exists. That is not known if the user may not look for it.
func (e *Existing) Has(spec Spec) (exists, known bool) {
	exists, known = e.found[spec.String()]
	return exists, known
}

// Lacks reports whether spec is known to be missing.
func (e *Existing) Lacks(spec Spec) bool {
	exists, known := e.Has(spec)
	return known && !exists
}

// Bound is false with no need to ask where either end is missing.
func (e *Existing) Bound(ctx context.Context, from wire.Address, queue Spec) (bool, *management.Problem) {
	if e.Lacks(queue) || e.Lacks(Spec{Name: from.Exchange, ExchangeKind: "any"}) {
		return false, nil
	}
	return e.API.Binds(ctx, from, queue.Name)
}

// BindingName is how the plan and the doctor show a binding.
func BindingName(from wire.Address, queue string) string {
	if from.Key != "" {
		return fmt.Sprintf("%s (%s) -> %s", from.Exchange, from.Key, queue)
	}
	return from.Exchange + " -> " + queue
}
