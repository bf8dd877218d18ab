package scan

import (
	"context"
	"regexp"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/management"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
)

// traits is what decides how a queue can be read without harm.
type traits struct {
	// classic and quorum are both false where the type is not known.
	classic, quorum bool
	// mayAutoDelete is set unless the queue is known to outlast its consumers.
	mayAutoDelete bool
	// limitless is set if the management API shows no delivery limit.
	limitless bool
	// dropsAtOnce is set for a delivery limit of 0.
	dropsAtOnce bool
	// hiding is unset unless the management API shows that letters which are given back stay hidden.
	hiding management.Setting[string]
	// ttl is 0 if there is none, or it is not known.
	ttl time.Duration
}

func (s *Scanner) traitsOf(ctx context.Context, c *conn.Conn, queue string) traits {
	api := s.api.Open(c.Config.Vhost)
	defer api.Close()
	state := api.QueueNow(ctx, queue)
	if state == nil {
		return declaredTraits(c, queue)
	}
	limit := state.DeliveryLimit(c.MajorVersion())
	return traits{
		classic: state.Type == amqp.QueueTypeClassic, quorum: state.IsQuorum(), mayAutoDelete: state.AutoDelete, ttl: state.TTL(), hiding: state.DelayedRetry(),
		limitless:   state.Effective != nil && !limit.IsSet(),
		dropsAtOnce: limit.IsSet() && limit.Value == 0,
	}
}

var (
	otherType = regexp.MustCompile(`inequivalent arg 'x-queue-type' .* but current is (none|(the value )?'classic')`)
	zeroLimit = regexp.MustCompile(`inequivalent arg 'x-delivery-limit' .* but current is (the value )?'0'`)
)

// declaredTraits declares a queue that exists, which changes nothing. A refusal
// names the first difference, and the broker compares durable and auto_delete
// first. Success says nothing of a limit, which a policy may set.
func declaredTraits(c *conn.Conn, queue string) traits {
	err := topology.Declare(c, topology.Spec{Name: queue, Args: topology.UnlimitedArgs(c.MajorVersion())})
	switch {
	case err == nil:
		return traits{quorum: true}
	case !conn.RefusedWith(err, amqp.PreconditionFailed):
		return traits{mayAutoDelete: true}
	case strings.Contains(err.Error(), "inequivalent arg 'durable'"), strings.Contains(err.Error(), "inequivalent arg 'auto_delete'"):
		return traits{classic: true, mayAutoDelete: true}
	}
	return traits{classic: otherType.MatchString(err.Error()), dropsAtOnce: zeroLimit.MatchString(err.Error())}
}
