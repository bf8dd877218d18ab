package brokers

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mulligan/mulligan/brokers/internal/yamlconfig"
	"github.com/mulligan/mulligan/retry"
)

// RetryConfig overrides fields of a [retry.Policy]. Nil leaves a field as it is.
//
//	brokers.RetryConfig{MaxAttempts: new(3), Jitter: new(0.0)}
type RetryConfig struct {
	// Profile names one of [Config.Profiles] to start from.
	Profile          string
	MaxAttempts      *int
	ImmediateRetries *int
	InitialDelay     *time.Duration
	Multiplier       *float64
	MaxDelay         *time.Duration
	// Delays is a schedule in place of the three fields above. It also sets MaxAttempts, unless that stands beside it.
	Delays []time.Duration
	Jitter *float64
}

// The keys of a retry section.
const (
	keyProfile          = "profile"
	keyMaxAttempts      = "max_attempts"
	keyImmediateRetries = "immediate_retries"
	keyInitialDelay     = "initial_delay"
	keyMultiplier       = "multiplier"
	keyMaxDelay         = "max_delay"
	keyDelays           = "delays"
	keyJitter           = "jitter"
)

// backoffKeys make a schedule that delays takes the place of.
var backoffKeys = []string{keyInitialDelay, keyMultiplier, keyMaxDelay}

// replacedBy has the inherited keys that a key takes the place of, since they could not be removed otherwise.
var replacedBy = map[string][]string{
	keyDelays:       {keyInitialDelay, keyMultiplier, keyMaxDelay, keyMaxAttempts},
	keyInitialDelay: {keyDelays},
}

// keys returns those that are set, but for the profile.
func (c RetryConfig) keys() []string {
	set := map[string]bool{
		keyMaxAttempts: c.MaxAttempts != nil, keyImmediateRetries: c.ImmediateRetries != nil, keyInitialDelay: c.InitialDelay != nil,
		keyMultiplier: c.Multiplier != nil, keyMaxDelay: c.MaxDelay != nil, keyDelays: c.Delays != nil, keyJitter: c.Jitter != nil,
	}
	maps.DeleteFunc(set, func(_ string, isSet bool) bool { return !isSet })
	return sortedKeys(set)
}

// retrySection is a RetryConfig and its path in the config.
type retrySection struct {
	RetryConfig
	path string
}

// policyKeys has, for each key that a policy does not leave at its default, the section that sets it.
type policyKeys map[string]retrySection

// under returns k with the keys of section laid over it.
func (k policyKeys) under(section retrySection) policyKeys {
	merged := policyKeys{}
	maps.Copy(merged, k)
	own := section.keys()
	for _, key := range own {
		for _, replaced := range replacedBy[key] {
			delete(merged, replaced)
		}
	}
	for _, key := range own {
		merged[key] = section
	}
	return merged
}

func (k policyKeys) has(key string) bool { return k[key].path != "" }

// pathOf is where a key that k has is set.
func (k policyKeys) pathOf(key string) string { return k[key].path + "." + key }

func (k policyKeys) policy() retry.Policy {
	p := retry.DefaultPolicy()
	if k.has(keyDelays) {
		p.Delays = slices.Clone(k[keyDelays].Delays)
		p.MaxAttempts = len(p.Delays) + 1
	}
	override(&p.MaxAttempts, k[keyMaxAttempts].MaxAttempts)
	override(&p.ImmediateRetries, k[keyImmediateRetries].ImmediateRetries)
	override(&p.InitialDelay, k[keyInitialDelay].InitialDelay)
	override(&p.Multiplier, k[keyMultiplier].Multiplier)
	override(&p.MaxDelay, k[keyMaxDelay].MaxDelay)
	override(&p.Jitter, k[keyJitter].Jitter)
	return p
}

func override[T any](field, value *T) {
	if value != nil {
		*field = *value
	}
}

// policies are those of a config that all its consumers share.
type policies struct {
	cfg Config
	// shared is the top-level retry section.
	shared   policyKeys
	keysOf   map[string]policyKeys
	profiles map[string]retry.Policy
}

