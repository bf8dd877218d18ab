package management

import (
	"context"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

// Binding is as the management API and a definitions file spell one.
type Binding struct {
	VHost           string     `json:"vhost"`
	Source          string     `json:"source"`
	Destination     string     `json:"destination"`
	DestinationType string     `json:"destination_type"`
	RoutingKey      string     `json:"routing_key"`
	Arguments       amqp.Table `json:"arguments"`
}

// Reach lists the queues that a message sent to an address would arrive in, so
// that a wildcard or a chain of exchanges counts as a binding.
func (r *Reader) Reach(ctx context.Context, from wire.Address) (queues []string, _ *Problem) {
	if from.Exchange == "" {
		if found, problem := r.Get(ctx, "queues", from.Key, "", new(struct{})); !found {
			return nil, problem
		}
		return []string{from.Key}, nil
	}
	exchanges := []string{from.Exchange}
	for i := 0; i < len(exchanges); i++ {
		var exchange struct{ Type string }
		var bindings []struct {
			Binding
			Arguments any `json:"arguments"` // 3.x writes an empty table as a list
		}
		found, problem := r.Get(ctx, "exchanges", exchanges[i], "?disable_stats=true", &exchange)
		if found {
			_, problem = r.Get(ctx, "exchanges", exchanges[i], "/bindings/source", &bindings)
		}
		if problem != nil {
			return nil, problem
		}
		for _, b := range bindings {
			switch {
			case !routes(exchange.Type, b.RoutingKey, from.Key):
			case b.DestinationType == "queue":
				queues = append(queues, b.Destination)
			case !slices.Contains(exchanges, b.Destination):
				exchanges = append(exchanges, b.Destination)
			}
		}
	}
	return queues, nil
}

// Binds reports whether an exchange that exists leads to queue.
func (r *Reader) Binds(ctx context.Context, from wire.Address, queue string) (bool, *Problem) {
	queues, problem := r.Reach(ctx, from)
	if problem == nil && len(queues) == 0 {
		var found bool
		found, problem = r.Get(ctx, "exchanges", from.Exchange, "?disable_stats=true", new(struct{}))
		if !found && problem == nil {
			problem = r.Unlisted()
		}
	}
	return slices.Contains(queues, queue), problem
}

// routes trusts a binding on an exchange that does not go by the key.
func routes(exchangeKind, pattern, key string) bool {
	switch exchangeKind {
	case amqp.ExchangeDirect:
		return pattern == key
	case amqp.ExchangeTopic:
		return matchesTopic(words(pattern), words(key))
	}
	return true
}

func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func matchesTopic(pattern, key []string) bool {
	// matched[n] is whether the pattern so far matches the first n words.
	matched := make([]bool, len(key)+1)
	matched[0] = true
	for _, word := range pattern {
		next := make([]bool, len(matched))
		for n := range next {
			if word == "#" {
				next[n] = matched[n] || n > 0 && next[n-1]
			} else {
				next[n] = n > 0 && matched[n-1] && (word == "*" || word == key[n-1])
			}
		}
		matched = next
	}
	return matched[len(key)]
}
