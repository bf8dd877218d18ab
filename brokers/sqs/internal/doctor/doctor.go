// Package doctor checks a route's existing queues, topic and alarm against its spec, and
// words the cure for what is wrong. It changes nothing and receives no message.
package doctor

import (
	"cmp"
	"context"
	"errors"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
)

// Examine is [driver.Inspector.Examine]. The cures are written for the broker at u.
func Examine(ctx context.Context, api *conn.API, u conn.URL, names *topology.Names, route driver.Route) ([]driver.Finding, error) {
	if err := topology.CheckAliases(ctx, api, names, route); err != nil {
		return nil, err
	}
	d := &checker{api: api, url: u, route: route, spec: names.Spec(route), names: names}
	d.source, d.deadLetters = d.lookUp(ctx, route.Queue), d.lookUp(ctx, route.DeadLetterQueue)
	suspects, receipts := d.lookUp(ctx, route.SuspectQueue), d.lookUp(ctx, route.ReceiptQueue)

	d.onQueue("queue", route.Queue).add(d.source.checkExists(findings.Fault, "the consumer cannot start"))
	d.onQueue("dead_letter_queue", route.DeadLetterQueue).add(d.deadLetters.checkExists(findings.Fault, "a message that keeps failing has nowhere to go"))
	d.onQueue("suspect_queue", route.SuspectQueue).add(suspects.checkExists(findings.Fault, "the consumer cannot start"))
	d.onQueue("receipt_queue", route.ReceiptQueue).add(receipts.checkExists(findings.Warning, "a redrive cannot use canaries"))
	if d.spec.MaxReceives > 0 {
		d.onQueue("redrive_policy", route.Queue).add(d.checkRedrivePolicy(ctx))
		d.onQueue("max_receive_count", route.Queue).add(d.checkMaxReceives())
	}
	d.onQueue("queue_type", route.Queue).add(d.checkTypes(ctx))
	d.onQueue("retention", route.DeadLetterQueue).add(d.checkRetention())
	d.onQueue("source_retention", route.Queue).add(d.checkSourceRetention())
	d.onQueue("message_size", route.DeadLetterQueue).add(d.checkSize())
	d.onQueue("visibility", route.Queue).add(d.checkVisibility(), nil)
	d.onQueue("dead_letter_encryption", route.DeadLetterQueue).add(d.checkDeadLetterKey(ctx))
	d.onQueue("throughput", route.Queue).add(d.checkThroughput())
	if d.spec.Topic != "" {
		d.checkTopic(ctx)
	}
	d.onQueue("alarm", route.DeadLetterQueue).add(d.checkAlarms(ctx), nil)

	if err := cmp.Or(d.failure, ctx.Err()); err != nil {
		return nil, err
	}
	return d.found, nil
}

// checker gathers the findings for one route.
type checker struct {
	api                 *conn.API
	url                 conn.URL
	route               driver.Route
	spec                topology.Spec
	names               *topology.Names
	source, deadLetters queueLookup

	found findings.List
	// failure is the first error that was not for lack of a permission.
	failure error
}

// check is one check of one subject.
type check struct {
	checker       *checker
	name, subject string
}

func (d *checker) onQueue(name, queue string) check {
	return check{d, name, topology.Label("queue", queue)}
}

// noFinding is the result of a check that does not apply.
var noFinding findings.Result

// add records the check's result, or the error that kept it from being made.
func (c check) add(result findings.Result, err error) {
	d := c.checker
	denied, isDenied := errors.AsType[*conn.DeniedError](err)
	switch {
	case isDenied:
		d.found.Add(c.name, c.subject, notAllowed(denied))
	case err != nil:
		d.failure = cmp.Or(d.failure, err)
	case result != noFinding:
		d.found.Add(c.name, c.subject, result)
	}
}

func notAllowed(denied *conn.DeniedError) findings.Result {
	return findings.NotChecked("allow "+denied.Action, "these credentials lack the permission %s", denied.Action)
}

// queueLookup is a queue, or why it could not be read. A check leaves out one
// that is missing, since that has a finding already.
type queueLookup struct {
	topology.Queue
	err error
}

func (d *checker) lookUp(ctx context.Context, name string) queueLookup {
	q, err := topology.FindQueue(ctx, d.api, name)
	q.Name = name
	return queueLookup{q, err}
}
