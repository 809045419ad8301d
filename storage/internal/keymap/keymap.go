// Package keymap finds the records of a log that a later one with the same key supersedes, in a fixed amount of memory.
//
// The keys of the log's dirty part go into a table. If they all fit, a record is looked up there. If not, each
// full table is sorted and written to a file as a run, and so are the keys of the clean part. One merge of the
// runs then leaves a bit for each entry. So the log is read once, and each key is written once.
//
// The file also keeps the progress of long work, across failures and restarts. It is never needed: without room for
// it, a map ends where its table is full.
package keymap

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/base/disk/vfs"
	"skerry/protocol"
)

const (
	version = 1
	// These bound the memory of a merge: a block for each run, and a bit for each entry.
	maxRuns, maxEntries = 1536, 64 << 20
)

var (
	// ErrNoRoom is Grow's refusal.
	ErrNoRoom = errors.New("there is no room for the sorted keys")
	// ErrDamaged means that the file has changed since it was written. The next Build keeps what is sound.
	ErrDamaged = errors.New("the file of sorted keys is damaged")

	errTableFull = errors.New("the table is full")
)

// Options say what to map.
type Options struct {
	// The offsets from Start to Dirty have no key twice. Those from there to End may supersede any.
	Start, Dirty, End int64
	// Scan visits, in order, the batches with offsets in from..to whose records count.
	Scan func(from, to int64, visit func(protocol.Batch) error) error

	FS   vfs.FS
	Name string
	// Identity differs whenever an earlier file of that name must not be believed.
	Identity []byte
	// Grow is told each size that the file is about to have. It may refuse a larger one.
	Grow func(size int64) error
	// SaveBytes of batches are read between two saves of the progress.
	SaveBytes int64
	// SaveAlways writes a file even for less, so that notes are kept.
	SaveAlways bool
	// MaxKeys lowers the size of the table.
	MaxKeys int
}

// Map is not safe for concurrent use, and its methods do I/O.
type Map struct {
	Options
	end   int64
	note  []byte
	table *table
	file  file

	runs    []*run
	entries int
	// The runs hold the clean part up to cleanSaved, and the dirty part up to dirtySaved.
	cleanSaved, dirtySaved int64
	// overflowed means that the table no longer has all dirty keys. OutOfRoom means that the file can take no more.
	overflowed, outOfRoom bool

	loaded *run
	latest []int64 // These are the offsets of the loaded run that stay.
}

