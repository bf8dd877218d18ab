package brokers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
)

// Setting is one value that is in force.
type Setting struct {
	// Path leads to it, as in {"consumers", "billing", "timeout"}.
	Path []string
	// Value is in YAML, as a config could spell it, with any secret hidden.
	Value string
	// File and Line say where it was set. They are zero for a default.
	File string
	Line int
}

// Settings lists what is in force in cfg once its files, defaults and profiles are
// merged. It checks cfg as [Open] does, and reads no certificate and connects to nothing.
func Settings(cfg Config, opts ...Option) (_ []Setting, err error) {
	offline := cfg
	offline.Brokers = maps.Clone(cfg.Brokers)
	for name, broker := range offline.Brokers {
		if broker.TLS != nil {
			broker.TLS = &TLSConfig{}
			offline.Brokers[name] = broker
		}
	}
	client, err := newClient(offline, opts)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, client.Close()) }()
	shared, _ := cfg.policies() // the client has checked them

	var all []Setting
	top := settingList{all: &all, file: cfg.file}
	top.addText("service", cfg.Service)
	for _, name := range sortedKeys(cfg.Brokers) {
		top.in("brokers", name).addBroker(cfg.Brokers[name])
	}
	top.in("naming").addText("queue", cfg.Naming.Queue)
	top.in("naming").addText("dead_letter_queue", cfg.Naming.DeadLetterQueue)
	for _, name := range sortedKeys(cfg.Profiles) {
		top.in("profiles", name).addPolicy(shared.keysOf[name])
	}
	for _, name := range sortedKeys(cfg.Consumers) {
		keys, _ := shared.ofConsumer(name)
		top.in("consumers", name).addConsumer(cfg, client.consumers[name], keys)
	}
	top.addOperatorSections(cfg)
	return all, nil
}

// hidden stands for a secret.
const hidden = "(hidden)"

// settingList adds the settings under one path.
type settingList struct {
	all  *[]Setting
	file *configFile
	path []string
}

func (l settingList) in(keys ...string) settingList {
	l.path = append(l.path[:len(l.path):len(l.path)], keys...)
	return l
}

func (l settingList) pathOf(key string) string { return strings.Join(l.in(key).path, ".") }

// addFrom gives a setting the place of the first of sources that the files have.
func (l settingList) addFrom(key, value string, sources ...string) {
	setting := Setting{Path: l.in(key).path, Value: value}
	for _, source := range sources {
		if place, ok := l.file.placeOf(source); ok {
			setting.File, setting.Line = place.File, place.Line
			break
		}
	}
	*l.all = append(*l.all, setting)
}

func (l settingList) add(key, value string) { l.addFrom(key, value, l.pathOf(key)) }

func (l settingList) addIf(isSet bool, key, value string) {
	if isSet {
		l.add(key, value)
	}
}

func (l settingList) addText(key, text string) { l.addIf(text != "", key, quote(text)) }

func (l settingList) addURL(key, url string) { l.addIf(url != "", key, quote(brokerurl.Hide(url))) }

func (l settingList) addBroker(b BrokerConfig) {
	l.addURL("url", b.URL)
	l.add("provision", strconv.FormatBool(b.Provision))
	if b.TLS != nil {
		l.addIf(*b.TLS == TLSConfig{}, "tls", "true")
		tls := l.in("tls")
		tls.addText("ca_file", hidePEM(b.TLS.CAFile))
		tls.addText("cert_file", hidePEM(b.TLS.CertFile))
		tls.addText("key_file", hidePEM(b.TLS.KeyFile))
		tls.addText("server_name", b.TLS.ServerName)
	}
	l.addText("username", b.Username)
	l.addIf(b.Password != "", "password", hidden)
	l.addText("sasl", b.SASL)
	l.addURL("management_url", b.ManagementURL)
	l.addText("role_arn", b.RoleARN)
	if b.Exchange != nil {
		l.add("exchange", quote(*b.Exchange))
	}
	l.addIf(b.Partitions != 0, "partitions", strconv.Itoa(b.Partitions))
	l.addIf(b.RetryPartitions != 0, "retry_partitions", strconv.Itoa(b.RetryPartitions))
	l.addIf(b.ReplicationFactor != 0, "replication_factor", strconv.Itoa(b.ReplicationFactor))
	l.addIf(b.DeadLetterRetention != 0, "dead_letter_retention", spell(b.DeadLetterRetention))
}

