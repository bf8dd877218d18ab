package brokers

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/brokers/internal/yamlconfig"
	"github.com/mulligan/mulligan/internal/attempt"
)

// NamingConfig makes the names that consumers leave out. Each may hold {service}, {topic} and {consumer}.
type NamingConfig struct {
	// Queue defaults to "{topic}-{consumer}". The consumer's other queues are named after it.
	Queue string
	// DeadLetterQueue defaults to Queue, followed by "-dlq".
	DeadLetterQueue string
}

const defaultNaming = "{topic}-{consumer}"

var (
	placeholder  = regexp.MustCompile(`\{[^{}]*\}|[{}]`)
	placeholders = []string{"{consumer}", "{service}", "{topic}"}
)

func (c Config) checkNaming() error {
	if c.Service != "" && !consumerName.MatchString(c.Service) {
		return c.file.errorf("service", "%.60q is not a usable name: use only letters, digits and _ . -", c.Service)
	}
	if err := c.checkTemplate("naming.queue", c.Naming.Queue); err != nil {
		return err
	}
	return c.checkTemplate("naming.dead_letter_queue", c.Naming.DeadLetterQueue)
}

func (c Config) checkTemplate(key, template string) error {
	if !usableName(template) {
		return c.file.errorf(key, badName, template)
	}
	for _, found := range placeholder.FindAllString(template, -1) {
		if !slices.Contains(placeholders, found) {
			return c.file.errorf(key, "unknown placeholder %.40q (%s): use {service}, {topic} or {consumer}", found, yamlconfig.Suggest(found, placeholders))
		}
		if found == "{service}" && c.Service == "" {
			return c.file.errorf(key, "has {service}, and the config names none: add service: NAME at the top level")
		}
	}
	return nil
}

// namesOf returns what a consumer's queues are named after, and its default dead-letter queue.
func (c Config) namesOf(consumer, topic string) (base, deadLetters string) {
	settings, plain := c.Consumers[consumer], fill(defaultNaming, c.Service, topic, consumer)
	switch {
	case settings.BaseName != "":
		return settings.BaseName, settings.BaseName + attempt.DeadLetterSuffix
	case c.Naming.Queue == "", settings.Queue == plain: // one that keeps its queue as it adopts a naming keeps its retries too
		base = plain
	default:
		base = fill(c.Naming.Queue, c.Service, topic, consumer)
	}
	return base, cmp.Or(fill(c.Naming.DeadLetterQueue, c.Service, topic, consumer), base+attempt.DeadLetterSuffix)
}

// othersDeadLetters is [driver.Route.OthersDeadLetters].
func (c Config) othersDeadLetters(topic string) []string {
	const plain = defaultNaming + attempt.DeadLetterSuffix
	named := cmp.Or(c.Naming.DeadLetterQueue, cmp.Or(c.Naming.Queue, defaultNaming)+attempt.DeadLetterSuffix)
	return slices.Compact([]string{fill(plain, "*", topic, "*"), fill(named, "*", topic, "*")})
}

// fill returns the name that a template gives.
func fill(template, service, topic, consumer string) string {
	return strings.NewReplacer("{service}", service, "{topic}", topic, "{consumer}", consumer).Replace(template)
}
