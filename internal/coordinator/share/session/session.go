// Package session keeps the share sessions of KIP-932. A session is the list of partitions that one member fetches
// from, so that each request need only name the changes. Sessions are not stored, and end with their connection.
// The package has no I/O, goroutines or clock, and is not safe for concurrent use.
package session

import (
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"skerry/protocol"
)

// OpenEpoch and CloseEpoch are the epochs with which a request opens and closes a session.
const OpenEpoch, CloseEpoch = 0, -1

// A Key names the member that a session belongs to.
type Key struct{ Group, Member string }

// A Table holds the sessions of all share groups. P is the type that names a partition. The zero Table is empty.
type Table[P comparable] struct {
	byKey      map[Key]*session[P]
	partitions int // in all sessions
}

type session[P comparable] struct {
	connection uint64
	principal  string
	epoch      int32 // of the next request
	partitions []P
	closed     chan struct{}
}

// Open replaces a member's session with an empty one, unless there would be more than limit.
// It returns a channel that is closed when the session ends.
func (t *Table[P]) Open(key Key, connection uint64, principal string, limit int) (closed <-chan struct{}, err error) {
	t.remove(key)
	if len(t.byKey) >= limit {
		return nil, kerr.ShareSessionLimitReached
	}
	if t.byKey == nil {
		t.byKey = map[Key]*session[P]{}
	}
	s := &session[P]{connection: connection, principal: principal, epoch: 1, closed: make(chan struct{})}
	t.byKey[key] = s
	return s.closed, nil
}

// Advance checks the epoch of a request in an open session, and moves on to the next or closes the session.
// It returns the same channel as Open did.
func (t *Table[P]) Advance(key Key, principal string, epoch int32) (closed <-chan struct{}, err error) {
	s := t.byKey[key]
	switch {
	case s == nil || s.principal != principal:
		return nil, kerr.ShareSessionNotFound
	case epoch == CloseEpoch:
		t.remove(key)
	case epoch != s.epoch:
		return nil, kerr.InvalidShareSessionEpoch
	default:
		s.epoch = s.epoch%math.MaxInt32 + 1
	}
	return s.closed, nil
}

// Update changes the partitions of an open session, and returns all of them and the new ones.
// If the sessions would then have more than limit partitions together, it closes this one instead.
func (t *Table[P]) Update(key Key, named, forgotten []P, limit int) (all, added []P, err error) {
	s := t.byKey[key]
	all, added = updated(s.partitions, named, forgotten)
	growth := len(all) - len(s.partitions)
	if t.partitions+growth > limit {
		t.remove(key)
		return nil, nil, protocol.Errorf(kerr.ShareSessionLimitReached,
			"The share sessions would have more than %d partitions in all.", limit)
	}
	t.partitions += growth
	s.partitions = all
	return all, added, nil
}

// updated returns a new list, rotated by one place so that no partition is always served first.
func updated[P comparable](before []P, named, forgotten []P) (after, added []P) {
	shift := min(len(before), 1)
	after = slices.Concat(before[shift:], before[:shift])
	if len(named)+len(forgotten) == 0 {
		return after, nil
	}
	wanted := make(map[P]bool, len(after))
	for _, p := range after {
		wanted[p] = true
	}
	for _, p := range named {
		if !wanted[p] {
			wanted[p], added = true, append(added, p)
		}
	}
	for _, p := range forgotten {
		delete(wanted, p)
	}
	unwanted := func(p P) bool { return !wanted[p] }
	added = slices.DeleteFunc(added, unwanted)
	return append(slices.DeleteFunc(after, unwanted), added...), added
}

// Has reports whether a member has a session.
func (t *Table[P]) Has(key Key) bool { return t.byKey[key] != nil }

// Keys yields the members that have a session.
func (t *Table[P]) Keys() iter.Seq[Key] { return maps.Keys(t.byKey) }

// Disconnect closes the sessions that were opened on a connection, and returns their members.
func (t *Table[P]) Disconnect(connection uint64) (ended []Key) {
	for key, s := range t.byKey {
		if s.connection == connection {
			t.remove(key)
			ended = append(ended, key)
		}
	}
	return ended
}

func (t *Table[P]) remove(key Key) {
	if s := t.byKey[key]; s != nil {
		t.partitions -= len(s.partitions)
		close(s.closed)
		delete(t.byKey, key)
	}
}
