package rabbitmq_test

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
)

// problems are the findings that did not scan.
func (s *sandbox) problems() []brokers.Finding {
	s.Helper()
	client := s.open()
	findings, err := client.Examine(s.Context(), "billing")
	require.NoError(s, err)
	require.NoError(s, client.Close())
	require.NotEmpty(s, findings)
	require.NotContains(s, fmt.Sprint(findings), "hunter2")
	for _, f := range findings {
		require.Equal(s, f.Verdict == driver.Passed, f.Cure == "", "%v", f)
	}
	return slices.DeleteFunc(findings, func(f brokers.Finding) bool { return f.Verdict == driver.Passed })
}

func (s *sandbox) finding(check, subject string, verdict driver.Verdict) brokers.Finding {
	s.Helper()
	problems := s.problems()
	i := slices.IndexFunc(problems, func(f brokers.Finding) bool { return f.Check == check && f.Subject == subject && f.Verdict == verdict })
	require.GreaterOrEqual(s, i, 0, "%v", problems)
	return problems[i]
}

func summaries(findings []brokers.Finding) (lines []string) {
	for _, f := range findings {
		lines = append(lines, fmt.Sprintf("%s %s %s", f.Verdict, f.Check, strings.ReplaceAll(f.Subject, `"`, "")))
	}
	return lines
}

func (s *sandbox) replaceQueue(name string, args amqp.Table) {
	s.deleteQueue(name)
	s.declareQueue(name, args)
}

func TestPlanAndDoctorFollowProvisioning(t *testing.T) {
	t.Parallel()
	s := managedSandbox(t)
	s.broker.Exchange = new("events")
	plan := func() map[string]string {
		resources, err := s.open().Plan(t.Context(), "billing")
		require.NoError(t, err)
		states := map[string]string{}
		for _, r := range resources {
			if states[r.Kind+" "+r.Name] = "unknown"; r.Exists != nil {
				states[r.Kind+" "+r.Name] = fmt.Sprint(*r.Exists)
			}
		}
		return states
	}
	assert.Subset(t, summaries(s.problems()), []string{
		"fault exchange exchange events", "fault queue queue orders-billing", "fault queue queue orders-billing-dlq",
		"warning queue queue orders-billing-receipts", "fault binding binding events (orders) -> orders-billing",
		"warning stream stream mulligan-control",
	})
	before := plan()
	require.Len(t, before, 15)
	s.provision()
	for name, state := range plan() {
		assert.Equal(t, [2]string{"false", "true"}, [2]string{before[name], state}, name)
	}
	assert.Empty(t, s.problems())

	s.raw(func(channel *amqp.Channel) error {
		require.NoError(t, channel.QueueUnbind(queue, topic, "events", nil))
		require.NoError(t, channel.ExchangeDeclare("relay", amqp.ExchangeFanout, true, false, false, false, nil))
		require.NoError(t, channel.QueueBind(queue, "", "relay", false, nil))
		require.NoError(t, channel.QueueBind(queue, "orders.*", "events", false, nil))
		require.NoError(t, channel.QueueUnbind(deadLetters, "", deadLetters, nil))
		return channel.QueueUnbind(queue, "", queue+"-retry", nil)
	})
	assert.Subset(t, summaries(s.problems()), []string{
		"fault binding binding events (orders) -> orders-billing", "fault binding binding orders-billing-retry -> orders-billing",
		"fault binding binding orders-billing-dlq -> orders-billing-dlq",
		"fault dead_lettering queue orders-billing", "fault dead_lettering queue orders-billing-retry-10m",
	})
	s.raw(func(channel *amqp.Channel) error {
		return channel.ExchangeBind("relay", "#.orders.#", "events", false, nil)
	})
	assert.Equal(t, "true", plan()["binding events (orders) -> orders-billing"])

	api, err := url.Parse(s.broker.ManagementURL)
	require.NoError(t, err)
	api.User = url.UserPassword(api.User.Username(), "hunter2")
	for address, want := range map[string]string{"": "no management_url", api.String(): "username or password"} {
		s.broker.ManagementURL = address
		problems := s.problems()
		assert.Len(t, problems, 9)
		for _, f := range problems {
			assert.Equal(t, driver.NotChecked, f.Verdict)
			assert.Contains(t, f.Detail, want)
		}
		assert.Equal(t, "unknown", plan()["binding events (orders) -> orders-billing"])
	}
}

