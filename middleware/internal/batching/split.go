package batching

import (
	"context"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
)

// part is the members of one call: a batch, or a piece of one that has failed.
type part struct {
	members []*member
	again   bool
	// next has later members of the same key, which wait for all of these.
	next *part
}

// start makes the call for those of p that have neither left nor expired.
func (b *Batcher) start(p *part) {
	p.members = b.drop(p.members, (*member).hasLeft, context.Canceled)
	p.members = b.drop(p.members, (*member).hasExpired, ErrExpired)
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
		r := result{err: context.Canceled}
		if !p.again || b.cfg.AwaitRepeat(ctx) {
			r = b.call(ctx, msgs)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.calls--
		b.end(p, r)
		b.startCalls()
	}()
}

// end gives out the verdicts of a call, and splits the members that it has not judged.
func (b *Batcher) end(p *part, r result) {
	var unjudged []*member
	for i, m := range p.members {
		m.cancel = nil
		verdict := r.err
		if verdict == nil {
			verdict = r.verdicts[i]
		}
		// Once a call is cancelled, each message that it has yet to reach fails for that alone.
		if verdict != nil && len(p.members) > 1 && (r.err != nil || r.cancelled) {
			unjudged = append(unjudged, m)
		} else {
			b.finish(m, verdict)
		}
	}
	unjudged = b.drop(unjudged, (*member).hasLeft, context.Canceled)
	switch {
	case len(unjudged) == 0:
		b.queue(p.next)
	case r.hung:
		b.separate(unjudged, p.next)
	default:
		b.split(unjudged, p.next)
	}
}

// separate is for a call that hung, since each halving would cost the same wait again.
// Each key gets a call of its own or, if there is only one, each message in turn.
func (b *Batcher) separate(members []*member, next *part) {
	var parts []*part
	ofKey := map[string]*part{}
	for _, m := range members {
		if ofKey[m.Key] == nil || m.Key == "" {
			ofKey[m.Key] = &part{again: true}
			parts = append(parts, ofKey[m.Key])
		}
		ofKey[m.Key].members = append(ofKey[m.Key].members, m)
	}
	if len(parts) > 1 {
		b.parts = append(b.parts, parts...)
		return
	}
	for _, m := range slices.Backward(members) {
		next = &part{members: []*member{m}, again: true, next: next}
	}
	b.queue(next)
}

// split divides members by their keys, so that the halves can run at once.
// Those of a single key run one half after the other.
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

// drop finishes the members that are gone, and returns the others.
func (b *Batcher) drop(members []*member, gone func(*member) bool, verdict error) (staying []*member) {
	for _, m := range members {
		if gone(m) {
			b.finish(m, verdict)
		} else {
			staying = append(staying, m)
		}
	}
	return staying
}
