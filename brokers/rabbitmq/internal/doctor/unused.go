package doctor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/internal/shell"
)

// findExtraWaitQueues returns those that exist though provisioning would not create them:
// the spare tiers, and the tiers of an earlier policy. Retries may wait in either.
func (r *routeCheck) findExtraWaitQueues(ctx context.Context, endpoint *conn.Endpoint) (extra []topology.Spec) {
	provisioned := topology.TiersFor(r.Route)
	r.onConnection(ctx, endpoint, func(c *conn.Conn) error {
		for _, tier := range topology.AllTiers {
			if provisioned.Has(tier) {
				continue
			}
			spec := topology.WaitSpec(r.Route, tier)
			missing, err := topology.FindMissing(c, []topology.Spec{spec})
			switch {
			case conn.IsDenied(err):
			case err != nil:
				return err
			case len(missing) == 0:
				extra = append(extra, spec)
			}
		}
		return nil
	})
	return extra
}

// checkUnused names the extra wait queues that are empty.
func (r *routeCheck) checkUnused(ctx context.Context, endpoint *conn.Endpoint, extra []topology.Spec) {
	if len(extra) == 0 {
		return
	}
	r.onConnection(ctx, endpoint, func(c *conn.Conn) error {
		for _, spec := range extra {
			shown := r.API.QueueNow(ctx, spec.Name)
			if shown != nil && (shown.Forwarding > 0 || shown.Delayed > 0 || shown.Unhealthy()) {
				continue
			}
			empty, err := isEmpty(c, spec.Name)
			if err != nil {
				return err
			}
			if empty {
				r.findings.Add("unused", spec.String(), r.unused(spec, shown != nil && shown.Effective != nil))
			}
		}
		return nil
	})
}

// isEmpty is false for a queue with a reader, since AMQP does not count what a reader holds.
func isEmpty(c *conn.Conn, queue string) (bool, error) {
	state, err := c.CountOrAbandon(queue, time.Now().Add(conn.RecountWait))
	if err != nil || !conn.IsBlank(&state) {
		return false, c.OnlyUnavailable(err)
	}
	// A queue with no leader is blank too, so only a count that follows an answer is believed.
	if err := c.OnlyUnavailable(c.ConfirmMajority(queue)); err != nil {
		return false, err
	}
	state, err = c.CountOrAbandon(queue, time.Now().Add(conn.RecountWait))
	return err == nil && conn.IsBlank(&state), c.OnlyUnavailable(err)
}

// unused has a cure in steps, because RabbitMQ refuses --if-empty for a
// quorum queue, and a running consumer may write to this one at any moment.
func (r *routeCheck) unused(spec topology.Spec, seesForwarding bool) findings.Result {
	detail := "it is empty, and neither the policy nor a profile needs it"
	if !seesForwarding {
		detail = "no retry waits in it, and neither the policy nor a profile needs it; only management_url shows due retries that are still on their way out"
	}
	if slices.ContainsFunc(topology.SpareTiers, func(tier time.Duration) bool { return r.Route.RetryQueue(tier) == spec.Name }) {
		detail += " (it saves hops if a handler asks for a long wait, and with provision: true is then created again)"
	}
	cure := fmt.Sprintf("keep it, or stop every process of the consumer, see that %s shows 0 for it, and only then run: %s",
		shell.Command("rabbitmqctl", "list_queues", "-p", r.API.VHost, "name", "messages"),
		shell.Command("rabbitmqctl", "delete_queue", "-p", r.API.VHost, spec.Name))
	return findings.Warning(cure, "%s", detail)
}

// onConnection runs a part of the check for unused queues, and says so if that fails.
func (r *routeCheck) onConnection(ctx context.Context, endpoint *conn.Endpoint, fn func(*conn.Conn) error) {
	c, err := endpoint.Dial(ctx, "doctor")
	if err == nil {
		defer c.Close()
		err = c.Within(ctx, func() error { return fn(c) })
	}
	if err != nil {
		r.findings.Add("unused", fmt.Sprintf("consumer %q", r.Route.Consumer), findings.NotChecked("try again once every queue answers", "%v", err))
	}
}
