package faulttest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/brokers"
)

const (
	// Each producer publishes keys of its own, one batch at a time.
	producers = 2
	// A share of the messages goes out in about this many batches a producer, a publishInterval apart.
	batches         = 16
	publishInterval = 150 * time.Millisecond
)

// A load describes the messages of a run.
type load struct {
	// keys is the number in each producer; the default is 16.
	keys int
	// failing is the fraction of messages that are not healthy.
	failing float64
	// behaviours are those of the failing messages; the default is a mix.
	behaviours []behaviour
	// work is the mean time of a handler call.
	work time.Duration
	// batch is how many messages a producer publishes in each publishInterval, after startPublishing.
	batch int
}

func (ld load) keysOfProducer() int { return max(ld.keys, 16) }

type producer struct {
	number int
	random *rand.Rand
	made   int
	// firstKey is the lowest number that a key has now.
	firstKey int
	// publisher, if set, takes the place of the run's.
	publisher message.Publisher
}

func (p *producer) next(ld load) (task, string) {
	p.made++
	t := task{ID: p.made*producers + p.number, Behaviour: healthy, Work: time.Duration(p.random.ExpFloat64() * float64(ld.work))}
	if p.random.Float64() < ld.failing {
		behaviours := ld.behaviours
		if behaviours == nil {
			behaviours = []behaviour{flaky, flaky, flaky, poison, permanent}
		}
		t.Behaviour = behaviours[p.random.IntN(len(behaviours))]
	}
	return t, fmt.Sprintf("key-%d-%d", p.number, p.firstKey+p.random.IntN(ld.keysOfProducer()))
}

// publishDuring has n more messages confirmed. It spreads them so that
// publishing starts before fault and, as a rule, outlasts it.
func (r *run) publishDuring(n int, fault func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var publishers sync.WaitGroup
	defer publishers.Wait()
	defer cancel()

	var over atomic.Bool
	target := len(r.ledger.confirmed) + n
	for _, p := range r.producers {
		share := (n + p.number) / producers
		publishers.Go(func() {
			size := max(share/batches, 4)
			for left := share; left > 0 && ctx.Err() == nil; {
				pause, batch := publishInterval, min(size, left)
				if left <= share/3 && !over.Load() {
					pause, batch = 3*publishInterval, min(2, left) // make the rest last
				}
				next := time.After(pause)
				if r.publish(p, batch) {
					left -= batch
				}
				<-next
			}
		})
	}
	fault()
	over.Store(true)
	r.await("the publishes to be confirmed", func() bool { return len(r.ledger.confirmed) == target })
}

// startPublishing has each producer publish a batch in each publishInterval. stopPublishing
// returns once the publishes in progress have.
func (r *run) startPublishing() {
	ctx, cancel := context.WithCancel(r.ctx)
	var publishers sync.WaitGroup
	for _, p := range r.producers {
		publishers.Go(func() {
			for ctx.Err() == nil {
				next := time.After(publishInterval)
				r.publish(p, r.load.batch)
				<-next
			}
		})
	}
	r.stopPublishing = func() {
		cancel()
		publishers.Wait()
	}
	r.Cleanup(r.stopPublishing)
}

// publishBacklog has n more messages confirmed at once.
func (r *run) publishBacklog(n int) {
	for batch := range slices.Chunk(make([]struct{}, n), 50) {
		require.True(r, r.publish(r.producers[0], len(batch)))
	}
	r.readLedger()
}

// publish never repeats a message, so every duplicate is the product's.
func (r *run) publish(p *producer, n int) (ok bool) {
	ids, msgs := make([]int, n), make([]*message.Message, n)
	for i := range n {
		t, key := p.next(r.load)
		ids[i], msgs[i] = t.ID, r.offer(t, key)
	}
	return r.send(cmp.Or(p.publisher, r.publisher), ids, msgs)
}

func (r *run) offer(t task, key string) *message.Message {
	payload, _ := json.Marshal(t) // it holds only numbers and text
	msg := message.NewMessage(watermill.NewUUID(), payload)
	brokers.SetKey(msg, key)
	r.entries.note(entry{event: offered, id: t.ID, key: key, behaviour: t.Behaviour})
	return msg
}

func (r *run) send(publisher message.Publisher, ids []int, msgs []*message.Message) (ok bool) {
	if err := publisher.Publish(r.service.Topic, msgs...); err != nil {
		r.logf("%v", err)
		return false
	}
	for _, id := range ids {
		r.entries.note(entry{event: confirmed, id: id})
	}
	return true
}
