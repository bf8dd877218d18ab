package management

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// DefaultDeliveryLimit is that of a quorum queue from 4.0 on.
	DefaultDeliveryLimit = 20
	// StatisticsWait is time for a queue's policy to be shown with its statistics, which come every 5 s by default.
	StatisticsWait = 12 * time.Second
	statisticsPoll = 250 * time.Millisecond
)

// Table holds arguments, or the definition of a policy.
type Table map[string]any

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Table) UnmarshalJSON(text []byte) error {
	if string(text) == "[]" { // as 3.x writes an empty one
		*t = Table{}
		return nil
	}
	return json.Unmarshal(text, (*map[string]any)(t))
}

// Queue is a queue as the management API describes it.
type Queue struct {
	Type           string
	Durable        bool
	AutoDelete     bool `json:"auto_delete"`
	Arguments      Table
	Policy         string
	OperatorPolicy string `json:"operator_policy"`
	// Effective merges the two policies. It is nil until the queue has reported.
	Effective Table `json:"effective_policy_definition"`
	// Members are the nodes of a quorum queue's replicas, and Online those that are running.
	Members, Online []string

	// The rest is up to 5 s old, and missing while statistics are off.
	State     string
	Consumers int
	Unacked   *int `json:"messages_unacknowledged"`
	// UnackedBytes is as recent as Consumers, and Unacked can be seconds behind both.
	UnackedBytes int `json:"message_bytes_unacknowledged"`
	// Forwarding counts what has expired and has yet to be stored elsewhere, which AMQP does not.
	Forwarding int `json:"messages_dlx"`
	// Delayed counts what was given back and is hidden for a time, which AMQP does not either.
	Delayed int `json:"messages_delayed"`
}

// Queue waits until deadline for the queue's policy to be shown.
func (r *Reader) Queue(ctx context.Context, name string, deadline time.Time) (state Queue, _ *Problem) {
	for {
		found, problem := r.Get(ctx, "queues", name, "", &state)
		switch {
		case problem != nil:
			return state, problem
		case !found:
			return state, r.Unlisted()
		case state.Effective != nil:
			return state, nil
		case time.Now().After(deadline), state.Unhealthy():
			return state, &Problem{"the management API does not show the policy of every queue: one is new or down, or statistics are off",
				"try again in a minute, or set in rabbitmq.conf: management_agent.disable_metrics_collector = false"}
		}
		wait.Sleep(ctx, statisticsPoll) // if ctx has ended, the next request says so
	}
}

// quickTimeout bounds a request whose answer the caller can do without.
const quickTimeout = 2 * time.Second

// QueueNow returns nil unless the management API shows the queue at once.
func (r *Reader) QueueNow(ctx context.Context, name string) *Queue {
	ctx, cancel := context.WithTimeout(ctx, quickTimeout)
	defer cancel()
	state := new(Queue)
	found, _ := r.Get(ctx, "queues", name, "", state)
	if !found {
		return nil
	}
	return state
}

// Unhealthy reports a queue that may have no leader.
func (q *Queue) Unhealthy() bool {
	return slices.Contains([]string{"down", "stopped", "crashed", "minority"}, q.State)
}

// TTL is 0 if the queue has none.
func (q *Queue) TTL() time.Duration {
	return time.Duration(q.Limit("message-ttl", 0).Value) * time.Millisecond
}

// IsQuorum is false for a classic queue or a stream.
func (q *Queue) IsQuorum() bool { return q.Type == amqp.QueueTypeQuorum }

// Setting is the value that is in force for one key, as a policy spells the key.
type Setting[T any] struct {
	key   string
	Value T
	From  Origin
}

// Origin says what gives a setting its value.
type Origin int

// The origins.
const (
	unset Origin = iota
	byDefault
	ByPolicy
	ByArgument
)

// IsSet is false if nothing gives the key a value.
func (s Setting[T]) IsSet() bool { return s.From != unset }

func (s Setting[T]) String() string {
	value := fmt.Sprint(s.Value)
	if text, ok := any(s.Value).(string); ok {
		value = fmt.Sprintf("%q", text)
	}
	switch s.From {
	case ByArgument:
		return fmt.Sprintf("the argument x-%s is %s", s.key, value)
	case ByPolicy:
		return fmt.Sprintf("a policy sets %s to %s", s.key, value)
	case byDefault:
		return fmt.Sprintf("%s is %s by default", s.key, value)
	}
	return s.key + " is not set"
}

// Limit is the lower of the argument and the policy, of those that are at least floor.
func (q *Queue) Limit(key string, floor float64) Setting[int64] {
	s := Setting[int64]{key: key}
	if value, ok := q.Effective[key].(float64); ok && value >= floor {
		s.Value, s.From = int64(value), ByPolicy
	}
	if value, ok := q.Arguments["x-"+key].(float64); ok && value >= floor && (s.From == unset || int64(value) <= s.Value) {
		s.Value, s.From = int64(value), ByArgument
	}
	return s
}

// Text is the argument, or else the policy. For two keys of a quorum queue it is the other way round.
func (q *Queue) Text(key string) Setting[string] {
	argument, inArguments := q.Arguments["x-"+key].(string)
	policy, inPolicy := q.Effective[key].(string)
	switch {
	case inPolicy && (!inArguments || (key == "overflow" || key == "delayed-retry-type") && q.IsQuorum()):
		return Setting[string]{key, policy, ByPolicy}
	case inArguments:
		return Setting[string]{key, argument, ByArgument}
	}
	return Setting[string]{key: key}
}

// DeliveryLimit is unset where there is none, or none that could ever be reached.
func (q *Queue) DeliveryLimit(majorVersion int) Setting[int64] {
	const key, outOfReach = "delivery-limit", 1_000_000
	s := q.Limit(key, -outOfReach)
	switch {
	case majorVersion < 4:
	case s.From == unset:
		s.Value, s.From = DefaultDeliveryLimit, byDefault
	default:
		s = q.Limit(key, 0) // a negative one means none, and yields to any other
	}
	if !q.IsQuorum() || s.Value >= outOfReach {
		return Setting[int64]{key: key}
	}
	return s
}

// DelayedRetry is unset unless the queue hides for a time what is given back, as it can from 4.3 on.
func (q *Queue) DelayedRetry() Setting[string] {
	s := q.Text("delayed-retry-type")
	if !q.IsQuorum() || s.Value == "disabled" {
		return Setting[string]{key: s.key}
	}
	return s
}

// LengthLimit is the limit in messages, or else the one in bytes.
func (q *Queue) LengthLimit() Setting[int64] {
	if s := q.Limit("max-length", 0); s.From != unset {
		return s
	}
	return q.Limit("max-length-bytes", 0)
}

// RefusesWhenFull is false for a queue that drops its oldest message instead.
func (q *Queue) RefusesWhenFull() bool {
	overflow := q.Text("overflow").Value
	return overflow == amqp.QueueOverflowRejectPublish || overflow == amqp.QueueOverflowRejectPublishDLX && !q.IsQuorum()
}