func TestArgumentsThatLoseMessagesAreFound(t *testing.T) {
	t.Parallel()
	s := managedSandbox(t)
	s.provision()
	const back, strategy, overflow = "x-dead-letter-exchange", "x-dead-letter-strategy", "x-overflow"
	const kind, retry = "x-queue-type", queue + "-retry"
	s.replaceQueue(deadLetters, amqp.Table{kind: "quorum", "x-message-ttl": 60_000, "x-max-length": 10, "x-expires": 3_600_000})
	s.replaceQueue(queue, amqp.Table{kind: "quorum", "x-delivery-limit": 5})
	s.replaceQueue(retry+"-250ms", amqp.Table{kind: "classic", back: retry})
	s.replaceQueue(retry+"-3s", amqp.Table{kind: "quorum", back: retry, overflow: "reject-publish", "x-max-length-bytes": 1000})
	s.replaceQueue(retry+"-45s", amqp.Table{kind: "quorum", back: retry, strategy: "at-least-once"})
	s.replaceQueue(retry+"-10m", amqp.Table{kind: "quorum", back: deadLetters, strategy: "at-least-once", overflow: "reject-publish"})
	s.provision()

	want := []string{
		"fault ttl queue orders-billing-dlq", "fault length_limit queue orders-billing-dlq", "fault expiry queue orders-billing-dlq",
		"warning delivery_limit queue orders-billing", "fault dead_lettering queue orders-billing",
		"fault dead_lettering queue orders-billing-retry-250ms", "fault dead_lettering queue orders-billing-retry-3s",
		"fault dead_lettering queue orders-billing-retry-45s", "fault dead_lettering queue orders-billing-retry-10m",
		"warning length_limit queue orders-billing-retry-3s",
		"warning unused queue orders-billing-retry-3s", "warning unused queue orders-billing-retry-45s",
	}
	if !isVersion3(t) {
		want = append(want, "fault delivery_limit queue orders-billing-dlq")
	}
	assert.ElementsMatch(t, want, summaries(s.problems()))
	assert.Contains(t, s.finding("ttl", `queue "orders-billing-dlq"`, driver.Fault).Cure, "delete_queue -p "+s.address().Path[1:]+" "+deadLetters)
}

func TestPoliciesThatLoseMessagesAreFoundAndCured(t *testing.T) {
	t.Parallel()
	s := managedSandbox(t)
	s.setPolicy("tidy", "(dlq|10m)$", 0, `{"message-ttl":60000,"delivery-limit":5,"max-length":10,"expires":3600000,"overflow":"drop-head"}`)
	s.provision()
	problems := s.problems()
	assert.ElementsMatch(t, []string{
		"fault ttl queue orders-billing-dlq", "fault length_limit queue orders-billing-dlq", "fault expiry queue orders-billing-dlq",
		"fault delivery_limit queue orders-billing-dlq", "warning ttl queue orders-billing-retry-10m", "fault expiry queue orders-billing-retry-10m",
		"fault length_limit queue orders-billing-retry-10m", "fault dead_lettering queue orders-billing-retry-10m",
	}, summaries(problems))

	setPolicy := regexp.MustCompile(`^run: rabbitmqctl set_policy -p \S+ --apply-to queues --priority 1000 (\S+) '(.*?)' '(.*)'$`)
	for _, f := range problems {
		words := setPolicy.FindStringSubmatch(f.Cure)
		require.NotNil(t, words, f.Cure)
		s.setPolicy(words[1], words[2], 1000, words[3])
	}
	s.await("the cures to show", func() bool { return len(s.problems()) == 0 })
}

func TestAnExchangeThatCanVanishIsFound(t *testing.T) {
	t.Parallel()
	s := managedSandbox(t)
	s.raw(func(channel *amqp.Channel) error {
		return channel.ExchangeDeclare(topic, "fanout", true, true, false, false, nil)
	})
	s.provision()
	assert.Equal(t, []string{"fault durability exchange orders"}, summaries(s.problems()))
}
