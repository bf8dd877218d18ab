package operatortest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
)

// operator takes random steps on one service, round by round.
type operator struct {
	terminal
	random *rand.Rand
	// upcoming is a shuffle of all the steps, so that each comes even in a short run.
	upcoming []step
	// saved holds each letter as it was last listed, by its payload. That is also its line in an export.
	saved map[string]string
}

func newOperator(s *service, random *rand.Rand) *operator {
	return &operator{terminal: terminal{service: s}, random: random, saved: map[string]string{}}
}

// work ends by redriving all that is left, so every message is then handled, purged or replaced.
func (o *operator) work(ctx context.Context, rounds int) error {
	if err := o.endRound(ctx, claims{}); err != nil {
		return err
	}
	for round := range rounds {
		fmt.Fprintf(&o.history, "round %d\n", round+1)
		said, err := o.runTogether(ctx, o.nextSteps())
		if err != nil {
			return errors.Join(append(o.ledger.faultsSoFar(), err)...)
		}
		if err := o.endRound(ctx, said); err != nil {
			return err
		}
	}

	fmt.Fprintln(&o.history, "last round")
	o.ledger.fixAll()
	said, err := o.runTogether(ctx, []step{stepRunner.redriveAll})
	if err != nil {
		return err
	}
	if err := o.stop(); err != nil {
		return err
	}
	return o.audit(ctx, said)
}

// nextSteps returns two steps twice as often as one.
func (o *operator) nextSteps() []step {
	if len(o.upcoming) < 2 {
		more := slices.Clone(steps)
		o.random.Shuffle(len(more), func(i, j int) { more[i], more[j] = more[j], more[i] })
		o.upcoming = append(o.upcoming, more...)
	}
	n := pick(o.random, []int{1, 2, 2})
	chosen := o.upcoming[:n]
	o.upcoming = o.upcoming[n:]
	return chosen
}

// runTogether runs the steps at once, and waits for all that they say they have sent.
func (o *operator) runTogether(ctx context.Context, chosen []step) (claims, error) {
	letters := o.ledger.deadLetters()
	each, errs := make([]claims, len(chosen)), make([]error, len(chosen))
	var running sync.WaitGroup
	for i, step := range chosen {
		t := stepRunner{operator: o, random: rand.New(rand.NewPCG(o.random.Uint64(), 0)), letters: letters, alone: len(chosen) == 1}
		running.Go(func() { each[i], errs[i] = step(t, ctx) })
	}
	running.Wait()

	var said claims
	for _, c := range each {
		said.add(c)
	}
	if err := errors.Join(errs...); err != nil {
		return said, err
	}
	var edits []string
	for _, e := range said.edits {
		if e.sent {
			edits = append(edits, e.payload)
		}
	}
	return said, o.awaitDeliveries(ctx, edits, totalDone(said.redrives))
}

// endRound has new letters arrive before the audit's listing, which gives the next round their ids.
func (o *operator) endRound(ctx context.Context, said claims) error {
	if err := o.receive(ctx, o.random); err != nil {
		return err
	}
	return o.audit(ctx, said)
}

// receive adds three dead letters, one of them with the shared id. A third of
// all letters fail again after their first redrive.
func (o *operator) receive(ctx context.Context, random *rand.Rand) error {
	orders := make([]order, 3)
	for i := range orders {
		orders[i] = order{payload: o.newPayload(), cause: pick(random, causes), key: pick(random, keys), sharesID: i == 0}
		o.ledger.expect(orders[i], pick(random, []int{1, 1, 2}))
	}
	fmt.Fprintf(&o.history, "  these fail: %v\n", orders)
	return o.publish(ctx, orders)
}

func (o *operator) audit(ctx context.Context, said claims) error {
	out := o.run(ctx, "list", "billing")
	if err := out.require(statusDone); err != nil {
		return err
	}
	after, err := decodeLines[listed](out.stdout)
	if err != nil {
		return err
	}
	for i, line := range slices.Collect(strings.Lines(out.stdout)) {
		o.saved[after[i].Payload] = line
	}
	return o.ledger.audit(said, after)
}
