package awsfront

import (
	"encoding/json"
	"maps"
	"strings"
	"sync"
	"time"
)

// LagCounts has the front repeat a queue's three approximate counts until they
// are older than lag, which SQS allows to be a minute. The next call for each
// queue takes them afresh.
func (f *Front) LagCounts(lag time.Duration) {
	f.counts.mu.Lock()
	defer f.counts.mu.Unlock()
	f.counts.lag, f.counts.taken = lag, map[resource]snapshot{}
}

type laggingCounts struct {
	mu    sync.Mutex
	lag   time.Duration
	taken map[resource]snapshot
}

type snapshot struct {
	at     time.Time
	counts map[string]string
}

// age puts the old counts into an answer to GetQueueAttributes.
func (l *laggingCounts) age(queue resource, answer reply, now time.Time) (reply, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lag == 0 {
		return answer, nil
	}
	var out struct{ Attributes map[string]string }
	if err := json.Unmarshal(answer.body, &out); err != nil {
		return reply{}, err
	}
	if now.Sub(l.taken[queue].at) >= l.lag {
		counts := maps.Clone(out.Attributes)
		maps.DeleteFunc(counts, func(name, _ string) bool { return !strings.HasPrefix(name, "ApproximateNumberOfMessages") })
		l.taken[queue] = snapshot{now, counts}
	}
	maps.Copy(out.Attributes, l.taken[queue].counts)
	body, err := json.Marshal(out)
	return reply{status: answer.status, header: jsonHeader(), body: body}, err
}
