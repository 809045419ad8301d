package storage

import (
	"context"
	"fmt"
	"slices"
	"sort"

	"skerry/protocol"
	"skerry/storage/internal/producers"
	"skerry/storage/internal/transactions"
)

// LogID names a log for ever: an id is not used again after its log is deleted.
type LogID int64

// CatalogLog is the one log that can be found without being told its id.
const CatalogLog LogID = 1

func (id LogID) dir() string { return fmt.Sprintf("%s/%x", logsDir, int64(id)) }

// Log is the records of one partition.
type Log struct {
	store  *Store
	id     LogID
	config *LogConfig // It is replaced and never changed, since logs share it.
	name   int64      // a hash of what SetName was told, or 0

	start     int64
	segments  []*segment // never empty; the last takes appends
	retired   []*segment // buried, but perhaps still being read
	epochs    []epoch    // never empty
	producers producers.Table
	open      transactions.Open
	abortsEnd int64 // no abort marker lies at or after this offset
	cleanedTo int64 // compaction has seen every key below this offset

	saved *savedParts // nil unless the checkpoints hold it in parts

	// counted is what the store's totals have for the log.
	counted struct {
		diskBytes     int64
		producerBytes int
	}

	unsent    unsentMarks
	tieredEnd int64  // its end in the last snapshot that the second tier holds whole
	arrival   uint64 // the store's count of downloads, when one last ended for this log

	highWatermark int64
	stable        transactions.Place // of the oldest transaction with no durable marker, or the high watermark
	lastSeq       Seq                // the commit with the log's last change
	sweptSeq      Seq                // the same, when idle logs were last looked for
	watchers      []*Watcher
	holds         map[string]int64

	// The flags are together, as in a segment.
	cleaning   bool // the mender is at work on it
	mirrored   bool // it only shows what another store has put in the second tier
	configured bool
	owesEpoch  bool // it is async, and has yet to raise its epoch after a crash
	changed    bool // since the last checkpoint
	reshaped   bool // by more than appends to its active segment
	uncounted  bool // its size on the disk may have changed since it was counted
	deleted    bool
}

// epoch is a leader epoch and its first offset.
type epoch struct {
	number int32
	start  int64
}

// Bounds are the offsets that a consumer may read: from Start up to End.
type Bounds struct {
	Start int64
	// End is the high watermark. Everything below it is durable.
	End int64
	// Stable is the last stable offset, from Start to End. Every transaction below it has durably ended.
	Stable int64
	Epoch  int32
}

// ID returns the log's id.
func (l *Log) ID() LogID { return l.id }

// Configure sets the log's policy, which is not stored. Until the first call
// after Open, nothing is deleted or compacted.
func (l *Log) Configure(config LogConfig) {
	s := l.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.mirrored {
		return
	}
	first := !l.configured
	if config.LocalOnly != l.config.LocalOnly || config.Internal != l.config.Internal {
		s.tier.unsent.noteRewrite(l)
	}
	l.config, l.configured = s.shareConfig(config), true
	s.noteConfig(l)
	if first && config.Async && s.crashed {
		l.owesEpoch = true
		if s.admitOne(demand{log: l, optional: true}) != nil {
			s.owesEpochs = true
		}
	}
}

// noConfig is that of a log that has yet to be configured.
var noConfig LogConfig

// shareConfig gives the partitions of a topic, which come one after another, a single copy.
func (s *Store) shareConfig(config LogConfig) *LogConfig {
	if s.lastConfig == nil || *s.lastConfig != config {
		s.lastConfig = new(config)
	}
	return s.lastConfig
}

func (s *Store) noteConfig(l *Log) {
	switch {
	case l.deleted: // its id may be a later mirror's
	case l.config.Compact:
		s.compacted[l.id] = l
	default:
		delete(s.compacted, l.id)
	}
}

// FinishConfiguring says that every log has had its first Configure. It returns once
// the epochs that those raised are durable, and so must come before serving.
func (s *Store) FinishConfiguring(ctx context.Context) error {
	return s.durably(ctx, func() error {
		s.crashed = false
		return nil
	})
}

// Bounds returns the log's readable range.
func (l *Log) Bounds() Bounds {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.bounds()
}

// Size returns the bytes in the log's segments, in both tiers.
func (l *Log) Size() int64 {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return totalSize(l.segments)
}

