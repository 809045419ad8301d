// Package alarm keeps named deadlines in order of time. It has no timer and no lock: the owner of a [Queue] guards it,
// sleeps until Next, and then takes the keys that are Due.
package alarm

import (
	"container/heap"
	"time"
)

// A Queue holds at most one deadline for each key. The zero value is empty.
type Queue[K comparable] struct {
	byKey map[K]*entry[K]
	heap  entries[K]
}

type entry[K comparable] struct {
	key   K
	at    time.Time
	index int
}

// Set moves a key's deadline. The zero time cancels it.
func (q *Queue[K]) Set(key K, at time.Time) {
	switch e := q.byKey[key]; {
	case e != nil && at.IsZero():
		heap.Remove(&q.heap, e.index)
		delete(q.byKey, key)
	case e != nil:
		e.at = at
		heap.Fix(&q.heap, e.index)
	case !at.IsZero():
		if q.byKey == nil {
			q.byKey = map[K]*entry[K]{}
		}
		q.byKey[key] = &entry[K]{key: key, at: at}
		heap.Push(&q.heap, q.byKey[key])
	}
}

// At returns a key's deadline, or the zero time.
func (q *Queue[K]) At(key K) time.Time {
	if e := q.byKey[key]; e != nil {
		return e.at
	}
	return time.Time{}
}

// Next returns the soonest deadline, or the zero time.
func (q *Queue[K]) Next() time.Time {
	if len(q.heap) == 0 {
		return time.Time{}
	}
	return q.heap[0].at
}

// Due returns the key of the soonest deadline, if that has passed. It stays set.
func (q *Queue[K]) Due(now time.Time) (key K, due bool) {
	if len(q.heap) == 0 || now.Before(q.heap[0].at) {
		return key, false
	}
	return q.heap[0].key, true
}

// Earlier picks between two deadlines, where the zero time means never.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

type entries[K comparable] []*entry[K]

func (h entries[K]) Len() int           { return len(h) }
func (h entries[K]) Less(i, j int) bool { return h[i].at.Before(h[j].at) }

func (h entries[K]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *entries[K]) Push(x any) {
	e := x.(*entry[K])
	e.index = len(*h)
	*h = append(*h, e)
}

func (h *entries[K]) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last] = nil
	*h = (*h)[:last]
	return e
}
