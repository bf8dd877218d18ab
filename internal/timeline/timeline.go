// Package timeline is a priority queue of things that fall due.
package timeline

import (
	"cmp"
	"container/heap"
	"iter"
	"slices"
	"time"
)

// Timeline hands out items by their time, and those with the same time in the
// order that they were added. The zero value is empty. It is not safe for
// concurrent use.
type Timeline[T any] struct {
	entries entries[T]
	added   uint64
}

// Add enters item, to fall due at the given time.
func (t *Timeline[T]) Add(due time.Time, item T) {
	t.added++
	heap.Push(&t.entries, entry[T]{due: due, order: t.added, item: item})
}

// Len returns the number of items, due or not.
func (t *Timeline[T]) Len() int { return len(t.entries) }

// Pop removes and returns the earliest item, if it is due by now.
func (t *Timeline[T]) Pop(now time.Time) (item T, ok bool) {
	if len(t.entries) == 0 || t.entries[0].due.After(now) {
		return item, false
	}
	return heap.Pop(&t.entries).(entry[T]).item, true
}

// Advance makes the chosen items due by now.
func (t *Timeline[T]) Advance(now time.Time, chosen func(T) bool) {
	for i, e := range t.entries {
		if e.due.After(now) && chosen(e.item) {
			t.entries[i].due = now
		}
	}
	heap.Init(&t.entries)
}

// After yields the items that are not due by now, in no order.
func (t *Timeline[T]) After(now time.Time) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, e := range t.entries {
			if e.due.After(now) && !yield(e.item) {
				return
			}
		}
	}
}

// Alarm returns a channel that fires when the earliest item is due, or nil if
// there is none.
func (t *Timeline[T]) Alarm() <-chan time.Time {
	if len(t.entries) == 0 {
		return nil
	}
	return time.After(time.Until(t.entries[0].due))
}

type entry[T any] struct {
	due   time.Time
	order uint64
	item  T
}

type entries[T any] []entry[T]

func (e entries[T]) Len() int      { return len(e) }
func (e entries[T]) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *entries[T]) Push(x any)   { *e = append(*e, x.(entry[T])) }

func (e entries[T]) Less(i, j int) bool {
	return cmp.Or(e[i].due.Compare(e[j].due), cmp.Compare(e[i].order, e[j].order)) < 0
}

func (e *entries[T]) Pop() any {
	last := len(*e) - 1
	popped := (*e)[last]
	*e = slices.Delete(*e, last, last+1)
	return popped
}
