// Package doctor checks what a route has on the broker for ways to lose or
// strand a message, and gives a cure for each. It changes nothing.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/management"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

// routeCheck is one run of the doctor on one route.
type routeCheck struct {
	*topology.Existing
	// nodes is the size of the cluster, as far as it is known.
	nodes    int
	findings findings.List
}

// Examine makes every check that it can of what a route has on the broker.
func Examine(ctx context.Context, endpoint *conn.Endpoint, existing *topology.Existing) []driver.Finding {
	r := &routeCheck{Existing: existing}
	r.checkCluster(ctx, endpoint)
	for _, spec := range r.Specs {
		r.checkExists(spec)
		r.checkExchange(ctx, spec)
		for _, from := range spec.BoundTo {
			r.checkBinding(ctx, from, spec)
		}
	}
	r.nodes = cmp.Or(r.API.CountNodes(ctx), len(endpoint.Hosts()))
	extra := r.findExtraWaitQueues(ctx, endpoint)
	r.checkQueues(ctx, slices.Concat(r.Specs, extra))
	r.checkUnused(ctx, endpoint, extra)
	return r.findings
}

// checkCluster makes the checks that need only AMQP.
func (r *routeCheck) checkCluster(ctx context.Context, endpoint *conn.Endpoint) {
	if hosts := endpoint.Hosts(); len(hosts) > 1 {
		errs, _ := endpoint.TryHosts(ctx)
		for host, err := range errs {
			result := findings.Passed("it answers")
			if err != nil {
				result = findings.Warning("if it is a node, "+conn.ClusterCure+"; if not, take it out of the URL", "%v", err)
			}
			r.findings.Add("host", fmt.Sprintf("host %q", hosts[host]), result)
		}
	}
	c, err := endpoint.Dial(ctx, "doctor")
	if err == nil {
		defer c.Close()
		err = c.Within(ctx, func() error { return c.CheckAvailable(topology.NewMajorityCheck(r.Route)) })
	}
	if err != nil {
		detail := strings.TrimSuffix(err.Error(), ": "+conn.ClusterCure)
		r.findings.Add("majority", fmt.Sprintf("consumer %q", r.Route.Consumer), findings.Fault(conn.ClusterCure, "%v", detail))
	}
}

func (r *routeCheck) checkExists(spec topology.Spec) {
	result := findings.Passed("it exists")
	switch exists, known := r.Has(spec); {
	case !known:
		result = findings.NotChecked(conn.GrantCure, "missing permission to look for it")
	case !exists && spec.Name == topology.ControlQueue:
		result = findings.Warning(findings.Provision, "it is missing, so the consumer cannot be paused, nor its retries made due")
	case !exists && spec.Optional:
		result = findings.Warning(findings.Provision, "it is missing, and the consumer does without it")
	case !exists:
		result = findings.Fault(findings.Provision, "it is missing, and the consumer cannot run without it")
	}
	r.findings.Add(spec.Kind(), spec.String(), result)
}

// checkExchange looks for one that would vanish, and take its bindings with it.
func (r *routeCheck) checkExchange(ctx context.Context, spec topology.Spec) {
	if exists, _ := r.Has(spec); spec.ExchangeKind == "" || !exists {
		return
	}
	var exchange struct {
		Durable    bool `json:"durable"`
		AutoDelete bool `json:"auto_delete"`
	}
	found, problem := r.API.Get(ctx, "exchanges", spec.Name, "", &exchange)
	switch {
	case problem != nil:
		r.skip("durability", problem)
	case !found:
		r.skip("durability", r.API.Unlisted())
	case !exchange.Durable || exchange.AutoDelete:
		r.findings.Add("durability", spec.String(), findings.Fault("with its publishers stopped, delete the exchange, and then run: "+findings.Provision,
			"it is transient or auto-delete, so it can vanish with its bindings"))
	default:
		r.findings.Add("durability", spec.String(), findings.Passed("it is durable"))
	}
}

func (r *routeCheck) checkBinding(ctx context.Context, from wire.Address, queue topology.Spec) {
	result := findings.Passed("it exists")
	switch bound, problem := r.Bound(ctx, from, queue); {
	case problem != nil:
		r.skip("binding", problem)
		return
	case bound:
	case queue.Optional:
		result = findings.Warning(findings.Provision, "it is missing, so a redrive that shares the queue gets no receipts")
	case from.Exchange == topology.ReturnExchange(r.Route):
		result = findings.Fault(findings.Provision, "it is missing, so retries that are due never come back")
	case queue.Name == r.Route.DeadLetterQueue:
		result = findings.Fault(findings.Provision, "it is missing, so what the broker itself gives up never reaches the dead-letter queue")
	default:
		result = findings.Fault(findings.Provision, "it is missing, so the consumer misses what is published")
	}
	r.findings.Add("binding", fmt.Sprintf("binding %q", topology.BindingName(from, queue.Name)), result)
}

// skip says why a check cannot be made: once, however many queues that is true of.
func (r *routeCheck) skip(check string, problem *management.Problem) {
	r.findings.Add(check, fmt.Sprintf("consumer %q", r.Route.Consumer), notChecked(problem))
}

func notChecked(problem *management.Problem) findings.Result {
	return findings.NotChecked(problem.Cure, "%s", problem.Detail)
}
