package driver

import "context"

// Inspector is a [Broker] that can compare what exists with what a route
// needs. Its methods create and change nothing, and receive no message.
type Inspector interface {
	// Plan lists all that [Broker.Prepare] would see to with Provision set.
	Plan(ctx context.Context, route Route) ([]Resource, error)
	// Examine makes every check that it can, and returns a finding for each. A
	// check that it has no permission for is [NotChecked], and no error.
	Examine(ctx context.Context, route Route) ([]Finding, error)
}

// Resource is one thing on a broker.
type Resource struct {
	// Kind is the broker's own word, in lower case: "topic", "queue", "binding".
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Source is set for the topic that the consumer reads, which Mulligan does not add.
	Source bool `json:"source,omitempty"`
	// Settings are those that it would be created with.
	Settings map[string]string `json:"settings,omitempty"`
	// Exists is nil where the broker cannot tell.
	Exists *bool `json:"exists"`
	// DrainFrom names its broker if the consumer only drains that. Package brokers sets it.
	DrainFrom string `json:"-"`
}

// Finding is the result of one check.
type Finding struct {
	// Check is a stable name, such as "retention".
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	// Subject is what was checked, by kind and name: `queue "orders-billing"`.
	Subject string `json:"subject"`
	// Detail says what was found and, unless all is well, what could come of it.
	Detail string `json:"detail"`
	// Cure is empty only if all is well.
	Cure string `json:"cure,omitempty"`
	// DrainFrom is as in [Resource].
	DrainFrom string `json:"-"`
}

// Verdict says how a check came out.
type Verdict string

// The verdicts.
const (
	Passed     Verdict = "passed"
	Warning    Verdict = "warning"     // worth a look, but no guarantee is at risk
	Fault      Verdict = "fault"       // messages can be lost, stuck or overlooked
	NotChecked Verdict = "not_checked" // for lack of a permission or an API
)

// Templater is a [Broker] that can describe its routes to another tool, which
// then creates what [Broker.Prepare] would.
type Templater interface {
	// TemplateFormat names the tool's format, such as "cloudformation".
	TemplateFormat() string
	// Template is given all of the broker's routes, resolved. It does no I/O.
	Template(routes []Route) ([]byte, error)
}

// TerraformTemplater is a [Templater] that can also describe its routes to Terraform.
type TerraformTemplater interface {
	Templater
	// TerraformTemplate is as [Templater.Template], and returns a module in one file.
	TerraformTemplate(routes []Route) ([]byte, error)
}
