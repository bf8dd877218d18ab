package brokers

import (
	"cmp"
	"time"

	"github.com/mulligan/mulligan/brokers/internal/yamlconfig"
)

const (
	maxBrokers   = 100
	maxConsumers = 10_000
	maxProfiles  = 100
	maxRules     = 100
	maxDelays    = 1000
)

func rootKeys(c *Config) yamlconfig.Keys {
	var defaults yamlconfig.Defaults
	keys := yamlconfig.Keys{
		"service": yamlconfig.Value(&c.Service, yamlconfig.Text),
		"brokers": yamlconfig.Named(&c.Brokers, maxBrokers, nil, section(brokerKeys)),
		"naming": yamlconfig.Section(yamlconfig.Keys{
			"queue":             yamlconfig.Value(&c.Naming.Queue, yamlconfig.Text),
			"dead_letter_queue": yamlconfig.Value(&c.Naming.DeadLetterQueue, yamlconfig.Text),
		}),
		"retry":     retryField(&c.Retry),
		"profiles":  yamlconfig.Named(&c.Profiles, maxProfiles, nil, retryField),
		"defaults":  defaults.Field(defaultKeys(&c.file.defaults)),
		"consumers": yamlconfig.Named(&c.Consumers, maxConsumers, &defaults, section(consumerKeys)),
	}
	addOperatorKeys(keys, c)
	return keys
}

func section[T any](keysOf func(*T) yamlconfig.Keys) func(*T) yamlconfig.Field {
	return func(target *T) yamlconfig.Field { return yamlconfig.Section(keysOf(target)) }
}

func brokerKeys(b *BrokerConfig) yamlconfig.Keys {
	return yamlconfig.Keys{
		"url":                   yamlconfig.Value(&b.URL, yamlconfig.Text),
		"username":              yamlconfig.Value(&b.Username, yamlconfig.Text),
		"password":              yamlconfig.Value(&b.Password, yamlconfig.Text),
		"sasl":                  yamlconfig.Value(&b.SASL, yamlconfig.Text),
		"management_url":        yamlconfig.Value(&b.ManagementURL, yamlconfig.Text),
		"role_arn":              yamlconfig.Value(&b.RoleARN, yamlconfig.Text),
		"provision":             yamlconfig.Value(&b.Provision, yamlconfig.Bool),
		"exchange":              yamlconfig.Optional(&b.Exchange, yamlconfig.Text),
		"retry_partitions":      yamlconfig.Value(&b.RetryPartitions, yamlconfig.NotZero(yamlconfig.Int)),
		"partitions":            yamlconfig.Value(&b.Partitions, yamlconfig.NotZero(yamlconfig.Int)),
		"replication_factor":    yamlconfig.Value(&b.ReplicationFactor, yamlconfig.NotZero(yamlconfig.Int)),
		"dead_letter_retention": yamlconfig.Value(&b.DeadLetterRetention, yamlconfig.Duration),
		"tls":                   yamlconfig.Switch(&b.TLS, tlsKeys),
	}
}

func tlsKeys(t *TLSConfig) yamlconfig.Keys {
	return yamlconfig.Keys{
		"ca_file":     yamlconfig.Value(&t.CAFile, yamlconfig.Text),
		"cert_file":   yamlconfig.Value(&t.CertFile, yamlconfig.Text),
		"key_file":    yamlconfig.Value(&t.KeyFile, yamlconfig.Text),
		"server_name": yamlconfig.Value(&t.ServerName, yamlconfig.Text),
	}
}

