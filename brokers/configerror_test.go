package brokers_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/fake"
	"github.com/mulligan/mulligan/brokers/memory"
)

func openText(t *testing.T, text string, opts ...brokers.Option) (*brokers.Client, error) {
	t.Helper()
	cfg, err := brokers.ParseConfig("mulligan.yaml", []byte(text))
	if err != nil {
		return nil, err
	}
	client, err := brokers.Open(t.Context(), cfg, append(opts, memory.Driver())...)
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, client.Close()) })
	}
	return client, err
}

func TestAConfigErrorNamesTheFileLineKeyAndCure(t *testing.T) {
	const url = "brokers:\n  main:\n    url: "
	for _, c := range []struct{ text, want string }{
		{billing + "    max_attemps: 3", `:7: consumers.billing: unknown key "max_attemps" (did you mean retry.max_attempts?)`}, //nolint:misspell // the slip under test
		{billing + "consumer: {}", `:7: unknown key "consumer" (did you mean consumers?)`},
		{oneBroker + "    colour: red", `:4: brokers.main: unknown key "colour" (known: dead_letter_retention, exchange, management_url, partitions, password, provision, replication_factor, retry_partitions, role_arn, sasl, tls, url, username)`},
		{billing + "    topic: refunds", `:7: consumers.billing: key "topic" is already set on line 6: keep one`},
		{url + "${MULLIGAN_UNSET}", `:3: brokers.main.url: the environment variable MULLIGAN_UNSET is not set: set it, or give a default with ${MULLIGAN_UNSET:-default}`},
		{url + "${A:-${B}}", `:3: brokers.main.url: a ${ starts no variable: write ${VAR} or ${VAR:-default}, not nested, or $${ for the characters themselves`},
		{url + "localhost:9092", `:3: brokers.main.url: has no scheme: start it with memory://, kafka://, amqp://, sqs:// or sns://`},
		{url + "amqps://localhost", `:3: brokers.main.url: no driver for the scheme "amqps" (pass rabbitmq.Driver() to brokers.Open)`},
		{url + "memry://", `:3: brokers.main.url: no driver for the scheme "memry" (did you mean memory?)`},
		{url, `:3: brokers.main.url: has no value: give one, or remove the key`},
		{oneBroker + "    provision: maybe", `:4: brokers.main.provision: "maybe" is neither true nor false`},
		{oneBroker + "    retry_partitions: -1", `:4: brokers.main.retry_partitions: -1 is negative: use 1 or more`},
		{oneBroker + "    partitions: -1", `:4: brokers.main.partitions: -1 is negative: use 1 or more`},
		{billing + "    timeout: 30", `:7: consumers.billing.timeout: 30 has no unit: write 30s for seconds, or use ms, m, h or d`},
		{billing + "    timeout: 1w", `:7: consumers.billing.timeout: "1w" is not a duration: write a number and one of ms, s, m, h or d, such as 1m30s`},
		{billing + "    timeout: -1s", `:7: consumers.billing.timeout: -1s is negative: use 0s for no timeout, or in Go brokers.NoTimeout`},
		{billing + "    lease: 10ms", `:7: consumers.billing.lease: 10ms is out of range: use 1s to 12h`},
		{billing + "    concurrency: -4", `:7: consumers.billing.concurrency: -4 is out of range: use 1 to 10000`},
		{billing + "    concurrency: 0", `:7: consumers.billing.concurrency: must be more than 0: remove the key for the default`},
		{billing + "    concurrency: 1.5", `:7: consumers.billing.concurrency: "1.5" is not a whole number: write digits alone, such as 5`},
		{billing + "    queue: [a, b]", `:7: consumers.billing.queue: must be a single value, not a list or a mapping: put quotes around text that starts with [ or {`},
		{billing + "    ordering: fifo", `:7: consumers.billing.ordering: unknown ordering "fifo": use none, key or strict`},
		{billing + "    start: latest", `:7: consumers.billing.start: unknown start "latest": use oldest or newest`},
		{billing + "    broker: mian", `:7: consumers.billing.broker: unknown broker "mian" (known: main)`},
		{billing + "    retry: 3", `:7: consumers.billing.retry.profile: unknown profile "3": for a number of attempts, write retry: {max_attempts: 3}`},
		{billing + "    retry: {max_delay: 8d}", `:7: consumers.billing.retry.max_delay: 192h0m0s is out of range: use a duration from 0s to 7d`},
		{billing + "    retry: {initial_delay: 1h}", `:7: consumers.billing.retry.initial_delay: 1h0m0s is more than max_delay, 5m0s: raise max_delay`},
		{billing + "retry:\n  initial_delay: 1h", `:8: retry.initial_delay: 1h0m0s is more than max_delay, 5m0s: raise max_delay`},
		{billing + "retry:\n  max_attempts: -1", `:8: retry.max_attempts: -1 is out of range: use 1 (no retry) to 1000000`},
		{billing + "retry:\n  jitter: 0,2", `:8: retry.jitter: "0,2" is not a number: write it with a decimal point, such as 0.2`},
		{billing + "  email:", `:7: consumers.email.topic: is missing or empty: name the topic to read`},
		{billing + "  e mail: {topic: orders}", `:7: consumers.e mail: a consumer's name goes into the names of queues: use only letters, digits and _ . -`},
		{oneBroker + "  other: {url: memory://other}\nconsumers:\n  billing: {topic: orders}", `:6: consumers.billing.broker: is needed where there are several brokers: choose from main, other`},
		{billing + "---\nretry: {}", `:7: a second YAML document starts here: keep the config in one`},
		{"# nothing\n", `: the file is empty: it needs at least brokers.NAME.url`},
		{"retry: {}", `: brokers: there is no broker: add one, such as main: {url: memory://}`},
		{"brokers:\n\tmain: {}", `:2: not valid YAML: found character that cannot start any token (line 2: indent with spaces, not tabs)`},

		// Names that two consumers would share, and dead letters that would loop.
		{billing + "  email: {topic: orders, queue: orders-billing}", `:7: consumers.email.queue: the name "orders-billing" is already taken by consumer billing: choose another`},
		{billing + "  email: {topic: orders, dead_letter_queue: orders-billing-dlq}", `:7: consumers.email.dead_letter_queue: the name "orders-billing-dlq" is already taken by consumer billing: choose another`},
		{oneBroker + "consumers:\n  b-c: {topic: a, queue: q, dead_letter_queue: d}\n  c: {topic: a-b}", `:6: consumers.c: the name "a-b-c" is already taken by consumer b-c: choose another`},
		{billing + "    dead_letter_queue: orders", `:7: consumers.billing.dead_letter_queue: is the consumer's own topic, so dead letters would loop: choose another name`},
		{billing + "  audit: {topic: orders-billing-dlq, dead_letter_queue: orders}", `:7: consumers.audit.dead_letter_queue: leads back to topic "orders-billing-dlq", so dead letters would loop: choose another name`},
	} {
		_, err := openText(t, c.text)
		assert.EqualError(t, err, "mulligan.yaml"+c.want)
		assert.ErrorAs(t, err, new(*brokers.ConfigError), c.want)
	}
}