// base64Key matches PEM and DER in Base64, by how they begin.
var base64Key = regexp.MustCompile(`^\s*(LS0t|M[A-I])[A-Za-z0-9+/=\s]{40,}$`)

// hidePEM is for a file's name, in whose place people put its content, as it is or in Base64.
func hidePEM(name string) string {
	if strings.Contains(name, "-----") || len(name) > maxNameLength || base64Key.MatchString(name) {
		return hidden
	}
	return name
}

func (l settingList) addConsumer(cfg Config, resolved *consumer, policy policyKeys) {
	route := resolved.route
	c := cfg.Consumers[route.Consumer]
	l.addText("topic", route.Topic)
	l.addText("broker", resolved.broker.name)
	l.addText("drain_from", c.DrainFrom)
	baseSources := []string{l.pathOf("base_name")}
	if c.Queue != route.Base || route.Base != resolved.broker.naming.plainBase(c.Topic, route.Consumer) {
		baseSources = append(baseSources, "naming.queue")
	}
	deadLetterSources := slices.Concat([]string{l.pathOf("dead_letter_queue"), l.pathOf("base_name"), "naming.dead_letter_queue"}, baseSources)
	l.addFrom("base_name", quote(route.Base), baseSources...)
	l.addFrom("queue", quote(route.Queue), append([]string{l.pathOf("queue")}, baseSources...)...)
	l.addFrom("dead_letter_queue", quote(route.DeadLetterQueue), deadLetterSources...)
	l.add("concurrency", strconv.Itoa(route.Concurrency))
	l.add("ordering", string(route.Ordering))
	l.add("start", string(route.Start))
	l.add("timeout", spell(route.Timeout))
	l.add("lease", spell(route.Lease))
	l.add("rate_limit", c.RateLimit.String())
	l.add("expires_after", spell(c.ExpiresAfter))
	if c.Recover != nil {
		l.in("recover").add("every", spell(c.Recover.Interval()))
		l.in("recover").add("max_rounds", strconv.Itoa(c.Recover.Rounds()))
	}
	if c.Outage == nil {
		l.add("outage", "false")
	} else {
		l.in("outage").addFrom("max_pause", spell(route.MaxPause), l.pathOf("outage.max_pause"), l.pathOf("outage"))
	}
	if profile := cmp.Or(c.Retry.Profile, cfg.Retry.Profile); profile != "" {
		l.in("retry").addFrom(keyProfile, quote(profile), l.pathOf("retry.profile"), "retry.profile")
	}
	l.in("retry").addPolicy(policy)
	for i, rule := range c.Rules {
		action := "then: " + string(rule.Then)
		if rule.Retry != "" {
			action = "retry: " + quote(rule.Retry)
		}
		l.in("rules").addFrom(fmt.Sprintf("[%d]", i), fmt.Sprintf("{error: %q, %s}", rule.Error, action), rulePath("consumers."+route.Consumer, i))
	}
}

func (l settingList) addPolicy(keys policyKeys) {
	policy := keys.policy()
	add := func(key, value string) { l.addFrom(key, value, keys.pathOf(key)) }
	l.addFrom(keyMaxAttempts, strconv.Itoa(policy.MaxAttempts), keys.pathOf(keyMaxAttempts), keys.pathOf(keyDelays))
	add(keyImmediateRetries, strconv.Itoa(policy.ImmediateRetries))
	if len(policy.Delays) > 0 {
		delays := make([]string, len(policy.Delays))
		for i, delay := range policy.Delays {
			delays[i] = spell(delay)
		}
		add(keyDelays, "["+strings.Join(delays, ", ")+"]")
	} else {
		add(keyInitialDelay, spell(policy.InitialDelay))
		add(keyMultiplier, fmt.Sprint(policy.Multiplier))
		add(keyMaxDelay, spell(policy.MaxDelay))
	}
	add(keyJitter, fmt.Sprint(policy.Jitter))
}

var plainText = regexp.MustCompile(`^[A-Za-z_/][\w./-]*$`)

// quote returns text as YAML, with nothing in it that a terminal would act on.
func quote(text string) string {
	if plainText.MatchString(text) && !strings.EqualFold(text, "null") {
		return text
	}
	return strconv.Quote(text)
}

var zeroUnits = regexp.MustCompile(`([hm])(0m)?0s$`)

// spell writes a duration as people do: 5m and not 5m0s, 3d and not 72h0m0s.
func spell(d time.Duration) string {
	const day = 24 * time.Hour
	if d > 0 && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return zeroUnits.ReplaceAllString(d.String(), "$1")
}
