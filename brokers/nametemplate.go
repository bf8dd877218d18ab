package brokers

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mulligan/mulligan/brokers/internal/yamlconfig"
)

// NamingConfig makes the names that consumers leave out. Each may hold {service}, {topic} and {consumer}.
type NamingConfig struct {
	// Queue defaults to "{topic}-{consumer}". The consumer's other queues are named after it.
	Queue string
	// DeadLetterQueue defaults to Queue, followed by "-dlq".
	DeadLetterQueue string
}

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

// fill returns the name that a template gives a consumer of topic.
func (c Config) fill(template, topic, consumer string) string {
	return strings.NewReplacer("{service}", c.Service, "{topic}", topic, "{consumer}", consumer).Replace(template)
}
