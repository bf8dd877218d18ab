package doctor

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/management"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
	"github.com/mulligan/mulligan/internal/shell"
)

// queueCheck is a queue whose settings are being checked.
type queueCheck struct {
	*routeCheck
	management.Queue
	// spec is what provisioning would have made.
	spec topology.Spec
	role role
}

// role is what a queue does for the route that is being checked.
type role int

const (
	sourceQueue role = iota
	waitQueue
	deadLetterQueue
	suspectQueue
)

var checks = []struct {
	name  string
	roles []role
	run   func(*queueCheck, context.Context) findings.Result
}{
	{"durability", []role{sourceQueue, waitQueue, deadLetterQueue}, (*queueCheck).checkDurability},
	{"replicas", []role{sourceQueue, waitQueue, deadLetterQueue, suspectQueue}, (*queueCheck).checkReplicas},
	{"expiry", []role{sourceQueue, waitQueue, deadLetterQueue, suspectQueue}, (*queueCheck).checkExpiry},
	// Nothing is delivered from a wait queue.
	{"delivery_limit", []role{sourceQueue, deadLetterQueue, suspectQueue}, (*queueCheck).checkDeliveryLimit},
	{"delayed_retry", []role{sourceQueue, deadLetterQueue, suspectQueue}, (*queueCheck).checkDelayedRetry},
	{"ttl", []role{waitQueue, deadLetterQueue}, (*queueCheck).checkTTL},
	{"length_limit", []role{sourceQueue, waitQueue, deadLetterQueue}, (*queueCheck).checkLength},
	{"dead_lettering", []role{sourceQueue, waitQueue}, (*queueCheck).checkDeadLettering},
}

func (r *routeCheck) checkQueues(ctx context.Context, specs []topology.Spec) {
	deadline := time.Now().Add(management.StatisticsWait)
	for _, spec := range specs {
		if spec.Kind() != "queue" || spec.Name == r.Route.ReceiptQueue || r.Lacks(spec) {
			continue
		}
		state, problem := r.API.Queue(ctx, spec.Name, deadline)
		q := &queueCheck{routeCheck: r, Queue: state, spec: spec, role: roleOf(r.Route, spec.Name)}
		for _, check := range checks {
			switch {
			case !slices.Contains(check.roles, q.role):
			// A queue that is down shows its replicas, and no policy.
			case problem != nil && (check.name != "replicas" || len(state.Members) == 0):
				r.skip(check.name, problem)
			default:
				r.findings.Add(check.name, spec.String(), check.run(q, ctx))
			}
		}
	}
}

func roleOf(route driver.Route, queue string) role {
	switch {
	case queue == route.DeadLetterQueue, queue == route.Topic && route.ReadsDeadLetters:
		return deadLetterQueue
	case queue == route.SuspectQueue:
		return suspectQueue
	case queue == route.Queue:
		return sourceQueue
	}
	return waitQueue
}

func (q *queueCheck) checkDurability(context.Context) findings.Result {
	switch {
	case !q.Durable:
		return findings.Fault(q.cure(management.ByArgument), "it is not durable, so a restart of the broker loses it and its messages")
	case q.AutoDelete:
		return findings.Fault(q.cure(management.ByArgument), "it is deleted, with its messages, when its last reader leaves")
	}
	return findings.Passed("it is durable")
}

func (q *queueCheck) checkExpiry(context.Context) findings.Result {
	if expires := q.Limit("expires", 0); expires.IsSet() {
		return findings.Fault(q.cure(expires.From), "%v: after that many milliseconds unused, the queue is deleted with its messages", expires)
	}
	return findings.Passed("it does not expire")
}

func (q *queueCheck) checkDeliveryLimit(context.Context) findings.Result {
	switch limit := q.DeliveryLimit(q.MajorVersion); {
	case !limit.IsSet():
		return findings.Passed("it has no delivery limit within reach")
	case q.role == deadLetterQueue:
		return findings.Fault(q.cure(limit.From), "%v: a look at a dead letter with another tool counts, and past the limit it is dropped", limit)
	case q.role == suspectQueue:
		return findings.Warning(q.cure(limit.From), "%v: repeated crashes may drop entries of the crash log", limit)
	case limit.Value < management.DefaultDeliveryLimit:
		return findings.Warning(q.cure(limit.From), "%v: repeated stops can make the broker give up a healthy message", limit)
	default:
		return findings.Passed("%v", limit)
	}
}

func (q *queueCheck) checkDelayedRetry(context.Context) findings.Result {
	switch delay := q.DelayedRetry(); {
	case !delay.IsSet():
		return findings.Passed("what is released is ready at once")
	case q.role == deadLetterQueue:
		return findings.Fault(q.cure(delay.From), "%v: each look at the dead letters hides them for a time", delay)
	case q.role == suspectQueue:
		return findings.Warning(q.cure(delay.From), "%v: a restart may miss entries of the crash log", delay)
	default:
		return findings.Warning(q.cure(delay.From), "%v: a message that a stop releases is overtaken by later ones of its key", delay)
	}
}

