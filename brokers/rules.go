package brokers

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/yamlconfig"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/retry"
)

// RuleConfig says what follows the errors that contain a text. It has either Retry or Then.
type RuleConfig struct {
	// Error is found in an error's text in any case.
	Error string
	// Retry names a profile, as [retry.Using] does.
	Retry string
	Then  Action
}

// Action is what a rule does in place of a retry.
type Action string

// The actions.
const (
	// ThenDeadLetter is like [retry.Permanent].
	ThenDeadLetter Action = "dead_letter"
	// ThenDiscard is like [retry.Discard].
	ThenDiscard Action = "discard"
)

var actions = map[string]func(error) error{string(ThenDeadLetter): retry.Permanent, string(ThenDiscard): retry.Discard}

func rulePath(section string, i int) string { return fmt.Sprintf("%s.rules[%d]", section, i) }

// checkRules is for those of a consumer or of the defaults, whose path is section.
func (p *policies) checkRules(section string, rules []RuleConfig) error {
	var errs []error
	for i, rule := range rules {
		errs = append(errs, p.checkRule(rulePath(section, i), rule))
	}
	return errors.Join(errs...)
}

func (p *policies) checkRule(key string, rule RuleConfig) error {
	const cure = "retry: PROFILE, then: dead_letter or then: discard"
	switch file := p.cfg.file; {
	case strings.TrimSpace(rule.Error) == "":
		return file.errorf(key+".error", "is missing or empty, and would match every error: give a text that the errors contain")
	case rule.Retry == "" && rule.Then == "":
		return file.errorf(key, "the rule has no action: add %s", cure)
	case rule.Retry != "" && rule.Then != "":
		return file.errorf(key, "the rule has two actions: keep one of %s", cure)
	case rule.Then != "" && actions[string(rule.Then)] == nil:
		return file.errorf(key+".then", "unknown action %.40q (%s): use %s", rule.Then, yamlconfig.Suggest(string(rule.Then), sortedKeys(actions)), cure)
	case rule.Retry != "":
		return p.checkProfileExists(key+".retry", rule.Retry)
	}
	return nil
}

// ruledProfiles returns those that the rules name, sorted.
func (c ConsumerConfig) ruledProfiles() (names []string) {
	for _, rule := range c.Rules {
		if rule.Retry != "" {
			names = append(names, rule.Retry)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// rules returns those of a consumer whose config has been checked.
func (c ConsumerConfig) rules(service string, route driver.Route) *attempt.Rules {
	rules := &attempt.Rules{
		Name: strings.TrimPrefix(service+"/"+route.Base, "/"), Policy: route.Policy, Profiles: route.Profiles, Timeout: route.Timeout, Concurrency: route.Concurrency,
		ExpiresAfter: c.ExpiresAfter, Limiter: c.RateLimit.limiter(),
	}
	for _, rule := range c.Rules {
		mark := actions[string(rule.Then)]
		if mark == nil {
			mark = func(err error) error { return retry.Using(rule.Retry, err) }
		}
		rules.ByText = append(rules.ByText, attempt.TextRule{Text: strings.ToLower(rule.Error), Mark: mark})
	}
	return rules
}
