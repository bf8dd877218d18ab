package brokers

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/mulligan/mulligan/brokers/internal/yamlconfig"
)

const (
	maxBrokers   = 100
	maxConsumers = 10_000
)

// LoadConfig reads a YAML config file. See [ParseConfig].
func LoadConfig(path string) (Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return Config{}, fmt.Errorf("read config: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, yamlconfig.MaxSize+1))
	if err != nil {
		return Config{}, fmt.Errorf("read config: %w", err)
	}
	return ParseConfig(path, data)
}

// ParseConfig reads a YAML config of at most 1 MiB, which its errors call
// name. In values it replaces ${VAR} and ${VAR:-default} from the environment.
// Each fault is a [*ConfigError]; those that depend on the driver are left to [Open],
// and a variable that is not set under archive or alerts to [Config.CheckArchive] and [Config.CheckAlerts].
func ParseConfig(name string, data []byte) (Config, error) {
	file := &configFile{name: name}
	cfg := Config{file: file}
	lines, faults := yamlconfig.Read(data, rootKeys(&cfg), "brokers.NAME.url")
	file.lines = lines
	var errs []error
	for _, fault := range faults {
		errs = append(errs, file.errorOf(fault))
	}
	if err := errors.Join(errs...); err != nil {
		return Config{}, err
	}
	if err := cfg.firstFaults(); err != nil {
		return Config{}, err
	}
	// An empty URL would pass for "no archive", and one with a part left out for another file.
	if file.archiveUnset != nil {
		cfg.Archive.URL = "${" + file.archiveUnset.Name + "}"
	}
	if file.alertsUnset != nil {
		cfg.Alerts.Webhook = "${" + file.alertsUnset.Name + "}"
	}
	return cfg, nil
}

// firstFaults returns the first few of the faults that [Config.routes] finds.
func (c Config) firstFaults() error {
	// Each of these faults lists every broker, so they are not all gathered.
	var faults []error
	for _, name := range sortedKeys(c.Consumers) {
		if _, err := c.brokerOf(name); err != nil && len(c.Brokers) > 0 {
			faults = append(faults, err)
		}
		if len(faults) == yamlconfig.FaultLimit {
			return errors.Join(faults...)
		}
	}
	_, err := c.routes()
	if joined, ok := err.(interface{ Unwrap() []error }); ok && len(joined.Unwrap()) > yamlconfig.FaultLimit {
		return errors.Join(joined.Unwrap()[:yamlconfig.FaultLimit]...)
	}
	return err
}

func rootKeys(c *Config) yamlconfig.Keys {
	return yamlconfig.Keys{
		"brokers":   yamlconfig.Named(&c.Brokers, maxBrokers, brokerKeys),
		"retry":     yamlconfig.HintedSection(retryKeys(&c.Retry)),
		"consumers": yamlconfig.Named(&c.Consumers, maxConsumers, consumerKeys),
		"archive": yamlconfig.AllowUnset(&c.file.archiveUnset, yamlconfig.Section(yamlconfig.Keys{
			"url":       yamlconfig.Value(&c.Archive.URL, yamlconfig.Text),
			"retention": yamlconfig.Value(&c.Archive.Retention, yamlconfig.NotZero(yamlconfig.Duration)),
		})),
		"alerts": yamlconfig.AllowUnset(&c.file.alertsUnset, yamlconfig.Section(yamlconfig.Keys{
			"webhook": yamlconfig.Value(&c.Alerts.Webhook, yamlconfig.Text),
			"after":   yamlconfig.Value(&c.Alerts.After, yamlconfig.NotZero(yamlconfig.Duration)),
		})),
	}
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
		"partitions":            yamlconfig.Value(&b.Partitions, yamlconfig.NotZero(yamlconfig.Int)),
		"replication_factor":    yamlconfig.Value(&b.ReplicationFactor, yamlconfig.NotZero(yamlconfig.Int)),
		"dead_letter_retention": yamlconfig.Value(&b.DeadLetterRetention, yamlconfig.Duration),
		"tls":                   yamlconfig.Switch(yamlconfig.OptionalSection(&b.TLS, tlsKeys)),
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
		"concurrency":       yamlconfig.Value(&c.Concurrency, yamlconfig.NotZero(yamlconfig.Int)),
		"ordering":          yamlconfig.Value((*string)(&c.Ordering), yamlconfig.Text),
		"timeout":           yamlconfig.Value(&c.Timeout, parseTimeout),
		"start":             yamlconfig.Value((*string)(&c.Start), yamlconfig.Text),
		"lease":             yamlconfig.Value(&c.Lease, yamlconfig.NotZero(yamlconfig.Duration)),
		"retry":             yamlconfig.HintedSection(retryKeys(&c.Retry)),
		"outage":            yamlconfig.OptionalSection(&c.Outage, outageKeys),
	}
}

func outageKeys(c *OutageConfig) yamlconfig.Keys {
	return yamlconfig.Keys{"max_pause": yamlconfig.Value(&c.MaxPause, yamlconfig.NotZero(yamlconfig.Duration))}
}

func retryKeys(c *RetryConfig) yamlconfig.Keys {
	return yamlconfig.Keys{
		"max_attempts":      yamlconfig.Optional(&c.MaxAttempts, yamlconfig.Int),
		"immediate_retries": yamlconfig.Optional(&c.ImmediateRetries, yamlconfig.Int),
		"initial_delay":     yamlconfig.Optional(&c.InitialDelay, yamlconfig.Duration),
		"multiplier":        yamlconfig.Optional(&c.Multiplier, yamlconfig.Float),
		"max_delay":         yamlconfig.Optional(&c.MaxDelay, yamlconfig.Duration),
		"jitter":            yamlconfig.Optional(&c.Jitter, yamlconfig.Float),
	}
}

// parseTimeout reads 0s as none, which in a [Config] would mean the default.
func parseTimeout(text string) (time.Duration, error) {
	timeout, err := yamlconfig.Duration(text)
	return cmp.Or(timeout, NoTimeout), err
}