func consumerKeys(c *ConsumerConfig) yamlconfig.Keys {
	return yamlconfig.Keys{
		"topic":             yamlconfig.Value(&c.Topic, yamlconfig.Text),
		"broker":            yamlconfig.Value(&c.Broker, yamlconfig.Text),
		"queue":             yamlconfig.Value(&c.Queue, yamlconfig.Text),
		"dead_letter_queue": yamlconfig.Value(&c.DeadLetterQueue, yamlconfig.Text),
		"base_name":         yamlconfig.Value(&c.BaseName, yamlconfig.Text),
		"concurrency":       yamlconfig.Value(&c.Concurrency, yamlconfig.NotZero(yamlconfig.Int)),
		"ordering":          yamlconfig.Value((*string)(&c.Ordering), yamlconfig.Text),
		"timeout":           yamlconfig.Value(&c.Timeout, parseTimeout),
		"start":             yamlconfig.Value((*string)(&c.Start), yamlconfig.Text),
		"lease":             yamlconfig.Value(&c.Lease, yamlconfig.NotZero(yamlconfig.Duration)),
		"retry":             retryField(&c.Retry),
		"rules":             yamlconfig.List(&c.Rules, maxRules, `[{error: "not found", then: dead_letter}]`, section(ruleKeys)),
		"rate_limit":        yamlconfig.Value(&c.RateLimit, parseRate),
		"expires_after":     yamlconfig.Value(&c.ExpiresAfter, yamlconfig.Duration),
		"outage":            yamlconfig.Switch(&c.Outage, outageKeys),
		"recover":           yamlconfig.Switch(&c.Recover, recoverKeys),
		"drain_from":        yamlconfig.Value(&c.DrainFrom, yamlconfig.Text),
	}
}

// defaultKeys leaves out those that no two consumers can share.
func defaultKeys(c *ConsumerConfig) yamlconfig.Keys {
	keys := consumerKeys(c)
	keys["topic"] = yamlconfig.Refused("is each consumer's own: move it there")
	keys["base_name"] = keys["topic"]
	keys["queue"] = yamlconfig.Refused("would be one queue for every consumer: set naming.queue, with {consumer} in it")
	keys["dead_letter_queue"] = yamlconfig.Refused("would be one queue for every consumer: set naming.dead_letter_queue, with {consumer} in it")
	return keys
}

func ruleKeys(r *RuleConfig) yamlconfig.Keys {
	return yamlconfig.Keys{
		"error": yamlconfig.Value(&r.Error, yamlconfig.Text),
		"retry": yamlconfig.Value(&r.Retry, yamlconfig.Text),
		"then":  yamlconfig.Value((*string)(&r.Then), yamlconfig.Text),
	}
}

func outageKeys(c *OutageConfig) yamlconfig.Keys {
	return yamlconfig.Keys{"max_pause": yamlconfig.Value(&c.MaxPause, yamlconfig.NotZero(yamlconfig.Duration))}
}

func recoverKeys(c *RecoverConfig) yamlconfig.Keys {
	return yamlconfig.Keys{
		"every":      yamlconfig.Value(&c.Every, yamlconfig.NotZero(yamlconfig.Duration)),
		"max_rounds": yamlconfig.Value(&c.MaxRounds, yamlconfig.NotZero(yamlconfig.Int)),
	}
}

func retryField(c *RetryConfig) yamlconfig.Field {
	delay := func(d *time.Duration) yamlconfig.Field { return yamlconfig.Value(d, yamlconfig.Duration) }
	keys := yamlconfig.Keys{
		keyMaxAttempts:      yamlconfig.Optional(&c.MaxAttempts, yamlconfig.Int),
		keyImmediateRetries: yamlconfig.Optional(&c.ImmediateRetries, yamlconfig.Int),
		keyInitialDelay:     yamlconfig.Optional(&c.InitialDelay, yamlconfig.Duration).Replacing(replacedBy[keyInitialDelay]...),
		keyMultiplier:       yamlconfig.Optional(&c.Multiplier, yamlconfig.Float),
		keyMaxDelay:         yamlconfig.Optional(&c.MaxDelay, yamlconfig.Duration),
		keyDelays:           yamlconfig.List(&c.Delays, maxDelays, "[10s, 1m, 1h]", delay).Replacing(replacedBy[keyDelays]...),
		keyJitter:           yamlconfig.Optional(&c.Jitter, yamlconfig.Float),
	}
	// What starts from a profile starts from nothing else.
	keys[keyProfile] = yamlconfig.Value(&c.Profile, yamlconfig.Text).Replacing(sortedKeys(keys)...)
	return yamlconfig.ShortSection(keyProfile, keys)
}

// parseTimeout reads 0s as none, which in a [Config] would mean the default.
func parseTimeout(text string) (time.Duration, error) {
	timeout, err := yamlconfig.Duration(text)
	return cmp.Or(timeout, NoTimeout), err
}
