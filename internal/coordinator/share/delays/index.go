// Package delays keeps copies of delayed records in order of their due time,
// on disk. It does no I/O of its own, and is not safe for concurrent use.
//
// The index is a few sorted runs in two append-only logs, its levels. New
// records make a run on the first. When there are many runs of like size they
// are merged into one on the second, a step at a time: a step takes the earliest
// entries from the fronts of some runs and appends them to another, so every
// run is sorted at all times and a crash leaves nothing to repair. Memory and
// start-up see only the list of runs, which grows with the logarithm of the index.
package delays

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// Fresh and Merged are the levels of an index. They count from 1.
const (
	Fresh uint8 = 1 + iota
	Merged
)

const (
	// fanIn runs of one size class are merged. Each class holds runs fanIn times as large as the one before.
	fanInBits, smallestClassBits = 3, 7
	fanIn                        = 1 << fanInBits
	// maxRuns makes new records wait for merging to catch up.
	maxRuns = 96
	// slackBytes is how much of a level may be consumed entries, beyond the size of the waiting ones, before its
	// oldest run is moved so that the log can be trimmed.
	slackBytes = 16 << 20
)

// An Entry is one delayed record.
type Entry struct {
	Due   int64  // Unix milliseconds
	Batch []byte // the record alone, as a consumer gets it
	// Source is its offset in its partition. Level and Offset are set by Take.
	Source int64
	Level  uint8
	Offset int64
}

func compare(a, b Entry) int {
	return cmp.Or(cmp.Compare(a.Due, b.Due), cmp.Compare(a.Source, b.Source))
}

// A run is a sorted run: the offsets next..end-1 of a level, in order of due time.
type run struct {
	level        uint8
	next, end    int64
	due, lastDue int64 // of its first and its last entry
	bytes        int64
	endPosition  int64 // level.written just after the run's last entry was written
	merging      bool  // not stored
}

type level struct {
	end     int64 // the log's next offset
	written int64 // bytes, ever
}

// An Index is a value, whose zero value is empty. Change a Clone, and keep that once it is stored.
type Index struct {
	levels [1 + Merged]level
	runs   []run
}

// Clone returns an index that can be changed apart from x.
func (x *Index) Clone() Index { return Index{levels: x.levels, runs: slices.Clone(x.runs)} }

// Len returns how many records wait.
func (x *Index) Len() (n int64) {
	for _, r := range x.runs {
		n += r.end - r.next
	}
	return n
}

// Full reports whether Add must wait for Merge.
func (x *Index) Full() bool { return len(x.runs) >= maxRuns }

// NextDue returns the earliest due time, or math.MaxInt64.
func (x *Index) NextDue() int64 {
	due := int64(math.MaxInt64)
	for _, r := range x.runs {
		due = min(due, r.due)
	}
	return due
}

// Floor returns the offset of a level below which the index needs nothing.
func (x *Index) Floor(level uint8) int64 {
	floor := x.levels[level].end
	for _, r := range x.runs {
		if r.level == level {
			floor = min(floor, r.next)
		}
	}
	return floor
}

// Add sorts the entries, and returns the pages to append to the Fresh level.
func (x *Index) Add(entries []Entry) []Page {
	slices.SortFunc(entries, compare)
	return x.appendRun(Fresh, entries)
}

// appendRun extends the level's last run if it can. So records with equal delays are never merged.
func (x *Index) appendRun(on uint8, entries []Entry) []Page {
	if len(entries) == 0 {
		return nil
	}
	s := &x.levels[on]
	i := slices.IndexFunc(x.runs, func(r run) bool {
		return r.level == on && r.end == s.end && r.lastDue <= entries[0].Due && !r.merging
	})
	if i < 0 {
		i = len(x.runs)
		x.runs = append(x.runs, run{level: on, next: s.end, due: entries[0].Due})
	}
	r := &x.runs[i]
	for _, e := range entries {
		r.bytes += int64(len(e.Batch))
		s.written += int64(len(e.Batch))
	}
	s.end += int64(len(entries))
	r.end, r.lastDue, r.endPosition = s.end, entries[len(entries)-1].Due, s.written
	return paginate(entries)
}