// Build maps the keys, going on from where an earlier Build with the same identity stopped.
func Build(ctx context.Context, options Options) (*Map, error) {
	m := &Map{
		Options: options, end: options.End, cleanSaved: options.Start, dirtySaved: options.Dirty,
		table: newTable(cmp.Or(options.MaxKeys, tableKeys)),
		file:  file{fs: options.FS, name: options.Name, grow: options.Grow},
	}
	err := m.resume()
	if err == nil {
		err = m.fill()
	}
	if err == nil && m.overflowed {
		m.table = nil
		slices.SortFunc(m.runs, func(a, b *run) int { return cmp.Compare(a.from, b.from) })
		err = m.file.merge(ctx, m.runs)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Map) fill() error {
	var err error
	if !m.overflowed {
		err = m.read(&m.dirtySaved, m.end)
	}
	if !m.overflowed || err != nil && !errors.Is(err, errTableFull) {
		return err
	}
	// The clean part comes before the rest, since the map may end anywhere in the dirty part, but not before it.
	if err = m.read(&m.cleanSaved, min(m.Dirty, m.end)); errors.Is(err, ErrNoRoom) {
		return m.fillTableOnly()
	} else if err != nil {
		return err
	}
	if err = m.read(&m.dirtySaved, m.end); errors.Is(err, ErrNoRoom) {
		m.end = m.dirtySaved
		return nil
	}
	return err
}

func (m *Map) fillTableOnly() error {
	m.table.reset()
	m.runs, m.overflowed, m.dirtySaved = nil, false, m.Dirty
	if err := m.file.remove(); err != nil {
		return err
	}
	return m.read(&m.dirtySaved, m.end)
}

// read puts the offsets from saved up to an end into the table, and moves saved on as they are written.
// It stops with errTableFull when the table first overflows.
func (m *Map) read(saved *int64, end int64) error {
	if *saved >= end {
		return nil
	}
	next, unsavedBytes := *saved, int64(0)
	err := m.Scan(next, end, func(b protocol.Batch) error {
		var failure error
		err := b.Keys(func(r protocol.Record) bool {
			if r.Key != nil && r.Offset >= next && r.Offset < end {
				failure = m.put(saved, bounded(r.Key), r.Offset)
			}
			return failure == nil
		})
		if err = cmp.Or(failure, err); err != nil {
			return err
		}
		next = min(b.LastOffset()+1, end)
		if unsavedBytes += int64(len(b)); unsavedBytes < m.SaveBytes {
			return nil
		}
		unsavedBytes = 0
		return m.saveProgress(saved, next)
	})
	switch {
	case errors.Is(err, errTableFull) && !m.overflowed:
		return nil
	case err == nil && (m.SaveAlways || len(m.runs) > 0):
		return m.saveProgress(saved, end)
	case err != nil && m.SaveAlways && !errors.Is(err, ErrNoRoom) && !errors.Is(err, errTableFull):
		// A batch that failed half way may have put later offsets, which the run would have to leave out.
		if !slices.ContainsFunc(m.table.entries, func(e entry) bool { return e.offset >= next }) {
			_ = m.saveProgress(saved, next) // The first failure is the one to report.
		}
	}
	return err
}

func (m *Map) put(saved *int64, key []byte, offset int64) error {
	if m.table.put(key, offset) {
		return nil
	}
	first := !m.overflowed
	m.overflowed = true
	switch err := m.save(saved, offset); {
	case first && errors.Is(err, ErrNoRoom):
		m.overflowed, m.end = false, offset
		return errTableFull
	case err != nil:
		return err
	case first:
		return errTableFull
	}
	m.table.put(key, offset)
	return nil
}

// saveProgress needs room only once the table has overflowed.
func (m *Map) saveProgress(saved *int64, to int64) error {
	if *saved >= to {
		return nil
	}
	err := m.save(saved, to)
	if errors.Is(err, ErrNoRoom) && !m.overflowed {
		return nil
	}
	return err
}

// save writes a run of the offsets from saved up to another.
func (m *Map) save(saved *int64, to int64) error {
	if m.outOfRoom = m.outOfRoom || len(m.runs) == maxRuns || m.entries+len(m.table.entries) > maxEntries; m.outOfRoom {
		return ErrNoRoom
	}
	f, order := &m.file, m.table.sortedFrom(*saved)
	r := &run{from: *saved, to: to, count: len(order)}
	err := f.commit(func() (err error) {
		if f.end.position == 0 {
			start := kbin.AppendVarlong(kbin.AppendCompactBytes([]byte{version}, m.Identity), m.end)
			err = f.add(frameStart, append(start, rand.Text()...))
		}
		r.start = f.end
		if err = cmp.Or(err, f.addBlocks(m.table, order)); err != nil {
			return err
		}
		ending := kbin.AppendVarlong(kbin.AppendVarlong(kbin.AppendVarlong(nil, r.from), r.to), int64(r.count))
		return f.add(frameRun, kbin.AppendBool(ending, m.overflowed))
	})
	m.outOfRoom = errors.Is(err, ErrNoRoom)
	if err != nil {
		return err
	}
	m.added(r)
	if m.overflowed {
		m.table.reset()
	}
	return nil
}

func (m *Map) added(r *run) {
	m.runs, m.entries = append(m.runs, r), m.entries+r.count
	if r.from < m.Dirty {
		m.cleanSaved = r.to
	} else {
		m.dirtySaved = r.to
	}
}

// Reached is the offset below which the map knows every key. It is End, unless room ran out or an earlier Build had
// less.
func (m *Map) Reached() int64 { return m.end }

// Overflowed reports whether the clean part had to be read too.
func (m *Map) Overflowed() bool { return m.overflowed }

// OutOfRoom reports whether the map ends early for want of room.
func (m *Map) OutOfRoom() bool { return m.outOfRoom && m.end < m.End }

// Superseded reports whether a later record below Reached has the key of a record that Scan has shown.
// Calls cost least in order of offset.
func (m *Map) Superseded(key []byte, offset int64) (bool, error) {
	if !m.overflowed {
		return m.table.latest(bounded(key)) > offset, nil
	}
	if r := m.loaded; r == nil || offset < r.from || offset >= r.to {
		i := sort.Search(len(m.runs), func(i int) bool { return m.runs[i].to > offset })
		if i == len(m.runs) || offset < m.runs[i].from {
			return false, nil
		}
		var err error
		if m.latest, err = m.file.appendLatest(m.latest[:0], m.runs[i]); err != nil {
			m.loaded = nil
			return false, err
		}
		m.loaded = m.runs[i]
	}
	_, stays := slices.BinarySearch(m.latest, offset)
	return !stays, nil
}

// Saved reports whether there is a file, and so whether SetNote has any effect.
func (m *Map) Saved() bool { return len(m.runs) > 0 }

// Note returns the last note that an earlier attempt stored, or nil.
func (m *Map) Note() []byte { return m.note }

// SetNote stores the caller's progress, if there is a file and room in it.
func (m *Map) SetNote(note []byte) error {
	payload := kbin.AppendCompactBytes(kbin.AppendVarlong(nil, m.end), note)
	if !m.Saved() || len(payload) >= maxFrameBytes {
		return nil
	}
	if err := m.file.commit(func() error { return m.file.add(frameNote, payload) }); !errors.Is(err, ErrNoRoom) {
		return err
	}
	return nil
}

// Close keeps the file for the next Build.
func (m *Map) Close() error { return m.file.close() }

// Remove closes the map, and removes its file.
func (m *Map) Remove() error { return m.file.remove() }
