package topology

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"

	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/internal/awsname"
)

// Provisioner makes sure that what a route needs exists, and remembers what it found.
type Provisioner struct {
	connector *conn.Connector
	names     *Names
	mayCreate bool
	log       *slog.Logger

	byConsumer conn.Cache[Existing]
	// topicARNs is by the topic's name on AWS.
	topicARNs conn.Cache[string]
}

// NewProvisioner returns a Provisioner that only checks, unless mayCreate is set.
func NewProvisioner(connector *conn.Connector, names *Names, mayCreate bool, log *slog.Logger) *Provisioner {
	return &Provisioner{connector: connector, names: names, mayCreate: mayCreate, log: log}
}

// MayCreate reports whether p creates what is missing.
func (p *Provisioner) MayCreate() bool { return p.mayCreate }

// Existing returns what was last found for the route, and provisions it if nothing was.
func (p *Provisioner) Existing(ctx context.Context, route driver.Route) (Existing, error) {
	return p.byConsumer.Get(route.Consumer, func() (Existing, error) { return p.Provision(ctx, route) })
}

// Provision is [driver.Broker.Prepare], and also returns what exists afterwards.
func (p *Provisioner) Provision(ctx context.Context, route driver.Route) (Existing, error) {
	api, err := p.connector.Connect(ctx)
	if err != nil {
		return Existing{}, err
	}
	existing, err := findQueues(ctx, api, p.names, route)
	if err != nil {
		return Existing{}, err
	}
	if p.mayCreate {
		err = p.createMissing(ctx, api, route, &existing)
	} else {
		err = p.checkNothingMissing(ctx, api, route, &existing)
	}
	if err != nil {
		return Existing{}, err
	}
	if existing.Topic.ARN != "" {
		p.topicARNs.Put(p.names.TopicOf(route), existing.Topic.ARN)
	}
	first := p.byConsumer.Put(route.Consumer, existing)
	if first {
		existing.warn(p.log, p.names, route)
	}
	return existing, nil
}

func (p *Provisioner) checkNothingMissing(ctx context.Context, api *conn.API, route driver.Route, existing *Existing) (err error) {
	if p.names.Subscribes(route) {
		existing.Topic, err = FindTopic(ctx, api, p.names.TopicOf(route), existing.Source.ARN)
		if err != nil {
			return err
		}
	}
	if things := existing.missing(p.names, route); len(things) > 0 {
		return driver.Missing(things...)
	}
	return nil
}

// createMissing creates the source queue with its policies in one call, and subscribes it
// last, so that a crash leaves nothing half made for the next start to adopt.
func (p *Provisioner) createMissing(ctx context.Context, api *conn.API, route driver.Route, existing *Existing) (err error) {
	spec := p.names.Spec(route)
	if awsname.IsARN(spec.Topic) {
		// A wrong ARN must leave no queue behind.
		existing.Topic, err = FindTopic(ctx, api, spec.Topic, existing.Source.ARN)
		if err != nil {
			return err
		}
	}
	if err := createSideQueues(ctx, api, spec, existing); err != nil {
		return err
	}
	if spec.Topic != "" && existing.Topic.ARN == "" {
		// The new queues have told the account, which the topic's ARN needs.
		existing.Topic, err = findOrCreateTopic(ctx, api, spec.Topic, existing.Source.ARN)
		if err != nil {
			return err
		}
	}
	if !existing.Source.Exists() {
		if err := createSource(ctx, api, spec, existing); err != nil {
			return err
		}
	}
	// A publisher may have created the source, even just now.
	err = p.addRedrivePolicy(ctx, api, spec, existing)
	if err != nil || spec.Topic == "" {
		return err
	}
	if err := checkOneTopicPerName(route, *existing); err != nil {
		return err
	}
	return p.subscribeSource(ctx, api, existing)
}

// createSideQueues creates those of the dead letters, the suspects and the receipts.
func createSideQueues(ctx context.Context, api *conn.API, spec Spec, existing *Existing) error {
	for _, side := range []struct {
		queueSpec
		exists bool
	}{{spec.deadLetters, existing.DeadLetters.Exists()}, {spec.suspects, existing.hasSuspects}, {spec.receipts, existing.hasReceipts}} {
		if side.exists {
			continue
		}
		attributes, err := sideAttributes(ctx, api, spec, side.queueSpec, existing.Source)
		if err != nil {
			return err
		}
		created, err := createQueue(ctx, api, side.name, attributes)
		if err != nil {
			return err
		}
		if side.queueSpec == spec.deadLetters {
			existing.DeadLetters = created
		}
	}
	existing.hasSuspects, existing.hasReceipts = true, true
	return nil
}

