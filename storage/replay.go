package storage

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"skerry/internal/base/disk/vfs"
	"skerry/internal/base/memory"
	"skerry/protocol"
	"skerry/storage/internal/journal"
	"skerry/storage/internal/reserve"
)

var (
	errPoolFull = errors.New("recovery needs more memory")
	errBadEntry = errors.New("an entry does not fit the state that it follows")
)

// replayer applies journal records with the same functions as live changes.
type replayer struct {
	store    *Store
	steps    []replayStep
	scratch  memory.Region // for the spans of one commit that have runs
	unsynced map[string]bool
}

type replayStep struct {
	log   LogID
	entry entry

	span        span
	runChecksum uint32
	head, tail  []byte // of an append, on either side of its run
	data        []byte // the whole span
	broken      bool   // its run is not as written
}

func (s *Store) replay() error {
	r := replayer{store: s, unsynced: map[string]bool{}}
	defer func() { r.scratch.Unmap() }()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.journal.Replay(r.commit); err != nil {
		return err
	}
	return r.syncRuns()
}

// syncRuns must precede any write to a segment. After a kill, a run may be
// readable yet not durable. Losing it would drop its commit and all later ones,
// and with them the journal's copy of a block that we are about to rewrite.
func (r *replayer) syncRuns() error {
	if r.store.failure != nil {
		return nil
	}
	if err := r.store.fs.Sync(slices.Sorted(maps.Keys(r.unsynced))...); err != nil {
		return refusedWriteError{err}
	}
	clear(r.unsynced)
	return nil
}

// commit applies all of one commit, or nothing if a run of it is not whole.
func (r *replayer) commit(payload []byte) error {
	now, err := r.decode(payload)
	if err != nil {
		return err
	}
	if err := r.readRuns(r.readOwnRun); err != nil {
		return err
	}
	for i := range r.steps {
		r.store.clock.lastStamp = now
		if err := r.apply(&r.steps[i], now); err != nil {
			return fmt.Errorf("log %x: %w", r.steps[i].log, err)
		}
	}
	return nil
}

func (r *replayer) decode(payload []byte) (now int64, err error) {
	in := &kbin.Reader{Src: payload}
	now = in.Int64()
	for r.steps = r.steps[:0]; len(in.Src) > 0; {
		kind, st := entryKind(in.Int8()), replayStep{}
		st.log = LogID(in.Varlong())
		if kind == entryAppend {
			st.entry.kind = kind
			st.span, st.runChecksum = decodeSpan(in)
			if !st.span.possible(r.store) {
				return 0, errBadEntry
			}
			st.head, st.tail = in.Span(int(st.span.headEnd()-st.span.from)), in.Span(int(st.span.to-st.span.runTo))
			st.data = st.head
		} else {
			st.entry = decodeEntry(in, kind)
		}
		r.steps = append(r.steps, st)
	}
	return now, in.Complete()
}

func (sp span) possible(s *Store) bool {
	ordered := sp.from >= 0 && sp.repeated >= 0 && sp.repeated <= sp.to-sp.from && s.floor(sp.from) <= sp.runFrom && sp.runFrom <= sp.runTo && sp.from <= sp.runTo && sp.runTo <= sp.to
	return ordered && sp.to-sp.from <= math.MaxInt32 && (!sp.hasRun() || sp.runFrom == s.floor(sp.runFrom) && sp.runTo == s.floor(sp.to))
}

