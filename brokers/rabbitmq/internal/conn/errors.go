package conn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// GrantCure is the cure for a missing permission.
const GrantCure = "grant it with rabbitmqctl set_permissions, as Permissions in docs/reference/rabbitmq.md shows"

// ClusterCure is the cure for a missing leader or majority.
const ClusterCure = "see rabbitmq-diagnostics cluster_status, and bring back the nodes that are missing"

// ErrCancelled is why a consumer's deliveries end while its channel stays open.
var ErrCancelled = errors.New("the broker cancelled the consumer: the queue was deleted, its node is down, or consumer_timeout has passed")

// unavailable is a failure that another node, or a new leader, may not have.
type unavailable struct{ error }

func (u unavailable) Unwrap() error { return u.error }

// AsUnavailable has [UntilAvailable] try again after err.
func AsUnavailable(err error) error { return unavailable{err} }

// IsTransient reports a failure that another node, or a new leader, may not have.
func IsTransient(err error) bool { return err != nil && errors.As(err, new(unavailable)) }

// Explain classes as unavailable an error that came of losing the connection, and names the node.
func (c *Conn) Explain(err error) error {
	if err == nil || IsTransient(err) {
		return err
	}
	if cause := c.abandonedFor.Load(); cause != nil {
		return *cause
	}
	refusal, ok := errors.AsType[*amqp.Error](err)
	switch {
	case ok && refusal.Server && refusal.Code != amqp.ConnectionForced && refusal.Code != amqp.InternalError:
		return err
	case !c.IsClosed() && !errors.As(err, new(*net.OpError)):
		return err
	case strings.Contains(err.Error(), "i/o timeout"):
		c.Avoid()
		return unavailable{fmt.Errorf("the node at %s has stopped answering: %w", c.Addr, err)}
	}
	return unavailable{fmt.Errorf("the connection to %s was lost: %w", c.Addr, err)}
}

// OnlyUnavailable drops a refusal, which the real work will meet if it matters.
func (c *Conn) OnlyUnavailable(err error) error {
	err = c.Explain(err)
	if IsTransient(err) {
		return err
	}
	return nil
}

// NoLeader is the error for a queue that exists and does not answer.
func NoLeader(queue string) error {
	return unavailable{fmt.Errorf("queue %q has no leader that answers: its node is frozen or down, or the cluster has no majority: %s", queue, ClusterCure)}
}

func noMajority(queue string) error {
	return unavailable{fmt.Errorf("queue %q stores nothing: the cluster has no majority, or the queue's leader is frozen or down: %s", queue, ClusterCure)}
}

// NoAnswer is the error for a call whose ctx has ended.
func NoAnswer(ctx context.Context) error {
	return fmt.Errorf("no answer from the broker: %w", context.Cause(ctx))
}

// ClosedBy is the error for a closed channel, whose cause may be nil.
func ClosedBy(cause *amqp.Error) error {
	if cause == nil {
		return amqp.ErrClosed
	}
	return cause
}

// RefusedWith reports whether err is the broker's refusal with that reply code.
func RefusedWith(err error, code int) bool {
	refusal, ok := errors.AsType[*amqp.Error](err)
	return ok && refusal.Server && refusal.Code == code
}

// IsDown reports a queue that exists and cannot be reached, such as a classic one
// whose node is down. The broker gives it the code of a missing queue.
func IsDown(err error) bool {
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	return RefusedWith(err, amqp.NotFound) &&
		slices.ContainsFunc([]string{"is down or inaccessible", "stopped by supervisor", "has crashed and", "failed to perform operation"}, says)
}

// IsNotFound reports a queue or an exchange that does not exist.
func IsNotFound(err error) bool { return RefusedWith(err, amqp.NotFound) && !IsDown(err) }

// IsConsumerTimeout reports a channel that the broker has closed at its consumer_timeout, as up to 4.2.
func IsConsumerTimeout(err error) bool {
	return RefusedWith(err, amqp.PreconditionFailed) && strings.Contains(err.Error(), "timed out")
}

// IsDenied reads the text too, since both codes have other uses.
func IsDenied(err error) bool {
	return (RefusedWith(err, amqp.AccessRefused) || RefusedWith(err, amqp.NotAllowed)) && strings.Contains(err.Error(), "refused for user")
}

// NamePermission adds the cure to an error that comes of a missing permission.
func NamePermission(err error) error {
	if RefusedWith(err, amqp.AccessRefused) && IsDenied(err) {
		return fmt.Errorf("missing permission: %w: %s", err, GrantCure)
	}
	return err
}

// ExplainPassiveDeclare adds to the refusal of a passive declare what it takes, since the
// broker always names the configure permission. Up to 4.2.5 it takes none.
func (c *Conn) ExplainPassiveDeclare(err error) error {
	if !IsDenied(err) {
		return err
	}
	if version := c.version(); version == "4.2.6" || version == "4.3.0" {
		return fmt.Errorf("%w (RabbitMQ %s demands the configure permission even to look, until you upgrade to 4.2.7 or 4.3.1)", err, version)
	}
	return fmt.Errorf("%w (to look, the read permission is enough)", err)
}
