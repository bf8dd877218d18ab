package topology

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"strings"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/internal/awsname"
)

// Existing is what exists on AWS for one route.
type Existing struct {
	Source, DeadLetters      Queue
	hasReceipts, hasSuspects bool
	// foreign is set if the source is another account's, and so cannot be changed.
	foreign bool
	// Topic is zero unless a topic feeds the source.
	Topic Topic
}

// findQueues leaves out the topic. It also refuses what provisioning cannot put right.
func findQueues(ctx context.Context, api *conn.API, names *Names, route driver.Route) (existing Existing, err error) {
	existing.DeadLetters, err = FindQueue(ctx, api, route.DeadLetterQueue)
	if err != nil {
		return existing, err
	}
	existing.hasSuspects, err = HasQueue(ctx, api, route.SuspectQueue)
	if err != nil {
		return existing, err
	}
	existing.hasReceipts, err = HasQueue(ctx, api, route.ReceiptQueue)
	if err != nil && !conn.IsDenied(err) {
		return existing, err
	}
	existing.Source, err = FindQueue(ctx, api, route.Queue)
	if err != nil {
		return existing, err
	}
	switch {
	case awsname.IsARN(route.Queue) && !existing.Source.Exists():
		return existing, Missing("queue", route.Queue)
	case awsname.IsARN(route.DeadLetterQueue) && !existing.DeadLetters.Exists():
		return existing, Missing("dead-letter queue", route.DeadLetterQueue)
	}
	existing.foreign, err = api.IsForeign(ctx, route.Queue)
	if err != nil {
		return existing, err
	}
	return existing, CheckAliases(ctx, api, names, route)
}

// CheckAliases refuses a queue that the config has both by name and by ARN. The
// config's checks take those for two queues, and so miss a clash or a loop.
func CheckAliases(ctx context.Context, api *conn.API, names *Names, route driver.Route) error {
	for _, other := range names.routes {
		for _, mine := range queuesOf(route) {
			for _, theirs := range queuesOf(other) {
				if awsname.IsARN(mine) == awsname.IsARN(theirs) {
					continue
				}
				same, err := api.SameQueue(ctx, mine, theirs)
				if err != nil {
					return err
				}
				if same {
					return fmt.Errorf("its queue %q and the queue %q of consumer %s are the same: write both by name or both by ARN, or choose another queue",
						mine, theirs, other.Consumer)
				}
			}
		}
	}
	return nil
}

func queuesOf(route driver.Route) []string {
	return []string{route.Queue, route.DeadLetterQueue, route.SuspectQueue, route.ReceiptQueue}
}

// Missing returns the error for one thing that does not exist.
func Missing(kind, name string) error {
	if awsname.IsARN(name) {
		return fmt.Errorf("missing on the broker: %s (%s)", Label(kind, name), NeverCreated)
	}
	return driver.Missing(Label(kind, name))
}

// NeverCreated is the cure for a missing thing that is named by ARN. It mentions access
// because SQS denies that another account's queue exists.
const NeverCreated = "what is named by ARN or URL is never created: check its region, account and name, and that its owner allows these credentials to use it"

// missing lists what a consumer cannot start without.
func (e Existing) missing(names *Names, route driver.Route) (things []string) {
	topic := Label("topic", names.TopicOf(route))
	if names.Subscribes(route) && e.Topic.ARN == "" {
		things = append(things, topic)
	}
	if !e.Source.Exists() {
		things = append(things, Label("queue", route.Queue))
	}
	if names.Subscribes(route) && !e.Topic.Subscribed && e.Topic.Denied == nil {
		things = append(things, fmt.Sprintf("subscription of queue %q to %s", route.Queue, topic))
	}
	if !e.DeadLetters.Exists() {
		things = append(things, Label("dead-letter queue", route.DeadLetterQueue))
	}
	if !e.hasSuspects {
		things = append(things, Label("suspect queue", route.SuspectQueue))
	}
	return things
}

