package batching

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"
)

// part is the members of one call: a batch, or a piece of one that has failed.
type part struct {
	members []*member
	again   bool
	// next has later members of the same key, which wait for all of these.
	next *part
}

// start makes the call for those of p that have not left.
func (b *Batcher) start(p *part) {
	p.members = b.dropLeft(p.members, context.Canceled)
	if len(p.members) == 0 {
		b.queue(p.next)
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	msgs := make([]*message.Message, len(p.members))
	for i, m := range p.members {
		msgs[i], m.cancel = m.Message, cancel
	}
	b.calls++
	go func() {
		defer cancel()
		verdicts, err := b.cfg.Call(ctx, msgs, p.again)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.calls--
		b.end(p, verdicts, err)
		b.startCalls()
	}()
}

// end gives out the verdicts of a call or, if it has none, splits its members.
func (b *Batcher) end(p *part, verdicts []error, err error) {
	for _, m := range p.members {
		m.cancel = nil
	}
	if err != nil && len(p.members) > 1 {
		b.split(b.dropLeft(p.members, err), p.next)
		return
	}
	if err != nil {
		verdicts = []error{err}
	}
	for i, m := range p.members {
		b.finish(m, verdicts[i])
	}
	b.queue(p.next)
}

// split divides members by their keys, so that the halves can run at once and one that
// hangs holds up no other key. Those of a single key run one half after the other.
func (b *Batcher) split(members []*member, next *part) {
	first, second := halveByKey(members)
	if len(second) > 0 {
		b.queue(&part{members: first, again: true})
		b.queue(&part{members: second, again: true})
		return
	}
	half := len(members) / 2
	b.queue(&part{members: members[:half], again: true, next: &part{members: members[half:], again: true, next: next}})
}

// halveByKey keeps the order within each half. second is empty if there is only one key.
func halveByKey(members []*member) (first, second []*member) {
	// Each key has a rank by its first member, and so has each member with no key.
	ranks, rankOf, count := make([]int, len(members)), map[string]int{}, 0
	for i, m := range members {
		rank, seen := rankOf[m.Key]
		if !seen || m.Key == "" {
			rank = count
			rankOf[m.Key] = rank
			count++
		}
		ranks[i] = rank
	}
	for i, m := range members {
		if 2*ranks[i] < count {
			first = append(first, m)
		} else {
			second = append(second, m)
		}
	}
	return first, second
}

func (b *Batcher) queue(p *part) {
	if p != nil {
		b.parts = append(b.parts, p)
	}
}

// dropLeft finishes the members that have left, and returns the others.
func (b *Batcher) dropLeft(members []*member, verdict error) (staying []*member) {
	for _, m := range members {
		if m.hasLeft() {
			b.finish(m, verdict)
		} else {
			staying = append(staying, m)
		}
	}
	return staying
}
