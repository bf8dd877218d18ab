package attempt_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/internal/attempt"
	"github.com/mulligan/mulligan/retry"
)

func TestAWaitIsCappedHoweverOftenItsHeaderComesBack(t *testing.T) {
	const hour, limit, none = time.Hour, 7 * 24 * time.Hour, time.Duration(-1)
	for name, c := range map[string]struct{ failedIn, retryIn, want time.Duration }{
		"the longest retry.After":        {0, limit, limit},
		"the same by a clock ahead":      {hour / 2, limit + hour/2, limit + hour/2},
		"a short wait by a clock ahead":  {9 * hour, 10 * hour, 10 * hour},
		"more than the limit":            {0, 2*limit - hour, limit},
		"the same, half of it gone":      {-limit / 2, 2*limit - hour, limit / 2},
		"a failure that is yet to come":  {2*limit - 2*hour, 2*limit - hour, 0},
		"no time of failure to count on": {none, 2*limit - hour, 0},
	} {
		for _, rewritten := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				start, a := time.Now(), attempt.NewTracker("orders", "billing")
				a.RetryAt = start.Add(c.retryIn)
				if c.failedIn != none {
					a.FailedAt = start.Add(c.failedIn)
				}
				for opened := hop(a); opened.RetryAt.After(time.Now()); opened = hop(a) {
					time.Sleep(min(time.Until(opened.RetryAt), 5*hour))
					if rewritten {
						a = opened
					}
				}
				assert.WithinRange(t, time.Now(), start.Add(c.want), start.Add(c.want+time.Millisecond), name)
			})
		}
	}
}

func TestTheCapLeavesTheLongestRealWaitAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Microsecond)
		a := attempt.NewTracker("orders", "billing")
		fail(a, 1, retry.After(errBoom, retry.DelayLimit))
		assert.Equal(t, a.RetryAt, hop(a).RetryAt)
	})
}

func TestAnOversizedRecordKeepsItsCountAndNotItsBulk(t *testing.T) {
	header := `{"v":1,"topic":"orders","consumer":"billing","attempts":4,"history":[` + strings.Repeat(`{},`, 100_000) + `{}]}`
	a := attempt.Resume([]byte(header), "orders", "billing")
	assert.Equal(t, 4, a.Attempts)
	assert.Less(t, cap(a.History), deadletter.MaxRecordSize)
	assert.Equal(t, 100_001, len(a.History)+a.HistoryOmitted)
}
