package kafka_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

const (
	read            = sarama.AclOperationRead
	write           = sarama.AclOperationWrite
	create          = sarama.AclOperationCreate
	describe        = sarama.AclOperationDescribe
	describeConfigs = sarama.AclOperationDescribeConfigs
)

type permission struct {
	operation sarama.AclOperation
	kind      sarama.AclResourceType
	name      string
}

func onTopics(operation sarama.AclOperation, topics ...string) (all []permission) {
	for _, topic := range topics {
		all = append(all, permission{operation, sarama.AclResourceTopic, topic})
	}
	return all
}

func (a *app) onCompanions(operation sarama.AclOperation, suffixes ...string) (all []permission) {
	for _, suffix := range suffixes {
		all = append(all, onTopics(operation, a.group+suffix)...)
	}
	return all
}

func (a *app) onGroup(operation sarama.AclOperation) []permission {
	return []permission{{operation, sarama.AclResourceGroup, a.group}}
}

// retrySuffixes leaves out the topics that the policy does not reach, which are then hidden from the user.
var retrySuffixes = []string{"-retry-5s", "-retry-1m"}

func (a *app) onEveryTopic(operation sarama.AclOperation) []permission {
	return slices.Concat(onTopics(operation, a.topic), a.onCompanions(operation, retrySuffixes...),
		a.onCompanions(operation, "-dlq", "-dlq-resolved", "-receipts", "-suspects"))
}

// grant returns once the broker has heard from the controller.
func (c *cluster) grant(user string, permissions []permission) {
	var acls []*sarama.ResourceAcls
	for _, p := range permissions {
		acls = append(acls, &sarama.ResourceAcls{
			Resource: sarama.Resource{ResourceType: p.kind, ResourceName: p.name, ResourcePatternType: sarama.AclPatternLiteral},
			Acls:     []*sarama.Acl{{Principal: "User:" + user, Host: "*", Operation: p.operation, PermissionType: sarama.AclPermissionAllow}},
		})
	}
	require.NoError(c.t, c.admin().CreateACLs(acls))
	require.Eventually(c.t, func() bool {
		return !slices.ContainsFunc(permissions, func(p permission) bool {
			found, err := c.admin().ListAcls(sarama.AclFilter{
				Version: 1, ResourceType: p.kind, ResourceName: &p.name, ResourcePatternTypeFilter: sarama.AclPatternLiteral,
				Principal: new("User:" + user), Operation: p.operation, PermissionType: sarama.AclPermissionAllow,
			})
			return err != nil || len(found) == 0
		})
	}, timeLimit, 20*time.Millisecond)
}

// as returns root's app for a new user with just these permissions, who does not provision.
func (s secured) as(root *app, permissions ...[]permission) *app {
	user := uniqueName()
	root.grant(user, slices.Concat(permissions...))
	a, _ := root.via(s.SASLOverTLS, brokers.BrokerConfig{TLS: s.trust(), Partitions: 1}, token(user, time.Hour))
	return a
}

// These two, and those in leastPermissionsSuffice, are the table in docs/reference/kafka.md.
func (a *app) toConsume() []permission {
	return slices.Concat(a.onGroup(read), onTopics(read, a.topic), a.onCompanions(read, retrySuffixes...), a.onCompanions(read, "-suspects"),
		a.onCompanions(write, retrySuffixes...), a.onCompanions(write, "-dlq", "-suspects"))
}

func (a *app) toList() []permission { return a.onCompanions(read, "-dlq", "-dlq-resolved") }

