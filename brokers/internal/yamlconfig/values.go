package yamlconfig

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var days = regexp.MustCompile(`[\d.]+d`)

// Text takes a value as it is.
func Text(text string) (string, error) { return text, nil }

// Bool reads true, yes, on or 1, and their opposites.
func Bool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true nor false", text)
}

// Int reads a whole number.
func Int(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number: write digits alone, such as 5", text)
	}
	return n, nil
}

// Float reads a number.
func Float(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a number: write it with a decimal point, such as 0.2", text)
	}
	return n, nil
}

// Duration reads a time such as 1m30s, and takes d for days.
func Duration(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	d, err := time.ParseDuration(days.ReplaceAllStringFunc(text, inHours))
	if err == nil {
		return d, nil
	}
	if _, err := Float(text); err == nil {
		return 0, fmt.Errorf("%.40s has no unit: write %.40[1]ss for seconds, or use ms, m, h or d", text)
	}
	return 0, fmt.Errorf("%.40q is not a duration: write a number and one of ms, s, m, h or d, such as 1m30s", text)
}

// inHours respells a number of days for [time.ParseDuration], which has no such unit.
func inHours(text string) string {
	n, err := strconv.ParseFloat(strings.TrimSuffix(text, "d"), 64)
	if err != nil {
		return text
	}
	return strconv.FormatFloat(n*24, 'f', -1, 64) + "h"
}

// NotZero refuses a zero, for a setting where it would silently mean the default.
func NotZero[T int | time.Duration](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		n, err := parse(text)
		if err == nil && n == 0 {
			err = errors.New("must be more than 0: remove the key for the default")
		}
		return n, err
	}
}
