package brokers_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/memory"
)

type files map[string]string

// load reads shop/mulligan.yaml among fs.
func (fs files) load(t *testing.T, opts ...brokers.LoadOption) (brokers.Config, error) {
	t.Chdir(t.TempDir())
	for name, text := range fs {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	return brokers.LoadConfig("shop/mulligan.yaml", opts...)
}

// inForce has each setting as "VALUE from FILE:LINE", or as the value alone for a default.
func (fs files) inForce(t *testing.T, opts ...brokers.LoadOption) map[string]string {
	t.Helper()
	cfg, err := fs.load(t, opts...)
	require.NoError(t, err)
	settings, err := brokers.Settings(cfg, memory.Driver())
	require.NoError(t, err)
	found := map[string]string{}
	for _, s := range settings {
		if s.File != "" {
			s.Value += fmt.Sprintf(" from %s:%d", s.File, s.Line)
		}
		found[strings.Join(s.Path, ".")] = s.Value
	}
	return found
}

const (
	onMemory    = "brokers: {main: {url: 'memory://'}}\n"
	extendsBase = "extends: ../base.yaml\n"
	oneConsumer = "consumers: {billing: {topic: orders}}\n"
)

func TestMappingsMergeKeyByKeyAtEveryDepth(t *testing.T) {
	got := files{
		"company.yaml": `brokers:
  main: {url: "${UNSET_AND_OVERRIDDEN}", provision: true}
defaults:
  timeout: 30s
  outage: {max_pause: 2h}
  retry: {max_attempts: 7, jitter: 0.5}
  rules: [{error: gone, then: discard}]
`,
		"base.yaml": `extends: company.yaml
defaults:
  retry: {jitter: 0}
naming: {queue: "{service}.{consumer}"}
consumers:
  billing: {concurrency: 2}
`,
		"shop/mulligan.yaml": `consumers:
  billing:
    topic: orders
    retry: {max_delay: 1m}
  mail: {topic: orders, timeout: 0s, outage: false, rules: [], queue: legacy}
extends: [../base.yaml]
service: shop
brokers: {main: {url: "memory://"}}
`}.inForce(t)

	assert.Subset(t, got, map[string]string{
		"brokers.main.url":                      `"memory://" from shop/mulligan.yaml:8`,
		"brokers.main.provision":                "true from company.yaml:2",
		"consumers.billing.timeout":             "30s from company.yaml:4",
		"consumers.billing.concurrency":         "2 from base.yaml:6",
		"consumers.billing.outage.max_pause":    "2h from company.yaml:5",
		"consumers.billing.retry.max_attempts":  "7 from company.yaml:6",
		"consumers.billing.retry.jitter":        "0 from base.yaml:3",
		"consumers.billing.retry.max_delay":     "1m from shop/mulligan.yaml:4",
		"consumers.billing.retry.initial_delay": "1s",
		"consumers.billing.rules.[0]":           `{error: "gone", then: discard} from company.yaml:7`,
		"consumers.billing.queue":               "shop.billing from base.yaml:4",
		"consumers.billing.dead_letter_queue":   "shop.billing-dlq from base.yaml:4",
		"consumers.mail.timeout":                "0s from shop/mulligan.yaml:5",
		"consumers.mail.outage":                 "false from shop/mulligan.yaml:5",
		"consumers.mail.dead_letter_queue":      "shop.mail-dlq from base.yaml:4",
	})
	assert.NotContains(t, got, "consumers.mail.rules.[0]")
}

func TestAFileThatIsExtendedTwiceUndoesNothing(t *testing.T) {
	got := files{
		"base.yaml":          onMemory + "defaults: {concurrency: 1, timeout: 1s}",
		"a.yaml":             "extends: base.yaml\ndefaults: {concurrency: 2, lease: 2s}",
		"b.yaml":             "extends: ./base.yaml\ndefaults: {lease: 3s}",
		"shop/mulligan.yaml": "extends: [../a.yaml, ../b.yaml]\n" + oneConsumer,
	}.inForce(t)
	assert.Equal(t, "2 from a.yaml:2", got["consumers.billing.concurrency"])
	assert.Equal(t, "3s from b.yaml:2", got["consumers.billing.lease"])
}

func TestABaseCanComeFromAFileSystem(t *testing.T) {
	platform := fstest.MapFS{
		"config/base.yaml":    {Data: []byte("\ufeffextends: brokers.yaml\r\ndefaults: {timeout: 30s}\r\n")},
		"config/brokers.yaml": {Data: []byte(onMemory)},
	}
	got := files{"shop/mulligan.yaml": "extends: platform:config/base.yaml\n" + oneConsumer}.inForce(t, brokers.WithBase("platform", platform))
	assert.Equal(t, "30s from platform:config/base.yaml:2", got["consumers.billing.timeout"])
	assert.Equal(t, `"memory://" from platform:config/brokers.yaml:1`, got["brokers.main.url"])
}

func TestANearerScheduleReplacesAnInheritedOne(t *testing.T) {
	const profiles = "profiles: {partner: {delays: [10s, 1m, 3d]}, patient: {profile: partner, max_attempts: 9}, quick: {initial_delay: 1ms}}\n"
	for _, c := range []struct{ inherited, own, want string }{
		{"retry: {max_attempts: 2, initial_delay: 2s, jitter: 0}", "{delays: [1s, 2s]}", "3 [1s, 2s] 0"},
		{"defaults: {retry: {max_attempts: 2, multiplier: 3, jitter: 0}}", "{delays: [1s, 2s]}", "3 [1s, 2s] 0"},
		{"consumers: {billing: {retry: {initial_delay: 2s}}}", "{delays: [1s]}", "2 [1s] 0.2"},
		{"retry: {delays: [1s]}", "{initial_delay: 3s}", "5 3s 0.2"},
		{"defaults: {retry: {delays: [1s]}}", "{initial_delay: 3s}", "5 3s 0.2"},
		{"defaults: {retry: {delays: [1s]}}", "{max_attempts: 8}", "8 [1s] 0.2"},
		{"defaults: {retry: {max_attempts: 2, jitter: 1}}", "partner", "4 [10s, 1m, 3d] 0.2"},
		{"defaults: {retry: partner}", "{jitter: 0}", "4 [10s, 1m, 3d] 0"},
		{"retry: {max_attempts: 2, jitter: 0}", "quick", "2 1ms 0"},
		{"retry: partner", "{jitter: 0}", "4 [10s, 1m, 3d] 0"},
		{"retry: partner", "quick", "5 1ms 0.2"},
		{"", "{profile: patient, jitter: 0}", "9 [10s, 1m, 3d] 0"},
		{"", "{profile: partner, initial_delay: 5s}", "5 5s 0.2"},
	} {
		got := files{
			"base.yaml":          onMemory + profiles + c.inherited,
			"shop/mulligan.yaml": extendsBase + "consumers: {billing: {topic: orders, retry: " + c.own + "}}",
		}.inForce(t)
		value := func(key string) string {
			text, _, _ := strings.Cut(got["consumers.billing.retry."+key], " from ")
			return text
		}
		assert.Equal(t, c.want, fmt.Sprint(value("max_attempts"), " ", value("delays")+value("initial_delay"), " ", value("jitter")), "%s under %s", c.inherited, c.own)
	}
}

func TestAFaultDeepInTheFilesNamesItsPlaceAndItsCure(t *testing.T) {
	for deepest, want := range map[string]string{
		"extends: shop/mulligan.yaml":                              "extends: the files extend one another in a cycle, shop/mulligan.yaml -> base.yaml -> deep.yaml -> shop/mulligan.yaml: remove one",
		"extends: [gone.yaml]":                                     "extends: cannot read gone.yaml (no such file or directory): correct the path",
		"extends: shop":                                            "extends: cannot read shop (is a directory)",
		"extends: ''":                                              "extends: names no file",
		"extends: {file: a.yaml}":                                  "extends: must be a single value",
		"extends: https://u:secret@example.com/a":                  "extends: https://example.com/a is a URL",
		"extends: platform:base.yaml":                              `extends: there is no base named "platform" (there are none): pass brokers.WithBase("platform", files)`,
		"extend: a.yaml":                                           `unknown key "extend" (did you mean extends?)`,
		"defaults: {retry: partnr}":                                `consumers.billing.retry.profile: unknown profile "partnr" (did you mean partner?)`,
		"retry: {profile: nobody}":                                 `retry.profile: unknown profile "nobody"`,
		"profiles: {a: b, b: a}":                                   "profiles.b.profile: the profiles start from one another in a cycle, a -> b -> a",
		"profiles: {'a b': {}}":                                    "profiles.a b: is not a usable name",
		"profiles: {a: {delays: [1s], initial_delay: 1s}}":         "profiles.a.initial_delay: cannot stand beside delays (deep.yaml:2), which lists every wait: remove one",
		"defaults: {retry: {profile: partner, max_delay: 1m}}":     "consumers.billing.retry.max_delay: cannot stand beside delays (base.yaml:3)",
		"retry: {delays: []}":                                      "retry.delays: is empty: list the waits",
		"retry: {delays: 1s}":                                      "retry.delays: must be a list, such as [10s, 1m, 1h]",
		"retry: {delays: [1s, 30]}":                                "retry.delays[1]: 30 has no unit",
		"retry: {delays: [8d]}":                                    "retry.delays: 192h0m0s is out of range: use a duration from 0s to 7d",
		"naming: {queue: '{topik}-{consumer}'}":                    `naming.queue: unknown placeholder "{topik}" (did you mean {topic}?)`,
		"naming: {dead_letter_queue: '{topic-dlq'}":                `naming.dead_letter_queue: unknown placeholder "{"`,
		"naming: {queue: '{service}-{consumer}'}":                  "naming.queue: has {service}, and the config names none: add service: NAME",
		"defaults: {rules: [{error: gone}]}":                       "consumers.billing.rules[0]: the rule has no action: add retry: PROFILE, then: dead_letter or then: discard",
		"defaults: {rules: [{then: discard}]}":                     "consumers.billing.rules[0].error: is missing or empty",
		"defaults: {rules: [{error: a, then: deadletter}]}":        `consumers.billing.rules[0].then: unknown action "deadletter" (did you mean dead_letter?)`,
		"defaults: {rules: [{error: a, retry: nobody}]}":           `consumers.billing.rules[0].retry: unknown profile "nobody"`,
		"defaults: {rules: [{error: a, retry: b, then: discard}]}": "consumers.billing.rules[0]: the rule has two actions",
		"defaults: {topic: orders}":                                "defaults.topic: is each consumer's own",
		"defaults: {queue: q}":                                     "defaults.queue: would be one queue for every consumer: set naming.queue",
		"defaults: {timout: 1s}":                                   `defaults: unknown key "timout" (did you mean timeout?)`,
		"defaults: {rate_limit: 50}":                               `defaults.rate_limit: "50" is not a rate: write a number and /s, /m or /h`,
		"defaults: {rate_limit: 0/s}":                              "consumers.billing.rate_limit: 0/s is out of range",
		"defaults: {rate_limit: NaN/s}":                            "consumers.billing.rate_limit: NaN/s is out of range",
		"defaults: {expires_after: -1s}":                           "consumers.billing.expires_after: -1s is negative",
		"defaults: {drain_from: olde}":                             `consumers.billing.drain_from: unknown broker "olde"`,
		"defaults: {drain_from: main}":                             "consumers.billing.drain_from: is where the consumer is now",
	} {
		_, err := files{
			"deep.yaml":          "# Shared by all.\n" + deepest,
			"base.yaml":          "extends: deep.yaml\n" + onMemory + "profiles: {partner: {delays: [1s]}}",
			"shop/mulligan.yaml": extendsBase + oneConsumer,
		}.load(t)
		if assert.ErrorContains(t, err, "deep.yaml:2: "+want) {
			assert.NotContains(t, err.Error(), "\n", "one mistake is one fault")
		}
	}
}

func TestDefaultsAreCheckedBeforeAnyConsumerInheritsThem(t *testing.T) {
	for defaults, want := range map[string]string{
		"{retry: nope}":                              `defaults.retry.profile: unknown profile "nope"`,
		"{rules: [{error: gone}]}":                   "defaults.rules[0]: the rule has no action",
		"{retry: {delays: [1s], initial_delay: 1s}}": "defaults.retry.initial_delay: cannot stand beside delays",
	} {
		_, err := files{"shop/mulligan.yaml": onMemory + "defaults: " + defaults}.load(t)
		assert.ErrorContains(t, err, "mulligan.yaml:2: "+want)
	}
}

func TestWhatAConsumersNamesGoBy(t *testing.T) {
	for keys, want := range map[string]string{
		"":                           "shop.orders.billing shop.orders.billing shop.orders.billing-dlq",
		"queue: shop.orders.billing": "shop.orders.billing shop.orders.billing shop.orders.billing-dlq",
		"queue: own":                 "shop.orders.billing own shop.orders.billing-dlq",
		"queue: orders-billing":      "orders-billing orders-billing orders-billing-dlq",
		"base_name: old":             "old old old-dlq",
		"base_name: old, queue: own": "old own old-dlq",
	} {
		got := files{"shop/mulligan.yaml": onMemory + "service: shop\nnaming: {queue: '{service}.{topic}.{consumer}'}\nconsumers: {billing: {topic: orders, " + keys + "}}"}.inForce(t)
		var names []string
		for _, key := range []string{"base_name", "queue", "dead_letter_queue"} {
			name, _, _ := strings.Cut(got["consumers.billing."+key], " from ")
			names = append(names, name)
		}
		assert.Equal(t, want, strings.Join(names, " "), keys)
	}
}

func TestATemplateWithNoQuotesIsExplained(t *testing.T) {
	_, err := files{"shop/mulligan.yaml": onMemory + "naming:\n  queue: {topic}-{consumer}\n"}.load(t)
	assert.ErrorContains(t, err, "line 3: put quotes around a name with placeholders")
}

func TestAnotherSpellingOfTheSameBrokerCannotBeDrained(t *testing.T) {
	for _, old := range []string{"amqp://rabbit/ ", "amqp://other:login@RABBIT:5672"} {
		_, err := files{"shop/mulligan.yaml": fmt.Sprintf("brokers: {main: {url: 'amqp://rabbit/'}, old: {url: %q}}\ndefaults: {drain_from: old}\n", old) + oneConsumer}.load(t)
		assert.ErrorContains(t, err, "is where the consumer is now")
	}
}

func TestTheSizeLimitCoversAllFilesTogether(t *testing.T) {
	padding := "# " + strings.Repeat("x", 400<<10) + "\n"
	config := files{"a.yaml": padding + onMemory, "b.yaml": padding, "c.yaml": padding, "shop/mulligan.yaml": "extends: [../a.yaml, ../b.yaml]"}
	_, err := config.load(t)
	require.NoError(t, err)

	config["b.yaml"] += "extends: c.yaml"
	_, err = config.load(t)
	assert.ErrorContains(t, err, "b.yaml:2: extends: with c.yaml, the config's files are over the limit of 1 MiB together")
}

func TestSettingsShowNoSecret(t *testing.T) {
	got := files{"shop/mulligan.yaml": `brokers:
  main:
    url: memory://user:hunter2@host?fifo=true&token=hunter2
    username: shop
    password: hunter2
    management_url: https://user:hunter2?@host
    tls: {ca_file: MC4CAQAwBQYDK2VwBCIEIhunter2AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA, cert_file: LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tChunter2AAAAAA==, key_file: "-----BEGIN hunter2"}
  spaces: {url: "memory://a/db password = hunter2"}
  semicolons: {url: "memory://b;password=hunter2"}
archive: {url: "postgres://host/db?password=hunter2"}
alerts: {webhook: "https://hooks.example/hunter2"}
`}.inForce(t)
	assert.NotContains(t, fmt.Sprint(got), "hunter2")
	assert.Equal(t, `"memory://…@host?fifo=true&…" from shop/mulligan.yaml:3`, got["brokers.main.url"])
}

func TestServicesThatANamingKeepsApartHaveDifferentOwners(t *testing.T) {
	owners := map[string]bool{}
	for _, top := range []string{"", "service: a\nnaming: {queue: '{topic}-{consumer}'}", "service: b\nnaming: {queue: '{service}-{consumer}'}", "service: c\nnaming: {queue: '{service}-{consumer}'}"} {
		client, err := openText(t, onMemory+oneConsumer+top, memory.Driver())
		require.NoError(t, err)
		queue, err := client.DeadLetters("billing")
		require.NoError(t, err)
		owners[queue.Owner(t.Context()).Broker.Address] = true
	}
	assert.Equal(t, map[string]bool{"": true, " as b-billing": true, " as c-billing": true}, owners)
}