func (s secured) leastPermissionsSuffice(t *testing.T) {
	root := newAppOn(s.root(t))
	provisioner := s.as(root, root.onEveryTopic(describe), root.onEveryTopic(create), onTopics(describeConfigs, root.topic))
	provisioner.broker.Provision = true
	require.NoError(t, provisioner.open().Prepare(t.Context()))
	assert.Empty(t, s.as(root, root.onEveryTopic(describe), root.onEveryTopic(describeConfigs)).examine())

	var fixed atomic.Bool
	succeed, handled := collect()
	consumer := s.as(root, root.toConsume(), root.onCompanions(write, "-receipts"), root.onCompanions(read, "-dlq-resolved"))
	log := consumer.keepLog()
	stop := consumer.start(func(msg *message.Message) error {
		if !fixed.Load() {
			return errDeclined
		}
		return succeed(msg)
	})
	s.as(root, onTopics(write, root.topic)).publish(text("a"), text("b"), text("c"))
	for range 3 {
		receive(t, root.retries)
		receive(t, root.deadLetters)
	}

	listed, _ := s.as(root, root.toList()).operator().list()
	assert.ElementsMatch(t, []string{"a", "b", "c"}, listed)
	watcher := s.as(root, root.toList(), root.onGroup(describe), onTopics(describe, root.topic), root.onCompanions(describe, retrySuffixes...)).operator()
	watcher.awaitDepths(0, 0)

	fixed.Store(true)
	op := s.as(root, root.toList(), root.onCompanions(write, "-dlq-resolved", "-retry-5s"), root.onCompanions(read, "-receipts")).operator()
	result, err := deadletter.Redrive(t.Context(), op.choose(), op.queue, deadletter.RedriveOptions{Canaries: 1})
	require.NoError(t, err)
	assert.Equal(t, 3, result.Done)
	for range 3 {
		receive(t, handled)
	}
	watcher.awaitDepths(0, 0)

	toPause := root.onCompanions(write, "-dlq-resolved")
	_, err = s.as(root, toPause, root.onCompanions(read, "-dlq-resolved")).open().Pause(t.Context(), "billing", time.Hour, "ana", "")
	require.NoError(t, err)
	require.Eventually(t, func() bool { return strings.Contains(log.String(), "paused by an operator") }, timeLimit, 20*time.Millisecond)
	assert.NotNil(t, watcher.stats().Paused)
	toSeeWaiting := slices.Concat(root.onGroup(describe), onTopics(read, root.topic), root.onCompanions(read, retrySuffixes...))
	waiting, err := s.as(root, toSeeWaiting).open().Waiting("billing")
	require.NoError(t, err)
	_, _, err = deadletter.Groups(t.Context(), waiting, deadletter.Filter{})
	require.NoError(t, err)
	waiting, err = s.as(root, toSeeWaiting, toPause, root.onCompanions(read, "-dlq-resolved")).open().Waiting("billing")
	require.NoError(t, err)
	require.NoError(t, waiting.RetryNow(t.Context(), deadletter.Filter{}))
	stop()

	// One that may not read its notes is not held back by them.
	consumer = s.as(root, root.toConsume())
	log, stop = consumer.keepLog(), consumer.start(succeed)
	root.publish(text("unpaused"))
	receive(t, handled)
	assert.Contains(t, log.String(), "cannot read the control notes")
	stop()

	importer, err := s.as(root, root.onCompanions(write, "-dlq")).open().DeadLetters("billing")
	require.NoError(t, err)
	require.NoError(t, importer.Add(t.Context(), []deadletter.Letter{{Message: deadletter.Message{Payload: []byte("d")}}}))
	assert.Equal(t, 1, s.as(root, root.toList(), root.onCompanions(write, "-dlq-resolved")).operator().purge())
	watcher.assertLetters()
}

func (a *app) subscribe() error {
	subscriber, err := a.open().Subscriber("billing")
	require.NoError(a.t, err)
	_, err = subscriber.Subscribe(a.t.Context(), a.topic)
	return err
}

func lacks(operation, kind, name string) string {
	return fmt.Sprintf("permission denied: this user lacks %s on %s %q", operation, kind, name)
}

func (s secured) aConsumerIsToldWhatItLacks(t *testing.T) {
	root := newAppOn(s.root(t))
	root.operator()
	for _, needed := range root.toConsume() {
		others := slices.DeleteFunc(root.toConsume(), func(p permission) bool { return p == needed })
		visible := []permission{{describe, needed.kind, needed.name}}
		kind := map[sarama.AclResourceType]string{sarama.AclResourceTopic: "topic", sarama.AclResourceGroup: "group"}[needed.kind]
		require.ErrorContains(t, s.as(root, others, visible).subscribe(), lacks(needed.operation.String(), kind, needed.name))
	}
	assert.ErrorContains(t, s.as(root, root.onGroup(read)).subscribe(), lacks("Describe", "topic", root.topic))
}