// readRuns puts together each span that has a run, and checks the run.
func (r *replayer) readRuns(read func(st *replayStep, blocks []byte) error) error {
	s := r.store
	var size int64
	for _, st := range r.steps {
		if st.span.hasRun() {
			size += s.ceil(st.span.to) - s.floor(st.span.from)
		}
	}
	if size > int64(len(r.scratch)) {
		r.scratch.Unmap()
		var err error
		if r.scratch, err = memory.Map(int(max(size, 2*s.commitBytes))); err != nil {
			return err
		}
	}
	free := r.scratch
	for i := range r.steps {
		if st := &r.steps[i]; st.span.hasRun() {
			blocks := free[:s.ceil(st.span.to)-s.floor(st.span.from)]
			free = free[len(blocks):]
			if err := read(st, blocks); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *replayer) readOwnRun(st *replayStep, blocks []byte) error {
	l := r.store.logs[st.log]
	if l == nil {
		return errBadEntry
	}
	// A segment has no file until its creation is durable, so it is not one that this commit makes.
	return r.readRun(st, blocks, l.active().name)
}

func (r *replayer) readRun(st *replayStep, blocks []byte, name string) error {
	s, sp := r.store, st.span
	origin := s.floor(sp.from)
	run := blocks[sp.runFrom-origin : sp.runTo-origin]
	var source vfs.File
	file, err := s.files.Open(name, vfs.Direct)
	if err == nil {
		defer file.Release()
		source = file.File
	} else if !vfs.Lost(err) {
		return err
	}
	if _, err := vfs.ReadAround(source, run, sp.runFrom, int(s.block)); err != nil {
		return err
	}
	st.data = blocks[sp.from-origin : sp.to-origin]
	copy(st.data, st.head)
	copy(blocks[sp.runTo-origin:], st.tail)
	if source == nil || !st.checkRun(run) {
		return fmt.Errorf("%w: bytes %d to %d of %s are not as written", journal.ErrIncomplete, sp.runFrom, sp.runTo, name)
	}
	r.unsynced[name] = true
	return nil
}

func (st *replayStep) checkRun(run []byte) bool {
	var checksum uint32
	for rest := protocol.Batch(st.data[st.span.repeated:]); len(rest) > 0; rest = rest[rest.Size():] {
		if !rest.ChecksumOK() {
			return false
		}
		checksum = extendHeaders(checksum, rest)
	}
	return extendChecksum(checksum, run[:st.span.earlierBytes()]) == st.runChecksum
}

func (r *replayer) apply(st *replayStep, now int64) error {
	s := r.store
	switch st.entry.kind {
	case entryNote:
		s.tier.note = bytes.Clone(st.entry.data)
		return nil
	case entryLedger:
		s.damage.ledger = Ledger{}
		return json.Unmarshal(st.entry.data, &s.damage.ledger)
	case entryClock:
		s.clock.saved = bytes.Clone(st.entry.data)
		return nil
	}
	l := s.logs[st.log]
	if (l == nil) != (st.entry.kind == entryCreate) {
		return errBadEntry
	}
	switch st.entry.kind {
	case entryCreate:
		l = &Log{store: s, config: &noConfig, id: st.log}
	case entryAppend:
		return r.append(l, st, now)
	case entryRoll:
		if err := r.restoreEdge(l.active(), st.entry.data, 0); err != nil {
			return err
		}
		l.active().tail.Rewrite()
	}
	return st.entry.apply(l)
}

func (r *replayer) append(l *Log, st *replayStep, now int64) error {
	seg := l.active()
	known := st.span.repeated
	if st.span.from+known != seg.size() {
		return errBadEntry
	}
	if err := r.restoreEdge(seg, st.data[:known], int64(len(st.data))); err != nil {
		return err
	}
	for rest := protocol.Batch(st.data[known:]); len(rest) > 0; {
		if !startsWithBatch(rest) || rest.BaseOffset() != l.next() {
			return errBadEntry
		}
		l.add(rest[:rest.Size()], now)
		rest = rest[rest.Size():]
	}
	seg.advance(st.span, l.frontier())
	return nil
}

// restoreEdge finds pages for more bytes, and gives the segment its partial
// block from the journal, as the one in the file may have been destroyed.
func (r *replayer) restoreEdge(seg *segment, edge []byte, more int64) error {
	s := r.store
	pages := int(s.ceil(more)/s.block) + 1
	if !s.pool.Reserve(pages) && s.failure == nil {
		if err := r.syncRuns(); err != nil {
			return err
		}
		// Only whole blocks: a partial one could overwrite the run of a later commit.
		if _, err := s.writeBack(0); errors.Is(err, reserve.ErrSpent) {
			return errPoolFull // the records wait in memory until the disk has room
		} else if err != nil {
			return refusedWriteError{err}
		}
	}
	if !s.pool.Reserve(pages) {
		return errPoolFull
	}
	if seg.tail.NeedsEdge() {
		if int64(len(edge)) != seg.size()%s.block {
			return errBadEntry
		}
		seg.tail.SetEdge(edge)
	}
	return nil
}
