package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"skerry/internal/vfs"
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
}

// segmentCopy is another place that has the first bytes of a segment.
type segmentCopy struct {
	name  string
	bytes int64
	data  io.ReaderAt
}

// mend leaves a segment with no damage, if it has any. Starting says that the caller may be the
// broker's start-up, which cannot wait for the second tier. It takes the lock itself, and does I/O.
func (seg *segment) mend(ctx context.Context, starting bool) error {
	l, s := seg.log, seg.log.store
	seg.forgetCached()
	if damaged, edge, err := seg.confirmDamage(ctx); !damaged || err != nil {
		return err
	} else if err := seg.settle(ctx, edge); err != nil {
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
	m := &mender{inspection: in, store: s}
	if !seg.remote {
		spare, err := s.openRaw(seg.spareName())
		if err != nil {
			return err
		}
		defer spare.close()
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

// confirmDamage also returns what there is of the segment's partial block.
func (seg *segment) confirmDamage(ctx context.Context) (damaged bool, edge []byte, err error) {
	in, err := seg.inspect()
	if in == nil {
		return false, nil, err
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
		if sound, err := in.sound(in.data, st); sound || err != nil {
			return err
		}
		return errFound
	})
	if err == nil {
		_, sound, err := in.abortsSound()
		if sound || err != nil {
			return false, nil, err
		}
	} else if !errors.Is(err, errFound) {
		return false, nil, err
	}
	from := seg.log.store.floor(in.size())
	edge = make([]byte, in.size()-from)
	if len(edge) == 0 || seg.remote {
		return true, nil, nil
	}
	_, err = in.data.ReadAt(edge, from)
	return true, edge, err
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
	for !seg.settled && !seg.buried || l.cleaning {
		if err := errors.Join(s.failure, ctx.Err()); err != nil {
			return err
		}
		if l.cleaning {
			_ = s.unlocked(func() error { time.Sleep(10 * time.Millisecond); return nil })
			continue
		}
		s.hurryCheckpoint()
		s.progress.Wait()
	}
	if s.failure == nil {
		l.cleaning = true
	}
	return s.failure
}

func (m *mender) findCopies(spare *rawFile, starting bool) {
	s, seg := m.store, m.segment
	if spare.size > 0 {
		m.copies = append(m.copies, segmentCopy{"its second copy", spare.size, spare})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l := seg.log
	if seg.uploaded == 0 || seg.buried {
		return
	}
	file := l.headOf(l.indexAfter(seg.base)-1).remoteFile(DataStream, nil)
	bucket := segmentCopy{"the bucket", seg.uploaded, io.NewSectionReader(&file, seg.origin, seg.uploaded)}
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

// overlay reads from a copy as far as that goes, and then from the segment.
type overlay struct {
	segmentCopy
	rest io.ReaderAt
}

func (o overlay) ReadAt(buf []byte, position int64) (int, error) {
	n := min(max(o.bytes-position, 0), int64(len(buf)))
	if n > 0 {
		if read, err := o.data.ReadAt(buf[:n], position); int64(read) < n {
			return 0, err
		}
	}
	if n == int64(len(buf)) {
		return len(buf), nil
	}
	read, err := o.rest.ReadAt(buf[n:], position+n)
	return int(n) + read, err
}

// best returns the source that has the most of a stretch, and whether that is all. The segment's own has no name.
func (m *mender) best(st stretch) (best overlay, exact bool, err error) {
	sources := []overlay{{rest: m.data}}
	for _, c := range m.copies {
		if c.bytes > st.Start.Position {
			sources = append(sources, overlay{c, m.data})
		}
	}
	for _, source := range sources {
		if exact, err := m.sound(source, st); exact || err != nil {
			return source, exact, err
		}
	}
	most := int64(-1)
	for _, source := range sources {
		n, err := m.soundBytes(source, st)
		if err != nil {
			return best, false, err
		}
		if n > most {
			best, most = source, n
		}
		if n == st.End.Position-st.Start.Position {
			break
		}
	}
	return best, false, nil
}

// keepStretch sets aside what the segment itself has.
func (m *mender) keepStretch(st stretch) error {
	const partBytes = 4 << 20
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
		source, exact, err := m.best(st)
		switch {
		case err != nil || exact && source.name == "":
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
		s.note(Damage{File: seg.name, Log: seg.log.id, What: fmt.Sprintf("The segment was damaged, and has been repaired from %s.", from), Repaired: true, Kept: m.kept})
	}
	return whole, err
}

func (m *mender) overwrite(source io.ReaderAt, st stretch) error {
	s := m.store
	file, err := s.fs.Open(m.segment.name, vfs.Write)
	if err != nil {
		return err
	}
	if _, err = io.CopyBuffer(io.NewOffsetWriter(file, st.Start.Position), st.section(source), m.buffer); err == nil {
		err = s.fs.Sync(m.segment.name)
	}
	file.Evict(0, m.size()) // the pages that showed the damage, and what we have written
	m.raw.size = max(m.raw.size, st.End.Position)
	return errors.Join(err, file.Close())
}
