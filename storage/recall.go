package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"skerry/internal/base/disk/vfs"
)

const recallBytes = 1 << 20

// Recall brings the log's remote segments back to the disk, and returns once that
// is durable. Progress is told of each further lot of bytes.
func (l *Log) Recall(ctx context.Context, progress func(bytes int64)) error {
	segments, _ := l.retainSegments()
	defer l.releaseSegments(segments)
	for _, seg := range segments {
		if !seg.remote {
			continue
		}
		if err := seg.recall(ctx, true, unpaced(progress)); err != nil {
			return fmt.Errorf("download %s: %w", seg.name, err)
		}
	}
	return nil
}

// unpaced is a Pacer that reports progress, and neither waits nor tries again.
type unpaced func(bytes int64)

func (progress unpaced) Downloaded(_ context.Context, bytes int64) error { progress(bytes); return nil }
func (unpaced) Failed(_ context.Context, err error) error                { return err }

// recall does I/O.
func (seg *segment) recall(ctx context.Context, privileged bool, pacer Pacer) error {
	l, s := seg.log, seg.log.store
	s.mu.Lock()
	r := newReader(seg)
	doomed := slices.ContainsFunc(s.graves, func(g *grave) bool { return g.log == l.id && g.base == seg.base && g.generation == seg.generation })
	s.mu.Unlock()
	defer r.close()
	if doomed {
		return errors.New("its last local copy has yet to be removed")
	}
	out, err := startRewrite(l.newSegment(seg.base, seg.generation), privileged)
	if err != nil {
		return err
	}
	if err = r.copyTo(ctx, out, pacer); err == nil {
		err = out.finish()
	}
	s.mu.Lock()
	if err == nil {
		err = s.admit(nil, smallEntryBytes)
	}
	if err == nil && seg.buried {
		err = errDeleted
	}
	if err == nil {
		s.record(l, entry{kind: entryRecall, number: seg.base})
	}
	seq := s.lastSeq()
	s.mu.Unlock()
	if err != nil {
		return errors.Join(err, out.discard())
	}
	return s.Wait(ctx, seq)
}

// copyTo writes a remote segment's files. The side files are checked when they are read, and can be rebuilt.
func (r *reader) copyTo(ctx context.Context, out *rewrite, pacer Pacer) error {
	sizes, buffer := r.segment.streamBytes(), make([]byte, recallBytes)
	for stream, name := range [StreamCount]string{IndexStream: out.indexName(), AbortsStream: out.abortsName(), DataStream: out.name} {
		for at := int64(0); at < sizes[stream]; at += recallBytes {
			buf, err := r.readPaced(ctx, Stream(stream), buffer[:min(recallBytes, sizes[stream]-at)], at, pacer)
			if err == nil {
				err = out.writeFile(name, buf, at, at+recallBytes >= sizes[stream])
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// readPaced returns as many bytes as buf has, though not always in buf.
func (r *reader) readPaced(ctx context.Context, stream Stream, buf []byte, at int64, pacer Pacer) ([]byte, error) {
	from := r.remote
	from.Stream = stream
	for ctx.Err() == nil {
		var err error
		if stream != DataStream {
			if _, err = from.ReadAt(buf, at); err == nil {
				return buf, nil
			}
		} else if _, err = r.download(at, at+int64(len(buf))); err == nil {
			return r.held.from(at)[:len(buf)], pacer.Downloaded(ctx, int64(len(buf)))
		}
		if _, damaged := errors.AsType[damageError](err); damaged {
			return nil, err
		}
		if err := pacer.Failed(ctx, err); err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

func (w *rewrite) writeFile(name string, data []byte, position int64, last bool) error {
	s := w.store
	file, err := s.fs.Open(name, vfs.Write|vfs.Create)
	if err != nil {
		return err
	}
	if err = s.reserve.Guard(false, func() error { return file.Allocate(position + int64(len(data))) }); err == nil {
		_, err = file.WriteAt(data, position)
	}
	if err = errors.Join(err, file.Close()); err != nil || !last {
		return err
	}
	return s.fs.Sync(name)
}

// recalled makes a remote segment local again.
func (l *Log) recalled(base int64) error {
	i := l.indexAfter(base) - 1
	if i < 0 || l.segments[i].base != base || !l.segments[i].remote {
		return errBadEntry
	}
	l.segments[i] = joined(nil, l.segments[i].replaced())
	l.segments[i].remote = false
	return nil
}
