package faulttest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mulligan/mulligan/internal/testbrokers"
	"github.com/mulligan/mulligan/internal/testbrokers/server"
)

// metadataStore is the Raft group in which RabbitMQ keeps its queues' definitions.
const metadataStore = "rabbitmq_metadata"

// listMembers prints a line for each member of each Raft group: the group, the node,
// its state, and whether it has written all that was committed a moment before.
// The management API would not do, since its figures are seconds old. A follower that
// has missed an idle queue's last entry can stay behind until the next, so each queue
// with such a one is sent a command that changes nothing.
const listMembers = `
Groups = [{<<"` + metadataStore + `">>, ` + metadataStore + `} |
	[{element(4, amqqueue:get_name(Q)), element(1, amqqueue:get_pid(Q))} || Q <- rabbit_amqqueue:list(), amqqueue:get_type(Q) =:= rabbit_quorum_queue]],
Nodes = rabbit_nodes:list_members(),
Metric = fun(Key, Id, Node) -> maps:get(Key, ra:key_metrics({Id, Node}), -1) end,
Commits = [{Name, Id, lists:max([Metric(commit_index, Id, N) || N <- Nodes])} || {Name, Id} <- Groups],
timer:sleep(300),
[io:format("member ~s ~s ~p ~p~n", [Name, N, Metric(state, Id, N), Metric(last_written_index, Id, N) >= Commit]) || {Name, Id, Commit} <- Commits, N <- Nodes],
[rabbit_quorum_queue:reclaim_memory(<<"/">>, Name) || {Name, Id, Commit} <- tl(Commits), lists:any(fun(N) -> Metric(last_written_index, Id, N) < Commit end, Nodes)],
ok.`

// A rabbitMQAdmin inspects a cluster with rabbitmqctl. It knows a node by its index.
type rabbitMQAdmin struct{ *server.Cluster }

func rabbitMQCluster(t *testing.T) site {
	a := rabbitMQAdmin{server.StartCluster(t, server.RabbitMQ)}
	c := &cluster{Cluster: a.Cluster, roles: []role{
		{"the leader of the queue", func(r *run) int { return a.leader(r, r.queue(byKey)) }},
		{"the leader of a wait queue", func(r *run) int { return a.leader(r, r.queue(byKey)+"-retry-250ms") }},
		{"the leader of the dead-letter queue", func(r *run) int { return a.leader(r, r.queue(byKey)+"-dlq") }},
		{"the leader of the metadata store", func(r *run) int { return a.leader(r, metadataStore) }},
	}}
	c.checkWhole = func(ctx context.Context) error {
		_, err := a.leadersIfWhole(ctx)
		return err
	}
	c.awaitWhole(t.Context(), t)
	return site{
		url: a.URL(), cluster: c, consumers: []promise{byKey}, faults: c.faults(),
		newLetters: rabbitMQLetters(t, func() string { return a.Running()[0].Env[testbrokers.EnvRabbitMQ] }),
	}
}

func (a rabbitMQAdmin) leader(r *run, group string) int {
	var leaders map[string]int
	repeatUntilSuccess(r.ctx, r.T, "the leader of "+group, func(ctx context.Context) (err error) {
		leaders, err = a.leadersIfWhole(ctx)
		return err
	})
	node, found := leaders[group]
	if !found {
		r.Fatalf("%s is not among the Raft groups %v", group, leaders)
	}
	return node
}

// leadersIfWhole returns the leader of each Raft group, if all the other nodes follow it closely.
func (a rabbitMQAdmin) leadersIfWhole(ctx context.Context) (map[string]int, error) {
	out, err := a.Nodes[0].RabbitMQCtl(ctx, "eval", listMembers)
	if err != nil {
		return nil, err
	}
	states := map[string][]string{metadataStore: make([]string, len(a.Nodes))}
	for line := range strings.Lines(out) {
		var group, name, state string
		var current bool
		if _, err := fmt.Sscanf(line, "member %s %s %s %t", &group, &name, &state, &current); err != nil {
			continue
		}
		if !current {
			state += " that lags"
		}
		if states[group] == nil {
			states[group] = make([]string, len(a.Nodes))
		}
		for node := range a.Nodes {
			if name == server.RabbitMQNodeName(node) {
				states[group][node] = state
			}
		}
	}
	leaders := map[string]int{}
	for group, members := range states {
		if !slices.Equal(slices.Sorted(slices.Values(members)), []string{"follower", "follower", "leader"}) {
			return nil, fmt.Errorf("the members of %s are %q", group, members)
		}
		leaders[group] = slices.Index(members, "leader")
	}
	return leaders, nil
}
