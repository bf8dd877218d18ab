package doctor

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"

	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/management"
	"github.com/mulligan/mulligan/internal/shell"
)

// cure undoes a setting. An argument takes a new queue, and anything else a policy.
func (q *queueCheck) cure(from management.Origin) string {
	if from == management.ByArgument {
		return "a queue cannot be changed, and deleting it loses what it holds; once it is empty and out of use, run: " +
			shell.Command("rabbitmqctl", "delete_queue", "-p", q.API.VHost, q.spec.Name) + " && " + findings.Provision
	}
	definition, _ := json.Marshal(q.fixedPolicy()) // it came from JSON
	cure := "run: " + shell.Command("rabbitmqctl", "set_policy", "-p", q.API.VHost, "--apply-to", "queues", "--priority", "1000",
		"mulligan-"+q.spec.Name, "^"+regexp.QuoteMeta(q.spec.Name)+"$", string(definition))
	if from == management.ByPolicy && q.OperatorPolicy != "" {
		return fmt.Sprintf("if operator policy %q sets it, narrow that policy's pattern; if not, %s", q.OperatorPolicy, cure)
	}
	return cure
}

// fixedPolicy is the policy in force, put right. A queue has one policy at a
// time, so it keeps the harmless keys, and cures all of the queue's findings at once.
func (q *queueCheck) fixedPolicy() management.Table {
	policy := maps.Clone(q.Effective)
	for _, key := range []string{"expires", "max-length", "max-length-bytes", "delivery-limit", "dead-letter-routing-key",
		"delayed-retry-type", "delayed-retry-min", "delayed-retry-max"} {
		delete(policy, key)
	}
	if q.role != sourceQueue {
		delete(policy, "message-ttl")
	}
	policy["overflow"] = "reject-publish"
	keys := []string{"dead-letter-exchange"}
	if q.IsQuorum() {
		keys = append(keys, "dead-letter-strategy", "delivery-limit")
	}
	for _, key := range keys {
		if value, ok := q.spec.Args["x-"+key]; ok {
			policy[key] = value
		}
	}
	return policy
}
