package faulttest

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// clusterWaitLimit is long, so that a slow recovery is measured and only a hang ends the run.
const clusterWaitLimit = 5 * time.Minute

// A cluster is three nodes, with the means to tell what each of them does.
type cluster struct {
	*server.Cluster
	// roles starts with the leader of the source.
	roles []role
	// checkWhole returns nil if every node has a current copy of everything.
	checkWhole func(context.Context) error
}

// A role is a job that one node has at a time.
type role struct {
	name string
	// holder returns that node's index. The cluster must be whole.
	holder func(*run) int
}

// An outage takes a node away, and brings it back.
type outage struct {
	name       string
	begin, end func(*server.Server, context.Context) error
	// The soak has it last from least to most.
	least, most time.Duration
}

var (
	kill = outage{
		name: "kill", least: time.Second, most: 12 * time.Second,
		begin: func(s *server.Server, _ context.Context) error { return s.Stop() },
		end:   (*server.Server).Restart,
	}
	// A freeze outlasts the time in which the other nodes notice, and now and then a publish's 30 s.
	freeze = outage{
		name: "freeze", least: 12 * time.Second, most: 35 * time.Second,
		begin: func(s *server.Server, _ context.Context) error { return s.Freeze() },
		end:   func(s *server.Server, _ context.Context) error { return s.Thaw() },
	}
	cleanRestart = outage{
		name: "restart", most: 3 * time.Second,
		begin: (*server.Server).Shutdown,
		end:   (*server.Server).Restart,
	}
)

func (o outage) applyTo(r *run, node int) {
	r.logf("%s node %d", o.name, node+1)
	s := r.site.cluster.Nodes[node]
	require.NoError(r, o.begin(s, r.ctx))
	r.sleepBetween(o.least, o.most)
	require.NoError(r, o.end(s, r.ctx))
	r.logf("node %d is back", node+1)
}

// faults returns those that every kind of cluster has.
func (c *cluster) faults() []fault {
	faults := []fault{
		{"roll the cluster", 1, func(r *run) {
			for node := range c.Nodes {
				cleanRestart.applyTo(r, node)
				c.awaitWhole(r.ctx, r.T)
			}
		}},
		{"lose the majority", 2, func(r *run) {
			for _, node := range r.random.Perm(len(c.Nodes))[:len(c.Nodes)/2+1] {
				r.logf("kill node %d", node+1)
				require.NoError(r, c.Nodes[node].Stop())
			}
			r.sleepBetween(5*time.Second, 20*time.Second)
			require.NoError(r, c.Revive(r.ctx))
		}},
	}
	for _, o := range []outage{kill, freeze, cleanRestart} {
		for _, role := range c.roles {
			faults = append(faults, fault{o.name + " " + role.name, 1, func(r *run) { o.applyTo(r, role.holder(r)) }})
		}
	}
	return faults
}

func (c *cluster) awaitWhole(ctx context.Context, t *testing.T) {
	repeatUntilSuccess(ctx, t, "the cluster to be whole", c.checkWhole)
}

// repeatUntilSuccess repeats a call to a cluster until it succeeds.
func repeatUntilSuccess(ctx context.Context, t *testing.T, what string, call func(context.Context) error) {
	t.Helper()
	deadline := time.Now().Add(clusterWaitLimit)
	for {
		callCtx, cancel := context.WithTimeout(ctx, 30*time.Second)
		err := call(callCtx)
		cancel()
		if err == nil {
			return
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			require.NoError(t, fmt.Errorf("waiting for %s: %w", what, err))
		}
		time.Sleep(500 * time.Millisecond)
	}
}

// awaitFlow returns once every consumer has handled a message that was published after the call.
func (r *run) awaitFlow() {
	since := time.Now()
	r.awaitWithin(clusterWaitLimit, "each consumer to handle a new message", func() bool {
		return !slices.ContainsFunc(r.site.consumers, func(c promise) bool { return !r.ledger.handledSince(c.consumer, since, is(offered)) })
	})
}

// queue returns the name of a consumer's queue or, on Kafka, its group.
func (r *run) queue(c promise) string { return r.service.Topic + "-" + c.consumer }

func (r *run) anyConsumer() promise { return r.site.consumers[r.random.IntN(len(r.site.consumers))] }
