package brokers

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	reference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	variable  = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)(:-[^{]*)?\}$`)
	days      = regexp.MustCompile(`[\d.]+d`)
)

// unsetError is the name of an environment variable that is not set.
type unsetError string

func (name unsetError) Error() string {
	return fmt.Sprintf("the environment variable %.255s is not set: set it, or give a default with ${%.255[1]s:-default}", string(name))
}

// expand replaces ${VAR} and ${VAR:-default}, in one pass, so that nothing in
// a variable's value has a meaning. $${ stands for ${, and any other $ for itself.
// It takes in no more values once they add up to more than room bytes.
func expand(text string, room int) (expanded string, err error) {
	expanded = reference.ReplaceAllStringFunc(text, func(ref string) string {
		if room < 0 {
			return ""
		}
		if ref == "$${" {
			return "${"
		}
		match := variable.FindStringSubmatch(ref)
		if match == nil {
			// The text may be part of a password, so the error does not quote it.
			err = errors.New("a ${ starts no variable: write ${VAR} or ${VAR:-default}, not nested, or $${ for the characters themselves")
			return ""
		}
		name, fallback := match[1], match[2]
		val, set := os.LookupEnv(name)
		switch {
		case val == "" && fallback != "":
			return strings.TrimPrefix(fallback, ":-")
		case !set:
			err = unsetError(name)
		}
		room -= len(val)
		return val
	})
	return expanded, err
}

func parseText(text string) (string, error) { return text, nil }

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true nor false", text)
}

func parseInt(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number: write digits alone, such as 5", text)
	}
	return n, nil
}

func parseFloat(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a number: write it with a decimal point, such as 0.2", text)
	}
	return n, nil
}

func parseDuration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	d, err := time.ParseDuration(days.ReplaceAllStringFunc(text, inHours))
	if err == nil {
		return d, nil
	}
	if _, err := parseFloat(text); err == nil {
		return 0, fmt.Errorf("%.40s has no unit: write %.40[1]ss for seconds, or use ms, m, h or d", text)
	}
	return 0, fmt.Errorf("%.40q is not a duration: write a number and one of ms, s, m, h or d, such as 1m30s", text)
}

// parseTimeout reads 0s as none, which in a [Config] would mean the default.
func parseTimeout(text string) (time.Duration, error) {
	timeout, err := parseDuration(text)
	return cmp.Or(timeout, NoTimeout), err
}

// inHours respells a number of days for [time.ParseDuration], which has no such unit.
func inHours(text string) string {
	n, err := strconv.ParseFloat(strings.TrimSuffix(text, "d"), 64)
	if err != nil {
		return text
	}
	return strconv.FormatFloat(n*24, 'f', -1, 64) + "h"
}

// notZero refuses a zero, which in a [Config] would silently mean the default.
func notZero[T int | time.Duration](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		n, err := parse(text)
		if err == nil && n == 0 {
			err = errors.New("must be more than 0: remove the key for the default")
		}
		return n, err
	}
}
