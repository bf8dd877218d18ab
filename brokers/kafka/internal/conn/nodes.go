package conn

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/internal/wait"
)

const (
	// AskNextAfter is how long a node has to answer before the next is asked as well.
	AskNextAfter = 500 * time.Millisecond
	// rotateEvery keeps the driver from relying on a node that answers but is cut off from the rest.
	rotateEvery = 3 * time.Second
	// mostAsks bounds the connections that a burst of callers opens.
	mostAsks = 4
	// checkListedEvery is how often a node that owes an answer is looked up.
	checkListedEvery = 500 * time.Millisecond
)

var errNodeDropped = errors.New("the cluster has dropped this node")

// nodes is the cluster's members, as it last listed them.
type nodes struct {
	askSlots chan struct{}

	mu    sync.Mutex
	addrs map[int32]string
	// seen has every address that was ever listed. A gateway may name a coordinator that never is.
	seen map[string]bool
	// order has the addresses, beginning with the one that is asked first.
	order     []string
	rotatedAt time.Time
}

// AskAny sends a request that every node can answer, and that is safe to send to several.
func AskAny[T any](ctx context.Context, c *Cluster, request func(*sarama.Broker) (T, error)) (response T, err error) {
	select {
	case c.nodes.askSlots <- struct{}{}:
		defer func() { <-c.nodes.askSlots }()
	case <-ctx.Done():
		return response, unreachableError{fmt.Errorf("no answer from the cluster: %w", ctx.Err())}
	}
	addrs := c.nodes.inOrder()
	if len(addrs) == 0 {
		if err := c.bootstrap(ctx); err != nil {
			return response, err
		}
		addrs = c.nodes.inOrder()
	}
	// The seeds come last, for a cluster whose nodes have all been replaced.
	for _, seed := range c.config.seeds {
		if !slices.Contains(addrs, seed) {
			addrs = append(addrs, seed)
		}
	}
	response, addr, err := firstAnswer(ctx, c, addrs, request)
	c.nodes.prefer(addr)
	return response, err
}

// bootstrap goes from a seed to an address that the cluster advertises, as every
// request will, so that a wrong advertised listener is found at once.
func (c *Cluster) bootstrap(ctx context.Context) error {
	metadata, seed, err := firstAnswer(ctx, c, c.config.seeds, c.metadataRequest(nil))
	if err != nil {
		return err
	}
	var advertised []string
	for _, node := range metadata.Brokers {
		advertised = append(advertised, node.Addr())
	}
	if !slices.Contains(advertised, seed) {
		_, addr, err := firstAnswer(ctx, c, advertised, c.metadataRequest(nil))
		if err != nil {
			return fmt.Errorf("%s answers, but no address that it advertises does (check advertised.listeners): %v", seed, err) //nolint:errorlint // trying again would not help
		}
		seed = addr
	}
	c.nodes.update(metadata)
	c.nodes.prefer(seed)
	return nil
}

// firstAnswer tries the addresses in turn, and does not wait for a silent one.
func firstAnswer[T any](ctx context.Context, c *Cluster, addrs []string, request func(*sarama.Broker) (T, error)) (none T, addr string, _ error) {
	type answer struct {
		response T
		addr     string
		err      error
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	answers := make(chan answer, len(addrs))
	var errs []error
	for asked := 0; len(errs) < len(addrs); {
		var askNext <-chan time.Time
		if asked < len(addrs) {
			addr := addrs[asked]
			calls.Go(func() {
				response, err := call(ctx, c, addr, ToAsk, request)
				answers <- answer{response, addr, err}
			})
			asked, askNext = asked+1, time.After(AskNextAfter)
		}
		select {
		case a := <-answers:
			if a.err == nil {
				return a.response, a.addr, nil
			}
			errs = append(errs, a.err)
		case <-askNext:
		}
	}
	return none, "", errors.Join(errs...)
}

// AskNode sends a request that only the node at addr can answer. A node that is
// frozen or cut off closes no connection, so the wait ends when the cluster drops
// it, which is also when others take over its work.
func AskNode[T any](ctx context.Context, c *Cluster, addr string, to Purpose, request func(*sarama.Broker) (T, error)) (T, error) {
	return PollNode(ctx, c, addr, to, 0, request)
}

// PollNode is like AskNode, for a request that a healthy node may hold for the given time.
func PollNode[T any](ctx context.Context, c *Cluster, addr string, to Purpose, held time.Duration, request func(*sarama.Broker) (T, error)) (T, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watch := time.AfterFunc(held+2*checkListedEvery, func() {
		for ctx.Err() == nil {
			err := c.Refresh(ctx, checkListedEvery)
			if err == nil && c.nodes.dropped(addr) {
				cancel(errNodeDropped)
			}
			wait.Sleep(ctx, checkListedEvery)
		}
	})
	defer watch.Stop()
	return call(ctx, c, addr, to, request)
}

func (n *nodes) update(metadata *sarama.MetadataResponse) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.addrs = map[int32]string{}
	for _, node := range metadata.Brokers {
		n.addrs[node.ID()], n.seen[node.Addr()] = node.Addr(), true
	}
	listed := slices.Collect(maps.Values(n.addrs))
	n.order = slices.DeleteFunc(n.order, func(addr string) bool { return !slices.Contains(listed, addr) })
	for _, addr := range listed {
		if !slices.Contains(n.order, addr) {
			n.order = append(n.order, addr)
		}
	}
}

// addr is empty for a node that is not listed.
func (n *nodes) addr(id int32) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.addrs[id]
}

func (n *nodes) dropped(addr string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.seen[addr] && !slices.Contains(n.order, addr)
}

func (n *nodes) inOrder() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.order)
}

func (n *nodes) prefer(addr string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if i := slices.Index(n.order, addr); i > 0 {
		n.order = slices.Concat(n.order[i:], n.order[:i])
	}
}

// rotate has another node asked first, unless that was done within the given time.
func (n *nodes) rotate(unlessWithin time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.order) > 1 && time.Since(n.rotatedAt) >= unlessWithin {
		n.order, n.rotatedAt = slices.Concat(n.order[1:], n.order[:1]), time.Now()
	}
}

// NodeAddr is empty for a node that the cluster does not list.
func (c *Cluster) NodeAddr(id int32) string { return c.nodes.addr(id) }

// NodeAddrs returns the addresses of the nodes that the cluster last listed.
func (c *Cluster) NodeAddrs() []string { return c.nodes.inOrder() }

// RotateNodes has [AskAny] begin with another node, unless it has just changed.
func (c *Cluster) RotateNodes() { c.nodes.rotate(rotateEvery) }

// AskAnyWithRetries is like AskAny, and waits out a failover.
func AskAnyWithRetries[T any](ctx context.Context, c *Cluster, request func(*sarama.Broker) (T, error)) (T, error) {
	return UntilAvailable(ctx, c, FailoverTimeout, func() (T, error) { return AskAny(ctx, c, request) })
}
