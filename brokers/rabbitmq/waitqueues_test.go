package rabbitmq_test

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/retry"
)

func (s *sandbox) route() driver.Route { return driver.Route{Base: s.consumer.Topic + "-billing"} }

// addWaitQueues spells out the arguments that every release has given them.
func (s *sandbox) addWaitQueues(tiers ...time.Duration) {
	for _, tier := range tiers {
		s.declareQueue(s.route().RetryQueue(tier), amqp.Table{
			"x-queue-type": "quorum", "x-overflow": "reject-publish", "x-message-ttl": tier.Milliseconds(),
			"x-dead-letter-exchange": s.route().Base + "-retry", "x-dead-letter-strategy": "at-least-once",
		})
	}
}

// provisionEightWaitQueues makes what earlier releases made for the default policy.
func (s *sandbox) provisionEightWaitQueues() {
	s.consumer.Retry = brokers.RetryConfig{}
	s.provision()
	s.addWaitQueues(3*time.Second, 10*time.Second, 45*time.Second, 2*time.Hour)
	s.broker.Provision = false
}

// waitQueues returns the delays in the names of those that exist.
func (s *sandbox) waitQueues() (delays []string) {
	connection, err := amqp.Dial(s.direct)
	require.NoError(s, err)
	defer connection.Close()
	for _, tier := range topology.AllTiers {
		channel, err := connection.Channel()
		require.NoError(s, err)
		name := s.route().RetryQueue(tier)
		if _, err := conn.PassiveDeclare(channel, name); !conn.IsNotFound(err) {
			require.NoError(s, err)
			delays = append(delays, strings.TrimPrefix(name, s.route().Base+"-retry-"))
		}
	}
	return delays
}

func (s *sandbox) awaitWaiting(delay string, count int) {
	s.Helper()
	s.await("the retries in "+delay, func() bool { return s.inspect(queue+"-retry-"+delay).Messages == count })
}

// declineForItsID asks for the delay that is the message's UUID.
func declineForItsID(msg *message.Message) error {
	delay, err := time.ParseDuration(msg.UUID)
	return cmp.Or(err, retry.After(errDeclined, delay))
}

func (s *sandbox) unused() (delays []string) {
	for _, f := range s.problems() {
		if f.Check == "unused" {
			require.Equal(s, driver.Warning, f.Verdict, "%v", f)
			delays = append(delays, strings.Trim(strings.TrimPrefix(f.Subject, `queue "`+queue+"-retry-"), `"`))
		}
	}
	return delays
}

func TestTheDefaultPolicyRunsOnEightQueues(t *testing.T) {
	t.Parallel()
	s := managedSandbox(t)
	s.consumer.Retry = brokers.RetryConfig{}
	client := s.serve(decline)
	require.NoError(t, s.publisher().Publish(topic, order("1")))
	_, record := s.takeLetter()
	assert.Equal(t, 5, record.Attempts)

	plan, err := client.Plan(t.Context(), "billing")
	require.NoError(t, err)
	assert.Len(t, slices.DeleteFunc(plan, func(r brokers.Resource) bool { return r.Kind != "queue" }), 8)
	assert.Equal(t, []string{"250ms", "1500ms", "6s", "10m"}, s.waitQueues())
	assert.Empty(t, s.problems())
}

func TestRetriesInQueuesThatAreNoLongerNeededAreReachedAndComeBack(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) *sandbox{
		"with management_url": managedSandbox,
		"without":             func(t *testing.T) *sandbox { return newSandbox(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t)
			s.provisionEightWaitQueues()
			s.addWaitQueues(4 * time.Hour) // an earlier policy's
			s.consumer.Retry.MaxAttempts = new(2)
			client := s.serve(declineForItsID)
			require.NoError(t, s.publisher().Publish(topic, order("2h"), order("119m")))
			s.awaitWaiting("2h", 2)
			move := func(to string) {
				d := s.takeRaw(queue + "-retry-2h")
				s.publishRaw("", queue+"-retry-"+to, amqp.Publishing{Headers: d.Headers, Body: d.Body, DeliveryMode: amqp.Persistent})
			}
			move("4h")

			s.await("the count", func() bool { return assert.ObjectsAreEqual(new(2), statsOf(t, s.open()).Waiting) })
			waiting, err := client.Waiting("billing")
			require.NoError(t, err)
			listed, _ := s.list(waiting)
			assert.Len(t, listed, 2)
			assert.Equal(t, []string{"3s", "6s", "10s", "45s"}, s.unused()) // two attempts do not reach 6s

			require.NoError(t, waiting.RetryNow(t.Context(), deadletter.Filter{}))
			for range 2 {
				_, record := s.takeLetter()
				assert.Equal(t, 2, record.Attempts)
			}

			s.publishRaw("", queue+"-retry-10s", amqp.Publishing{Headers: amqp.Table{deadletter.UUIDHeader: "1ms"}, Expiration: "100"})
			letter, _ := s.takeLetter()
			assert.Equal(t, "1ms", letter.Headers[deadletter.UUIDHeader])
			assert.NotContains(t, s.log.String(), "doing without")
		})
	}
}

