package sqs_test

import (
	"flag"
	"hash/crc32"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	awssqs "github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/brokertest"
	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/testbrokers/awsfront"
)

// uuidSize is what the UUID's attribute takes of a message's size.
var uuidSize = len(deadletter.UUIDHeader + "String" + watermill.NewUUID())

var (
	standardQueues = brokertest.Target{HidesRetries: true, MaxPayload: 1<<20 - uuidSize, OneConsumer: true, Unordered: true, RefusesStrict: true}
	fifoQueues     = brokertest.Target{HidesRetries: true, MaxPayload: 1<<20 - uuidSize, OneConsumer: true, AlwaysStrict: true, CountsReceives: true}
)

func TestConformanceOfQueues(t *testing.T) { conform(t, "sqs", standardQueues) }

func TestConformanceOfTopics(t *testing.T) {
	conform(t, "sns", brokertest.Target{HidesRetries: true, MaxPayload: 256<<10 - uuidSize, Unordered: true, RefusesStrict: true})
}

func TestConformanceByVisibility(t *testing.T) {
	conform(t, "sqs&retry=visibility", brokertest.Target{HidesRetries: true, MaxPayload: 1<<20 - uuidSize, OneConsumer: true, Unordered: true, RefusesStrict: true, CountsReceives: true})
}

func TestConformanceOfFIFO(t *testing.T) { conform(t, "sqs&fifo=true", fifoQueues) }

// For the sake of time, the next two leave some checks to -quirks.
var (
	longestChecks = regexp.MustCompile(`/(hungCall|unrelatedCrashLoop|ordinaryKills|twinsThatKill|killedOperator|TestConcurrentSubscribe/)`)
	orderChecks   = regexp.MustCompile(`/(Order|Strict)/|/purgeOfAllReachesBehindEveryHead`)
)

func TestQuirksOfQueues(t *testing.T) {
	conformWithQuirks(t, "sqs", standardQueues, func(check string) bool { return !longestChecks.MatchString(check) })
}

func TestQuirksOfFIFO(t *testing.T) {
	conformWithQuirks(t, "sqs&fifo=true", fifoQueues, orderChecks.MatchString)
}

var (
	seed      = flag.Uint64("seed", 1, "the seed of the emulator's quirks")
	allQuirks = flag.Bool("quirks", false, "turn the emulator's quirks on in every conformance test")
)

// quirks are far more frequent than on AWS, and the counts outlast a scan's shortest wait.
var quirks = awsfront.Quirks{CountLag: 4 * time.Second, Empty: 0.1, Throttle: 0.05, Reorder: 0.05, DuplicateHidden: 0.1, DuplicateDeleted: 0.1}

// withoutHiddenDuplicates are the checks whose outcome such a duplicate rightly changes. The
// largest message retries by visibility on any queue, having no room for a record. And a
// duplicate that overtakes its original is a redelivery, which a Deduplicator turns into a dead letter.
var withoutHiddenDuplicates = regexp.MustCompile(`/(largestPayloadArrivesWhole|deduplicator(Before|After)RetryLosesNoFailure)$`)

func conform(t *testing.T, kind string, target brokertest.Target) {
	if *allQuirks {
		conformWithQuirks(t, kind, target, func(string) bool { return true })
		return
	}
	conformOn(t, kind, target, newCloud)
}

func conformWithQuirks(t *testing.T, kind string, target brokertest.Target, chosen func(check string) bool) {
	target.ReceiveLag, target.CountLag, target.Duplicates = awsfront.QuirkDelay, quirks.CountLag, !target.AlwaysStrict
	conformOn(t, kind, target, func(t *testing.T) *cloud {
		if !chosen(t.Name()) {
			t.Skip("this check meets the quirks under -quirks")
		}
		c, own := newCloud(t), quirks
		// Watermill's suite ends a test's name with a random id.
		name := strings.Split(t.Name(), "/")
		own.Seed = *seed<<32 | uint64(crc32.ChecksumIEEE([]byte(strings.Join(name[:min(len(name), 3)], "/"))))
		// Retrying by visibility, such a duplicate is an attempt that comes early.
		if target.CountsReceives || withoutHiddenDuplicates.MatchString(t.Name()) {
			own.DuplicateHidden = 0
		}
		c.front.SetQuirks(own)
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("the quirks of -seed %d: %v", *seed, c.front.QuirkCounts())
			}
		})
		return c
	})
}

func conformOn(t *testing.T, kind string, target brokertest.Target, newCloud func(*testing.T) *cloud) {
	var suffix string
	var group *string
	var attributes map[string]string
	if target.AlwaysStrict {
		suffix, group, attributes = ".fifo", new("bare"), map[string]string{"FifoQueue": "true"}
	}
	spell := func(name string) string { return strings.ReplaceAll(name, ".", "-") + suffix }
	target.DelayStep, target.Window, target.SuppliesUUID = time.Second, 200, true
	target.Setup = func(t *testing.T) brokertest.Fixture {
		c := newCloud(t)
		return brokertest.Fixture{
			Driver: c.driver(),
			Broker: brokers.BrokerConfig{URL: c.url(kind)},
			PublishBare: func(topic, payload string) {
				if target.OneConsumer {
					c.send(spell(topic), awssqs.SendMessageInput{MessageBody: &payload, MessageGroupId: group})
					return
				}
				_, err := c.sns.Publish(t.Context(), &sns.PublishInput{TopicArn: new(arn("sns", spell(topic))), Message: &payload})
				require.NoError(t, err)
			},
			CreateQueue:  func(name string) { c.createQueue(spell(name), attributes) },
			DeleteQueue:  func(name string) { c.deleteQueue(spell(name)) },
			SetReachable: c.setReachable,
			DropCopies:   func() { assert.NoError(t, c.front.DropCopies(t.Context())) },
		}
	}
	brokertest.Run(t, target)
	// After Run, so that Watermill's suite runs alone. The checks, which mostly wait,
	// then run beside those of the other variants.
	t.Parallel()
}
