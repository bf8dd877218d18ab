package rabbitmq

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/topology"
	"github.com/mulligan/mulligan/internal/wait"
)

// waitQueueRetryInterval follows a failure to find or create a wait queue, which the broker logs.
const waitQueueRetryInterval = time.Minute

// waitQueues knows which of a route's wait queues exist. In the background it gets those
// that retries lack: it creates them where that is allowed, and otherwise looks for them again.
type waitQueues struct {
	broker *broker
	route  driver.Route
	log    *slog.Logger
	// provisioned are the tiers that the route should have.
	provisioned topology.Tiers
	tasks       *wait.Group
	// wantedMore says that wanted has grown.
	wantedMore chan struct{}

	mu sync.Mutex
	// existing always has the required tier.
	existing topology.Tiers
	wanted   topology.Tiers
}

func newWaitQueues(b *broker, route driver.Route) *waitQueues {
	return &waitQueues{
		broker: b, route: route, log: b.log.With("consumer", route.Consumer), provisioned: topology.TiersFor(route),
		tasks: wait.NewGroup(), wantedMore: make(chan struct{}, 1), existing: topology.Tiers{topology.RequiredTier},
	}
}

// choose returns the wait queue, and the time to spend in it, for a retry that has remaining
// still to wait of its whole delay. It does no I/O, and any goroutine may call it.
func (w *waitQueues) choose(remaining, delay time.Duration) (queue string, stay time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if best, _ := w.provisioned.Choose(remaining, delay); !w.existing.Has(best) {
		w.want(best)
	} else if spare, found := w.existing.SpareFor(remaining, delay); found {
		w.want(spare)
	}
	tier, stay := w.existing.Choose(remaining, delay)
	return w.route.RetryQueue(tier), stay
}

// want needs w.mu.
func (w *waitQueues) want(tier time.Duration) {
	w.wanted = w.wanted.With(tier)
	wait.Signal(w.wantedMore)
}

// noteMissing takes a queue that a write did not find out of the choice, unless it is the
// required one or no wait queue at all. It does no I/O, and any goroutine may call it.
func (w *waitQueues) noteMissing(queue string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.IndexFunc(w.existing, func(tier time.Duration) bool { return w.route.RetryQueue(tier) == queue })
	if i >= 0 && w.existing[i] != topology.RequiredTier {
		w.existing = w.existing.Without(w.existing[i])
	}
}

// find looks for the optional wait queues. One that the user may not look for is done without.
func (w *waitQueues) find(c *conn.Conn) error {
	for _, tier := range slices.Concat(w.provisioned, topology.SpareTiers).Without(topology.RequiredTier) {
		missing, err := topology.FindMissing(c, []topology.Spec{topology.WaitSpec(w.route, tier)})
		switch {
		case conn.IsDenied(err):
		case err != nil:
			return err
		case len(missing) == 0:
			w.add(tier)
		}
	}
	return nil
}

func (w *waitQueues) add(tier time.Duration) {
	w.broker.scanner.NoteQueue(w.route.RetryQueue(tier))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.existing, w.wanted = w.existing.With(tier), w.wanted.Without(tier)
}

func (w *waitQueues) start() { w.tasks.Go(func() { w.getWanted(w.tasks.Context()) }) }

func (w *waitQueues) stop() { w.tasks.Stop() }

func (w *waitQueues) getWanted(ctx context.Context) {
	var reported topology.Tiers
	for {
		select {
		case <-w.wantedMore:
		case <-ctx.Done():
			return
		}
		failed := false
		for _, tier := range w.takeWanted() {
			err := w.get(ctx, tier)
			if ctx.Err() != nil {
				return
			}
			if err != nil && !reported.Has(tier) {
				reported = reported.With(tier)
				w.report(tier, err)
			}
			failed = failed || err != nil
		}
		if failed {
			wait.Sleep(ctx, waitQueueRetryInterval)
		}
	}
}

func (w *waitQueues) takeWanted() (wanted topology.Tiers) {
	w.mu.Lock()
	defer w.mu.Unlock()
	wanted, w.wanted = w.wanted, nil
	return wanted
}

// get puts a tier into the choice once its queue is known to exist.
func (w *waitQueues) get(ctx context.Context, tier time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, conn.CallTimeout)
	defer cancel()
	spec := topology.WaitSpec(w.route, tier)
	err := w.broker.endpoint.Administer(ctx, func(c *conn.Conn) error {
		if !w.broker.provision {
			return topology.RequireQueue(c, spec.Name)
		}
		created, err := topology.Provision(c, []topology.Spec{spec})
		if len(created) > 0 {
			w.log.Info("created a wait queue, which saves retries some hops", "queue", spec.Name)
		}
		return err
	})
	if err == nil {
		w.add(tier)
	}
	return err
}

// report is silent about a spare tier that may not be created, since nothing provisions one.
func (w *waitQueues) report(tier time.Duration, err error) {
	if w.broker.provision || w.provisioned.Has(tier) {
		w.log.Warn("doing without a wait queue; retries hop through the others", "queue", w.route.RetryQueue(tier), "error", err)
	}
}
