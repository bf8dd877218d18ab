package topology

import (
	"context"
	"fmt"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Plan lists what provisioning would see to, and whether each exists already.
func (e *Existing) Plan(ctx context.Context) (plan []driver.Resource) {
	var bindings []driver.Resource
	for _, spec := range e.Specs {
		resource := driver.Resource{Kind: spec.Kind(), Name: spec.Name, Settings: map[string]string{}}
		if spec.ExchangeKind != "" {
			resource.Settings["type"] = spec.ExchangeKind
		}
		for name, value := range spec.Args {
			resource.Settings[name] = fmt.Sprint(value)
		}
		if exists, known := e.Has(spec); known {
			resource.Exists = &exists
		}
		plan = append(plan, resource)
		for _, from := range spec.BoundTo {
			resource := driver.Resource{Kind: "binding", Name: BindingName(from, spec.Name)}
			if bound, problem := e.Bound(ctx, from, spec); problem == nil {
				resource.Exists = &bound
			}
			bindings = append(bindings, resource)
		}
	}
	return append(plan, bindings...)
}
