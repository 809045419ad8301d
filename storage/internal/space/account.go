// Package space accounts for the disk's room, and decides what to do when there is too little.
//
// The store's capacity is the smaller of its volume and its budget. An [Account] has the last [Measurement] of
// both, less what has been allocated since. [State.Plan] is a pure function from those figures to the actions that
// would make room. The package does no I/O: the writer measures and allocates, and package reclaim acts.
package space

import (
	"cmp"
	"math"
	"skerry/storage/internal/wake"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// The store tries to keep this share of its capacity free, up to maxHeadroom.
	headroomShare, maxHeadroom = 16, 128 << 20
	// Data leaves in whole segments, so none may be more than this share of the capacity.
	segmentShare, minSegmentBytes = 16, 1 << 20
	// A log that drops its oldest records has about dropSegments, if all logs are alike.
	dropSegments, minDropBytes = 8, 256 << 10
	// ResumeBytes of room, enough for a large batch, end a shortage.
	ResumeBytes = 2 << 20

	noBudget = math.MaxInt64 / 2
)

// LeastBudget is the smallest budget with which a data directory takes records, given the bytes that no deletion frees.
// Beside the room that ends a shortage, it leaves as much again for the broker's own logs.
func LeastBudget(fixed int64) int64 { return fixed + 2*ResumeBytes }

// Measurement is one look at the volume and the data directory, in bytes.
type Measurement struct {
	// Total is the volume's size. Free leaves out what the reserve still has to take.
	Total, Free int64
	// Used is what counts against Budget, which is 0 if there is none.
	Used, Budget int64
	// Fixed is the part of Used that no deletion frees.
	Fixed int64
	// Leaving is the size of the files that are about to be removed.
	Leaving int64
	Logs    int
}

// Eviction says whether the remote tier's copies can stand in for local ones.
type Eviction int8

// Eviction is undecided until the uploader has looked at the remote tier.
const (
	EvictionUndecided Eviction = iota
	EvictionAllowed
	EvictionForbidden
)

// Counts is what a shortage of space has cost since the store was opened.
type Counts struct {
	// Refusals counts appends. EvictedBytes were local copies of what the remote tier holds.
	Refusals, EvictedBytes                      uint64
	DroppedRanges, DroppedRecords, DroppedBytes uint64
}

// State is what the store knows of its room, in bytes.
type State struct {
	// Free is what the volume has past the reserve, and Unspent is what is left of the budget.
	Free, Unspent int64
	Leaving       int64
	// NoRoomInBudget means that the budget would refuse producers even with no records.
	NoRoomInBudget bool
	// Headroom is how much room the store tries to keep.
	Headroom  int64
	Workspace Workspace
	Eviction  Eviction

	// Rounds counts the attempts to make room. Exhausted means that the last left too little, and none is on its way.
	Rounds    uint64
	Exhausted bool
	// Wanted is the largest allocation that has failed since the last round.
	Wanted int64
	// ShortSince is when an allocation first failed, if none has succeeded since.
	ShortSince time.Time
	// Full means that appends have been refused, and there is still little room.
	Full   bool
	Counts Counts
}

// Room is what producers may take.
func (s *State) Room() int64 { return min(s.Free-s.Workspace.Unused(), s.Unspent) }

// Allowance is Room, but leaves it to the volume to say that it is full if no workspace is kept on it.
func (s *State) Allowance() int64 {
	if s.Workspace.Active() {
		return s.Room()
	}
	return s.Unspent
}

// Expected is the room that there will be once the files that are leaving have gone.
func (s *State) Expected() int64 { return s.Room() + s.Leaving }

// Short reports whether the disk is nearly full, even without the files that are about to be removed.
func (s *State) Short() bool { return s.Expected() < s.Headroom }

// Account is the State that the parts of a store share. It is safe for concurrent use.
type Account struct {
	// Wake starts a round of making room.
	Wake wake.Signal

	mu    sync.Mutex
	state State
	// Every append asks for the limits on segments, so they need no lock.
	segmentBytes, dropBytes atomic.Int64
}

// NewAccount returns an account that limits nothing until its first measurement.
func NewAccount() *Account {
	a := &Account{Wake: wake.New(), state: State{Unspent: noBudget}}
	a.segmentBytes.Store(math.MaxInt64)
	a.dropBytes.Store(math.MaxInt64)
	return a
}

// Now returns the present figures. The workspace's list of files may be used only inside Update.
func (a *Account) Now() *State {
	a.mu.Lock()
	defer a.mu.Unlock()
	return new(a.state)
}

// Update runs a change under the account's lock. The change must not call another part of the store.
func (a *Account) Update(change func(*State)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.state)
}

// Room is State.Room, without a copy of the state. Low means that it is below the headroom.
func (a *Account) Room() (bytes int64, low bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state.Room(), a.state.Room() < a.state.Headroom
}

// Measured replaces the estimates with a new measurement.
func (a *Account) Measured(m Measurement) {
	capacity, unspent := m.Total, int64(noBudget)
	if m.Budget > 0 {
		capacity, unspent = min(m.Total, m.Budget), m.Budget-m.Used
	}
	a.Update(func(s *State) {
		s.Free, s.Unspent, s.Leaving = m.Free, unspent, m.Leaving
		s.NoRoomInBudget = m.Budget > 0 && m.Budget < LeastBudget(m.Fixed)
		s.Headroom = min(capacity/headroomShare, maxHeadroom)
	})
	a.segmentBytes.Store(max(capacity/segmentShare, minSegmentBytes))
	a.dropBytes.Store(max(capacity/dropSegments/int64(m.Logs+1), minDropBytes))
}

// SegmentBytes is the largest that any segment may grow.
func (a *Account) SegmentBytes() int64 { return a.segmentBytes.Load() }

// DropBytes is the largest that a segment may grow in a log that drops its oldest records.
func (a *Account) DropBytes() int64 { return a.dropBytes.Load() }

// JournalBytes sizes a new journal so that a small volume or budget is left mostly to records.
func JournalBytes(m Measurement) int64 {
	const largest, smallest, share = 256 << 20, 16 << 20, 8
	size := int64(largest)
	for size > smallest && (size > min(m.Total, cmp.Or(m.Budget, m.Total))/share || size > m.Free/2) {
		size /= 2
	}
	return size
}