func (q *queueCheck) checkTTL(context.Context) findings.Result {
	ttl := q.Limit("message-ttl", 0)
	tier, _ := q.spec.Args["x-message-ttl"].(int64)
	switch {
	case q.role == deadLetterQueue && ttl.IsSet():
		return findings.Fault(q.cure(ttl.From), "%v: a dead letter is dropped after that many milliseconds", ttl)
	case q.role == waitQueue && ttl.IsSet() && ttl.Value < tier:
		return findings.Warning(q.cure(ttl.From), "%v, not %d: retries come back early, and go round until they are due", ttl, tier)
	}
	return findings.Passed("%v", ttl)
}

func (q *queueCheck) checkLength(context.Context) findings.Result {
	switch limit := q.LengthLimit(); {
	case !limit.IsSet():
		return findings.Passed("it has no length limit")
	case q.RefusesWhenFull():
		return findings.Warning(q.cure(limit.From), "%v: when the queue is full, whatever writes to it is held up", limit)
	default:
		return findings.Fault(q.cure(limit.From), "%v: when the queue is full, its oldest message is pushed out", limit)
	}
}

// checkDeadLettering follows what the broker takes out of the queue: every
// retry from a wait queue, and from the consumer's queue whatever meets a limit.
func (q *queueCheck) checkDeadLettering(ctx context.Context) findings.Result {
	exchange, key := q.Text("dead-letter-exchange"), q.Text("dead-letter-routing-key")
	what, goal, to := "a retry that is due", q.Route.Queue, wire.Address{Exchange: exchange.Value, Key: q.spec.Name}
	risk := findings.Fault
	if q.role == sourceQueue {
		what, goal, to.Key = "a message that the broker gives up", q.Route.DeadLetterQueue, q.PublishedTo.Key
		pushesOut := q.LengthLimit().IsSet() && !q.RefusesWhenFull()
		if !q.DeliveryLimit(q.MajorVersion).IsSet() && !q.Limit("message-ttl", 0).IsSet() && !pushesOut {
			what, risk = "a message that expires by its own TTL", findings.Warning
		}
	}
	if !exchange.IsSet() {
		return risk(q.cure(management.ByPolicy), "%v, so %s is dropped", exchange, what)
	}
	if key.IsSet() {
		to.Key = key.Value
	}

	queues, problem := q.API.Reach(ctx, to)
	reroute := findings.Provision
	if exchange.Value != q.spec.Args["x-dead-letter-exchange"] {
		reroute = q.cure(exchange.From)
	}
	switch strategy := q.Text("dead-letter-strategy"); {
	case problem == nil && len(queues) == 0:
		return risk(reroute, "%v, which leads to no queue, so %s is lost or stuck", exchange, what)
	case problem == nil && !slices.Contains(queues, goal):
		return risk(reroute, "%v, which takes %s to %q and not to %q", exchange, what, queues, goal)
	case !q.IsQuorum():
		return risk(q.cure(management.ByArgument), "only a quorum queue waits until %s is stored, so this one can lose it", what)
	case strategy.Value != "at-least-once":
		return risk(q.cure(strategy.From), "%v, so %s can be lost on its way", strategy, what)
	case !q.RefusesWhenFull():
		return risk(q.cure(management.ByPolicy), "%v, which turns at-least-once off, so %s can be lost on its way", q.Text("overflow"), what)
	case problem != nil:
		return notChecked(problem)
	}
	return findings.Passed("%s reaches %q at least once", what, goal)
}

// safeReplicas is the fewest with which a queue survives the loss of a node.
const safeReplicas = 3

func (q *queueCheck) checkReplicas(context.Context) findings.Result {
	offline := slices.DeleteFunc(slices.Clone(q.Members), func(node string) bool { return slices.Contains(q.Online, node) })
	switch {
	case !q.IsQuorum() && q.nodes > 1:
		return findings.Warning(q.cure(management.ByArgument), "it is not a quorum queue, so it stops with its one node, and is lost with that node's disk")
	case !q.IsQuorum():
		return findings.Passed("no other node is known")
	case len(offline) > 0 && 2*len(offline) >= len(q.Members):
		return findings.Fault(conn.ClusterCure, "it has no majority, since its replicas on %s are down", strings.Join(offline, ", "))
	case len(offline) > 0:
		return findings.Warning(conn.ClusterCure, "its replica on %s is down", strings.Join(offline, ", "))
	case len(q.Members) < min(q.nodes, safeReplicas):
		return findings.Warning("for each NODE that lacks it, run: "+shell.Command("rabbitmq-queues", "grow", "NODE", "all",
			"--vhost-pattern", "^"+regexp.QuoteMeta(q.API.VHost)+"$", "--queue-pattern", "^"+regexp.QuoteMeta(q.spec.Name)+"$"),
			"it is on %d of the cluster's %d nodes, so the loss of one can stop it", len(q.Members), q.nodes)
	}
	return findings.Passed("it is on %s", strings.Join(q.Members, ", "))
}
