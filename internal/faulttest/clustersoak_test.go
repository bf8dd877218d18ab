package faulttest

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	clusterMessages = flag.Int("messages", 100_000, "the fewest messages that TestClusterSoak has confirmed")
	clusterFaults   = flag.Int("faults", 40, "the fewest faults of the cluster in TestClusterSoak; each kind comes at least once")
	clusterKinds    = flag.String("kinds", "", "a regular expression that selects TestClusterSoak's faults of the cluster by name")
)

var clusters = []struct {
	name string
	site func(*testing.T) site
}{{"Kafka", kafkaCluster}, {"RabbitMQ", rabbitMQCluster}}

// workerFaultEvery is how many faults of the cluster there are for each one of a worker.
const workerFaultEvery = 5

// It is not parallel, so each cluster has the machine to itself.
func TestClusterSoak(t *testing.T) {
	if !*soak {
		t.Skip("takes over half an hour: run make soak")
	}
	selected, err := regexp.Compile(*clusterKinds)
	require.NoError(t, err)
	for _, target := range clusters {
		t.Run(target.name, func(t *testing.T) {
			// Publishing is blocked for about half of the time, and 40 faults still take 100,000 messages.
			r := newRun(t, target.site(t), load{keys: 500, failing: 0.025, work: 10 * time.Millisecond, batch: 20})
			kinds := slices.DeleteFunc(r.site.faults, func(f fault) bool { return !selected.MatchString(f.name) })
			require.NotEmpty(t, kinds, "-kinds selects no fault of this cluster")
			cr := r.startOnCluster()

			faults := r.plan(kinds, *clusterFaults)
			for i := 0; i < len(faults) || len(r.ledger.confirmed) < *clusterMessages; i++ {
				cr.inject(faults[i%len(faults)])
				if (i+1)%workerFaultEvery == 0 {
					cr.inject([]fault{killWorker, terminateWorker}[i/workerFaultEvery%2])
				}
			}
			cr.finish(target.name)
		})
	}
}

// It is not parallel, since starting a cluster takes both cores from tests with short leases.
func TestAFailoverLosesNothing(t *testing.T) {
	for _, target := range clusters {
		t.Run(target.name, func(t *testing.T) {
			r := newRun(t, target.site(t), load{keys: 100, failing: 0.05, work: 10 * time.Millisecond, batch: 10})
			cr := r.startOnCluster()
			r.await("the workers to be at work", func() bool { return r.ledger.calls >= 200 })

			// The node stays down, so only a failover lets the run go on.
			source := r.site.cluster.roles[0]
			leader := r.site.cluster.Nodes[source.holder(r)]
			cr.note("kill " + source.name)
			require.NoError(t, leader.Stop())
			r.readLedger()
			goal := len(r.ledger.confirmed) + 300
			r.await("publishing to go on", func() bool { return len(r.ledger.confirmed) >= goal })
			cr.finish(target.name)
		})
	}
}

// A clusterRun keeps the times of a cluster's faults, to say which one a silence followed.
type clusterRun struct {
	run    *run
	start  time.Time
	faults []injection
}

type injection struct {
	name string
	at   time.Time
}

// startOnCluster returns once three workers handle a steady flow of messages.
func (r *run) startOnCluster() *clusterRun {
	for range 3 {
		r.startWorker()
	}
	cr := &clusterRun{run: r, start: time.Now()}
	r.startPublishing()
	r.site.cluster.awaitWhole(r.ctx, r.T)
	r.awaitFlow()
	return cr
}

func (cr *clusterRun) note(name string) {
	cr.faults = append(cr.faults, injection{name, time.Now()})
	cr.run.logf("fault %d: %s", len(cr.faults), name)
}

// inject waits until the fault is over in every way, so that the next one is a single fault too.
func (cr *clusterRun) inject(f fault) {
	r := cr.run
	r.sleepBetween(0, time.Second)
	cr.note(f.name)
	start := time.Now()
	f.inject(r)
	r.site.cluster.awaitWhole(r.ctx, r.T)
	whole := time.Now()
	r.logf("the cluster is whole")
	r.awaitFlow()
	fmt.Fprintf(r.Output(), "fault %d, %s: whole after %.0f s, new messages handled %.1f s later; %d confirmed so far\n",
		len(cr.faults), f.name, whole.Sub(start).Seconds(), time.Since(whole).Seconds(), len(r.ledger.confirmed))
}

// describe gives a span's length, and the last fault that began before it ended.
func (cr *clusterRun) describe(s span) string {
	cause := "before any fault"
	for i, f := range cr.faults {
		if f.at.Before(s.to) {
			cause = fmt.Sprintf("after fault %d (%s)", i+1, f.name)
		}
	}
	return fmt.Sprintf("%.1f s %s", s.length().Seconds(), cause)
}

// finish lets the workers catch up, and has the ledger check the run.
func (cr *clusterRun) finish(name string) {
	r := cr.run
	r.stopPublishing()
	publishing := span{cr.start, time.Now()}
	r.drain(waitLimit)
	end := time.Now()
	for i, v := range r.finish() {
		c := r.site.consumers[i]
		fmt.Fprintf(r.Output(), "%s cluster, %s: seed %d, %d faults in %s: %v; longest silence %s\n",
			name, c.consumer, *seed, len(cr.faults), end.Sub(cr.start).Round(time.Second), v, cr.describe(r.ledger.longestSilence(c, end)))
		r.assertNoneBroken(c, v)
		assert.Positive(r, v.deadLettered)
	}
	fmt.Fprintf(r.Output(), "%s cluster, publishers: %d of %d messages failed; longest gap between confirmed ones %s\n",
		name, len(r.ledger.unconfirmed()), len(r.ledger.offers), cr.describe(r.ledger.longestPublishGap(publishing)))
}
