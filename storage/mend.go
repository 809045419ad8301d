package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"skerry/internal/base/disk/vfs"
)

var errNeedsBucket = errors.New("the bucket has a copy, which only a running broker with its [tiering] section can fetch")

// mender repairs one segment. Its methods do I/O.
type mender struct {
	*inspection
	store  *Store
	copies []segmentCopy
	// bucket is one that cannot be asked now.
	bucket segmentCopy
	kept   string
	// keptWhole means that all of the file is in kept.
	keptWhole bool
}

// diagnosis is what the mender learns before it seals a segment.
type diagnosis struct {
	// edge is what there is of the segment's partial block.
	edge []byte
	// misplaced is where the file has been kept, if it is another segment's. Sealing would cut it.
	misplaced string
}

// mend leaves a segment with no damage, if it has any. Starting says that the caller may be the
// broker's start-up, which cannot wait for the second tier. It takes the lock itself, and does I/O.
func (seg *segment) mend(ctx context.Context, starting bool) error {
	l, s := seg.log, seg.log.store
	seg.forgetCached()
	found, err := seg.confirmDamage(ctx)
	if found == nil || err != nil {
		return err
	}
	if err := seg.settle(ctx, found.edge); err != nil {
		return err
	}
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		l.cleaning = false
	}()
	in, err := seg.inspect()
	if in == nil {
		return err
	}
	defer in.end()
	m := &mender{inspection: in, store: s, kept: found.misplaced, keptWhole: found.misplaced != ""}
	m.foreign[ownFile] = m.keptWhole
	if !seg.remote {
		spare, err := s.openRaw(seg.spareName())
		if err != nil {
			return err
		}
		defer spare.close()
		for _, name := range m.findOwnFile() {
			if file, err := s.openRaw(name); err == nil {
				defer file.close()
				m.copies = append(m.copies, segmentCopy{name: name, bytes: file.size, data: file, stray: true})
			}
		}
		m.findCopies(spare, starting)
		if whole, err := m.patch(ctx); whole || err != nil {
			return err
		}
	}
	return m.refill(ctx)
}

// forgetCached drops the pages and descriptors of a segment's files. A read may have failed only
// because a page has rotted in memory, or because a file has been replaced since it was opened.
func (seg *segment) forgetCached() {
	s := seg.log.store
	if file := s.files.Cached(seg.name, 0); file != nil {
		size, _ := file.Size() // without it, nothing is dropped
		file.Evict(0, size)
		file.Release()
	}
	s.files.CloseIf(func(name string) bool { return name == seg.name || name == seg.indexName() || name == seg.abortsName() })
}

// confirmDamage returns nil if there is none.
func (seg *segment) confirmDamage(ctx context.Context) (*diagnosis, error) {
	in, err := seg.inspect()
	if in == nil {
		return nil, err
	}
	defer in.end()
	if seg.remote {
		for stream, size := range seg.streamBytes() {
			file := in.remote
			if file.Stream = Stream(stream); file.remote != nil {
				file.remote.Distrust(file.RemoteFile, 0, size)
			}
		}
	}
	err = in.each(ctx, 0, func(st stretch) error {
		source, exact, err := in.best(st, nil)
		if exact && source.name == ownFile || err != nil {
			return err
		}
		return errFound
	})
	if err == nil {
		if _, sound, err := in.abortsSound(); sound || err != nil {
			return nil, err
		}
	} else if !errors.Is(err, errFound) {
		return nil, err
	}
	found := new(diagnosis)
	if seg.remote {
		return found, nil
	}
	if in.foreign[ownFile] {
		if found.misplaced, err = in.keepWhole(); err != nil {
			return nil, err
		}
	}
	from := seg.log.store.floor(in.size())
	found.edge = make([]byte, in.size()-from)
	_, err = in.data.ReadAt(found.edge, from)
	return found, err
}

// settle returns once the segment is sealed and whole in its file, with the log's turn to clean. It takes the lock itself.
func (seg *segment) settle(ctx context.Context, edge []byte) error {
	l, s := seg.log, seg.log.store
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.mirrored {
		return errors.New("only the site's own broker can do that")
	}
	if !seg.sealed && !l.deleted {
		d := demand{log: l, roll: seg, now: s.Clock().Now()}
		// Sealing needs the partial block, which may be what cannot be read. If the log has grown since, it could.
		if seg.tail.NeedsEdge() && int64(len(edge)) == seg.size()%s.block {
			d.segment, d.edge, d.edgeEnd = seg, edge, seg.size()
		}
		if err := s.admitOne(d); err != nil {
			return err
		}
	}
	for !seg.settled && !seg.buried || l.cleaning || seg.heldByRound() {
		if err := errors.Join(s.failure, ctx.Err()); err != nil {
			return err
		}
		if l.cleaning || seg.heldByRound() {
			_ = s.unlocked(func() error { time.Sleep(10 * time.Millisecond); return nil })
			continue
		}
		if s.space.starved { // no checkpoint can come, and asking for one would spin
			return fmt.Errorf("checkpoints wait for room: %w", syscall.ENOSPC)
		}
		s.hurryCheckpoint()
		s.progress.Wait()
	}
	if s.failure == nil {
		l.cleaning = true
	}
	return s.failure
}