func (s secured) aLongerRetryTopicThatIsOutOfReachHoldsUpNothing(t *testing.T) {
	for _, granted := range []sarama.AclOperation{describe, read, write} {
		root := newAppOn(s.root(t))
		root.operator()
		a := s.as(root, root.toConsume(), root.onEveryTopic(describe), root.onCompanions(create, "-retry-15m"),
			root.onCompanions(granted, "-retry-15m"), onTopics(describeConfigs, root.topic))
		a.broker.Provision = true
		log := a.keepLog()
		var seen calls
		handler := func(msg *message.Message) error { return retry.After(seen.handle(msg), 10*time.Minute) }
		stop := a.start(handler)
		root.publish(text("flaky"))
		receive(t, root.retries)
		root.awaitTopic(root.group+"-retry-15m", true)
		root.publish(text("flaky too"), text("healthy"))
		receive(t, root.retries)
		require.Eventually(t, func() bool { return strings.Contains(log.String(), "lacks="+root.group+"-retry-15m") }, timeLimit, 20*time.Millisecond)
		a.awaitCalls(&seen, "healthy/1")
		stop()
		assert.Len(t, root.records(root.group+"-retry-1m"), 2)
		stop = a.start(handler)
		stop()

		if granted != read {
			root.produce(nil, root.waitingRetry(root.group+"-retry-15m", "stranded", 0, time.Now()))
			assert.ErrorContains(t, a.subscribe(), lacks("Read", "topic", root.group+"-retry-15m"))
		}
	}
}

func (s secured) othersAreToldWhatTheyLack(t *testing.T) {
	root := newAppOn(s.root(t))
	provision := func(permissions ...[]permission) error {
		a := s.as(root, permissions...)
		a.broker.Provision = true
		return a.open().Prepare(t.Context())
	}
	require.ErrorContains(t, provision(root.onEveryTopic(describe)), lacks("Create", "topic", root.topic))
	require.ErrorContains(t, provision(root.onEveryTopic(describe), root.onEveryTopic(create)), lacks("DescribeConfigs", "topic", root.topic))
	root.operator().fill("a")

	publish := func(permissions []permission) error {
		publisher, err := s.as(root, permissions).open().Publisher("main")
		require.NoError(t, err)
		return publisher.Publish(root.topic, text("order"))
	}
	require.ErrorContains(t, publish(onTopics(read, root.topic)), lacks("Write", "topic", root.topic)+" or, before Kafka 2.8, IdempotentWrite on the cluster")
	require.ErrorContains(t, publish(onTopics(write, "another")), lacks("Write", "topic", root.topic))

	_, err := s.as(root, root.onEveryTopic(describe)).operator().queue.Scan(t.Context(), deadletter.ReadOnly)
	require.ErrorContains(t, err, lacks("Read", "topic", root.deadLetterTopic))
	_, err = s.as(root, root.toList()).openBroker().Lock(t.Context(), root.deadLetterTopic)
	require.ErrorContains(t, err, lacks("Write", "topic", root.deadLetterTopic+"-resolved"))
	_, err = s.as(root, root.onEveryTopic(read)).open().Stats(t.Context(), "billing")
	require.ErrorContains(t, err, lacks("Describe", "group", root.group))
}

func (s secured) lettersForAClosedTopicAreSkipped(t *testing.T) {
	root := newAppOn(s.root(t))
	root.operator().fill(numbered("a", 10)...)
	op := s.as(root, root.toList(), root.onCompanions(write, "-dlq-resolved")).operator()
	result, err := deadletter.Redrive(t.Context(), op.choose(), op.queue.To(root.topic), deadletter.RedriveOptions{})
	require.ErrorContains(t, err, lacks("Write", "topic", root.topic))
	assert.Equal(t, deadletter.Result{Selected: 10, Skipped: 10}, result)
}

