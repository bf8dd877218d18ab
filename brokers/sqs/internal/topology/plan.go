package topology

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"strconv"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/internal/awsname"
)

// Plan is [driver.Inspector.Plan]. It fails where provisioning would, such as for an ARN that leads nowhere.
func Plan(ctx context.Context, api *conn.API, names *Names, route driver.Route) ([]driver.Resource, error) {
	p := &planner{api: api, spec: names.Spec(route)}
	source, sourceErr := FindQueue(ctx, api, route.Queue)
	for _, q := range []queueSpec{p.spec.deadLetters, p.spec.suspects, p.spec.receipts} {
		exists, err := HasQueue(ctx, api, q.name)
		settings := q.attributes()
		if !exists && err == nil && !awsname.IsARN(q.name) {
			settings, err = sideAttributes(ctx, api, p.spec, q, source)
		}
		p.add("queue", q.name, settings, exists, err)
	}
	p.addSource(ctx, source, sourceErr)
	if p.spec.Topic != "" {
		p.addTopic(ctx, source, sourceErr)
	}
	if err := errors.Join(append(p.failures, CheckAliases(ctx, api, names, route))...); err != nil {
		return nil, err
	}
	return p.resources, nil
}

// planner gathers the resources of one route.
type planner struct {
	api       *conn.API
	spec      Spec
	resources []driver.Resource
	failures  []error
}

// add takes a denial to mean that it is not known whether the thing exists.
func (p *planner) add(kind, name string, settings map[string]string, exists bool, err error) {
	r := driver.Resource{Kind: kind, Name: name, Settings: settings}
	if awsname.IsARN(name) {
		r.Settings = nil
	}
	switch {
	case err != nil && !conn.IsDenied(err):
		p.failures = append(p.failures, err)
	case err != nil && awsname.IsARN(name):
		return // it is not created either way
	case err != nil:
	case !exists && awsname.IsARN(name):
		p.failures = append(p.failures, Missing(kind, name))
	default:
		r.Exists = &exists
	}
	p.resources = append(p.resources, r)
}

func (p *planner) addSource(ctx context.Context, source Queue, sourceErr error) {
	spec, settings := p.spec, p.spec.source.attributes()
	redrive := map[string]string{"deadLetterTarget": spec.deadLetters.name, "maxReceiveCount": strconv.Itoa(spec.MaxReceives)}
	foreign, err := p.api.IsForeign(ctx, spec.deadLetters.name)
	if spec.MaxReceives > 0 && !foreign && p.api.For(spec.deadLetters.name) == p.api {
		maps.Copy(settings, redrive)
	}
	if spec.Topic != "" {
		settings["Policy"] = p.describeStatement()
	}
	p.add("queue", spec.source.name, settings, source.Exists(), cmp.Or(sourceErr, err))
	if lacks, err := lacksRedrivePolicy(ctx, p.api, spec, source); lacks || err != nil {
		p.add("redrive policy", "of "+spec.source.name, redrive, false, err)
	}
}

func (p *planner) describeStatement() string { return "topic " + p.spec.Topic + " may send" }

func (p *planner) addTopic(ctx context.Context, source Queue, sourceErr error) {
	spec := p.spec
	t, err := FindTopic(ctx, p.api, spec.Topic, source.ARN)
	if err != nil && !conn.IsDenied(err) {
		p.failures = append(p.failures, err)
		return
	}
	foreign, failure := p.api.IsForeign(ctx, spec.source.name)
	t.Denied = cmp.Or(t.Denied, err)
	if t.Subscribed {
		t.Denied = nil
	}
	p.add("topic", spec.Topic, topicAttributes(spec.Topic), t.ARN != "", t.Denied)
	if source.Exists() {
		p.failures = append(p.failures, failure, Existing{Source: source, foreign: foreign, Topic: t}.checkDeliverable())
	}
	if foreign && !t.Subscribed {
		return
	}
	topic, _ := p.api.Locate(ctx, awsname.SNS, spec.Topic) // FindTopic has located it
	if source.Exists() && !foreign && PolicyExcludes(source.AccessPolicy, topic.String()) {
		p.add("access policy", "of "+spec.source.name, map[string]string{"Statement": p.describeStatement()}, false, nil)
	}
	p.add("subscription", spec.Topic+" to "+spec.source.name, subscriptionAttributes(), t.Subscribed, cmp.Or(t.Denied, sourceErr))
}
