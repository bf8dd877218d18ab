package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/mulligan/mulligan/brokers/driver"
)

// Retry topics are named after the consumer. A group's commits therefore show under
// which names it has run, and so whether the config's name is a mistake or has left retries behind.

// otherName returns the consumer of the route's topic, outside this config, whose retry topic that is.
func (b *broker) otherName(route driver.Route, topic string) (name string, found bool) {
	rest, ofTopic := strings.CutPrefix(topic, route.Topic+"-")
	if !ofTopic || !driver.IsRetryQueue(rest) || b.companions[topic] {
		return "", false
	}
	return rest[:strings.LastIndex(rest, "-retry-")], true
}

// inlet is the retry topic through which a route takes redriven letters.
type inlet struct {
	route driver.Route
	// read is set once the route's group is not known to read another in its place.
	read atomic.Bool
}

// checkRead refuses a config that has a real group under another consumer's name,
// whose retry topics that group will never read. A group that has yet to start passes.
func (in *inlet) checkRead(ctx context.Context, b *broker) error {
	route := in.route
	if in.read.Load() || route.Queue == route.Base {
		return nil
	}
	commits, err := b.coordinatorOf(route.Queue).fetchAllCommits(ctx)
	if err != nil && !has[deniedError](err) {
		return err
	}
	if _, started := commits[place{route.RedriveQueue, 0}]; !started {
		for at := range commits {
			if other, found := b.otherName(route, at.topic); found {
				return fmt.Errorf("group %q reads the retries of consumer %q, and has never read those of %q: correct the consumer's name in the config, or start it first",
					route.Queue, other, route.Consumer)
			}
		}
	}
	in.read.Store(true)
	return nil
}

// examineLeftRetries finds the retries that the route's group left unfinished under another consumer's name.
func (b *broker) examineLeftRetries(ctx context.Context, route driver.Route) ([]driver.Finding, error) {
	if route.Queue == route.Base {
		return nil, nil
	}
	finding := driver.Finding{Check: "left_retries", Subject: fmt.Sprintf("group %q", route.Queue)}
	left, err := b.leftRetries(ctx, route)
	switch {
	case has[deniedError](err):
		finding.Verdict, finding.Detail, finding.Cure = driver.NotChecked, err.Error(), b.tools().grantOnGroup(route.Queue)
		return []driver.Finding{finding}, nil
	case err != nil:
		return nil, err
	case len(left) == 0:
		finding.Verdict, finding.Detail = driver.Passed, "it has left no retries under another consumer's name"
		return []driver.Finding{finding}, nil
	}
	var findings []driver.Finding
	for _, name := range slices.Sorted(maps.Keys(left)) {
		finding.Verdict = driver.Fault
		finding.Detail = fmt.Sprintf("%d of its retries wait in the topics of consumer %q, which none of its members reads", left[name], name)
		finding.Cure = fmt.Sprintf("run a process with the consumer named %q, and this queue, until they are done", name)
		findings = append(findings, finding)
	}
	return findings, nil
}

func (b *broker) leftRetries(ctx context.Context, route driver.Route) (map[string]int64, error) {
	group := b.coordinatorOf(route.Queue)
	commits, err := group.fetchAllCommits(ctx)
	if err != nil {
		return nil, err
	}
	reads, _, err := group.topicsInUse(ctx)
	if err != nil {
		return nil, err
	}
	left, seen := map[string]int64{}, map[string]bool{}
	for at := range commits {
		name, found := b.otherName(route, at.topic)
		if !found || reads[at.topic] || seen[name] {
			continue
		}
		seen[name] = true
		for _, topic := range retryTopics(driver.Route{Base: route.Topic + "-" + name}) {
			extents, err := b.logs().extents(ctx, topic)
			if err != nil && !has[missingError](err) {
				return nil, err
			}
			for _, e := range extents {
				progress, _ := restore(commits[e.place])
				left[name] += progress.unfinishedBetween(e.start, e.end)
			}
		}
	}
	maps.DeleteFunc(left, func(_ string, count int64) bool { return count == 0 })
	return left, nil
}