func (s secured) aCheckWithoutPermissionIsNotMade(t *testing.T) {
	root := newAppOn(s.root(t))
	root.operator()
	root.grant("pat", slices.Concat(root.onCompanions(describe, "-dlq", "-retry-5s"), root.onCompanions(describeConfigs, "-dlq")))
	a, _ := root.via(s.SASLOverTLS, brokers.BrokerConfig{TLS: s.trust(), Username: "pat", Password: plainPassword})

	cures := map[string]string{}
	for _, finding := range a.examine() {
		assert.Equal(t, driver.NotChecked, finding.Verdict, finding)
		assertNoSecret(t, fmt.Sprint(finding))
		cures[finding.Subject+" "+finding.Check] = finding.Cure
	}
	grant := "kafka-acls.sh --bootstrap-server " + s.SASLOverTLS + " --command-config admin.properties --add --allow-principal User:pat --topic "
	assert.Subset(t, cures, map[string]string{
		subject(a.topic) + " topic":                  grant + a.topic + " --operation Describe --operation DescribeConfigs",
		subject(a.deadLetterTopic) + " message_size": grant + a.topic + " --operation DescribeConfigs",
		subject(a.group+"-retry-5s") + " retention":  grant + a.group + "-retry-5s --operation DescribeConfigs",
	})
	assert.NotContains(t, cures, subject(a.deadLetterTopic)+" retention")

	plan := a.plan()
	assert.Nil(t, plan[a.topic].Exists)
	assert.Equal(t, new(true), plan[a.deadLetterTopic].Exists)
}

// To the broker, an IAM login is a token like any other.
func (s secured) underIAMACureNamesThePolicy(t *testing.T) {
	root := newAppOn(s.root(t))
	root.consumer.Queue = uniqueName()
	a, _ := root.via(s.SASLOverTLS, brokers.BrokerConfig{TLS: s.trust(), SASL: "aws-msk-iam"}, token(uniqueName(), time.Hour))

	cures := map[string]string{}
	for _, finding := range a.examine() {
		assert.NotContains(t, finding.Cure, "kafka-acls.sh")
		cures[finding.Check] = finding.Cure
	}
	assert.Equal(t, "allow kafka-cluster:DescribeGroup on group "+a.consumer.Queue+" in the IAM policy of these AWS credentials", cures["left_retries"])
}

func (s secured) removalsThatCannotBeReadAreNotTakenForNone(t *testing.T) {
	root := newAppOn(s.root(t))
	op := root.operator()
	op.fill("purged")
	op.purge()
	removals := root.deadLetterTopic + "-resolved"
	for operation, permissions := range map[string][]permission{"Describe": nil, "Read": onTopics(describe, removals)} {
		limited := s.as(root, onTopics(read, root.deadLetterTopic), permissions).operator()
		_, err := deadletter.Walk(t.Context(), limited.queue, deadletter.Filter{}, func(deadletter.Letter) error { return nil })
		require.ErrorContains(t, err, lacks(operation, "topic", removals))
		_, err = limited.client.Stats(t.Context(), "billing")
		require.ErrorContains(t, err, lacks(operation, "topic", removals))
	}
}

func (s secured) trimmingAndExpiryNeedNoPermission(t *testing.T) {
	root := newAppOn(s.root(t))
	root.broker.DeadLetterRetention = 30 * day
	root.operator().fillAged(15*day, "a")
	toPurge := slices.Concat(root.toList(), root.onCompanions(write, "-dlq-resolved"))

	least := s.as(root, toPurge).operator()
	assert.Zero(t, least.onlyLetter().ExpiresAt)
	assert.Equal(t, 1, least.purge())
	b := least.openBroker()
	least.trim(b)
	assert.Equal(t, []string{"a"}, root.stored())
	identity, err := b.(driver.Identifier).Identify(t.Context(), driver.Route{})
	require.NoError(t, err)
	assert.NotEmpty(t, identity.ID)

	deleter := s.as(root, toPurge, root.onCompanions(sarama.AclOperationDelete, "-dlq"))
	deleter.trim(deleter.openBroker())
	assert.Empty(t, root.stored())
}
