package brokers

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/brokerurl"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/awsname"
	"github.com/mulligan/mulligan/internal/shell"
)

// A broker that does not say who it is must not hold up the archive's readers.
const identifyTimeout, identifyAgainAfter = 3 * time.Second, 15 * time.Second

// brokerName remembers who a consumer's broker is.
type brokerName struct {
	mu sync.Mutex
	deadletter.Broker
	answered bool
	failedAt time.Time
}

var loopback = regexp.MustCompile(`^(127\.0\.0\.1|\[::1\])(:|$)`)

func (n *brokerName) init(location string) {
	scheme := brokerurl.Scheme(location)
	n.Kind = cmp.Or(driverPackages[scheme], scheme)
	_, rest, _ := strings.Cut(brokerurl.Redact(location), "://")
	hosts, path, _ := strings.Cut(rest, "/")
	var sorted []string
	for host := range strings.SplitSeq(strings.ToLower(hosts), ",") {
		sorted = append(sorted, loopback.ReplaceAllString(strings.TrimSuffix(host, ":5672"), "localhost$2"))
	}
	slices.Sort(sorted)
	n.Address = strings.TrimSuffix(strings.Join(sorted, ",")+"/"+path, "/")
	if parsed, err := url.Parse(location); err == nil && parsed.Query().Has("endpoint") {
		n.Address += " at " + brokerurl.Redact(parsed.Query().Get("endpoint"))
	}
}

// askAgain is for a broker that has just been seen to answer.
func (n *brokerName) askAgain() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failedAt = time.Time{}
}

// Owner implements [deadletter.Owned]. It asks the broker for its ID until that
// has answered once. A queue from [Client.DeadLettersIn] or [DeadLetterQueue.To]
// has no owner.
func (q *DeadLetterQueue) Owner(ctx context.Context) deadletter.Owner {
	if q.owner == nil || q.to != "" {
		return deadletter.Owner{}
	}
	name, route := &q.owner.brokerName, q.owner.route
	name.mu.Lock()
	defer name.mu.Unlock()
	identifier, ok := q.broker.Broker.(driver.Identifier)
	if ok && !name.answered && time.Since(name.failedAt) > identifyAgainAfter {
		// The caller's impatience says nothing of the broker.
		err := q.client.callWithin(context.WithoutCancel(ctx), identifyTimeout, func(ctx context.Context) error {
			identity, err := identifier.Identify(ctx, route)
			name.ID, name.Changeable = identity.ID, identity.Changeable
			return err
		})
		name.answered, name.Unreachable = err == nil, err != nil
		if err != nil {
			name.ID, name.failedAt = "", time.Now()
		}
	}
	return deadletter.Owner{Broker: name.Broker, Topic: route.Topic, Consumer: route.Consumer}
}

// strayOwner says whose letter this is, if its record shows that it is not that of
// q's consumer. Queues are shared, and a config can have the wrong names. move may be nil.
func (q *DeadLetterQueue) strayOwner(ctx context.Context, record *deadletter.Record, move *deadletter.Move) string {
	if q.owner == nil {
		return ""
	}
	route := &q.owner.route
	isOwnQueue := func(queue string) bool {
		// A letter that is in doubt is another's, and so stays.
		isInlet, _ := q.broker.sameQueue(ctx, q.broker.naming.beside(q.name, awsname.SQS, queue), route.RedriveQueue)
		return isInlet || driver.IsRetryQueue(queue) && strings.HasPrefix(queue, route.Base+"-retry-")
	}
	otherTopic := record.Topic != "" && record.Topic != route.Topic
	otherConsumer := record.Consumer != "" && record.Consumer != route.Consumer
	switch {
	case record.ImportedFor == route.Consumer:
		return ""
	case record.ImportedFor != "":
		return fmt.Sprintf("consumer %q, for which it was imported", record.ImportedFor)
	case isOwnQueue(record.ReturnTo), move != nil && isOwnQueue(move.Queue):
		return ""
	case record.Format == "" || record.Format == deadletter.FormatBroker && record.Consumer != "":
		if otherTopic || otherConsumer {
			return fmt.Sprintf("consumer %q of topic %q", record.Consumer, record.Topic)
		}
	// Other tools have their own names for consumers, and may pass a letter through
	// a queue of their own that the broker then reports.
	case record.ReturnTo != "" && (record.Format == deadletter.FormatBroker || move == nil):
		return fmt.Sprintf("the consumer of queue %q", record.ReturnTo)
	case otherTopic:
		return fmt.Sprintf("a consumer of topic %q", record.Topic)
	}
	return ""
}

func (q *DeadLetterQueue) describeStray(owner string) string {
	return fmt.Sprintf("it belongs to %s, not to %s of %q: use that consumer's config, or --queue %s; or, if this consumer has taken over, redrive --to %s",
		owner, q.owner.route.Consumer, q.owner.route.Topic, shell.Quote(q.name), shell.Quote(q.owner.route.RedriveQueue))
}