func TestTheDoctorNamesOnlyWaitQueuesThatAreEmptyAndNotNeeded(t *testing.T) {
	t.Parallel()
	s := managedSandbox(t)
	s.provisionEightWaitQueues()
	assert.Equal(t, []string{"3s", "10s", "45s", "2h"}, s.unused())
	assert.Len(t, s.problems(), 4)
	cure := s.finding("unused", `queue "orders-billing-retry-10s"`, driver.Warning).Cure
	assert.Regexp(t, `stop every process.*list_queues.*delete_queue -p \S+ orders-billing-retry-10s$`, cure)

	// The retries of 3s are due, and have no way back. A reader hides that of 2h.
	s.raw(func(channel *amqp.Channel) error { return channel.QueueUnbind(queue, "", queue+"-retry", nil) })
	s.fill(queue+"-retry-3s", 2, 10)
	s.fill(queue+"-retry-2h", 1, 10)
	s.awaitWaiting("3s", 0)
	client := s.open()
	s.await("the statistics", func() bool { return assert.ObjectsAreEqual(new(3), statsOf(t, client).Waiting) })
	s.raw(func(channel *amqp.Channel) error {
		deliveries, err := channel.Consume(queue+"-retry-2h", "", false, false, false, false, nil)
		require.NoError(t, err)
		next(t, deliveries)
		assert.Equal(t, []string{"10s", "45s"}, s.unused())
		return nil
	})

	s.deleteQueue(queue + "-retry-10s")
	s.consumer.Retry.Delays = []time.Duration{35 * time.Second}
	assert.Equal(t, []string{"1500ms", "6s"}, s.unused())
}

func TestAConsumerGoesOnWhenAWaitQueueIsDeleted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		provision      bool
		deleted, delay string
		comesBack      bool
	}{
		"the policy's":               {false, "1500ms", "1200ms", false},
		"the policy's, provisioning": {true, "1500ms", "1200ms", true},
		"a spare":                    {false, "3s", "2500ms", false},
		"a spare, provisioning":      {true, "3s", "2500ms", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSandbox(t)
			s.provisionEightWaitQueues()
			s.broker.Provision, s.consumer.Retry.MaxAttempts = c.provision, new(2)
			client := s.serve(declineForItsID)
			s.deleteQueue(queue + "-retry-" + c.deleted)
			require.NoError(t, s.publisher().Publish(topic, order(c.delay)))

			_, record := s.takeLetter()
			delay, err := time.ParseDuration(c.delay)
			require.NoError(t, err)
			assert.GreaterOrEqual(t, record.FailedAt.Sub(record.FirstFailedAt), delay)
			assert.Equal(t, 2, record.Attempts)
			assert.Equal(t, c.comesBack, slices.Contains(s.waitQueues(), c.deleted))
			s.awaitHealthy(client)
		})
	}
}

func TestAWaitQueueThatIsProvisionedLaterIsFound(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	s.broker.Provision, s.consumer.Retry = false, brokers.RetryConfig{Delays: []time.Duration{4 * time.Minute}, Jitter: new(0.0)}
	s.serve(decline)
	s.addWaitQueues(4 * time.Minute)
	s.publishRaw(topic, "", amqp.Publishing{})
	s.awaitWaiting("4m", 1)
}

func TestASpareWaitQueueIsCreatedWhenARetryNeedsIt(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	client := s.serve(declineForItsID)
	assert.Equal(t, []string{"250ms", "10m"}, s.waitQueues())
	s.await("a count", func() bool { return statsOf(t, client).Waiting != nil })

	require.NoError(t, s.publisher().Publish(topic, order("5m")))
	s.awaitLog("created a wait queue")
	s.awaitWaiting("45s", 1)
	assert.Equal(t, []string{"250ms", "45s", "10m"}, s.waitQueues())
	var waiting *int
	s.await("a count", func() bool {
		waiting = statsOf(t, client).Waiting
		return waiting != nil
	})
	assert.Equal(t, 1, *waiting)
}

func TestARetryHopsWhereASpareMayNotBeCreated(t *testing.T) {
	t.Parallel()
	s := newSandbox(t)
	s.provision()
	consumer := s.as("", &grant{"^$", ".*", ".*"})
	consumer.broker.Provision, consumer.consumer.Retry.MaxAttempts = true, new(2)
	consumer.serve(declineForItsID)
	s.publishRaw(topic, "", amqp.Publishing{Headers: amqp.Table{deadletter.UUIDHeader: "2500ms"}})
	_, record := s.takeLetter()
	assert.GreaterOrEqual(t, record.FailedAt.Sub(record.FirstFailedAt), 2500*time.Millisecond)
	consumer.awaitLog("doing without a wait queue")
	assert.Equal(t, 1, strings.Count(consumer.log.String(), "doing without a wait queue"))
}