func sideAttributes(ctx context.Context, api *conn.API, spec Spec, side queueSpec, source Queue) (map[string]string, error) {
	attributes := side.attributes()
	key, err := InheritedKey(ctx, api, source, side.name)
	// The crash log and the receipts hold no payload, so they can do without the key.
	if _, elsewhere := errors.AsType[*KeyError](err); elsewhere && side != spec.deadLetters {
		return attributes, nil
	}
	maps.Copy(attributes, key)
	return attributes, err
}

func createSource(ctx context.Context, api *conn.API, spec Spec, existing *Existing) error {
	arn, err := api.Locate(ctx, awsname.SQS, spec.source.name)
	if err != nil {
		return err
	}
	planned, attributes := Queue{ARN: arn.String()}, spec.source.attributes()
	if spec.MaxReceives > 0 && planned.IsBeside(existing.DeadLetters) {
		attributes["RedrivePolicy"] = RedriveTo(existing.DeadLetters.ARN, spec.MaxReceives)
	}
	if spec.Topic != "" {
		attributes["Policy"], err = PolicyAllowing(planned, existing.Topic.ARN)
		if err != nil {
			return err
		}
	}
	existing.Source, err = createQueue(ctx, api, spec.source.name, attributes)
	if err != nil || spec.Topic == "" || existing.Topic.Denied != nil {
		return err
	}
	// A subscription outlives its queue.
	existing.Topic, err = FindTopic(ctx, api, spec.Topic, existing.Source.ARN)
	return err
}

// defaultVisibility is SQS's, in seconds.
const defaultVisibility = 30

// lacksRedrivePolicy reports whether source is as a publisher creates it, which
// cannot know its dead-letter queue. A queue with other settings is someone's own.
func lacksRedrivePolicy(ctx context.Context, api *conn.API, spec Spec, source Queue) (bool, error) {
	untouched := source.Retention() == MaxRetention && source.MaxSize == conn.MaxMessageSize &&
		source.VisibilitySeconds == defaultVisibility && source.KMSKey == "" && source.AccessPolicy == ""
	if spec.MaxReceives == 0 || source.MaxReceives > 0 || !untouched {
		return false, nil
	}
	if foreign, err := api.IsForeign(ctx, source.Name); foreign || err != nil {
		return false, err
	}
	deadLetters, err := api.Locate(ctx, awsname.SQS, spec.deadLetters.name)
	if err != nil || !source.IsBeside(Queue{ARN: deadLetters.String()}) {
		return false, err
	}
	// Another config's dead-letter queue has the same settings, and must move nothing on.
	out, err := api.For(source.Name).SQS.ListDeadLetterSourceQueues(ctx, &awssqs.ListDeadLetterSourceQueuesInput{QueueUrl: &source.URL})
	if err != nil {
		return false, fmt.Errorf("list the source queues of %q: %w", source.Name, err)
	}
	return len(out.QueueUrls) == 0, nil
}

// addRedrivePolicy lets a service start that may not add it, since the consumer works without.
func (p *Provisioner) addRedrivePolicy(ctx context.Context, api *conn.API, spec Spec, existing *Existing) error {
	lacks, err := lacksRedrivePolicy(ctx, api, spec, existing.Source)
	if lacks {
		err = setAttribute(ctx, api, existing.Source, "RedrivePolicy", RedriveTo(existing.DeadLetters.ARN, spec.MaxReceives))
	}
	if conn.IsDenied(err) {
		p.log.Warn("cannot give the queue a redrive policy", "queue", existing.Source.Name, "error", err)
		return nil
	}
	if lacks && err == nil {
		existing.Source.MaxReceives, existing.Source.RedriveTarget = spec.MaxReceives, existing.DeadLetters.ARN
		p.log.Info("gave the queue a redrive policy", "queue", existing.Source.Name, "dead_letter_queue", existing.DeadLetters.Name)
	}
	return err
}

// checkDeliverable refuses a queue for which SNS would drop messages whatever is provisioned.
func (e Existing) checkDeliverable() error {
	switch {
	case strings.HasSuffix(e.Source.KMSKey, AWSManagedKey):
		return fmt.Errorf("queue %q is encrypted with AWS's key %s, which SNS may not use, so SNS would drop every message for it: give it a key of your own, or SQS's own encryption",
			e.Source.Name, AWSManagedKey)
	case e.foreign && !e.Topic.Subscribed && e.Topic.Denied == nil:
		return fmt.Errorf("queue %q is not subscribed to the topic, and is another account's: have its owner subscribe it, or set role_arn to a role in that account", e.Source.Name)
	}
	return nil
}

var topicARNPattern = regexp.MustCompile(`arn:[\w-]+:sns:[\w-]+:\d+:[\w.-]+`)

