package topology

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/management"
)

// definitions leaves out the virtual host itself, whose settings an import would replace.
type definitions struct {
	Exchanges []definition         `json:"exchanges"`
	Queues    []definition         `json:"queues"`
	Bindings  []management.Binding `json:"bindings"`
}

type definition struct {
	VHost      string     `json:"vhost"`
	Name       string     `json:"name"`
	Type       string     `json:"type,omitempty"`
	Durable    bool       `json:"durable"`
	AutoDelete bool       `json:"auto_delete"`
	Arguments  amqp.Table `json:"arguments"`
}

// Template returns a definitions file that creates, in the endpoint's virtual host, all that the routes need.
func (n *Names) Template(endpoint *conn.Endpoint, routes []driver.Route) ([]byte, error) {
	var specs []Spec
	for _, route := range routes {
		specs = append(append(specs, n.RouteSpecs(route, anyVersion)...), ControlSpecs(endpoint)...)
	}
	file, vhost := definitions{Exchanges: []definition{}, Queues: []definition{}, Bindings: []management.Binding{}}, endpoint.URI.Vhost
	for _, spec := range specs {
		d := definition{VHost: vhost, Name: spec.Name, Type: spec.ExchangeKind, Durable: true, Arguments: amqp.Table{}}
		maps.Copy(d.Arguments, spec.Args)
		if spec.ExchangeKind == "" {
			file.Queues = append(file.Queues, d)
		} else if !slices.Contains(builtInExchanges, spec.Name) {
			file.Exchanges = append(file.Exchanges, d)
		}
		for _, to := range spec.BoundTo {
			file.Bindings = append(file.Bindings, management.Binding{
				VHost: vhost, Source: to.Exchange, Destination: spec.Name, DestinationType: "queue", RoutingKey: to.Key, Arguments: amqp.Table{},
			})
		}
	}
	byName := func(a, b definition) int { return cmp.Compare(a.Name, b.Name) }
	file.Exchanges, file.Queues = sortedSet(file.Exchanges, byName), sortedSet(file.Queues, byName)
	file.Bindings = sortedSet(file.Bindings, func(a, b management.Binding) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.RoutingKey, b.RoutingKey))
	})
	text, err := json.MarshalIndent(file, "", "  ")
	return append(text, '\n'), err
}

func sortedSet[T any](items []T, compare func(a, b T) int) []T {
	slices.SortStableFunc(items, compare)
	return slices.CompactFunc(items, func(a, b T) bool { return compare(a, b) == 0 })
}
