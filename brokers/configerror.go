package brokers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// ConfigError is a fault in a config. Several come joined by [errors.Join].
type ConfigError struct {
	// File and Line are zero for a config that was filled in by code.
	File string
	Line int
	// Key is the path to the setting, such as "consumers.billing.topic".
	Key string
	// Problem gives the cause and the cure.
	Problem string
}

func (e *ConfigError) Error() string {
	place := e.File
	if e.Line > 0 {
		place += fmt.Sprintf(":%d", e.Line)
	}
	parts := slices.DeleteFunc([]string{place, e.Key, e.Problem}, func(part string) bool { return part == "" })
	return strings.Join(parts, ": ")
}

// source remembers where each key stood in a file, so that a fault that only
// a driver or a subscriber can find is still reported with its line.
type source struct {
	file  string
	lines map[string]int
	// unset has an entry for each of archive and alerts that names a variable that is not set.
	unset map[string]unsetVariable
}

type unsetVariable struct {
	name  string
	fault *ConfigError
}

// CheckArchive returns a [*ConfigError] if the file's archive section names an
// environment variable that is not set. A service has no need of that section,
// so [ParseConfig] lets it pass, and sets Archive.URL to "${NAME}", which cannot be opened.
func (c Config) CheckArchive() error { return c.source.checkSet(archiveSection) }

// CheckAlerts is [Config.CheckArchive] for the alerts section and Alerts.Webhook.
func (c Config) CheckAlerts() error { return c.source.checkSet(alertsSection) }

func (s *source) checkSet(section string) error {
	if s == nil || s.unset[section].fault == nil {
		return nil
	}
	return s.unset[section].fault
}

// errorf reports a fault at key or, if the file leaves it out, at its nearest parent.
func (s *source) errorf(key, format string, args ...any) *ConfigError {
	err := &ConfigError{Key: key, Problem: fmt.Sprintf(format, args...)}
	if s == nil {
		return err
	}
	err.File = s.file
	for err.Line == 0 && key != "" {
		err.Line = s.lines[key]
		key = key[:max(strings.LastIndex(key, "."), 0)]
	}
	return err
}

// suggest offers the candidate that was probably meant, or else lists them
// all. A candidate may be a path, of which the last part is compared.
func suggest(typed string, candidates []string) string {
	best, bestDistance := "", min(len(typed)/3+1, 4)
	for _, candidate := range candidates {
		name := candidate[strings.LastIndex(candidate, ".")+1:]
		// The distance takes time in proportion to the product of the lengths.
		if len(typed) > 2*len(name) {
			continue
		}
		if distance := levenshtein.ComputeDistance(strings.ToLower(typed), name); distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	switch {
	case best != "":
		return "did you mean " + best + "?"
	case len(candidates) == 0:
		return "there are none"
	default:
		return "known: " + strings.Join(candidates, ", ")
	}
}

func sortedKeys[V any](m map[string]V) []string {
	return slices.Sorted(maps.Keys(m))
}