// EpochEnd returns the latest epoch up to the given one, and the offset at which
// it ends. For an epoch that has not begun, both are -1.
func (l *Log) EpochEnd(number int32) (found int32, end int64) {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	if number < 0 || number > l.epoch() {
		return -1, -1
	}
	end = l.highWatermark
	for _, e := range slices.Backward(l.epochs) {
		if e.number <= number {
			return e.number, end
		}
		end = max(e.start, l.start)
	}
	return number, end
}

// EpochAt returns the leader epoch in which an offset was written.
func (l *Log) EpochAt(offset int64) int32 {
	l.store.mu.Lock()
	defer l.store.mu.Unlock()
	return l.epochAt(offset)
}

func (l *Log) epochAt(offset int64) int32 {
	for _, e := range slices.Backward(l.epochs) {
		if e.start <= offset {
			return e.number
		}
	}
	return l.epochs[0].number
}

func (l *Log) bounds() Bounds {
	return Bounds{Start: l.start, End: l.highWatermark, Stable: min(max(l.stable.Offset, l.start), l.highWatermark), Epoch: l.epoch()}
}

func (l *Log) epoch() int32     { return l.epochs[len(l.epochs)-1].number }
func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// next is the offset that the next record will get.
func (l *Log) next() int64 { return l.active().index.End().Offset }

// indexAfter finds the first segment whose base is above an offset.
func (l *Log) indexAfter(offset int64) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].base > offset })
}

// segmentsFrom returns the segments that end after an offset.
func (l *Log) segmentsFrom(offset int64) []*segment {
	return l.segments[sort.Search(len(l.segments), func(i int) bool { return l.segments[i].index.End().Offset > offset }):]
}

// add takes a stamped batch into the log's state, both live and in recovery.
func (l *Log) add(batch protocol.Batch, now int64) {
	l.describe(batch, now)
	l.active().tail.Append(batch)
}

// describe is add for a batch that is already in the active segment's file.
func (l *Log) describe(batch protocol.Batch, now int64) {
	seg := l.active()
	if batch.IsTransactional() && batch.Count() > 0 { // compaction leaves empty ones
		l.addTransactional(batch)
	}
	seg.describe(batch, now)
	l.store.changes.noteSegment(seg)
	l.noteProducer(batch, now)
}

// roll starts a segment, which is a piece of the last if origin is above 0.
func (l *Log) roll(origin int64) {
	l.active().sealed = true
	l.store.changes.noteSegment(l.active())
	l.store.changes.urgent = true // the checkpoint cuts the file to size
	l.segments = append(l.segments, l.newSegment(l.next(), 0))
	l.active().origin = origin
}

func (l *Log) trim(start int64) {
	l.start = max(l.start, start)
	gone := 0
	for gone < len(l.segments)-1 && l.segments[gone+1].base <= l.start {
		l.store.bury(l.segments[gone], true)
		gone++
	}
	l.segments = slices.Delete(l.segments, 0, gone)
	l.detach(0)
	for len(l.epochs) > 1 && l.epochs[1].start <= l.start {
		l.epochs = l.epochs[1:]
	}
}

func (l *Log) raiseEpoch(number int32) {
	if last := len(l.epochs) - 1; l.epochs[last].start == l.next() {
		l.epochs = l.epochs[:last] // it holds no record
	}
	l.epochs = append(l.epochs, epoch{number: number, start: l.next()})
}

// swap replaces the segments from compacted's base offset up to end.
func (l *Log) swap(compacted *segment, end int64) {
	first := slices.IndexFunc(l.segments, func(seg *segment) bool { return seg.base == compacted.base })
	last := first
	for ; l.segments[last].base < end; last++ {
		l.store.bury(l.segments[last], last > first)
	}
	l.segments = slices.Replace(l.segments, first, last, compacted)
	l.detach(first + 1)
}

func (l *Log) remove(name int64) {
	s := l.store
	if name != 0 && l.next() > 0 {
		s.producers.departed.Add(name, &l.producers)
	}
	l.deleted = true
	delete(s.logs, l.id)
	delete(s.compacted, l.id)
	s.producers.total -= l.producers.Len()
	s.producers.recount(l)
	s.buryLog(l)
	l.wakeWatchers()
}

func totalSize(segments []*segment) (size int64) {
	for _, seg := range segments {
		size += seg.size()
	}
	return size
}
