package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/sqs/internal/conn"
	"github.com/mulligan/mulligan/brokers/sqs/internal/topology"
	"github.com/mulligan/mulligan/internal/awsname"
	"github.com/mulligan/mulligan/internal/wait"
)

// shortLease is the least that leaves time to repeat an extension that is slow or fails.
const shortLease = 5 * time.Second

func (q queueLookup) checkExists(ifMissing func(cure, format string, args ...any) findings.Result, harm string) (findings.Result, error) {
	if !q.Exists() {
		return ifMissing(creationCure(q.Name), "it does not exist, so %s", harm), q.err
	}
	return findings.Passed("it exists"), nil
}

func (d *checker) checkRedrivePolicy(ctx context.Context) (findings.Result, error) {
	source, deadLetters := d.source, d.deadLetters
	if !source.Exists() {
		return noFinding, source.err
	}
	located, err := d.api.Locate(ctx, awsname.SQS, d.route.DeadLetterQueue)
	if err != nil {
		return noFinding, err
	}
	want := topology.Queue{ARN: located.String()}
	cure := d.setAttributeCommand(source, "RedrivePolicy", topology.RedriveTo(want.ARN, d.spec.MaxReceives))
	switch {
	case !source.IsBeside(want):
		cure = fmt.Sprintf("SQS moves messages only within one account and region: set consumers.%s.dead_letter_queue to %s", d.route.Consumer,
			cmp.Or(source.RedriveTarget, "the ARN of a queue beside the source, and give the source a redrive policy that leads there"))
	case deadLetters.err == nil && !deadLetters.Exists() && !awsname.IsARN(d.route.DeadLetterQueue):
		cure = findings.Provision + " && " + cure
	}
	if other, found := topology.OtherConsumer(d.names, d.route, source.Queue); found {
		return findings.Fault(topology.OtherConsumerCure+cure,
			"its redrive policy leads to the dead-letter queue of consumer %s, so this one will not start: the two would take each other's messages", other), nil
	}
	switch source.RedriveTarget {
	case "":
		return findings.Fault(cure, "it has no redrive policy, so a message that can never be settled comes back until it expires"), nil
	case want.ARN:
		return findings.Passed("its redrive policy leads to %q", d.route.DeadLetterQueue), nil
	default:
		return findings.Fault(cure, "its redrive policy leads to %q and not to %q, so what SQS moves is overlooked", source.RedriveTarget, d.route.DeadLetterQueue), nil
	}
}

func (d *checker) checkMaxReceives() (findings.Result, error) {
	source := d.source
	if !source.Exists() || source.MaxReceives == 0 {
		return noFinding, source.err
	}
	receives, attempts, inPlace, least := source.MaxReceives, d.names.MostAttempts(d.route), d.names.RetriesInPlace(d.route), 3
	if awsname.IsFIFO(source.Name) {
		least = 2
	}
	cure := d.setAttributeCommand(source, "RedrivePolicy", topology.RedriveTo(source.RedriveTarget, d.spec.MaxReceives))
	if inPlace && attempts > topology.MaxReceiveLimit {
		cure = fmt.Sprintf("set consumers.%s.retry.max_attempts to %d or less", d.route.Consumer, topology.MaxReceiveLimit-topology.SpareReceives)
	}
	switch {
	case receives < least:
		return findings.Fault(cure, "maxReceiveCount is %d, under %d, so a restart or a lost reply can dead-letter a healthy message", receives, least), nil
	case inPlace && receives < attempts:
		return findings.Fault(cure, "maxReceiveCount is %d and each attempt is a receive, so a message never has its %d attempts", receives, attempts), nil
	case inPlace && d.route.MaxPause > 0 && receives < topology.MaxReceiveLimit:
		return findings.Fault(cure, "maxReceiveCount is %d and each attempt in an outage is a receive, so an outage can dead-letter a healthy message", receives), nil
	case receives < d.spec.MaxReceives && receives-topology.FewSpareReceives <= attempts:
		return findings.Warning(cure, "maxReceiveCount is %d for %d attempts, which leaves few receives for stops and crashes", receives, attempts), nil
	default:
		return findings.Passed("maxReceiveCount is %d for %d attempts", receives, attempts), nil
	}
}