// checkOneTopicPerName keeps the consumers of two topics with one name, in different
// accounts or regions, from sharing the queue that is named after both.
func checkOneTopicPerName(route driver.Route, existing Existing) error {
	byDefault := awsname.ReplaceDots(route.Base)
	if awsname.IsFIFO(route.Queue) {
		byDefault += awsname.FIFOSuffix
	}
	if route.Queue != fitQueueName(byDefault) || !PolicyExcludes(existing.Source.AccessPolicy, existing.Topic.ARN) {
		return nil
	}
	for _, other := range topicARNPattern.FindAllString(existing.Source.AccessPolicy, -1) {
		if other != existing.Topic.ARN && awsname.LastPart(other) == awsname.LastPart(existing.Topic.ARN) {
			return fmt.Errorf("queue %q is fed by %s, whose consumer would take the messages of %s: give this consumer another name", existing.Source.Name, other, existing.Topic.ARN)
		}
	}
	return nil
}

func (p *Provisioner) subscribeSource(ctx context.Context, api *conn.API, existing *Existing) error {
	if err := existing.checkDeliverable(); err != nil || existing.foreign {
		return err
	}
	if PolicyExcludes(existing.Source.AccessPolicy, existing.Topic.ARN) {
		policy, err := PolicyAllowing(existing.Source, existing.Topic.ARN)
		if err == nil {
			err = setAttribute(ctx, api, existing.Source, "Policy", policy)
		}
		if err != nil {
			return fmt.Errorf("the queue's access policy does not let %s send, so SNS would drop every message: %w", existing.Topic.ARN, err)
		}
		existing.Source.AccessPolicy = policy
		p.log.Info("the queue's access policy does not name the topic, so a statement is added that lets it send", "queue", existing.Source.Name, "topic_arn", existing.Topic.ARN)
	}
	if existing.Topic.Subscribed {
		return nil
	}
	raw, err := subscribe(ctx, api, existing.Topic.ARN, existing.Source)
	existing.Topic.Subscribed, existing.Topic.Raw = err == nil, raw
	return err
}

// TopicARN returns the ARN of a topic, which need not exist.
func (p *Provisioner) TopicARN(ctx context.Context, api *conn.API, name string) (string, error) {
	return p.topicARNs.Get(name, func() (string, error) {
		located, err := api.Locate(ctx, awsname.SNS, name)
		return located.String(), err
	})
}

// ProvisionTopic is [driver.Broker.PrepareTopic].
func (p *Provisioner) ProvisionTopic(ctx context.Context, topic string) error {
	to, err := p.names.Destination(topic)
	if err != nil || awsname.IsARN(to.Name) {
		return err
	}
	api, err := p.connector.Connect(ctx)
	if err != nil {
		return err
	}
	if to.IsTopic {
		_, err = p.topicARNs.Get(to.Name, func() (string, error) { return p.provisionSNSTopic(ctx, api, to.Name) })
		return err
	}
	if exists, err := HasQueue(ctx, api, to.Name); exists || err != nil {
		return err
	}
	if err := p.checkNotConfiguredByARN(to.Name); err != nil {
		return err
	}
	_, err = createQueue(ctx, api, to.Name, queueSpec{to.Name, MaxRetention}.attributes())
	return err
}

// provisionSNSTopic creates a topic that it may not look up, which changes none that exists.
func (p *Provisioner) provisionSNSTopic(ctx context.Context, api *conn.API, name string) (string, error) {
	arn, lookupErr := findTopicARN(ctx, api, name)
	if arn != "" || lookupErr != nil && !conn.IsDenied(lookupErr) {
		return arn, lookupErr
	}
	if err := p.checkNotConfiguredByARN(name); err != nil {
		return "", err
	}
	arn, err := createTopic(ctx, api, name)
	if err == nil && lookupErr == nil {
		p.log.Warn("created a topic that has no subscription, so SNS drops its messages until it has one; another account's topic is named by its ARN", "topic_arn", arn)
	}
	return arn, err
}

// checkNotConfiguredByARN keeps a publisher from creating, in its own account, a second of
// something that the config has by ARN, where no consumer would read it.
func (p *Provisioner) checkNotConfiguredByARN(name string) error {
	stem := func(name string) string { return strings.TrimSuffix(awsname.LastPart(name), awsname.FIFOSuffix) }
	for _, route := range p.names.routes {
		known := []string{route.Topic, route.Queue, route.DeadLetterQueue}
		if i := slices.IndexFunc(known, func(arn string) bool { return awsname.IsARN(arn) && stem(arn) == stem(name) }); i >= 0 {
			return fmt.Errorf("this account and region have no %q, and consumer %s uses %s: publish to that ARN", name, route.Consumer, known[i])
		}
	}
	return nil
}