func TestSeveralFaultsAreReportedTogether(t *testing.T) {
	_, err := openText(t, billing+"    timeout: 30\n    lease: 30")
	assert.ErrorContains(t, err, "mulligan.yaml:7: consumers.billing.timeout")
	assert.ErrorContains(t, err, "mulligan.yaml:8: consumers.billing.lease")
}

func TestSlipsThatAreNotYAMLGetACure(t *testing.T) {
	for text, want := range map[string]string{
		"brokers:\n  main: {url: ${URL}}":                   `(line 2: inside { }, put quotes around "${VAR}")`,
		"```yaml\n" + billing + "```":                       "(line 1: remove the Markdown fence)",
		billing + "    queue:\u00a0invoices\n    lease: 1m": "(line 7: replace the no-break space with a plain one)",
	} {
		_, err := openText(t, text)
		assert.ErrorContains(t, err, want)
	}
}

func TestAConfigFilledInByCodeHasNoFileOrLine(t *testing.T) {
	_, err := brokers.Open(t.Context(), brokers.Config{Brokers: map[string]brokers.BrokerConfig{"main": {}}})
	assert.EqualError(t, err, "brokers.main.url: is missing or empty: give one, such as kafka://localhost:9092")
}

func TestATopicThatDiffersFromTheSubscribersIsRefused(t *testing.T) {
	client, err := openText(t, billing)
	require.NoError(t, err)
	sub, err := client.Subscriber("billing")
	require.NoError(t, err)
	_, err = sub.Subscribe(t.Context(), "order")
	assert.EqualError(t, err, `mulligan.yaml:6: consumers.billing.topic: is "orders", but the handler subscribes to "order": make them the same, or add a consumer for that topic`)
}