// A profile's name goes into each failure record that it has counted.
var profileName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// policies resolves and checks the profiles and the top-level retry section.
func (c Config) policies() (*policies, error) {
	p := &policies{cfg: c, keysOf: map[string]policyKeys{}, profiles: map[string]retry.Policy{}}
	top := retrySection{c.Retry, "retry"}
	// Every profile starts from the top-level keys, even the one that those start from.
	p.shared = policyKeys{}.under(top)
	for _, name := range sortedKeys(c.Profiles) {
		if !profileName.MatchString(name) {
			return nil, c.file.errorf("profiles."+name, "is not a usable name: use at most 64 letters, digits and _ . -")
		}
		keys, err := p.profile(name, nil)
		if err != nil {
			return nil, err
		}
		p.profiles[name] = keys.policy()
	}
	var err error
	p.shared, err = p.resolve(top, nil)
	return p, err
}

// resolve lays section over its profile or, with none, over the top-level section.
// chain has the profiles that have led to it.
func (p *policies) resolve(section retrySection, chain []string) (policyKeys, error) {
	base := p.shared
	if section.Profile != "" {
		key := section.path + "." + keyProfile
		if slices.Contains(chain, section.Profile) {
			return nil, p.cfg.file.errorf(key, "the profiles start from one another in a cycle, %s: remove one of these links",
				strings.Join(append(chain, section.Profile), " -> "))
		}
		if err := p.checkProfileExists(key, section.Profile); err != nil {
			return nil, err
		}
		var err error
		if base, err = p.profile(section.Profile, chain); err != nil {
			return nil, err
		}
	}
	keys := base.under(section)
	return keys, p.check(section.path, keys)
}

func (p *policies) profile(name string, chain []string) (keys policyKeys, err error) {
	keys, done := p.keysOf[name]
	if !done {
		keys, err = p.resolve(retrySection{p.cfg.Profiles[name], "profiles." + name}, append(chain, name))
		p.keysOf[name] = keys
	}
	return keys, err
}

func (p *policies) checkProfileExists(key, name string) error {
	if _, ok := p.cfg.Profiles[name]; ok {
		return nil
	}
	if attempts, err := strconv.Atoi(name); err == nil {
		return p.cfg.file.errorf(key, "unknown profile %q: for a number of attempts, write retry: {max_attempts: %d}", name, attempts)
	}
	return p.cfg.file.errorf(key, "unknown profile %.64q (%s): add it under profiles, or name another", name, yamlconfig.Suggest(name, sortedKeys(p.cfg.Profiles)))
}

// ofConsumer resolves and checks the named consumer's own policy.
func (p *policies) ofConsumer(name string) (policyKeys, error) {
	return p.resolve(retrySection{p.cfg.Consumers[name].Retry, "consumers." + name + ".retry"}, nil)
}

// checkDefaults finds the faults that no consumer inherits yet.
func (p *policies) checkDefaults() error {
	if p.cfg.file == nil {
		return nil
	}
	defaults := p.cfg.file.defaults
	_, err := p.resolve(retrySection{defaults.Retry, "defaults.retry"}, nil)
	return cmp.Or(err, p.checkRules("defaults", defaults.Rules))
}

// check is for the policy of the section at path.
func (p *policies) check(path string, keys policyKeys) error {
	file, policy := p.cfg.file, keys.policy()
	if keys.has(keyDelays) && len(policy.Delays) == 0 {
		return file.errorf(keys.pathOf(keyDelays), "is empty: list the waits, or set max_attempts to 1 for no retry")
	}
	for _, key := range backoffKeys {
		if keys.has(keyDelays) && keys.has(key) {
			return file.errorf(keys.pathOf(key), "cannot stand beside delays%s, which lists every wait: remove one of them", file.where(keys.pathOf(keyDelays)))
		}
	}
	if fault, ok := errors.AsType[*retry.PolicyError](policy.Validate()); ok {
		return file.errorf(cmp.Or(keys[fault.Key].path, path)+"."+fault.Key, "%s", fault.Problem)
	}
	// max_delay may cap the default initial_delay, but not one that was chosen.
	if keys.has(keyInitialDelay) && policy.InitialDelay > policy.MaxDelay {
		return file.errorf(path+"."+keyInitialDelay, "%v is more than max_delay, %v: raise max_delay", policy.InitialDelay, policy.MaxDelay)
	}
	return nil
}