// warn names the settings of what was adopted that weaken a guarantee.
func (e Existing) warn(log *slog.Logger, names *Names, route driver.Route) {
	log = log.With("consumer", route.Consumer, "queue", route.Queue)
	switch receives := e.Source.MaxReceives; {
	case receives == 0 && !route.ReadsDeadLetters && !e.Source.IsBeside(e.DeadLetters):
		log.Warn("the queue has no redrive policy, so a message that can never be settled stays until it expires; " +
			"SQS allows one only to a dead-letter queue of the same account and region")
	case receives == 0 && !route.ReadsDeadLetters:
		log.Warn("the queue has no redrive policy, so a message that can never be settled stays until it expires; add one")
	case receives > 0 && receives-FewSpareReceives <= names.MostAttempts(route):
		log.Warn("the queue's maxReceiveCount is low, so a message may be dead-lettered before it has had its attempts; raise it",
			"max_receive_count", receives, "max_attempts", names.MostAttempts(route))
	}
	if route.MaxPause > 0 && names.RetriesInPlace(route) && e.Source.MaxReceives > 0 && e.Source.MaxReceives < MaxReceiveLimit {
		log.Warn("each attempt in an outage is a receive, so the queue's maxReceiveCount may dead-letter a healthy message; raise it to 1000",
			"max_receive_count", e.Source.MaxReceives)
	}
	if !e.hasReceipts {
		log.Warn("the receipt queue is missing, so a redrive cannot use canaries; create it", "receipt_queue", route.ReceiptQueue)
	}
	if e.DeadLetters.MaxSize < e.Source.MaxSize {
		log.Warn("the dead-letter queue takes smaller messages than the queue, so a large one cannot be dead-lettered; raise its MaximumMessageSize",
			"dead_letter_queue", route.DeadLetterQueue)
	}
	if e.Source.KMSKey != "" && e.DeadLetters.KMSKey == "" {
		log.Warn("the queue is encrypted with a KMS key and its dead-letter queue is not; set its KmsMasterKeyId", "dead_letter_queue", route.DeadLetterQueue)
	}
	switch {
	case e.Topic.Denied != nil && !e.Topic.Subscribed:
		log.Warn("cannot see whether the queue is subscribed to the topic; if it is not, it gets no messages", "error", e.Topic.Denied)
	case e.Topic.Denied == nil && e.Topic.Subscribed && !e.Topic.Raw:
		log.Warn("the subscription has no raw delivery, so messages are taken out of SNS's envelope, which counts towards their size; set RawMessageDelivery")
	}
	if e.Topic.ARN != "" && !e.foreign && !strings.Contains(e.Source.AccessPolicy, e.Topic.ARN) {
		log.Warn("the queue's access policy does not name the topic; unless it lets the topic send, SNS drops every message", "topic_arn", e.Topic.ARN)
	}
}

// OtherConsumer names the consumer whose queue source is, if that is not route's. Where a
// topic is a queue, a second consumer would take messages and retries from the first. The
// sign is a redrive policy that leads to the default dead-letter queue of another name.
func OtherConsumer(names *Names, route driver.Route, source Queue) (name string, found bool) {
	target := awsname.LastPart(source.RedriveTarget)
	if names.Subscribes(route) || route.ReadsDeadLetters || target == awsname.LastPart(route.DeadLetterQueue) {
		return "", false
	}
	target = strings.TrimSuffix(target, awsname.FIFOSuffix)
	if target == awsname.ReplaceDots(route.Base)+attempt.DeadLetterSuffix {
		return "", false
	}
	for _, pattern := range route.OthersDeadLetters {
		pattern = awsname.ReplaceDots(pattern)
		if matches, _ := path.Match(strings.ReplaceAll(pattern, "*", "?*"), target); matches && strings.Contains(pattern, "*") {
			return target[strings.Index(pattern, "*") : len(target)-len(pattern[strings.LastIndex(pattern, "*")+1:])], true
		}
	}
	return "", false
}

// OtherConsumerCure begins what to do about an [OtherConsumer].
const OtherConsumerCure = "give each consumer a queue of its own, as sns:// does; or, if this one replaces that one, "