func TestAnUnknownConsumerOrBrokerListsTheKnownOnes(t *testing.T) {
	client, err := openText(t, billing)
	require.NoError(t, err)
	_, err = client.Subscriber("email")
	assert.EqualError(t, err, `mulligan.yaml:4: consumers: unknown consumer "email" (known: billing)`)
	_, err = client.Publisher("other")
	assert.EqualError(t, err, `mulligan.yaml:1: brokers: unknown broker "other" (known: main)`)
}

const fakeBilling = "brokers:\n  main:\n    url: fake://\nconsumers:\n  billing:\n    topic: orders\n"

func TestADriversRefusalGetsItsLine(t *testing.T) {
	for want, refusal := range map[string]*driver.ConfigError{
		"mulligan.yaml:3: brokers.main.url: no":        {Key: "url", Problem: "no"},
		"mulligan.yaml:6: consumers.billing.topic: no": {Consumer: "billing", Key: "topic", Problem: "no"},
		"mulligan.yaml:5: consumers.billing.queue: no": {Consumer: "billing", Key: "queue", Problem: "no"},
	} {
		broker := &fake.Broker{ResolveErr: refusal}
		_, err := openText(t, fakeBilling, broker)
		assert.EqualError(t, err, want)
		assert.Equal(t, []string{"close"}, broker.Calls.List())
	}
}

func TestAFaultOnTheBrokerNamesItsConsumer(t *testing.T) {
	const fault = `queue "orders.fifo" is FIFO, so its dead-letter queue "orders-dlq" must be too`
	client, err := openText(t, fakeBilling, &fake.Broker{PrepareErr: errors.New(fault)})
	require.NoError(t, err)
	assert.EqualError(t, client.Prepare(t.Context()), "consumer billing: "+fault)
}

func TestNoErrorHoldsAPassword(t *testing.T) {
	for _, main := range []string{
		`{url: "fake://guest:hunter2@host:1/"}`,
		`{url: "fake://guest:hunter2@/?#%zz hunter2@host:1/"}`,
		`{url: "fake://host:1?password=hunter2"}`,
		`{url: "nodriver://guest:hunter2@host"}`,
		`{url: "guest:hunter2@host"}`,
		`{url: "fake://guest:${hunter2@host"}`,
		`{url: "fake://guest:hunter2@host}`,
		`{url:fake://guest:hunter2@host}`,
		`{fake://guest:hunter2@host}`,
		`fake://guest:hunter2@host`,
		"{url: memory://}\nconsumers: {billing: {topic: orders, broker: 'fake://guest:hunter2@host'}}",
	} {
		_, err := openText(t, "brokers:\n  main: "+main, &fake.Broker{OnPing: fake.FailWith(fake.ErrBoom)})
		require.Error(t, err, main)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
