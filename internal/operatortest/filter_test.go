package operatortest

import (
	"math/rand/v2"
	"slices"
)

var (
	causes = []string{"card declined", "gateway timeout", "stock locked"}
	keys   = []string{"north", "south", "east"}
)

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

// filter is a command's flags, with what they mean.
type filter struct {
	flags   []string
	selects selector
	limit   int
	// ambiguous is set for an id that several letters have.
	ambiguous bool
}

func withPayload(payloads ...string) selector {
	return func(e *entry) bool { return slices.Contains(payloads, e.payload) }
}

func withCause(cause string) selector {
	return func(e *entry) bool { return e.cause == cause }
}

func (t stepRunner) byCause() filter {
	cause := pick(t.random, causes)
	return filter{flags: []string{"--error", cause}, selects: withCause(cause)}
}

func (t stepRunner) byKey() filter {
	key := pick(t.random, keys)
	return filter{flags: []string{"--key", key}, selects: func(e *entry) bool { return e.key == key }}
}

func (t stepRunner) byPayload() filter {
	payload := pick(t.random, t.letters).payload
	return filter{flags: []string{"--contains", payload}, selects: withPayload(payload)}
}

// byID selects every letter that has the id.
func (t stepRunner) byID() filter {
	id := pick(t.random, t.withSteadyIDs()).id
	payloads := t.payloadsWithID(id)
	return filter{flags: []string{"--id", id}, selects: withPayload(payloads...), ambiguous: len(payloads) > 1}
}

func (t stepRunner) firstTwo() filter {
	return filter{flags: []string{"--limit", "2"}, selects: everything, limit: 2}
}

// withSteadyIDs leaves out the letters to which another command could give new ids meanwhile.
func (t stepRunner) withSteadyIDs() []entry {
	return slices.DeleteFunc(slices.Clone(t.letters), func(e entry) bool { return e.sharesID && !t.alone })
}

func (t stepRunner) payloadsWithID(id string) (payloads []string) {
	for _, e := range t.letters {
		if e.id == id {
			payloads = append(payloads, e.payload)
		}
	}
	return payloads
}

func (t stepRunner) readingFilter() filter {
	return pick(t.random, []filter{{selects: everything}, {selects: everything}, t.byCause(), t.byKey()})
}

func (t stepRunner) changingFilter() filter {
	return pick(t.random, []filter{t.byCause(), t.byKey(), t.byPayload(), t.byID(), t.firstTwo()})
}

var all = filter{flags: []string{"--all"}, selects: everything}