// A Reader returns at least one entry of a level, in order from an offset.
type Reader func(level uint8, offset int64) ([]Entry, error)

// Take removes and returns the earliest entries that are due, up to a count and about maxBytes.
func (x *Index) Take(read Reader, now, count int64, maxBytes int) ([]Entry, error) {
	return x.pop(read, func(r *run) bool { return r.due <= now }, count, maxBytes)
}

// pop takes entries in order from the runs that are eligible. After an error, drop the index.
func (x *Index) pop(read Reader, eligible func(*run) bool, count int64, maxBytes int) (taken []Entry, err error) {
	ahead := make([][]Entry, len(x.runs))
	peek := func(i int) (Entry, error) {
		r := &x.runs[i]
		if len(ahead[i]) == 0 {
			if ahead[i], err = read(r.level, r.next); err != nil {
				return Entry{}, err
			}
		}
		return ahead[i][0], nil
	}
	for int64(len(taken)) < count && maxBytes > 0 {
		i := x.earliest(eligible)
		if i < 0 {
			break
		}
		e, err := peek(i)
		if err != nil {
			return nil, err
		}
		r := &x.runs[i]
		taken, maxBytes = append(taken, e), maxBytes-len(e.Batch)
		r.next, r.bytes, ahead[i] = r.next+1, r.bytes-int64(len(e.Batch)), ahead[i][1:]
		if r.next < r.end {
			if e, err = peek(i); err != nil {
				return nil, err
			}
			r.due = e.Due
		}
	}
	x.runs = slices.DeleteFunc(x.runs, func(r run) bool { return r.next == r.end })
	return slices.DeleteFunc(taken, Entry.IsLost), nil
}

func (x *Index) earliest(eligible func(*run) bool) int {
	best := -1
	for i := range x.runs {
		if r := &x.runs[i]; r.next < r.end && eligible(r) && (best < 0 || r.due < x.runs[best].due) {
			best = i
		}
	}
	return best
}

// NeedsMerge reports whether Merge has work.
func (x *Index) NeedsMerge() bool { return len(x.toMerge()) > 0 }

// Merge moves about maxBytes, and returns the pages to append to the Merged level.
func (x *Index) Merge(read Reader, maxBytes int) ([]Page, error) {
	for _, i := range x.toMerge() {
		x.runs[i].merging = true
	}
	entries, err := x.pop(read, func(r *run) bool { return r.merging }, math.MaxInt64, maxBytes)
	return x.appendRun(Merged, entries), err
}

// toMerge picks the runs of the merge in progress, or else of the next.
func (x *Index) toMerge() (picked []int) {
	var classes [64 / fanInBits][]int
	for i, r := range x.runs {
		if r.merging {
			picked = append(picked, i)
		}
		class := bits.Len64(uint64(r.bytes)>>smallestClassBits) / fanInBits
		classes[class] = append(classes[class], i)
	}
	if picked != nil {
		return picked
	}
	for _, class := range classes {
		if len(class) >= fanIn {
			return class
		}
	}
	return append(x.pinningRun(Fresh), x.pinningRun(Merged)...)
}

// pinningRun returns a level's oldest run, if that keeps much dead space from being trimmed.
func (x *Index) pinningRun(on uint8) []int {
	oldest, alive := -1, int64(0)
	for i, r := range x.runs {
		if r.level != on {
			continue
		}
		alive += r.bytes
		if oldest < 0 || r.next < x.runs[oldest].next {
			oldest = i
		}
	}
	if oldest < 0 {
		return nil
	}
	if r := x.runs[oldest]; x.levels[on].written-(r.endPosition-r.bytes) > 2*alive+slackBytes {
		return []int{oldest}
	}
	return nil
}
