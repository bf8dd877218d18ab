// Package findings builds the doctor's findings, alike for every driver. It knows no broker.
package findings

import (
	"fmt"
	"slices"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Provision is the cure for what is missing. The command line adds its --config to it.
const Provision = "mulligan provision"

// Result is how a check came out: a finding without its check and subject.
type Result struct {
	Verdict      driver.Verdict
	Detail, Cure string
}

// Passed says that all is well.
func Passed(format string, args ...any) Result {
	return Result{Verdict: driver.Passed, Detail: fmt.Sprintf(format, args...)}
}

// Warning says what is worth a look, though no guarantee is at risk.
func Warning(cure, format string, args ...any) Result {
	return Result{driver.Warning, fmt.Sprintf(format, args...), cure}
}

// Fault says how messages can be lost, stuck or overlooked.
func Fault(cure, format string, args ...any) Result {
	return Result{driver.Fault, fmt.Sprintf(format, args...), cure}
}

// NotChecked says which permission or API the check lacks.
func NotChecked(cure, format string, args ...any) Result {
	return Result{driver.NotChecked, fmt.Sprintf(format, args...), cure}
}

// List gathers findings in the order of their checks.
type List []driver.Finding

// Add records a result once, however often it is found.
func (l *List) Add(check, subject string, r Result) {
	finding := driver.Finding{Check: check, Verdict: r.Verdict, Subject: subject, Detail: r.Detail, Cure: r.Cure}
	if !slices.Contains(*l, finding) {
		*l = append(*l, finding)
	}
}
