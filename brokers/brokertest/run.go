package brokertest

import (
	"reflect"
	"runtime"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

// check is one test of the suite. Its subtest takes the function's name.
type check func(*scenario)

var groups = []struct {
	name   string
	checks []check
}{
	{"Bounded", boundedChecks},
	{"NothingLost", nothingLostChecks},
	{"Waiting", waitingChecks},
	{"Count", countChecks},
	{"Policies", policyChecks},
	{"Batches", batchChecks},
	{"Steering", steeringChecks},
	{"Stopping", stoppingChecks},
	{"Messages", messageChecks},
	{"Consumers", consumerChecks},
	{"Connection", connectionChecks},
	{"Order", orderChecks},
	{"Strict", strictChecks},
	{"Crash", crashChecks},
	{"Outage", outageChecks},
	{"Stalls", stallChecks},
	{"Wiring", wiringChecks},
	{"Inspect", inspectChecks},
	{"Redrive", redriveChecks},
	{"Canary", canaryChecks},
	{"Owner", ownerChecks},
	{"Removal", removalChecks},
	{"Lock", lockChecks},
}

// Run holds target to the guarantees, in subtests with names such as
// Bounded/panicIsAFailedAttempt, and to Watermill's own suite.
//
// The subtests are parallel and mostly wait, so give go test -parallel 16 or so.
// Some run the test binary again, as a child process that they kill: the test
// that calls Run must have the same name there, and [Target.Setup] is called
// there too, though its cleanups are not.
func Run(t *testing.T, target Target) {
	for _, group := range groups {
		for _, c := range group.checks {
			t.Run(group.name+"/"+c.name(), func(t *testing.T) {
				if !c.runsAlone(target) {
					t.Parallel()
				}
				c(newScenario(t, target))
			})
		}
	}
	t.Run("Store", func(t *testing.T) {
		t.Parallel()
		runStoreSuite(t, target)
	})
	// Not parallel, so it ends before the others begin: its hundreds of clients
	// can slow a small broker until the short leases of those tests run out.
	t.Run("Watermill", func(t *testing.T) { runWatermillSuite(t, target) })
}

// runsAlone is for the checks that would measure the others' load: one that takes thousands of
// receives where retries wait in place, ahead of the rest, and one that moves many megabytes.
func (c check) runsAlone(target Target) bool {
	switch c.name() {
	case check(runOfPoisonDoesNotHoldUpTheHealthy).name():
		return target.AlwaysStrict || target.CountsReceives
	case check(largestPayloadArrivesWhole).name():
		return target.MaxPayload > 4<<20
	default:
		return false
	}
}

func (c check) name() string {
	full := runtime.FuncForPC(reflect.ValueOf(c).Pointer()).Name()
	return full[strings.LastIndex(full, ".")+1:]
}

// LeakOptions excuses the goroutines that Watermill's own suite leaves behind
// when a broker delivers a message twice, as it may in a rebalance. Pass them
// to goleak.VerifyTestMain.
func LeakOptions() []goleak.Option {
	const multiplier = "github.com/ThreeDotsLabs/watermill/internal/subscriber.(*multiplier).Subscribe"
	return []goleak.Option{goleak.IgnoreAnyFunction(multiplier + ".func2"), goleak.IgnoreAnyFunction(multiplier + ".func3")}
}