// heldByRound goes by the name, as a round may hold the head from before a piece was joined to it. It needs the lock.
func (seg *segment) heldByRound() bool {
	for held := range seg.log.store.cleaner.busy {
		if held.name == seg.name {
			return true
		}
	}
	return false
}

func (m *mender) findCopies(spare *rawFile, starting bool) {
	s, seg := m.store, m.segment
	if spare.size > 0 {
		m.copies = append(m.copies, segmentCopy{name: "its second copy", bytes: spare.size, data: spare})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l := seg.log
	if seg.uploaded == 0 || seg.buried {
		return
	}
	file := l.headOf(l.indexAfter(seg.base)-1).remoteFile(DataStream, nil)
	bucket := segmentCopy{name: "the bucket", bytes: seg.uploaded, data: io.NewSectionReader(&file, seg.origin, seg.uploaded)}
	switch {
	case s.options.Remote != nil && (!starting || !l.hasSpares()):
		m.copies = append(m.copies, bucket)
	case starting || !s.damage.collect:
		m.bucket = bucket
	default:
		bucket.data = failingReader{errNeedsBucket}
		m.copies = append(m.copies, bucket)
	}
}

type failingReader struct{ err error }

func (r failingReader) ReadAt([]byte, int64) (int, error) { return 0, r.err }

// keepStretch sets aside what the segment itself has.
func (m *mender) keepStretch(st stretch) error {
	const partBytes = 4 << 20
	if m.keptWhole {
		return nil
	}
	for at := st.Start.Position; at < st.End.Position; at += partBytes {
		data := make([]byte, min(partBytes, st.End.Position-at))
		if _, err := m.data.ReadAt(data, at); err != nil {
			return err
		}
		kept, err := m.store.keep(m.segment.name, at, data)
		if err != nil {
			return err
		}
		if m.kept == "" {
			m.kept = kept
		}
	}
	return nil
}

// patch writes over each damaged stretch of which a copy has all, and reports whether no damage is left.
func (m *mender) patch(ctx context.Context) (whole bool, err error) {
	s, seg := m.store, m.segment
	var from string
	err = m.each(ctx, 0, func(st stretch) error {
		source, exact, err := m.best(st, m.copies)
		switch {
		case err != nil || exact && source.name == ownFile:
			return err
		// A power cut may destroy the whole of the last block, and a bad sector may not take a write.
		case !exact || source.bytes < min(s.ceil(st.End.Position), m.size()) || m.raw.unreadable || m.raw.file == nil:
			return errFound
		}
		if err := m.keepStretch(st); err != nil {
			return err
		}
		from = source.name
		return m.overwrite(source, st)
	})
	if errors.Is(err, errFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if _, whole, err = m.abortsSound(); from != "" {
		s.readAhead.endIf(func(c *catchUp) bool { return c.segment == seg })
		s.mu.Lock()
		defer s.mu.Unlock()
		seg.tail.Drop() // its partial block may have come from the damage
		what := fmt.Sprintf("%s, and has been repaired from %s.", m.cause(), from)
		s.note(Damage{File: seg.name, Log: seg.log.id, What: what, Repaired: true, Kept: m.kept})
	}
	return whole, err
}

// cause starts the account of a repair.
func (m *mender) cause() string {
	if m.foreign[ownFile] {
		return "The segment's file had been replaced by another"
	}
	return "The segment was damaged or missing"
}

func (m *mender) overwrite(source io.ReaderAt, st stretch) error {
	s := m.store
	file, err := s.fs.Open(m.segment.name, vfs.Write)
	if err != nil {
		return err
	}
	if _, err = io.CopyBuffer(io.NewOffsetWriter(file, st.Start.Position), st.section(source), m.buffer); err == nil && m.keptWhole {
		err = file.Truncate(m.size())
	}
	if err == nil {
		err = s.fs.Sync(m.segment.name)
	}
	file.Evict(0, m.size()) // the pages that showed the damage, and what we have written
	m.raw.size = max(m.raw.size, st.End.Position)
	return errors.Join(err, file.Close())
}