// checkTypes looks for what Resolve cannot see: a dead-letter queue that was made,
// or is led to, under the name of the other type.
func (d *checker) checkTypes(ctx context.Context) (findings.Result, error) {
	source, deadLetters := d.source, d.deadLetters
	if !source.Exists() {
		return noFinding, source.err
	}
	if deadLetters.err != nil {
		return noFinding, deadLetters.err
	}
	kind, otherType := "standard", d.route.DeadLetterQueue+awsname.FIFOSuffix
	if awsname.IsFIFO(source.Name) {
		kind, otherType = "FIFO", strings.TrimSuffix(d.route.DeadLetterQueue, awsname.FIFOSuffix)
	}
	const mismatch = "it is a %s queue and %q is not, so SQS cannot move messages there"
	switch {
	case source.RedriveTarget != "" && awsname.IsFIFO(source.RedriveTarget) != awsname.IsFIFO(source.Name):
		policy := topology.RedriveTo(source.SiblingARN(d.route.DeadLetterQueue), max(d.spec.MaxReceives, source.MaxReceives))
		return findings.Fault(findings.Provision+" && "+d.setAttributeCommand(source, "RedrivePolicy", policy), mismatch, kind, source.RedriveTarget), nil
	case deadLetters.Exists():
		return findings.Passed("it and its dead-letter queue are both %s", kind), nil
	default:
		// The missing queue is a fault already, and this only a hint at its cause.
		if found, _ := topology.HasQueue(ctx, d.api, otherType); found {
			return findings.Fault(creationCure(otherType), mismatch, kind, otherType), nil
		}
		return noFinding, nil
	}
}

func (d *checker) checkRetention() (findings.Result, error) {
	source, deadLetters := d.source, d.deadLetters
	if !deadLetters.Exists() {
		return noFinding, deadLetters.err
	}
	const day = 24 * 60 * 60
	want, days := int(topology.MaxRetention.Seconds()), float64(deadLetters.RetentionSeconds)/day
	switch cure := d.setAttributeCommand(deadLetters, "MessageRetentionPeriod", strconv.Itoa(want)); {
	case deadLetters.RetentionSeconds < source.RetentionSeconds:
		return findings.Fault(cure, "it keeps letters for %.4g days, less than its source's %.4g, so one that SQS moves can expire as it arrives",
			days, float64(source.RetentionSeconds)/day), nil
	case deadLetters.RetentionSeconds < want:
		return findings.Fault(cure, "it deletes letters after %.4g days, where it could keep them for 14", days), nil
	default:
		return findings.Passed("it keeps letters for 14 days"), nil
	}
}

// checkSourceRetention looks for a queue that deletes a message while it waits for a retry.
func (d *checker) checkSourceRetention() (findings.Result, error) {
	source := d.source
	if !source.Exists() {
		return noFinding, source.err
	}
	keeps, waits := source.Retention(), d.longestStay()
	cure := d.setAttributeCommand(source, "MessageRetentionPeriod", strconv.Itoa(int(topology.MaxRetention.Seconds())))
	if waits >= topology.MaxRetention {
		cure = fmt.Sprintf("shorten the waits or lower max_attempts in consumers.%s.retry", d.route.Consumer)
	}
	if keeps <= waits {
		return findings.Fault(cure, "it deletes a message after %v, and one may wait here for %v or more, so it is lost with no dead letter", keeps, waits), nil
	}
	return findings.Passed("it keeps a message for %v, and one may wait here for %v", keeps, waits), nil
}

