package doctor

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
)

// checkTopic makes the checks for a queue that a topic feeds.
func (d *checker) checkTopic(ctx context.Context) {
	t, err := topology.FindTopic(ctx, d.api, d.spec.Topic, d.source.ARN)
	_, absent := errors.AsType[*topology.NoTopicError](err)
	err = cmp.Or(err, t.Denied)
	exists := check{d, "topic", topology.Label("topic", d.spec.Topic)}
	switch {
	case absent || err == nil && t.ARN == "":
		exists.add(findings.Fault(creationCure(d.spec.Topic), "it does not exist, so the consumer cannot start"), nil)
		return
	case t.Subscribed || err == nil:
		exists.add(findings.Passed("it exists"), nil)
	default:
		exists.add(noFinding, err)
	}
	d.onQueue("subscription", d.route.Queue).add(d.checkSubscription(t, err))
	if t.ARN != "" {
		d.onQueue("access_policy", d.route.Queue).add(d.checkAccessPolicy(ctx, t.ARN))
	}
	if d.source.KMSKey != "" {
		d.onQueue("encryption", d.route.Queue).add(d.checkEncryption(), nil)
	}
}

func (d *checker) checkSubscription(t topology.Topic, unread error) (findings.Result, error) {
	switch {
	case unread != nil || !d.source.Exists():
		return noFinding, cmp.Or(unread, d.source.err)
	case !t.Subscribed:
		return findings.Fault(findings.Provision, "it is not subscribed to %q, so it gets none of the topic's messages", d.spec.Topic), nil
	case !t.Raw:
		return findings.Warning(
			d.command(t.ARN, "sns", "set-subscription-attributes", "--subscription-arn", t.SubscriptionARN, "--attribute-name", "RawMessageDelivery", "--attribute-value", "true"),
			"its subscription has no raw delivery, so SNS's envelope counts towards each message's size; empty the queue before the change"), nil
	case t.Filter != "" && t.Filter != "{}":
		return findings.Warning("if that is not meant, remove the FilterPolicy of "+t.SubscriptionARN, "its subscription has a filter policy, so it gets only some of the topic's messages"), nil
	default:
		return findings.Passed("it is subscribed to %q with raw delivery", d.spec.Topic), nil
	}
}

func (d *checker) checkAccessPolicy(ctx context.Context, topicARN string) (findings.Result, error) {
	source := d.source
	if !source.Exists() {
		return noFinding, source.err
	}
	foreign, err := d.api.IsForeign(ctx, source.Name)
	policy, unreadable := topology.PolicyAllowing(source.Queue, topicARN)
	switch {
	case err != nil || unreadable != nil:
		return noFinding, cmp.Or(err, unreadable)
	case foreign && source.AccessPolicy == "":
		return findings.NotChecked(useOtherAccount, "it is another account's, and SQS does not show its access policy"), nil
	case source.AccessPolicy == "":
		return findings.Fault(d.setAttributeCommand(source, "Policy", policy), "it has no access policy, so SNS drops every message for it"), nil
	case topology.PolicyExcludes(source.AccessPolicy, topicARN):
		return findings.Fault(d.setAttributeCommand(source, "Policy", policy), "its access policy does not let the topic send, so SNS drops every message for it"), nil
	case !strings.Contains(source.AccessPolicy, `"`+topicARN+`"`):
		return findings.Warning("to be sure, make this the queue's access policy: "+policy,
			"its access policy does not name the topic; unless it lets the topic send, SNS drops every message"), nil
	case strings.Contains(source.AccessPolicy, `"Deny"`):
		return findings.Warning("see that no Deny in the queue's access policy applies to sns.amazonaws.com",
			"its access policy names the topic, and also denies something; if that is the topic, SNS drops every message"), nil
	default:
		return findings.Passed("its access policy names the topic"), nil
	}
}

// checkEncryption is for a queue that a topic feeds. SNS confirms a publish even
// if it cannot use the queue's key.
func (d *checker) checkEncryption() findings.Result {
	source := d.source
	if !strings.HasSuffix(source.KMSKey, topology.AWSManagedKey) {
		return findings.NotChecked("see that the key's policy allows sns.amazonaws.com kms:GenerateDataKey and kms:Decrypt",
			"it is encrypted with the key %q, whose policy is not read here; unless SNS may use that key, it drops every message", source.KMSKey)
	}
	return findings.Fault(d.setAttributesCommand(source, map[string]string{"KmsMasterKeyId": "", "SqsManagedSseEnabled": "true"}),
		"it is encrypted with AWS's key alias/aws/sqs, which SNS may not use, so SNS drops every message for it")
}