// longestStay is how long the policy and a pause can keep one message in its
// queue, counted up to SQS's longest retention. A copy starts afresh, and a hidden message ages on.
func (d *checker) longestStay() (longest time.Duration) {
	for _, policy := range d.route.Policies() {
		var stay time.Duration
		for delay := range wait.Longest(policy) {
			if d.names.RetriesInPlace(d.route) {
				stay += min(delay, conn.MaxHidden)
			} else {
				stay = max(stay, min(delay, conn.MaxDelaySeconds*time.Second))
			}
			if stay >= topology.MaxRetention {
				break
			}
		}
		longest = max(longest, stay)
	}
	return (longest + d.route.MaxPause).Round(time.Second)
}

func (d *checker) checkSize() (findings.Result, error) {
	source, deadLetters := d.source, d.deadLetters
	switch {
	case !source.Exists():
		return noFinding, source.err
	case !deadLetters.Exists():
		return noFinding, deadLetters.err
	case deadLetters.MaxSize < source.MaxSize:
		return findings.Fault(d.setAttributeCommand(deadLetters, "MaximumMessageSize", strconv.Itoa(conn.MaxMessageSize)),
			"it takes %d bytes and its source %d, so a large message cannot be dead-lettered", deadLetters.MaxSize, source.MaxSize), nil
	default:
		return findings.Passed("it takes messages as large as its source does"), nil
	}
}

func (d *checker) checkDeadLetterKey(ctx context.Context) (findings.Result, error) {
	source, deadLetters := d.source, d.deadLetters
	if source.KMSKey == "" {
		return noFinding, nil
	}
	if !deadLetters.Exists() {
		return noFinding, deadLetters.err
	}
	if deadLetters.KMSKey != "" {
		return findings.Passed("it is encrypted with a KMS key, as its source is"), nil
	}
	key, err := topology.InheritedKey(ctx, d.api, source.Queue, deadLetters.Name)
	if _, elsewhere := errors.AsType[*topology.KeyError](err); elsewhere {
		key, err = map[string]string{"KmsMasterKeyId": "YOUR_KEY"}, nil
	}
	if err != nil {
		return noFinding, err
	}
	return findings.Warning(d.setAttributesCommand(deadLetters, key), "its source is encrypted with the KMS key %q and it is not, so its letters can be read without that key", source.KMSKey), nil
}

func (d *checker) checkThroughput() (findings.Result, error) {
	source := d.source
	switch {
	case !awsname.IsFIFO(d.route.Queue):
		return noFinding, nil
	case !source.Exists():
		return noFinding, source.err
	case source.HighThroughput:
		return findings.Passed("it is in high-throughput mode"), nil
	default:
		return findings.Warning(d.setAttributesCommand(source, topology.HighThroughput),
			"it is not in high-throughput mode, so its consumers get about 300 messages a second at most; that mode finds duplicates only within a message group"), nil
	}
}

// checkVisibility judges the lease: each receive overrides the queue's own timeout.
func (d *checker) checkVisibility() findings.Result {
	timeout, lease := d.route.Timeout, d.route.Lease
	switch {
	case timeout > conn.MaxHidden:
		return findings.Fault(fmt.Sprintf("set consumers.%s.timeout to 11h or less", d.route.Consumer),
			"the handler may take %v and SQS hides a message for at most 12 hours, so it would be cancelled and the message delivered again", timeout)
	case lease < shortLease && (timeout == 0 || timeout > lease-conn.LeaseMargin(lease)):
		return findings.Warning(fmt.Sprintf("set consumers.%s.lease to 30s", d.route.Consumer),
			"the handler may outlast the lease of %v, so one slow extension cancels it and the message is delivered again", lease)
	case d.source.Exists():
		return findings.Passed("the consumer hides a message for %v and extends that while the handler runs; the queue's VisibilityTimeout of %ds binds other readers only",
			lease, d.source.VisibilitySeconds)
	default:
		return findings.Passed("the consumer hides a message for %v and extends that while the handler runs", lease)
	}
}
